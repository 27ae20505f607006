// What the programs would do under a plan that need not be loaded. Their own decide() says,
// compiled for this machine, so it takes no privileges.
#pragma once

#include "plan/plan.h"

// What has been set by hand that bears on a packet.
struct by_hand {
	bool is_banned;	    // its source
	const bool *is_off; // for the id of each service; or null
};

// Whether the plan drops every packet like this one, however few there are.
bool plan_shuts_out(const struct plan *plan, const struct packet *packet, enum direction direction,
		    struct by_hand by_hand);

// Whether the connection of this inbound packet is refused unless it carries HTTP.
bool plan_demands_http(const struct plan *plan, const struct packet *packet);
