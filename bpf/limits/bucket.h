// The algorithms whose state is one word: the token bucket, kept as the time at which it will be
// full again (GCRA), and the fixed window, kept as the window's end plus its count.
#pragma once

#include "floods/contest.h"
#include "limits/lease.h"
#include "limits/table.h"
#include "limits/warm_up.h"

enum operation { OPERATION_CHECK, OPERATION_CHARGE, OPERATION_REFUND };
enum outcome { OUTCOME_FITS, OUTCOME_REFUSED, OUTCOME_RACED };

static __always_inline __u64 bucket_cost_of(const struct limit_plan *limit, __u64 amount)
{
	return is_leased(limit) ? lease_cost(limit, amount) : limit->unit_cost * amount;
}

static __always_inline __u64 bucket_cost(const struct limit_plan *limit,
					 const struct packet *packet)
{
	return bucket_cost_of(limit, limit_amount(limit, packet));
}

// May move `now` forward.
static __always_inline __u64 bucket_debt(const struct limit_plan *limit, struct packet *packet,
					 __u64 word, __u64 *now)
{
	if (likely(word - *now <= limit->max_debt))
		return word - *now;
	if ((__s64)(word - *now) < 0)
		return 0;
	// Either the word is a leftover, or this CPU stalled after reading the clock while others
	// went on charging. Only a fresh reading tells which.
	packet->precise_ns = 0;
	*now = clock_of_limit(limit, packet);
	return word - *now <= limit->max_debt ? word - *now : 0;
}

static __always_inline bool is_fixed_window(const struct limit_plan *limit)
{
	return settings.has_fixed_windows && limit->algorithm == ALGORITHM_FIXED_WINDOW;
}

// A full bucket admits even a packet larger than itself, which would otherwise never pass.
static __always_inline bool bucket_has_room(const struct limit_plan *limit, __u64 debt, __u64 cost)
{
	return debt + cost <= limit->depth || !debt;
}

static __always_inline bool bucket_fits(const struct limit_plan *limit, const struct packet *packet,
					__u64 debt, __u64 cost, __u64 reserve)
{
	// A queue bounds the wait, which is the debt that a packet finds.
	if (bucket_has_room(limit, debt,
			    reserve + (settings.has_queues && limit->queues ? 0 : cost)))
		return true;
	// The rest of a datagram whose first fragment passed may overdraw.
	return unlikely(packet->traits & TRAIT_FOLLOWS_FIRST) && !reserve &&
	       debt + cost <= limit->depth + bucket_cost_of(limit, MAX_DATAGRAM_BYTES);
}

// A packet that is larger than its window fills this many.
static __always_inline __u64 windows_filled_by(const struct limit_plan *limit, __u64 cost)
{
	return (cost - 1) / limit->depth + 1;
}

// Only whole ones count, or a datagram that ends just past a window's count would close the next.
static __always_inline __u64 windows_overdrawn_by(const struct limit_plan *limit, __u64 count)
{
	return count > limit->depth ? count / limit->depth - 1 : 0;
}

static __always_inline struct price bucket_price(const struct limit_plan *limit,
						 struct packet *packet, __u64 tag, __u64 reserve)
{
	struct price price = { .now = clock_of_limit(limit, packet),
			       .cost = bucket_cost(limit, packet),
			       .reserve = reserve };

	if (is_fixed_window(limit))
		price.now += limit->window - price.now % limit->window;
	// A later fragment overdraws instead, which whole windows would leave it no room to do.
	if (is_fixed_window(limit) && unlikely(price.cost > limit->depth) &&
	    !(packet->traits & TRAIT_FOLLOWS_FIRST))
		price.cost =
			(windows_filled_by(limit, price.cost) - 1) * limit->window + limit->depth;
	if (settings.has_warm_ups && limit->warm_up.period)
		warm_up_adjust(limit, packet, tag, &price);
	return price;
}

