// Keeps forged SYNs from using up a source's limit on connections. Each SYN that the limit admits
// is a grant, which a completed handshake uses. A grant that is overdue is lent to a SYN that has
// proved its address. A handshake that completes after its grant was lent is charged to the limit
// afresh, so a source never completes more than the limit has admitted.
#pragma once

#include "floods/challenged.h"
#include "limits/check.h"

#define GRANTS_LIFETIME_NS (24ULL * 3600 * NS_PER_SECOND)
#define MOST_GRANTS 0xffff
// A grant is overdue from the start of the second after next.
#define OVERDUE_S 2

RECORD_TABLE(grants);

static __always_inline __u16 grants_capped(__u64 count)
{
	return (__u16)least_of(count, MOST_GRANTS);
}

// Another CPU may have begun the next second.
static __always_inline union grants grants_aged(union grants held, const struct clock *clock)
{
	__u16 age_s = (__u16)(clock->coarse_s - held.second);

	if (!age_s || age_s == MOST_GRANTS)
		return held;
	return (union grants){
		.second = (__u16)clock->coarse_s,
		.recent = age_s == 1 ? held.fresh : 0,
		.overdue = grants_capped((__u64)held.overdue + held.recent +
					 (age_s == 1 ? 0 : held.fresh)),
	};
}

// Returns the limit's exception for the packet's source or else itself, or null if it lends it
// nothing.
static __always_inline const struct limit_plan *grants_lender(const struct limit_plan *limit,
							      const struct packet *packet)
{
	if (!limit || limit_proof_use(limit) != PROOF_FOR_GRANTS ||
	    (packet->traits & limit->exempt_traits & (TRAIT_FROM_PROXY | TRAIT_SPARED)))
		return NULL;
	return limit_for_key(limit, packet);
}

VERIFIED_ONCE __u64 grants_tag(const struct limit_plan *limit, const struct packet *packet)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !packet)
		return 0;
	limit = grants_lender(limit, packet);
	return limit ? lasting_tag(packet_tag(limit, features_of(limit), packet)) : 0;
}

static __always_inline struct record *
grants_find(const struct limit_plan *limit, const struct packet *packet, const struct clock *clock)
{
	__u64 tag = grants_tag(limit, packet);

	return tag ? records_find(&grants, tag, clock) : NULL;
}

// Takes a grant that was made in `second`, or else one that is overdue. Returns whether there was
// one.
VERIFIED_ONCE int grants_take(struct record *record, __u32 second, const struct clock *clock)
{
#pragma nounroll
	for (int attempt = 0; record && clock && attempt < MAX_CHARGE_ATTEMPTS; attempt++) {
		union grants seen = { .word = READ_ONCE(record->unused.grants.word) };
		union grants left = grants_aged(seen, clock);
		__u16 age_s = (__u16)(left.second - second);

		if (age_s == 0 && left.fresh)
			left.fresh--;
		else if (age_s == 1 && left.recent)
			left.recent--;
		else if (left.overdue)
			left.overdue--;
		else
			return false;
		if (__sync_val_compare_and_swap(&record->unused.grants.word, seen.word,
						left.word) == seen.word)
			return true;
	}
	return false;
}

// Adds one, and keeps no more than `most_overdue`. A lost race loses the grant, which errs towards
// the limit.
VERIFIED_ONCE int grants_add(__u64 tag, __u64 most_overdue, const struct clock *clock)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !clock)
		return 0;

	struct record *record = records_find(&grants, tag, clock);

	if (!record)
		record = records_take(&grants, tag, OWNER_NONE, 0, clock);
	if (!record)
		return 0;
	record_renew(record, GRANTS_LIFETIME_NS, clock);

	union grants seen = { .word = READ_ONCE(record->unused.grants.word) };
	union grants held = grants_aged(seen, clock);

	held.fresh = grants_capped(held.fresh + 1ULL);
	held.overdue = (__u16)least_of(held.overdue, most_overdue);
	__sync_val_compare_and_swap(&record->unused.grants.word, seen.word, held.word);
	return 0;
}

