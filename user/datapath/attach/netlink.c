#include "datapath/attach/netlink.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/inet_diag.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "datapath/attach/netlink_message.h"
#include "datapath/load/kernel.h"

enum { DUMP_ATTEMPTS = 10 };

struct link_facts {
	struct ifinfomsg header;
	uint32_t native_program_id;
	uint32_t generic_program_id;
	unsigned bridge_index; // 0 unless it is a port
	uint8_t address[ETH_ALEN];
};

static int on_link(const struct nlmsghdr *message, void *context)
{
	struct link_facts *facts = context;
	const struct nlattr *address =
		attribute_find(message, sizeof(struct ifinfomsg), IFLA_ADDRESS);
	const struct nlattr *master =
		attribute_find(message, sizeof(struct ifinfomsg), IFLA_MASTER);
	const struct nlattr *info =
		attribute_find(message, sizeof(struct ifinfomsg), IFLA_LINKINFO);
	const struct nlattr *master_kind = attribute_nested(info, IFLA_INFO_SLAVE_KIND);
	const struct nlattr *xdp = attribute_find(message, sizeof(struct ifinfomsg), IFLA_XDP);

	facts->header = *(const struct ifinfomsg *)mnl_nlmsg_get_payload(message);
	facts->native_program_id = attribute_number(attribute_nested(xdp, IFLA_XDP_DRV_PROG_ID));
	facts->generic_program_id = attribute_number(attribute_nested(xdp, IFLA_XDP_SKB_PROG_ID));
	if (master && attribute_is(master_kind, "bridge"))
		facts->bridge_index = mnl_attr_get_u32(master);
	if (address && mnl_attr_get_payload_len(address) == ETH_ALEN)
		memcpy(facts->address, mnl_attr_get_payload(address), ETH_ALEN);
	return MNL_CB_STOP;
}

// By its name, or else by its index. Returns 0, or a positive errno.
static int ask_about_link(const char *name, unsigned index, struct link_facts *facts)
{
	struct netlink_request request = { 0 };
	struct nlmsghdr *header = netlink_start(&request, RTM_GETLINK, 0);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(header, sizeof(*link));

	link->ifi_index = (int)index;
	if (name)
		mnl_attr_put_strz(header, IFLA_IFNAME, name);
	return netlink_exchange(NETLINK_ROUTE, header, on_link, facts);
}

char *interface_nearest_to(const char *name)
{
	struct if_nameindex *all = if_nameindex();
	struct choices choices = { .typed = name };

	for (const struct if_nameindex *other = all; other && other->if_name; other++)
		choices_add(&choices, other->if_name);

	char *nearest = choices.nearest ? format_text("%s", choices.nearest) : NULL;

	if (all)
		if_freenameindex(all);
	return nearest;
}

static int fail_for_missing(const char *name, struct error *error)
{
	AUTO_FREE char *nearest = interface_nearest_to(name);

	return fail(
		error,
		"there is no interface %s; %s%s%s If it comes later, use `weir up --allow-missing`",
		name, nearest ? "did you mean " : "`ip link` lists them.", nearest ? nearest : "",
		nearest ? "?" : "");
}

int interface_find(const char *name, struct interface *interface, struct error *error)
{
	struct link_facts link = { 0 }, bridge = { 0 };
	int code = ask_about_link(name, 0, &link);

	if (code == ENODEV)
		return fail_for_missing(name, error);
	if (code)
		return fail(error, "cannot look up %s: %s", name, strerror(code));
	*interface = (struct interface){
		.index = (unsigned)link.header.ifi_index,
		.is_loopback = link.header.ifi_type == ARPHRD_LOOPBACK,
		.is_up = link.header.ifi_flags & IFF_UP,
	};
	snprintf(interface->name, sizeof(interface->name), "%s", name);
	if (link.bridge_index && !ask_about_link(NULL, link.bridge_index, &bridge)) {
		interface->port.index = interface->index;
		interface->port.is_filtered = kernel_filters_bridges();
		memcpy(interface->port.bridge_address, bridge.address, ETH_ALEN);
	}
	if (link.header.ifi_type == ARPHRD_NONE || link.header.ifi_type == ARPHRD_RAWIP ||
	    link.header.ifi_type == ARPHRD_PPP)
		interface->link = LINK_KIND_RAW_IP;
	else if (link.header.ifi_type != ARPHRD_ETHER && !interface->is_loopback)
		return fail(
			error,
			"%s (link type %u) is neither Ethernet nor plain IP; attach weir to the "
			"interface that carries it",
			name, link.header.ifi_type);
	return 0;
}

