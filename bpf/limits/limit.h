// Applies one limit, of any algorithm, to a charge. Checking comes apart from committing, so that
// something which must fit several limits takes from none unless it fits all.
#pragma once

#include "limits/conn_count.h"
#include "limits/sliding.h"

// Each lost race means that another CPU made progress. A charge that loses them all is refused.
#define MAX_CHARGE_ATTEMPTS 64

// Returns whether the charge fits. It writes only to the charge, so a flood that is refused does
// not bounce cache lines between CPUs.
static __always_inline bool limit_check(const struct limit_plan *limit, struct clock *clock,
					struct charge *charge)
{
	if (likely(limit->storage <= STORAGE_SHARED_WORD))
		return bucket_check(limit, clock, charge);
	if (limit->storage == STORAGE_CONN_COUNT && settings.connection_sets) {
		charge->used = conn_count(charge->tag);
		return charge->used < limit->depth;
	}
	return limit->storage == STORAGE_WINDOW_CELLS && settings.has_sliding_windows &&
	       sliding_check(limit, clock, charge);
}

// For a charge that did not fit. A warm-up hears of one in each step.
static __always_inline void limit_note_refusal(const struct limit_plan *limit, struct clock *clock,
					       const struct charge *charge)
{
	if (unlikely(warms_up(limit)) && charge->is_refusal_news)
		warm_up_note_refusal(limit, clock, charge);
}

// For a charge that fits. A connection is counted only once its handshake completes, by conntrack.
static __always_inline enum outcome limit_commit(const struct limit_plan *limit,
						 struct clock *clock, struct charge *charge)
{
	if (likely(limit->storage <= STORAGE_SHARED_WORD))
		return bucket_commit(limit, clock, charge);
	return limit->storage == STORAGE_WINDOW_CELLS ? sliding_commit(limit, clock, charge)
						      : OUTCOME_FITS;
}

// For a charge that was committed.
VERIFIED_ONCE int limit_refund(const struct limit_plan *limit, const struct charge *charge)
{
	if (!limit || !charge || charge->slot == SLOT_OF_NEW_KEY)
		return 0;
	if (limit->storage <= STORAGE_SHARED_WORD)
		bucket_refund(limit, charge);
	else if (limit->storage == STORAGE_WINDOW_CELLS && settings.has_sliding_windows)
		sliding_refund(limit, charge);
	return 0;
}

VERIFIED_ONCE enum outcome limit_try(const struct limit_plan *limit, struct clock *clock,
				     struct charge *charge)
{
	if (!limit || !clock || !charge)
		return OUTCOME_FITS;
	return limit_check(limit, clock, charge) ? limit_commit(limit, clock, charge)
						 : OUTCOME_REFUSED;
}

// Checks and commits again, for a charge that has lost a race. Returns whether it fits.
VERIFIED_ONCE int limit_retry(const struct limit_plan *limit, struct clock *clock,
			      struct charge *charge)
{
	for (int attempt = 1; attempt < MAX_CHARGE_ATTEMPTS; attempt++) {
		enum outcome outcome = limit_try(limit, clock, charge);

		if (outcome != OUTCOME_RACED)
			return outcome == OUTCOME_FITS;
	}
	return false;
}

// Checks and commits a charge that must fit only this limit. Returns whether it does.
static __always_inline bool limit_charge(const struct limit_plan *limit, struct clock *clock,
					 struct charge *charge)
{
	enum outcome outcome = limit_try(limit, clock, charge);

	return unlikely(outcome == OUTCOME_RACED) ? limit_retry(limit, clock, charge)
						  : outcome == OUTCOME_FITS;
}

// Until a charge that did not fit would, or 0 if time alone will not do.
static __always_inline __u64 limit_retry_after_ns(const struct limit_plan *limit,
						  struct clock *clock, const struct charge *charge)
{
	if (limit->storage <= STORAGE_SHARED_WORD)
		return bucket_time_to_fit(limit, clock, charge) / limit->units_per_ns;
	if (limit->storage == STORAGE_WINDOW_CELLS && settings.has_sliding_windows)
		return sliding_time_to_fit(limit, charge) / limit->units_per_ns;
	return 0;
}
