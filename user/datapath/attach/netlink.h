// Questions about interfaces, their tc objects, routes and sockets.
#pragma once

#include <net/if.h>

#include "datapath/load/program.h"

struct interface {
	char name[IF_NAMESIZE];
	unsigned index;
	enum link_kind link;
	bool is_loopback;
	bool is_up;
	struct bridge_port port; // its index is 0 if it is none
};

// For a name that is misspelt. Returns one for the caller to free, or null if none is close.
char *interface_nearest_to(const char *name);
int interface_find(const char *name, struct interface *interface, struct error *error);

enum { INTERFACE_GONE = 1 };

// Returns INTERFACE_GONE if none has that index.
int interface_at(unsigned index, struct interface *interface, struct error *error);

// Tells it from one that has the index later, or in another namespace. Returns 0 if none has it.
uint64_t interface_identity(unsigned index);

// True if no interface has that index, too; false if the kernel does not say.
bool interface_lacks_xdp_program(unsigned index, uint32_t program_id);

// All that the programs are told of its bridge, as one number; 0 if it has none.
uint64_t interface_bridge_facts(const struct interface *interface);

enum ingress_qdisc { INGRESS_QDISC_NONE, INGRESS_QDISC_CLSACT, INGRESS_QDISC_OTHER };

int netlink_ingress_qdisc(unsigned index, enum ingress_qdisc *qdisc, struct error *error);

struct filter_survey {
	bool any;
	uint16_t priority; // of the BPF filter with the handle that was asked for, or 0
	bool is_outranked; // another that takes IP packets runs before that one
	uint16_t vacancy;  // the first priority that takes a BPF filter for every protocol
	uint16_t obstacle; // the first priority before the vacancy that takes IP packets, or 0
};

int netlink_survey_filters(unsigned index, bool egress, uint32_t handle,
			   struct filter_survey *survey, struct error *error);

// Brings an interface up without an IPv6 address or ARP. Returns 0, or a positive errno.
int netlink_raise_quietly(unsigned index, uint32_t queue_length);

// The interface by which this host reaches `remote` from `local`, or 0.
unsigned netlink_route_interface(const struct prefix *remote, const struct prefix *local);

struct tcp_peers {
	struct prefix local;
	struct prefix remote;
	uint16_t local_port;
	uint16_t remote_port;
	uint64_t cgroup_id; // of its socket, or 0
};

NAMED_VECTOR(tcp_peer_list, struct tcp_peers);

void netlink_list_established(struct tcp_peer_list *list);

// Returns a descriptor that is readable once an interface or a tc filter has appeared, changed or
// gone.
int link_monitor_open(struct error *error);
void link_monitor_drain(int fd);
// Drains it too.
bool link_monitor_saw_removal(int fd);
