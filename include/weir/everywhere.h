// Bans that hold everywhere. Each is a record of the limit that imposed it, like any other
// automatic ban, but all are hashed with one salt. So one set of the table has all of a prefix's,
// and a packet takes one look-up for each prefix length in use, however many limits there are.
#pragma once

#include "weir/calls.h"
#include "weir/plan.h"

// A proxy listens on these, though the rules may name only the servers behind it.
enum { HTTP_PORT = 80, HTTPS_PORT = 443 };

// Found by the ban's id. It is all zeros for one that does not hold everywhere, or is gone.
struct everywhere_ban {
	__u8 prefix_length[FAMILY_COUNT];
	bool is_dry_run;
	__u8 unused[5];
};

// Whether such bans hold for what the service gets on that port. Only built-in ones have no id.
static inline bool everywhere_includes(const struct service_plan *service, __u64 port)
{
	return service->manual_ban_counter && service->priority != PRIORITY_CRITICAL &&
	       (service->id || port == HTTP_PORT || port == HTTPS_PORT);
}
