// What the NAT rules of nftables may rewrite.
#pragma once

#include <stdint.h>

#include "weir/plan.h"

// It takes CAP_NET_ADMIN to see any rule.
struct nat_survey {
	bool is_whole; // every rule was read
	bool has_rules;
	bool rewrites_sources[FAMILY_COUNT];
	bool rewrites_destinations[FAMILY_COUNT];
	// A bit for each that a rule may send elsewhere. A rule that names none has them all.
	uint8_t published_tcp_ports[PORT_COUNT / 8];
	bool publishes_any_tcp_port; // so that thousands of such rules are quick to read
};

// Whether the host has any NAT rule, for a caller that asks often. It starts zeroed.
struct nat_watch {
	uint32_t generation; // of the rules that were surveyed
	bool has_rules;
};

void nat_watch_update(struct nat_watch *watch);

struct nat_survey nat_survey_take(void);
bool nat_may_publish_tcp(const struct nat_survey *survey, uint16_t first_port, uint16_t last_port);
