// Counts verdicts, and samples them to find the heaviest sources.
//
// Each counter says at which count its next sample is due, so that a packet pays one comparison.
// The gap follows the CPU's rate: up to about a thousand packets a second every one is a sample.
// Tallies are written without atomics, since a lost sample only blurs an estimate.
#pragma once

#include "core/workspace.h"
#include "weir/sources.h"

#define PACE_EPOCH_NS (16 * NS_PER_MS)
#define PACE_PACKETS_PER_SAMPLE_GAP 32
#define MAX_SAMPLE_GAP 1024
#define SAMPLES_EACH_SECOND_AT_LEAST 4
// A tally's claim to its slot halves in each such time that its source is silent.
#define TALLY_HALF_LIFE_S 4

const volatile bool ignores_sources;

ARRAY(sources, struct source_set, SOURCE_SETS);

static __always_inline bool sample_is_due(const struct counter *counter)
{
	return counter->packets >= counter->next_sample;
}

// So that the gap which a flood left does not hide the slow traffic after it.
static __always_inline bool sample_is_overdue(const struct counter *counter,
					      const struct clock *clock)
{
	return (__s32)((__u32)clock->ticks - counter->overdue_tick) > 0;
}

static __always_inline __u64 halved(__u64 value, __u64 times)
{
	return value >> (times & 63) & negative_mask(times - 64);
}

// The slot of this source and counter, or else the one with the least claim.
VERIFIED_ONCE __u32 sources_choose_slot(const struct source_set *set, __u64 key, __u32 counter,
					__u32 second)
{
	__u64 least = ~0ULL;

	for (__u32 i = 0; set && i < SOURCE_SET_SLOTS; i++) {
		const struct source_tally *tally = &set->tally[i];
		__u64 claim = ((__u64)tally->in_that_second + tally->in_second_before) << 16;

		if (tally->key == key && tally->counter == counter)
			return i;
		claim = halved(claim, (second - tally->second) / TALLY_HALF_LIFE_S) *
				SOURCE_SET_SLOTS +
			i;
		least = claim < least ? claim : least;
	}
	return least % SOURCE_SET_SLOTS;
}

// Returns the tally's slot. A key's first sample stands for no others, or each forged one would
// seem to have come with many.
static __always_inline __u64 tallies_add(struct source_set *set, __u64 key, __u32 counter,
					 __u32 packets, __u32 skipped, __u32 second)
{
	__u64 index = sources_choose_slot(set, key, counter, second);

	barrier_var(index);
	index %= SOURCE_SET_SLOTS;

	struct source_tally *tally = &set->tally[index];

	if (tally->key != key || tally->counter != counter)
		*tally = (struct source_tally){ .key = key, .counter = counter };
	else
		packets += skipped;
	if (tally->second != second) {
		tally->in_second_before = tally->second + 1 == second ? tally->in_that_second : 0;
		tally->in_that_second = 0;
		tally->second = second;
	}
	tally->in_that_second += packets;
	tally->packets += packets;
	return index;
}

static __always_inline void sources_add(__u64 key, __u32 counter, __u32 packets, __u32 skipped,
					__u32 second)
{
	struct source_set *set =
		array_at(&sources, set_of_hash(hash_mix(key ^ settings.flow_salt), SOURCE_SETS));

	if (set)
		tallies_add(set, key, counter, packets, skipped, second);
}

// Lets the packet stand for those that its counter counted since the last sample.
VERIFIED_ONCE int sources_sample(__u32 index, const struct packet *packet,
				 const struct clock *clock, bool is_refused,
				 enum direction direction)
{
	struct counter *counter = array_at(&counters, index);
	struct workspace *first = array_at(&workspaces, WORKSPACE_XDP);

	if (ignores_sources || !counter || !first || !packet || !clock)
		return 0;

	struct pace *pace = is_refused ? &first->refused_pace : &first->passed_pace;
	__u64 epoch = clock->coarse_ns / PACE_EPOCH_NS;
	__u64 lately = halved(pace->packets, epoch - pace->epoch);
	// The first packet after a flood must not be blamed for the flood's tail.
	__u64 skipped = sample_is_due(counter) ? least_of(counter->skipped, lately) : 0;
	__u32 packets = (__u32)skipped + packet->segments;
	__u64 gap = (lately + packets) / PACE_PACKETS_PER_SAMPLE_GAP;

	*pace = (struct pace){ epoch, lately + packets };
	// A quiet counter does not take on the gap of a flood beside it.
	gap = least_of(least_of(gap, 4 * skipped + 1), MAX_SAMPLE_GAP);
	// A steady gap would always pick the same one of senders that take turns.
	counter->skipped =
		(__u32)(gap - (hash_mix(counter->packets) >> 32) % (gap / 2 + 1 + (gap == 1)));
	counter->overdue_tick =
		(__u32)(clock->ticks + settings.ticks_per_second / SAMPLES_EACH_SECOND_AT_LEAST);
	counter->next_sample = counter->packets + packet->segments + counter->skipped;
	if (direction == DIRECTION_IN && !(packet->traits & TRAIT_NO_ADDRESSES))
		sources_add(
			source_key(packet->field[FIELD_FAMILY], packet->field[FIELD_SOURCE_HIGH]),
			index, packet->segments, (__u32)skipped, clock->coarse_s);
	return 0;
}

static __always_inline void count_verdict(__u32 index, const struct packet *packet,
					  const struct clock *clock, bool is_refused,
					  enum direction direction)
{
	struct counter *counter = array_at(&counters, index);

	if (unlikely(!counter))
		return;
	if (unlikely(sample_is_due(counter) || sample_is_overdue(counter, clock)) &&
	    !ignores_sources)
		sources_sample(index, packet, clock, is_refused, direction);
	counter_add(counter, packet->segments, packet->bytes);
}
