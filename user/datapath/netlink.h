// Questions about interfaces and their tc objects.
#pragma once

#include <net/if.h>

#include "datapath/program.h"

struct interface {
	char name[IF_NAMESIZE];
	unsigned index;
	enum link_kind link;
	bool is_loopback;
};

int interface_find(const char *name, struct interface *interface, struct error *error);

enum ingress_qdisc { INGRESS_QDISC_NONE, INGRESS_QDISC_CLSACT, INGRESS_QDISC_OTHER };

enum ingress_qdisc netlink_ingress_qdisc(unsigned index);

struct filter_survey {
	bool any;
	uint16_t priority; // of the BPF filter with the handle that was asked for, or 0
};

// Returns false if the filters could not be listed.
bool netlink_survey_filters(unsigned index, bool egress, uint32_t handle,
			    struct filter_survey *survey);
