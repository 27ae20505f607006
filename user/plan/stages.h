// The stages of plan_compile().
#pragma once

#include "plan/plan.h"

// It must come first. `previous` may be null.
void plan_lists(const struct list_tables *previous, struct plan *plan);
void plan_redis(const struct overrides *overrides, struct plan *plan);
int plan_classifier(const struct rules *rules, struct plan *plan, struct error *error);
// The part of that which needs only the rules: the trees, and the rows without their flags.
int plan_port_tables(struct plan *plan, struct error *error);

// Where services have list files, plan_lists() makes those too, so that they are inherited with its
// own trees. The digest is of what else they are made from, and 0 for other rules.
uint64_t plan_port_tables_digest(const struct rules *rules);
void plan_keep_port_tables(struct plan *plan);
// Returns false if none were kept.
bool plan_recall_port_tables(struct plan *plan);

void plan_host_filter(struct plan *plan);
void plan_host_filter_bits(struct plan *plan);
void plan_services(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan);

// Fills in the bucket's arithmetic and its key.
void plan_bucket(const struct limit *limit, uint64_t tick_ns, struct limit_plan *compiled);
// `previous` comes as a copy of what `limit` compiles to, but for the numbers that a signature
// holds. This derives the rest of its arithmetic from those.
void plan_previous_bucket(const struct limit *limit, uint64_t tick_ns, struct limit_plan *previous);
void plan_carry(struct plan *plan, const struct limit_plan *previous,
		const struct limit_plan *limit);
uint128 greatest_common_divisor(uint128 a, uint128 b);

// The cost of a packet, where bytes are counted that of a typical one.
uint128 packet_cost(const struct limit_plan *compiled);
// Chooses the part of the table that it uses, once it has its salt.
void plan_bucket_place(uint32_t table_sets, struct limit_plan *compiled);
// Returns a salt like this one, for which that part starts at `first_set` if it fits there, and
// otherwise at 0.
uint64_t plan_bucket_salt(uint32_t table_sets, const struct limit_plan *compiled, uint64_t salt,
			  uint32_t first_set);

// What laying out the services needs at hand.
struct layout {
	const struct rules *rules;
	const struct plan_inputs *inputs;
	struct plan *plan;
	struct registry registry;
	uint32_t next_set;    // of the bucket table, after the part that the last limit uses
	uint32_t spare_tiers; // of exceptions, beyond one for each rate
};

// Compiles all but the refusal counter. The limit's exceptions go into the plan at once.
struct limit_plan plan_limit(struct layout *layout, const struct limit *limit, const char *path);
// For an inbound limit. Makes it a budget if sources share it.
void plan_contest(struct layout *layout, const struct limit *limit, const char *path,
		  struct limit_plan *compiled);
// The tiers' counters come after all others. The first of these tells the limits where, and the
// second adds them.
void plan_tier_places(struct plan *plan);
void plan_tier_counters(struct plan *plan);
// Returns its index.
uint32_t plan_add_limit(struct plan *plan, const struct limit_plan *compiled);

// Lets the programs walk a tree of this depth to its end.
void plan_note_depth(struct plan *plan, uint32_t depth);

// Returns the counter's index.
uint32_t plan_add_counter(struct plan *plan, enum counter_kind kind, struct counter_label label);
