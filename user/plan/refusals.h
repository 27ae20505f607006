// The reasons for which a service refuses: a counter for each, and what its clients are answered.
#pragma once

#include "plan/draft.h"

// One reason for which a service refuses.
struct reason {
	const char *name;
	const char *limit_path;
	const struct refusal_rule *own_refusal; // or null
	enum refusal_kind inbound_default;
	bool dry_run;
	bool is_by_hand;
	uint16_t status; // of a request, if it is not STATUS_UNAVAILABLE
	bool is_fixed;	 // no rule changes what it is answered
	bool caps_bytes; // which is to slow a sender, and not to give it errors
};

// Returns the counter, whose refusal the caller may add to.
uint32_t add_reason(struct plan *plan, const struct draft *draft, struct reason reason);
