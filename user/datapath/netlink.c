#include "datapath/netlink.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <string.h>

enum { BUFFER_BYTES = 32768, REQUEST_BYTES = 256 };

struct request {
	_Alignas(struct nlmsghdr) char bytes[REQUEST_BYTES];
};

static struct nlmsghdr *request_start(struct request *request, uint16_t type, uint16_t flags)
{
	struct nlmsghdr *header = mnl_nlmsg_put_header(request->bytes);

	header->nlmsg_type = type;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	return header;
}

// Returns 0, or a positive errno.
static int exchange(const struct nlmsghdr *request, mnl_cb_t on_message, void *context)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	AUTO_FREE char *buffer = allocate_zeroed(BUFFER_BYTES, 1);

	if (!socket)
		return errno;

	int state = mnl_socket_sendto(socket, request, request->nlmsg_len) < 0 ? MNL_CB_ERROR
									       : MNL_CB_OK;

	while (state == MNL_CB_OK) {
		ssize_t bytes = mnl_socket_recvfrom(socket, buffer, BUFFER_BYTES);

		state = bytes < 0 ? MNL_CB_ERROR
				  : mnl_cb_run(buffer, (size_t)bytes, 0, 0, on_message, context);
	}

	int code = state == MNL_CB_ERROR ? errno : 0;

	mnl_socket_close(socket);
	return code;
}

static int on_link(const struct nlmsghdr *message, void *link)
{
	*(struct ifinfomsg *)link = *(const struct ifinfomsg *)mnl_nlmsg_get_payload(message);
	return MNL_CB_STOP;
}

int interface_find(const char *name, struct interface *interface, struct error *error)
{
	struct request request = { 0 };
	struct nlmsghdr *header = request_start(&request, RTM_GETLINK, 0);
	struct ifinfomsg link = { 0 };

	mnl_nlmsg_put_extra_header(header, sizeof(link));
	mnl_attr_put_strz(header, IFLA_IFNAME, name);

	int code = exchange(header, on_link, &link);

	if (code == ENODEV)
		return fail(error, "there is no interface %s; `ip link` lists them", name);
	if (code)
		return fail(error, "cannot look up %s: %s", name, strerror(code));
	*interface = (struct interface){
		.index = (unsigned)link.ifi_index,
		.is_loopback = link.ifi_type == ARPHRD_LOOPBACK,
	};
	snprintf(interface->name, sizeof(interface->name), "%s", name);
	if (link.ifi_type == ARPHRD_NONE || link.ifi_type == ARPHRD_RAWIP ||
	    link.ifi_type == ARPHRD_PPP)
		interface->link = LINK_KIND_RAW_IP;
	else if (link.ifi_type != ARPHRD_ETHER && !interface->is_loopback)
		return fail(
			error,
			"%s (link type %u) is neither Ethernet nor plain IP; attach weir to the "
			"interface that carries it",
			name, link.ifi_type);
	return 0;
}

static bool is_of_kind(const struct nlmsghdr *message, const char *kind)
{
	const char *end = mnl_nlmsg_get_payload_tail(message);
	const struct nlattr *attribute =
		mnl_nlmsg_get_payload_offset(message, sizeof(struct tcmsg));

	for (; mnl_attr_ok(attribute, (int)(end - (const char *)attribute));
	     attribute = mnl_attr_next(attribute))
		if (mnl_attr_get_type(attribute) == TCA_KIND)
			return strcmp(mnl_attr_get_str(attribute), kind) == 0;
	return false;
}

struct tc_question {
	unsigned index;
	uint32_t handle;
	enum ingress_qdisc qdisc;
	struct filter_survey filters;
};

static int dump_tc(uint16_t type, uint32_t parent, mnl_cb_t on_message,
		   struct tc_question *question)
{
	struct request request = { 0 };
	struct nlmsghdr *header = request_start(&request, type, NLM_F_DUMP);
	struct tcmsg *selector = mnl_nlmsg_put_extra_header(header, sizeof(*selector));

	selector->tcm_ifindex = (int)question->index;
	selector->tcm_parent = parent;
	return exchange(header, on_message, question);
}

static int on_qdisc(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *qdisc = mnl_nlmsg_get_payload(message);
	struct tc_question *question = context;

	if (qdisc->tcm_ifindex == (int)question->index && qdisc->tcm_parent == TC_H_INGRESS)
		question->qdisc =
			is_of_kind(message, "clsact") ? INGRESS_QDISC_CLSACT : INGRESS_QDISC_OTHER;
	return MNL_CB_OK;
}

enum ingress_qdisc netlink_ingress_qdisc(unsigned index)
{
	struct tc_question question = { .index = index };

	dump_tc(RTM_GETQDISC, 0, on_qdisc, &question);
	return question.qdisc;
}

static int on_filter(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *filter = mnl_nlmsg_get_payload(message);
	struct tc_question *question = context;

	question->filters.any = true;
	if (filter->tcm_handle == question->handle && is_of_kind(message, "bpf"))
		question->filters.priority = (uint16_t)(TC_H_MAJ(filter->tcm_info) >> 16);
	return MNL_CB_OK;
}

bool netlink_survey_filters(unsigned index, bool egress, uint32_t handle,
			    struct filter_survey *survey)
{
	struct tc_question question = { .index = index, .handle = handle };
	uint32_t parent = TC_H_MAKE(TC_H_CLSACT, egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS);
	int code = dump_tc(RTM_GETTFILTER, parent, on_filter, &question);

	*survey = question.filters;
	return !code;
}