// How many connections the limit still holds against the packet's source, besides the last. Only so
// many grants are worth keeping, or a source could save them up. `charge` is scratch space.
VERIFIED_ONCE __u32 grants_worth_keeping(const struct limit_plan *limit,
					 const struct packet *packet, struct clock *clock,
					 struct charge *charge)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !packet || !clock || !charge)
		return 0;
	limit = grants_lender(limit, packet);
	if (!limit || !limit->unit_cost)
		return 0;
	charge_packet(charge, limit, features_of(limit), packet, false);
	limit_check(limit, features_of(limit), clock, charge);
	return charge->used ? grants_capped((charge->used - 1) / limit->unit_cost) : 0;
}

// For a handshake that has completed, whose SYN came in `second`. Returns the limit that it must be
// charged to, with the charge made ready, or null unless its grant has gone to another.
static __always_inline const struct limit_plan *grants_creditor(const struct limit_plan *limit,
								const struct record *record,
								const struct packet *packet,
								__u32 second, struct charge *charge)
{
	limit = record->unused.lent_s < second + OVERDUE_S ? NULL : grants_lender(limit, packet);
	if (limit) {
		charge_packet(charge, limit, features_of(limit), packet, false);
		charge->amount = 1;
	}
	return limit;
}

// Returns 0 if grants_use() would succeed, and otherwise about how many seconds that is away.
VERIFIED_ONCE __u32 grants_wait_s(const struct limit_plan *limit, const struct packet *packet,
				  __u32 second, struct clock *clock, struct charge *charge)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !packet || !clock || !charge)
		return 0;

	const struct record *record = grants_find(limit, packet, clock);

	if (!record || grants_aged(record->unused.grants, clock).overdue)
		return 0;
	limit = grants_creditor(limit, record, packet, second, charge);
	if (!limit || limit_check(limit, features_of(limit), clock, charge))
		return 0;
	return 1 + (__u32)(limit_retry_after_ns(limit, clock, charge) / NS_PER_SECOND);
}

// Returns false if the handshake's grant has gone to another, and the limit has no room for it.
VERIFIED_ONCE int grants_use(const struct limit_plan *limit, const struct packet *packet,
			     __u32 second, struct clock *clock, struct charge *charge)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !packet || !clock || !charge)
		return true;

	struct record *record = grants_find(limit, packet, clock);

	if (!record || grants_take(record, second, clock))
		return true;
	limit = grants_creditor(limit, record, packet, second, charge);
	// limit_try() would take more stack than there is. After a lost race the ACK comes again.
	return !limit || (limit_check(limit, features_of(limit), clock, charge) &&
			  limit_commit(limit, features_of(limit), clock, charge) == OUTCOME_FITS);
}

// For a SYN that the limit refuses. Returns whether it has been lent a grant.
VERIFIED_ONCE int grants_lend(struct workspace *work, const struct limit_plan *limit)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !work)
		return false;

	const struct clock *clock = &work->clock;
	struct record *record = grants_find(limit, &work->packet, clock);

	if (!record)
		return false;

	union grants held = grants_aged(record->unused.grants, clock);

	// A forger may have half a proof, so that gets no more than half of the grants.
	if (!held.overdue ||
	    !challenged_demand_proof(work, held.overdue > held.fresh + held.recent + 1))
		return false;
	work->rank.is_known = true;
	record->unused.lent_s = clock->coarse_s;
	return grants_take(record, clock->coarse_s - OVERDUE_S, clock);
}

// For a SYN that the limit at `place` has refused. If it is lent a grant, the rest of its
// group of `count` limits is checked. Returns 1 + the index of the limit that refuses it in the
// end, or 0.
VERIFIED_ONCE __u32 grants_reconsider(struct workspace *work, __u32 place, __u32 count)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !work)
		return 0;
	ration_spend(&work->rations[RATIONED_LOAN], &work->clock);
	for (__u32 i = 0; i < settings.largest_group && i < MAX_PACKET_LIMITS && i < count; i++) {
		const struct limit_plan *limit = limit_at(work->first_limit_index + i);
		struct pending *pending = &work->pending[i];

		if (!limit)
			break;
		if (i < opaque(place) ||
		    (i > opaque(place) &&
		     (group_exempts(work, limit, pending) ||
		      group_check_any(work, limit, limit_find_exception(limit, &work->packet),
				      pending))))
			continue;
		if (!grants_lend(work, limit))
			return work->first_limit_index + i + 1;
		pending->state = PENDING_NONE;
	}
	return 0;
}
