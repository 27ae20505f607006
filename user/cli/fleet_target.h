// The fleet that a command speaks to.
#pragma once

#include "fleet/fleet_client.h"

struct target {
	struct rules rules; // only their `fleet` section is read
	uint64_t running_number;
	char *local_part; // of this host's rules, or null unless it is in the fleet
	struct fleet_client client;
};

// It is the one in `path`; without that, the one that this host is in, or that its file names.
// `tried_path` is a file that the caller found to name none, or null.
int target_open(struct target *target, const char *path, const char *tried_path,
		struct error *error);
void target_close(struct target *target);

// Reads a revision's number as it was typed.
int revision_parse(const char *text, uint64_t *number, struct error *error);
