#include "datapath/attach/netlink_message.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

enum { BUFFER_BYTES = 32768 };

struct nlmsghdr *netlink_start(struct netlink_request *request, uint16_t type, uint16_t flags)
{
	struct nlmsghdr *header = mnl_nlmsg_put_header(request->bytes);

	header->nlmsg_type = type;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	return header;
}

int netlink_exchange(int bus, const struct nlmsghdr *request, mnl_cb_t on_message, void *context)
{
	struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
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

static const struct nlattr *find_between(const struct nlattr *attribute, const char *end,
					 uint16_t type)
{
	for (; mnl_attr_ok(attribute, (int)(end - (const char *)attribute));
	     attribute = mnl_attr_next(attribute))
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

const struct nlattr *attribute_find(const struct nlmsghdr *message, size_t header_bytes,
				    uint16_t type)
{
	return find_between(mnl_nlmsg_get_payload_offset(message, header_bytes),
			    mnl_nlmsg_get_payload_tail(message), type);
}

const struct nlattr *attribute_nested(const struct nlattr *nest, uint16_t type)
{
	return nest ? find_between(mnl_attr_get_payload(nest),
				   (const char *)nest + mnl_attr_get_len(nest), type)
		    : NULL;
}

uint32_t attribute_number(const struct nlattr *attribute)
{
	return attribute ? mnl_attr_get_u32(attribute) : 0;
}

bool attribute_is(const struct nlattr *attribute, const char *text)
{
	return attribute && strcmp(mnl_attr_get_str(attribute), text) == 0;
}