int interface_at(unsigned index, struct interface *interface, struct error *error)
{
	char name[IF_NAMESIZE];

	if (if_indextoname(index, name))
		return interface_find(name, interface, error);
	return errno == ENXIO
		       ? INTERFACE_GONE
		       : fail(error, "cannot look up interface %u: %s", index, strerror(errno));
}

uint64_t interface_identity(unsigned index)
{
	struct link_facts link = { 0 };

	return ask_about_link(NULL, index, &link)
		       ? 0
		       : hash_bytes(kernel_namespace_cookie(), link.address, ETH_ALEN) | 1;
}

bool interface_lacks_xdp_program(unsigned index, uint32_t program_id)
{
	struct link_facts link = { 0 };
	int code = ask_about_link(NULL, index, &link);

	return code ? code == ENODEV
		    : link.native_program_id != program_id && link.generic_program_id != program_id;
}

uint64_t interface_bridge_facts(const struct interface *interface)
{
	const struct bridge_port *port = &interface->port;
	uint64_t facts = port->index ? 1 + port->is_filtered : 0;

	for (size_t i = 0; i < ETH_ALEN; i++)
		facts = facts << 8 | port->bridge_address[i];
	return facts;
}

static bool is_of_kind(const struct nlmsghdr *message, const char *kind)
{
	return attribute_is(attribute_find(message, sizeof(struct tcmsg), TCA_KIND), kind);
}

struct tc_question {
	unsigned index;
	uint32_t handle;
	enum ingress_qdisc qdisc;
	struct filter_survey filters;
	bool has_seen_another;
};

static int dump_tc(uint16_t type, uint32_t parent, mnl_cb_t on_message,
		   struct tc_question *question, struct error *error)
{
	struct netlink_request request = { 0 };
	struct nlmsghdr *header = netlink_start(&request, type, NLM_F_DUMP);
	struct tcmsg *selector = mnl_nlmsg_put_extra_header(header, sizeof(*selector));

	selector->tcm_ifindex = (int)question->index;
	selector->tcm_parent = parent;

	const struct tc_question asked = *question;
	int code = EINTR;

	// That is how libmnl reports a list that changed while the kernel was sending it.
	for (int attempt = 0; code == EINTR && attempt < DUMP_ATTEMPTS; attempt++) {
		*question = asked;
		code = netlink_exchange(NETLINK_ROUTE, header, on_message, question);
	}
	return code ? fail(error, "cannot list tc's qdiscs and filters: %s", strerror(code)) : 0;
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

int netlink_ingress_qdisc(unsigned index, enum ingress_qdisc *qdisc, struct error *error)
{
	struct tc_question question = { .index = index };
	int result = dump_tc(RTM_GETQDISC, 0, on_qdisc, &question, error);

	*qdisc = question.qdisc;
	return result;
}

static bool may_be_ip(uint16_t protocol)
{
	return protocol == ETH_P_ALL || protocol == ETH_P_IP || protocol == ETH_P_IPV6 ||
	       protocol == ETH_P_8021Q || protocol == ETH_P_8021AD;
}

// Filters come in the order in which they run. A packet starts in chain 0, and a message without a
// handle only heads a priority, whose filters all have one kind and one protocol.
static int on_filter(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *filter = mnl_nlmsg_get_payload(message);
	const struct nlattr *chain = attribute_find(message, sizeof(*filter), TCA_CHAIN);
	uint16_t priority = (uint16_t)(TC_H_MAJ(filter->tcm_info) >> 16);
	uint16_t protocol = ntohs((uint16_t)TC_H_MIN(filter->tcm_info));
	bool is_like_ours = is_of_kind(message, "bpf") && protocol == ETH_P_ALL;
	struct tc_question *question = context;
	struct filter_survey *filters = &question->filters;

	filters->any = true;
	if (chain && mnl_attr_get_u32(chain))
		return MNL_CB_OK;
	if (priority == filters->vacancy && !is_like_ours)
		filters->vacancy++;
	if (!filter->tcm_handle || !may_be_ip(protocol))
		return MNL_CB_OK;
	if (priority < filters->vacancy && !filters->obstacle)
		filters->obstacle = priority;
	if (is_like_ours && filter->tcm_handle == question->handle) {
		filters->priority = priority;
		filters->is_outranked = question->has_seen_another;
	}
	question->has_seen_another = true;
	return MNL_CB_OK;
}

int netlink_survey_filters(unsigned index, bool egress, uint32_t handle,
			   struct filter_survey *survey, struct error *error)
{
	struct tc_question question = { .index = index, .handle = handle, .filters.vacancy = 1 };
	uint32_t parent = TC_H_MAKE(TC_H_CLSACT, egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS);
	int result = dump_tc(RTM_GETTFILTER, parent, on_filter, &question, error);

