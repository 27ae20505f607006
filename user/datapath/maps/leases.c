#include "datapath/maps/leases.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { KEPT_BURST_DIVISOR = 32 };

static void find_counters(struct leased_limit *limit, const struct packed *labels)
{
	for (uint32_t i = 0; i < counter_labels_count(labels); i++) {
		struct counter_label label = counter_label_at(labels, i);

		if (!label.limit || strcmp(label.limit, limit->path) != 0)
			continue;
		if (label.kind == KIND_REFUSED || label.kind == KIND_WOULD_REFUSE)
			*vector_append(&limit->refusal_counters) = i;
		if (label.kind == KIND_TIER_REFUSED &&
		    strcmp(label.reason, tier_names[TIER_KNOWN]) == 0)
			limit->known_refusal_counter = i;
	}
}

int leases_open(struct leases *leases, struct state state, struct identities *identities,
		const struct packed *labels, struct error *error)
{
	*leases = (struct leases){ .identities = shared_hold(identities) };
	if (!identities->leases.count)
		return 0;
	if (state_map(state, MAP_SHARED_BUCKETS, true, &leases->buckets, error))
		return -1;
	leases->counters = state_open(state, MAP_COUNTERS, error);
	if (leases->counters < 0)
		return -1;
	vector_for_each(terms, &identities->leases) {
		struct leased_limit *limit = vector_append(&leases->limits);

		*limit = (struct leased_limit){
			.path = terms->path,
			.unit = terms->unit,
			.per_second = terms->per_second,
			.id = terms->id,
			.units_per_ns = terms->units_per_ns,
			.depth = terms->depth,
			.warm_up.period = terms->warm_up_period,
			.warm_up.step = terms->warm_up_step,
			.queues = terms->queues,
		};
		limit->bucket = (struct shared_bucket *)leases->buckets.data + limit->id;
		find_counters(limit, labels);
	}
	return 0;
}

void leases_close(struct leases *leases)
{
	if (leases->limits.count)
		close(leases->counters);
	vector_for_each(limit, &leases->limits)
		free(limit->refusal_counters.items);
	free(leases->limits.items);
	mapping_close(&leases->buckets);
	shared_drop(leases->identities);
	*leases = (struct leases){ 0 };
}

static uint64_t counted(const struct leases *leases, const struct leased_limit *limit,
			uint32_t counter)
{
	struct count count = counter_read(leases->counters, counter);

	return strcmp(limit->unit, unit_name(UNIT_BYTES)) == 0 ? count.bytes : count.packets;
}

struct demand_sample lease_sample(const struct leases *leases, const struct leased_limit *limit,
				  uint64_t now_ns)
{
	const struct lease *lease = &limit->bucket->lease;
	struct demand_sample sample = { now_ns, lease->admitted, lease->admitted_known, 0 };

	vector_for_each(counter, &limit->refusal_counters)
		sample.refused += counted(leases, limit, *counter);
	sample.offered += sample.refused;
	if (limit->known_refusal_counter)
		sample.offered_by_known += counted(leases, limit, limit->known_refusal_counter);
	return sample;
}

static uint64_t debt_of(const struct leased_limit *limit, uint64_t word, uint64_t now_ns)
{
	return word ? (uint64_t)MAX((int64_t)(word - now_ns * limit->units_per_ns), 0) : 0;
}

bool lease_is_backed_up(const struct leased_limit *limit, uint64_t now_ns)
{
	return limit->queues && debt_of(limit, limit->bucket->word, now_ns) > limit->depth / 2;
}

double lease_fullness(const struct leased_limit *limit, uint64_t now_ns)
{
	uint64_t debt = debt_of(limit, limit->bucket->word, now_ns);

	return limit->queues || debt >= limit->depth ? 0 : 1 - (double)debt / (double)limit->depth;
}

// `number` is the caller's own.
typedef uint64_t debt_change(const struct leased_limit *limit, uint64_t debt, uint32_t number);

