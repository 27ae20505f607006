#include "plan/budgets.h"

#include <math.h>
#include <sys/param.h>

#include "plan/bucket.h"

enum {
	SLOTS_PER_TRUST_SLOT = 2,
	MIN_TRUST_SETS = 1024,
	COUNTERS_PER_TIER = 2,
	UNRANKED_DIVISOR = 16,
	BYTES_AS_ONE_PACKET = 1024,
	// What each doubling of a penalty reserves.
	DOUBLING_PACKETS = 6,
	DOUBLING_TICK_DIVISOR = 4,
	MOST_DOUBLING_MS = 50,
	MOST_LEASED_DOUBLING_MS = 3,
	// The most that is reserved for a penalty, and again for the known.
	BUCKET_RESERVE_DIVISOR = 2,
	FIXED_RESERVE_DIVISOR = 8,
	SLIDING_RESERVE_DIVISOR = 10,
};

static bool is_budget(const struct limit *limit, const struct limit_plan *compiled)
{
	return compiled->unit_cost && limit->algorithm != ALGORITHM_CONCURRENT &&
	       (!(compiled->key_parts & KEY_SOURCE) || limit->prefix_length[FAMILY_V4] < 32);
}

// Penalties that are a few doublings apart must differ by what the lighter senders need in a tick,
// and by their bursts. But the heavier get nothing while their reserve is set aside, and what it
// holds back would show in a fleet's total.
static uint128 doubling_reserve(const struct limit_plan *compiled, uint64_t tick_ns)
{
	uint128 most_ms = compiled->fallback_share ? MOST_LEASED_DOUBLING_MS : MOST_DOUBLING_MS;

	return MIN(DOUBLING_PACKETS * packet_cost(compiled) +
			   compiled->units_per_ns * tick_ns / DOUBLING_TICK_DIVISOR,
		   MAX(most_ms * NS_PER_MS * compiled->units_per_ns, packet_cost(compiled) / 4));
}

static void plan_bucket_reserves(struct limit_plan *compiled, const struct settings *settings)
{
	// The heaviest need room for a whole refill, or some of it would go to waste.
	uint64_t spare = compiled->depth -
			 (uint64_t)MIN(compiled->depth,
				       compiled->units_per_clock_step + packet_cost(compiled));

	compiled->known_reserve = spare / BUCKET_RESERVE_DIVISOR;
	compiled->penalty_reserve = (uint64_t)MIN(
		(doubling_reserve(compiled, settings->tick_ns) << PENALTY_RESERVE_BITS) / DOUBLING,
		((uint128)compiled->known_reserve << PENALTY_RESERVE_BITS) / PENALTY_RANGE);
	compiled->reserve_growth_ticks =
		(compiled->known_reserve / compiled->units_per_ns / NS_PER_SECOND + 1) *
		RESERVE_GROWTH_DIVISOR * settings->ticks_per_second;
}

// What a sliding window reserves is never spent, so it reserves less.
static void plan_window_reserves(struct limit_plan *compiled)
{
	compiled->known_reserve = compiled->depth / (compiled->algorithm == ALGORITHM_FIXED_WINDOW
							     ? FIXED_RESERVE_DIVISOR
							     : SLIDING_RESERVE_DIVISOR);
	compiled->penalty_reserve =
		(compiled->known_reserve << PENALTY_RESERVE_BITS) / PENALTY_RANGE;
}

static uint16_t level_of(double amount)
{
	return (uint16_t)lround(log2(amount) * DOUBLING);
}

static void plan_demand(const struct limit *limit, struct limit_plan *compiled, uint64_t tick_ns)
{
	double per_ns =
		(double)limit->rate.amount.millionths / MILLIONTHS / (double)limit->rate.period_ns;
	double packet = compiled->counts_bytes ? BYTES_AS_ONE_PACKET : 1;

	compiled->packet_level = level_of(packet);
	// However slow the budget, one packet is not too many.
	compiled->full_level =
		level_of(fmax(per_ns * COHORT_HALF_LIFE_MS * NS_PER_MS / M_LN2, 8 * packet));
	compiled->unranked_gap = (uint64_t)ceil(
		ldexp((double)UNRANKED_DIVISOR / (per_ns * (double)tick_ns), UNRANKED_TICK_BITS));
}

void plan_contest(struct plan *plan, const struct limit *limit, const char *path,
		  struct limit_plan *compiled)
{
	if (!is_budget(limit, compiled))
		return;
	texts_add(&plan->arena, &plan->contest_paths, path);
	compiled->contest = (uint16_t)plan->contest_paths.count;
	compiled->features |= FEATURE_CONTEST;
	plan->settings.ranks_names |= limit->counts_queries;
	*vector_append(&plan->contest_is_dry_run) = compiled->is_dry_run;
	plan->settings.has_dry_trust |= compiled->is_dry_run != plan->contest_is_dry_run.items[0];
	plan->settings.trust_sets =
		MAX(plan->rules->capacity / SLOTS_PER_TRUST_SLOT / TRUST_SET_SLOTS, MIN_TRUST_SETS);
	if (limit->algorithm == ALGORITHM_TOKEN_BUCKET)
		plan_bucket_reserves(compiled, &plan->settings);
	else
		plan_window_reserves(compiled);
	plan_demand(limit, compiled, plan->settings.tick_ns);
}

void plan_tier_places(struct plan *plan)
{
	vector_for_each(limit, &plan->limits)
		if (limit->contest)
			limit->first_tier_counter =
				(uint32_t)plan->refusals.count +
				(limit->contest - 1U) * COUNTERS_PER_TIER * TIER_COUNT;
}

void plan_tier_counters(struct plan *plan)
{
	vector_for_each(path, &plan->contest_paths) {
		for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
			struct counter_label label = { .reason = tier_names[tier], .limit = *path };

			plan_add_counter(plan, KIND_TIER_PASSED, label);
			plan_add_counter(plan, KIND_TIER_REFUSED, label);
		}
	}
}