	*survey = question.filters;
	return result;
}

static struct nlmsghdr *start_link_change(struct netlink_request *request, unsigned index,
					  unsigned flags)
{
	struct nlmsghdr *header = netlink_start(request, RTM_SETLINK, NLM_F_ACK);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(header, sizeof(*link));

	*link = (struct ifinfomsg){ .ifi_index = (int)index,
				    .ifi_flags = flags,
				    .ifi_change = flags };
	return header;
}

int netlink_raise_quietly(unsigned index, uint32_t queue_length)
{
	struct netlink_request request = { 0 };
	struct nlmsghdr *header = start_link_change(&request, index, IFF_NOARP);
	struct nlattr *families = mnl_attr_nest_start(header, IFLA_AF_SPEC);
	struct nlattr *v6 = mnl_attr_nest_start(header, AF_INET6);

	mnl_attr_put_u8(header, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
	mnl_attr_nest_end(header, v6);
	mnl_attr_nest_end(header, families);
	// A kernel without IPv6 refuses this, and is quiet anyway.
	netlink_exchange(NETLINK_ROUTE, header, NULL, NULL);
	header = start_link_change(&request, index, IFF_UP | IFF_NOARP);
	mnl_attr_put_u32(header, IFLA_TXQLEN, queue_length);
	return netlink_exchange(NETLINK_ROUTE, header, NULL, NULL);
}

static int on_route(const struct nlmsghdr *message, void *index)
{
	const struct nlattr *interface = attribute_find(message, sizeof(struct rtmsg), RTA_OIF);

	*(unsigned *)index = attribute_number(interface);
	return MNL_CB_STOP;
}

unsigned netlink_route_interface(const struct prefix *remote, const struct prefix *local)
{
	struct netlink_request request = { 0 };
	struct nlmsghdr *header = netlink_start(&request, RTM_GETROUTE, 0);
	struct rtmsg *route = mnl_nlmsg_put_extra_header(header, sizeof(*route));
	unsigned index = 0;

	*route = (struct rtmsg){
		.rtm_family = remote->family == FAMILY_V4 ? AF_INET : AF_INET6,
		.rtm_dst_len = remote->length,
		.rtm_src_len = local->length,
	};
	mnl_attr_put(header, RTA_DST, remote->length / 8, remote->address);
	mnl_attr_put(header, RTA_SRC, local->length / 8, local->address);
	netlink_exchange(NETLINK_ROUTE, header, on_route, &index);
	return index;
}

static int on_socket(const struct nlmsghdr *message, void *context)
{
	const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
	enum family family = socket->idiag_family == AF_INET ? FAMILY_V4 : FAMILY_V6;
	const struct nlattr *cgroup = attribute_find(message, sizeof(*socket), INET_DIAG_CGROUP_ID);
	struct tcp_peer_list *list = context;

	*vector_append(list) = (struct tcp_peers){
		prefix_of_bytes(family, socket->id.idiag_src),
		prefix_of_bytes(family, socket->id.idiag_dst),
		ntohs(socket->id.idiag_sport),
		ntohs(socket->id.idiag_dport),
		cgroup ? mnl_attr_get_u64(cgroup) : 0,
	};
	return MNL_CB_OK;
}

void netlink_list_established(struct tcp_peer_list *list)
{
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		struct netlink_request request = { 0 };
		struct nlmsghdr *header = netlink_start(&request, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP);
		struct inet_diag_req_v2 *query = mnl_nlmsg_put_extra_header(header, sizeof(*query));

		query->sdiag_family = family == FAMILY_V4 ? AF_INET : AF_INET6;
		query->sdiag_protocol = IPPROTO_TCP;
		query->idiag_states = 1U << TCP_ESTABLISHED;
		netlink_exchange(NETLINK_SOCK_DIAG, header, on_socket, list);
	}
}

int link_monitor_open(struct error *error)
{
	struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
				      .nl_groups = RTMGRP_LINK | RTMGRP_TC };
	AUTO_CLOSE int fd =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&groups, sizeof(groups)))
		return fail(error, "cannot watch the interfaces: %s", strerror(errno));
	return take_fd(&fd);
}

// Only that something happened matters, so the messages are not read, and some may be lost.
void link_monitor_drain(int fd)
{
	while (recv(fd, NULL, 0, MSG_TRUNC) > 0)
		continue;
}

bool link_monitor_saw_removal(int fd)
{
	struct nlmsghdr header;
	bool saw = false;
	ssize_t bytes;

	// Each notice comes alone. Those that were lost may have been of anything.
	while ((bytes = recv(fd, &header, sizeof(header), 0)) > 0 || (bytes && errno == ENOBUFS))
		saw |= bytes < 0 || header.nlmsg_type == RTM_DELLINK;
	return saw;
}
