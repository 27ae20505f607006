// Turns a rate and a burst into whole numbers for the programs' arithmetic.
#pragma once

#include "plan/plan.h"

// Fills in the bucket's arithmetic and its key.
void plan_bucket(const struct limit *limit, uint64_t tick_ns, struct limit_plan *compiled);
// `previous` comes as a copy of what `limit` compiles to, but for the numbers that a signature
// holds. This derives the rest of its arithmetic from those.
void plan_previous_bucket(const struct limit *limit, uint64_t tick_ns, struct limit_plan *previous);
// Has the programs carry a limit's state from its previous numbers to its new ones.
void plan_carry(struct plan *plan, const struct limit_plan *previous,
		const struct limit_plan *limit);

// The cost of a packet, where bytes are counted that of a typical one.
uint128 packet_cost(const struct limit_plan *compiled);
// Chooses the part of the table that it uses, once it has its salt.
void plan_bucket_place(uint32_t table_sets, struct limit_plan *compiled);
// Returns a salt like this one, for which that part starts at `first_set` if it fits there, and
// otherwise at 0.
uint64_t plan_bucket_salt(uint32_t table_sets, const struct limit_plan *compiled, uint64_t salt,
			  uint32_t first_set);

// The fewest sets of the bucket table that a limit uses. Sliding windows use just the first so
// many.
uint32_t plan_least_sets(uint32_t table_sets);