static __always_inline enum outcome bucket_admit(const struct limit_plan *limit,
						 struct packet *packet, __u64 tag, __u64 debt,
						 __u64 cost)
{
	if (is_leased(limit))
		lease_count(limit, packet, 1);
	if (settings.has_warm_ups && limit->warm_up.period)
		warm_up_note_work(limit, packet, tag, bucket_cost(limit, packet), cost);
	if (settings.has_queues && limit->queues) {
		__u64 wait_ns = debt > limit->queue_lead
					? (debt - limit->queue_lead) / limit->units_per_ns
					: 0;

		packet->traits |= TRAIT_QUEUED;
		if (wait_ns > packet->wait_ns)
			packet->wait_ns = wait_ns;
	}
	return OUTCOME_FITS;
}

// A refusal writes nothing, so a flood does not bounce the cache line between CPUs. A warm-up hears
// of one in each step.
VERIFIED_ONCE enum outcome bucket_apply_to_word(const struct limit_plan *limit,
						struct packet *packet, __u64 tag, __u64 *place,
						enum operation operation)
{
	if (!limit || !packet || !place)
		return OUTCOME_FITS;

	bool has_tiers = settings.trust_sets && limit->contest && operation != OPERATION_REFUND;
	struct price price =
		bucket_price(limit, packet, tag, has_tiers ? contest_reserve(limit, packet) : 0);

	if (operation == OPERATION_REFUND) {
		__sync_fetch_and_sub(place, price.cost);
		if (is_leased(limit))
			lease_count(limit, packet, -1);
		return OUTCOME_FITS;
	}

	__u64 word = READ_ONCE(*place), debt = bucket_debt(limit, packet, word, &price.now);
	__u64 charged = price.now + debt + price.cost;

	if (unlikely(price.reserve && !debt))
		contest_note_full(limit->contest);
	// Whole windows above the count are owed, or have begun unseen by this CPU.
	if (is_fixed_window(limit))
		debt %= limit->window;
	if (!bucket_fits(limit, packet, debt, price.cost, price.reserve)) {
		if (settings.has_warm_ups && unlikely(price.is_refusal_news))
			warm_up_note_refusal(limit, packet, tag);
		return OUTCOME_REFUSED;
	}
	if (operation == OPERATION_CHECK)
		return OUTCOME_FITS;
	if (is_fixed_window(limit) && unlikely(packet->traits & TRAIT_FOLLOWS_FIRST))
		charged += limit->window * (windows_overdrawn_by(limit, debt + price.cost) -
					    windows_overdrawn_by(limit, debt));
	if (__sync_val_compare_and_swap(place, word, charged) != word)
		return OUTCOME_RACED;
	return bucket_admit(limit, packet, tag, debt, price.cost);
}

VERIFIED_ONCE enum outcome bucket_open(const struct limit_plan *limit, struct packet *packet,
				       struct slot_set *set, __u64 tag)
{
	if (!limit || !packet || !set)
		return OUTCOME_REFUSED;

	struct price price = bucket_price(limit, packet, tag, 0);

	if (!table_claim(set, table_choose(set, limit, packet, price.cost), tag,
			 price.now + price.cost))
		return OUTCOME_RACED;
	return bucket_admit(limit, packet, tag, 0, price.cost);
}

static __always_inline enum outcome bucket_apply(const struct limit_plan *limit,
						 struct packet *packet, enum operation operation)
{
	if (!limit->key_parts)
		return bucket_apply_to_word(limit, packet, 0, array_at(&shared_buckets, limit->id),
					    operation);

	__u64 tag = table_tag(limit, packet);
	struct slot_set *set = table_set(limit, tag);
	struct slot *slot = set ? table_find(set, tag) : NULL;

	if (slot)
		return bucket_apply_to_word(limit, packet, tag, &slot->word, operation);
	return operation == OPERATION_CHARGE ? bucket_open(limit, packet, set, tag) : OUTCOME_FITS;
}
