// Applies one limit, of any algorithm, to a charge. Checking comes apart from committing, so that
// something which must fit several limits takes from none unless it fits all.
//
// `features` is as in bucket.h.
#pragma once

#include "limits/conn_count.h"
#include "limits/sliding.h"

// Each lost race means that another CPU made progress. A charge that loses them all is refused.
#define MAX_CHARGE_ATTEMPTS 64
// A connection is counted only once its handshake completes, by conntrack.
#define FEATURES_WITHOUT_COMMIT (FEATURE_CONN_COUNT | FEATURE_ADMITS_NOTHING)

// Returns whether the charge fits. It writes only to the charge, so a flood that is refused does
// not bounce cache lines between CPUs.
static __always_inline bool limit_check(const struct limit_plan *limit, __u32 features,
					struct clock *clock, struct charge *charge)
{
	if (features & FEATURE_SLIDING_WINDOW)
		return sliding_check(limit, clock, charge);
	if (!(features & FEATURES_WITHOUT_COMMIT))
		return bucket_check(limit, features, clock, charge);
	if (features & FEATURE_ADMITS_NOTHING)
		return false;
	charge->used = conn_count(charge->tag);
	return charge->used < limit->depth;
}

// For a charge that fits.
static __always_inline enum outcome limit_commit(const struct limit_plan *limit, __u32 features,
						 struct clock *clock, struct charge *charge)
{
	if (features & FEATURE_SLIDING_WINDOW)
		return sliding_commit(limit, clock, charge);
	return features & FEATURES_WITHOUT_COMMIT ? OUTCOME_FITS
						  : bucket_commit(limit, features, clock, charge);
}

// For a charge that was committed.
static __always_inline void limit_refund(const struct limit_plan *limit,
					 const struct charge *charge)
{
	if ((limit->features & FEATURES_WITHOUT_COMMIT) || charge->slot == SLOT_OF_NEW_KEY)
		return;
	if (features_of(limit) & FEATURE_SLIDING_WINDOW)
		sliding_refund(limit, charge);
	else
		bucket_refund(limit, charge);
}

VERIFIED_ONCE enum outcome limit_try(const struct limit_plan *limit, struct clock *clock,
				     struct charge *charge)
{
	if (!limit || !clock || !charge)
		return OUTCOME_FITS;
	return limit_check(limit, features_of(limit), clock, charge)
		       ? limit_commit(limit, features_of(limit), clock, charge)
		       : OUTCOME_REFUSED;
}

// Commits a charge that fits, and checks it again after each race that it loses. Returns false if
// other CPUs took its room.
static __always_inline bool limit_take(const struct limit_plan *limit, __u32 features,
				       struct clock *clock, struct charge *charge)
{
	enum outcome outcome = limit_commit(limit, features, clock, charge);

#pragma nounroll
	for (int attempt = 1; unlikely(outcome == OUTCOME_RACED) && attempt < MAX_CHARGE_ATTEMPTS;
	     attempt++)
		outcome = limit_try(limit, clock, charge);
	if ((features & FEATURE_WARM_UP) && outcome == OUTCOME_FITS)
		warm_up_note_work(limit, clock, charge);
	return outcome == OUTCOME_FITS;
}

// Until a charge that did not fit would, or 0 if time alone will not do.
static __always_inline __u64 limit_retry_after_ns(const struct limit_plan *limit,
						  struct clock *clock, const struct charge *charge)
{
	if (features_of(limit) & FEATURE_SLIDING_WINDOW)
		return sliding_time_to_fit(limit, charge) / limit->units_per_ns;
	if (!(limit->features & FEATURES_WITHOUT_COMMIT))
		return bucket_time_to_fit(limit, clock, charge) / limit->units_per_ns;
	return 0;
}
