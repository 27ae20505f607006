// Warm-up, on Sentinel's curve. A limit earns warmth by admitting work, and in steps: a cold one
// charges three times the cost, falling to the plain cost once it has earned half its period.
#pragma once

#include "core/records.h"
#include "floods/contest.h"
#include "limits/lease.h"

#define FACTOR_ONE 1024
#define FULL_COLDNESS ((COLD_FACTOR - 1ULL) * FACTOR_ONE)

// For limits with `per`. A record's lapses_ns holds its step's start plus the time to cool fully.
RECORD_TABLE(warmths);

static __always_inline struct record *warm_up_record(const struct limit_plan *limit, __u64 tag,
						     const struct clock *clock)
{
	if (limit->key_parts)
		return records_find(&warmths, tag, clock);

	struct shared_bucket *shared = array_at(&shared_buckets, limit->id);

	return PLACE_IN(shared, &shared->warmth);
}

struct warm_up_state {
	__u64 earned;
	__u64 into_step_ns;
	bool is_new_step;
	bool has_refused;
};

// Brings a record up to the present, without writing to it.
static __always_inline struct warm_up_state
warm_up_state_of(const struct limit_plan *limit, const struct record *record, __u64 now_ns)
{
	const struct warm_up_plan *plan = &limit->warm_up;

	if (!record || record->lapses_ns <= now_ns)
		return (struct warm_up_state){ .is_new_step = true };

	__u64 start_ns = record->lapses_ns - plan->memory_ns;
	__u64 age_ns = now_ns > start_ns ? now_ns - start_ns : 0;
	__u64 steps = likely(age_ns < plan->step_ns) ? 0 : age_ns / plan->step_ns;
	__u64 earned = READ_ONCE(record->warmth.earned);
	__u64 step_work = steps <= 1 ? READ_ONCE(record->warmth.step_work) : 0;
	__u64 work = step_work & ~STEP_HAS_REFUSED;
	bool has_refused = step_work & STEP_HAS_REFUSED;

	if (!steps)
		return (struct warm_up_state){ earned, age_ns, .has_refused = has_refused };
	if (earned > plan->period / 2 && has_refused && work < plan->step)
		work = plan->step;
	if (earned > plan->period / 2 || (work < plan->min_step_work && !has_refused))
		earned -= earned < steps * plan->step ? earned : steps * plan->step;
	earned = earned + work < plan->period ? earned + work : plan->period;
	return (struct warm_up_state){ earned, age_ns % plan->step_ns, .is_new_step = true };
}

// A step's refill comes all at its start, as an advance. Otherwise the first step would admit a
// burst and a refill, twice its share.
static __always_inline void warm_up_advance(const struct limit_plan *limit, __u64 into_step_ns,
					    struct charge *charge)
{
	__u64 rest_of_step = limit->warm_up.step - into_step_ns * limit->units_per_ns;

	// A flood takes the advance before there is any reserve, so the known may draw on the next.
	charge->now += charge->may_borrow ? limit->warm_up.step : rest_of_step;
	// A reserve that outlasted its step would be lost under the next refill.
	if (charge->kept)
		charge->kept =
			charge->kept / FACTOR_ONE * (rest_of_step / (limit->depth / FACTOR_ONE));
}

// From now on the reserve for the known is kept, so it must be built up as in any contest.
static __always_inline void warm_up_note_end(const struct limit_plan *limit,
					     const struct clock *clock)
{
	struct budget *budget = budget_of(limit);

	if (budget)
		budget->contest.reserving_from = clock->ticks;
}

// A limit that warms up has a clock whose steps are nanoseconds.
static __always_inline void warm_up_reprice(const struct limit_plan *limit, struct clock *clock,
					    struct charge *charge)
{
	__u64 now_ns = clock_steps(clock, features_of(limit));
	struct warm_up_state state =
		warm_up_state_of(limit, warm_up_record(limit, charge->tag, clock), now_ns);
	__u64 work_to_ease = limit->warm_up.period / 2 / FULL_COLDNESS;

	charge->is_refusal_news = !state.has_refused;
	if (state.earned >= FULL_COLDNESS * work_to_ease)
		return;

	__u64 coldness = FULL_COLDNESS - state.earned / work_to_ease;

	charge->cost += charge->cost / FACTOR_ONE * coldness +
			charge->cost % FACTOR_ONE * coldness / FACTOR_ONE;
	if (limit->depth >= limit->warm_up.step && !(limit->features & FEATURE_QUEUE))
		warm_up_advance(limit, state.into_step_ns, charge);
}

// Brings the record into the present step. Returns null if there is no room for one.
static __always_inline struct record *warm_up_enter_step(const struct limit_plan *limit,
							 struct clock *clock, __u64 tag)
{
	__u64 now_ns = clock_steps(clock, features_of(limit));
	struct record *record = warm_up_record(limit, tag, clock);
	__u64 old_lapses_ns = record ? READ_ONCE(record->lapses_ns) : 0;
	struct warm_up_state state = warm_up_state_of(limit, record, now_ns);
	__u64 lapses_ns = now_ns - state.into_step_ns + limit->warm_up.memory_ns;

	if (!record)
		return records_take_in(&warmths, RECORD_SETS, tag, OWNER_LIMIT, lapses_ns, clock);
	if (record->warmth.earned < limit->warm_up.period / 2 &&
	    state.earned >= limit->warm_up.period / 2)
		warm_up_note_end(limit, clock);
	if (state.is_new_step && __sync_val_compare_and_swap(&record->lapses_ns, old_lapses_ns,
							     lapses_ns) == old_lapses_ns)
		record->warmth = (struct warmth){ .earned = state.earned };
	return record;
}

VERIFIED_ONCE int warm_up_note_refusal(const struct limit_plan *limit, struct clock *clock,
				       const struct charge *charge)
{
	if (!limit || !(features_of(limit) & FEATURE_WARM_UP) || !clock || !charge)
		return 0;

	struct record *record = warm_up_enter_step(limit, clock, charge->tag);

	if (record)
		__sync_fetch_and_or(&record->warmth.step_work, STEP_HAS_REFUSED);
	return 0;
}

// For a charge that was admitted. Its work is what it would have cost a warm limit.
VERIFIED_ONCE int warm_up_note_work(const struct limit_plan *limit, struct clock *clock,
				    const struct charge *charge)
{
	if (!(settings.limit_features & FEATURE_WARM_UP) || !limit || !clock || !charge)
		return 0;

	__u64 work = limit_cost(limit, features_of(limit), clock, charge->amount);
	struct record *record = warm_up_enter_step(limit, clock, charge->tag);

	if (!record)
		return 0;

	const struct warm_up_plan *plan = &limit->warm_up;
	__u64 step_work = __sync_add_and_fetch(&record->warmth.step_work, work);

	// A step that has no room for another charge of this size is as busy as it can be.
	if (unlikely(step_work < plan->min_step_work &&
		     step_work + work > plan->step / COLD_FACTOR))
		record->warmth.step_work = plan->min_step_work;
	// The steps that repay a larger charge would pass for idle, so this one lasts as long.
	if (unlikely(charge->cost > plan->step))
		record->lapses_ns = clock_steps(clock, features_of(limit)) +
				    (charge->cost - plan->step) / limit->units_per_ns +
				    plan->memory_ns;
	return 0;
}
