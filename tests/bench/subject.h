// weir, loaded as `up` loads it but attached to nothing. Each of these ends the process if it
// fails.
#pragma once

#include "datapath/load/program.h"

struct subject {
	// These two are set before the load.
	bool ignores_sources;
	bool has_every_hook;
	struct rules rules;
	struct plan plan;
	struct program program;
};

// Returns the program of XDP, or for DIRECTION_OUT of tc egress. The salts are fresh, and the
// agent's heartbeat is alive.
int subject_load(struct subject *subject, const char *rules_text, enum direction direction);
void subject_free(struct subject *subject);

// Bans so many addresses by hand, for ever.
void subject_ban(struct subject *subject, enum family family, uint32_t count,
		 struct prefix (*address_of)(enum family family, uint32_t number));

// Packets since the load.
struct tally {
	uint64_t passed;       // by the service
	uint64_t refused;      // by the service
	uint64_t would_refuse; // of those passed
	uint64_t answered;     // of those refused
	uint64_t requests;     // admitted
	uint64_t denied;       // by a list, before any service
};

// A null `service` stands for the packets that have none.
struct tally subject_tally(const struct subject *subject, const char *service);

// Returns null for a null name.
const struct service *subject_service(const struct subject *subject, const char *name);
