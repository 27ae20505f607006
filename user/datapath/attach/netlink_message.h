// Sends a request over netlink, and finds the attributes of its answers.
#pragma once

#include <libmnl/libmnl.h>

enum { NETLINK_REQUEST_BYTES = 256 };

struct netlink_request {
	_Alignas(struct nlmsghdr) char bytes[NETLINK_REQUEST_BYTES];
};

struct nlmsghdr *netlink_start(struct netlink_request *request, uint16_t type, uint16_t flags);
// Returns 0, or a positive errno.
int netlink_exchange(int bus, const struct nlmsghdr *request, mnl_cb_t on_message, void *context);

// Null stands for an attribute that is absent: it nests nothing, is 0, and equals no text.
const struct nlattr *attribute_find(const struct nlmsghdr *message, size_t header_bytes,
				    uint16_t type);
const struct nlattr *attribute_nested(const struct nlattr *nest, uint16_t type);
uint32_t attribute_number(const struct nlattr *attribute);
bool attribute_is(const struct nlattr *attribute, const char *text);
