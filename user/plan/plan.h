// A plan: the tables that the programs read. plan/compile.h makes one from rules.
#pragma once

#include "plan/counters.h"
#include "plan/identity.h"
#include "plan/overrides.h"
#include "plan/tree.h"
#include "rules/rules.h"
#include "weir/carry.h"
#include "weir/everywhere.h"
#include "weir/floods.h"

// The trees of the lists come first in a plan's forest. They take the longest to make, so the next
// plan inherits them if its digest is the same. This is pinned as it is.
struct list_summary {
	uint64_t files_digest; // of the entries of list files
	uint64_t digest;       // of all that the trees are made from
	uint64_t hosts;	       // that the host filter takes from the lists
	uint32_t node_count;
	uint32_t slot_count;
	uint32_t list_root[FAMILY_COUNT];
	uint32_t network_root[FAMILY_COUNT];
	uint32_t list_depth;
	uint32_t network_depth;
};

struct list_tables {
	struct list_summary summary;
	const struct tree_node *nodes; // null if there are none to inherit
	const uint32_t *slots;
};

// Whether earlier rules have diverted connections that may still be open.
struct open_diversions {
	bool any;
	bool mirrored;
};

// What a plan depends on besides the rules.
struct plan_inputs {
	uint64_t tick_ns;
	// Random, and fresh for each plan. One salt would give away the seed, so the key is apart.
	uint64_t seed;
	uint64_t cookie_key[2];
	struct port_range ephemeral_ports;
	struct open_diversions diversions;
	const struct identities *identities; // of the plan that this one replaces, or null
	const struct overrides *overrides;   // or null
	const struct list_tables *lists;     // of the plan that this one replaces, or null
};

// An HTTP answer that refused requests get.
struct answer_plan {
	const char *path; // of its body, or null
	uint16_t status;
};

// Of a service whose HTTP is read.
struct http_streams {
	uint64_t salt;
	bool is_fresh; // it was not read before
};

// It refers to its rules, and to the lists of its inputs.
struct plan {
	const struct rules *rules;
	struct list_summary lists;
	struct settings settings;
	uint32_t (*ports)[TARGET_COUNT]; // for each direction
	VECTOR(uint64_t) host_filter;
	VECTOR(struct cut_plan) cut_plans; // by breaker id
	struct forest forest;
	VECTOR(struct service_plan) services;
	VECTOR(struct limit_plan) limits;
	VECTOR(uint32_t) limit_by_id;
	VECTOR(uint16_t) fresh_ids;	 // their buckets must start full
	VECTOR(struct carry) carries;	 // and these then take on their previous levels
	VECTOR(struct refusal) refusals; // one for each counter
	VECTOR(struct everywhere_ban) everywhere_bans;
	VECTOR(struct protocol_plan) protocols;
	VECTOR(struct word_slot) words;
	struct hash_index word_meanings; // by key
	VECTOR(struct pattern_block) pattern_blocks;
	VECTOR(struct route_pattern) route_patterns;
	VECTOR(struct answer_plan) answers;
	struct hash_index answer_numbers;
	VECTOR(uint16_t) fresh_ban_ids;
	VECTOR(uint16_t) fresh_breaker_ids;
	VECTOR(struct http_streams) http_streams;
	struct texts busy_bodies;	// their paths; a refusal has 1 + the index
	struct hash_index body_numbers; // that, by path
	struct texts contest_paths;	// the limit of each contest
	VECTOR(bool) contest_is_dry_run;
	bool answers_busy;
	bool has_breakers;
	bool sheds;
	const struct fleet_rule *fleet; // the rules' own; null on a host that is in none
	bool needs_ingress;
	bool needs_egress;
	bool watches_egress; // to learn of forwarded connections, which have no socket to ask
	uint32_t bucket_sets;
	struct identities *identities;
	struct packed *counter_labels;
	struct packer unfinished_labels;
	struct arena arena;
};

void plan_free(struct plan *plan);

// The row of the service table that a route has, or a service for its packets. After the rows of
// the rules' services, each one with a protocol has another, for the requests that no route takes.
static inline uint32_t plan_row_of(const struct plan *plan, const struct service *service)
{
	return BUILTIN_SERVICE_COUNT + (uint32_t)(service - plan->rules->services.items);
}

// Is the same for two outlines, one after the other, if they differ only in the numbers of limits
// that services and the top level have, and so can run on the same programs and maps.
uint64_t plan_shape(const struct plan *plan);

// Fails if the programs could not reach all of some table.
int plan_check_sizes(const struct plan *plan, struct error *error);

// The features that need the agent.
enum agent_need {
	NEEDS_QUEUE = 1 << 0,
	NEEDS_BUSY = 1 << 1,
	NEEDS_BREAKER = 1 << 2,
	NEEDS_SYSTEM = 1 << 3,
	NEEDS_OBSERVE = 1 << 4,
	NEEDS_FLEET = 1 << 5,
};

// Returns the set of those that are in use.
unsigned plan_needs_agent_for(const struct plan *plan);

// Returns null if no limit has the id.
const struct limit_plan *plan_limit_of_id(const struct plan *plan, size_t id);

// Lets the programs walk a tree of this depth to its end.
void plan_note_depth(struct plan *plan, uint32_t depth);

// Returns the counter's index.
uint32_t plan_add_counter(struct plan *plan, enum counter_kind kind, struct counter_label label);