// Tries again whenever a packet is charged meanwhile. Returns the debt that it found.
static uint64_t change_debt(const struct leased_limit *limit, debt_change *change, uint32_t number,
			    uint64_t now_ns)
{
	__u64 word = __atomic_load_n(&limit->bucket->word, __ATOMIC_RELAXED);

	for (;;) {
		uint64_t debt = debt_of(limit, word, now_ns), changed = change(limit, debt, number);

		if (changed == debt ||
		    __atomic_compare_exchange_n(&limit->bucket->word, &word,
						now_ns * limit->units_per_ns + changed, false,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return debt;
	}
}

static uint64_t scaled(uint64_t units, uint32_t numerator, uint32_t denominator)
{
	return (uint64_t)((uint128)units * numerator / denominator);
}

// Tokens stand for less time at a larger share. So does an overdraft, which one packet can run up
// to minutes on a small share.
static uint64_t repriced(const struct leased_limit *limit, uint64_t debt, uint32_t share)
{
	uint32_t previous_share = limit->bucket->lease.share;
	// A warming limit's word runs up to a step ahead.
	uint64_t room = limit->depth + (limit->queues ? 0 : limit->warm_up.step);

	if (debt > room)
		return room + scaled(debt - room, previous_share, share);
	if (debt >= limit->depth || limit->queues)
		return debt;
	return limit->depth - scaled(limit->depth - debt, previous_share, share);
}

// A packet that costs more than a step of a warm-up puts off that step's end until it is repaid,
// and counts as work for as long. What the larger share forgives of its cost is neither.
static void reprice_warmth(const struct leased_limit *limit, uint32_t share, uint64_t now_ns)
{
	struct record *record = &limit->bucket->warmth;
	uint64_t usual_lapse_ns = now_ns + warm_up_memory(&limit->warm_up) / limit->units_per_ns;

	if (record->lapses_ns <= usual_lapse_ns)
		return;

	uint64_t delay_ns = record->lapses_ns - usual_lapse_ns;
	uint32_t previous_share = limit->bucket->lease.share;
	uint64_t work = record->warmth.step_work & ~STEP_HAS_REFUSED;

	record->lapses_ns = usual_lapse_ns + scaled(delay_ns, previous_share, share);
	__atomic_fetch_sub(&record->warmth.step_work, work - scaled(work, previous_share, share),
			   __ATOMIC_RELAXED);
}

void lease_grant(const struct leased_limit *limit, uint32_t share, uint32_t fallback_share,
		 uint64_t now_ns)
{
	struct lease *lease = &limit->bucket->lease;

	// First, so that no packet finds the old fullness at the new price.
	if (lease->share && lease->share < share) {
		change_debt(limit, repriced, share, now_ns);
		reprice_warmth(limit, share, now_ns);
	}
	__atomic_store_n(&lease->share, share, __ATOMIC_RELAXED);
	__atomic_store_n(&lease->fallback_share, fallback_share, __ATOMIC_RELAXED);
}

static uint64_t relieved(const struct leased_limit *limit, uint64_t debt, uint32_t tokens)
{
	uint32_t share = limit->bucket->lease.share;

	return debt - MIN(debt, scaled(limit->depth, MIN(tokens, share), share));
}

void lease_add_tokens(const struct leased_limit *limit, uint32_t tokens, uint64_t now_ns)
{
	if (tokens && !limit->queues)
		change_debt(limit, relieved, tokens, now_ns);
}

static uint64_t nearly_empty(const struct leased_limit *limit, uint64_t debt, uint32_t kept_divisor)
{
	return MAX(debt, limit->depth - limit->depth / kept_divisor);
}

double lease_forfeit_burst(const struct leased_limit *limit, uint64_t now_ns)
{
	if (limit->queues)
		return 0;

	uint64_t debt = change_debt(limit, nearly_empty, KEPT_BURST_DIVISOR, now_ns);

	return (double)(nearly_empty(limit, debt, KEPT_BURST_DIVISOR) - debt) /
	       (double)MAX(limit->depth, 1) * limit->bucket->lease.share;
}

double lease_warmth(const struct leased_limit *limit, uint64_t now_ns)
{
	const struct record *record = &limit->bucket->warmth;

	// The record lapses a period and two steps after the start of its last step.
	if (!limit->warm_up.period ||
	    record->lapses_ns < now_ns + limit->warm_up.period / limit->units_per_ns)
		return 0;
	return MIN((double)record->warmth.earned / (double)limit->warm_up.period, 1);
}

void lease_raise_warmth(const struct leased_limit *limit, double warmth)
{
	uint64_t earned = (uint64_t)(warmth * (double)limit->warm_up.period);

	if (limit->bucket->warmth.warmth.earned < earned)
		__atomic_store_n(&limit->bucket->warmth.warmth.earned, earned, __ATOMIC_RELAXED);
}
