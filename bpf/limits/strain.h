// Keeps unproven TCP from using up a source's limit on packets or bytes. Once the limit refuses a
// stream of it, such packets may draw on that source's bucket only if they leave a reserve. So they
// get what its open connections do not use, and the total stays within the limit.
#pragma once

#include "conntrack/open_flows.h"
#include "floods/challenged.h"
#include "limits/keys.h"
#include "limits/limit.h"

// In a second. Fewer are what any client leaves behind as it closes connections.
#define STRAINING_REFUSALS 32
#define STRAIN_LASTS_S 2
#define OPEN_SEEN_LASTS_S 10
// The reserve is this part of the burst. It is small until an open connection has been seen, since
// on a host that only forwards, none ever is.
#define OPEN_RESERVE_DIVISOR 2
#define LEAST_RESERVE_DIVISOR 16
#define FILTER_SERVICES 256
#define FILTER_BITS 15
#define SHUT_OUT_BITS 14
#define SHUT_OUTS_PER_SECOND 16

RECORD_TABLE(strains);

// A source whose unproven packets of one kind a reserve has just refused.
union shut_out {
	struct {
		__u32 until_tick;
		__u16 fingerprint;
		__u16 place; // of the limit in its group
	};
	__u64 word;
};

// Spares most packets the search for a strain.
struct strain_filter {
	// The bits of a source that some strained limit of the service is not keyed by.
	__u64 ignored_bits[FILTER_SERVICES][FAMILY_COUNT];
	// By the rest of the source. It may say yes of one that is under no strain.
	__u32 until_s[1 << FILTER_BITS];
	union shut_out shut_out[1 << SHUT_OUT_BITS];
};

ARRAY(strain_filters, struct strain_filter, 1);

// Until this second, some source is under strain.
__u32 strained_until_s;

static __always_inline struct record *strain_find(__u64 tag, const struct clock *clock)
{
	return records_find_in(&strains, STRAIN_SETS, tag, clock);
}

static __always_inline struct strain *strain_keep(__u64 tag, const struct clock *clock)
{
	struct record *record = strain_find(tag, clock);

	if (!record)
		record = records_take_in(&strains, STRAIN_SETS, tag, OWNER_NONE, 0, clock);
	if (!record)
		return NULL;
	record_renew(record, (STRAIN_LASTS_S + 1) * NS_PER_SECOND, clock);
	return &record->strain;
}

// Under a network's budget, a source that uses an open connection has a strain of its own. So a
// real client that sends too much makes none of its neighbours leave a reserve.
static __always_inline __u64 strain_own_tag(__u64 key_tag, const struct packet *packet)
{
	return hash_mix(key_tag ^ packet->field[FIELD_SOURCE_HIGH]);
}

// Of the strain that the packet is under.
static __always_inline __u64 strain_tag(const struct workspace *work,
					const struct limit_plan *limit)
{
	__u64 tag = lasting_tag(packet_tag(limit, features_of(limit), &work->packet));
	__u64 own_tag = strain_own_tag(tag, &work->packet);

	return limit->contest && strain_find(own_tag, &work->clock) ? own_tag : tag;
}

static __always_inline __u64 *strain_ignored_bits(struct strain_filter *filter,
						  const struct workspace *work)
{
	__u64 row = work->verdict.service % FILTER_SERVICES;

	barrier_var(row);
	return &filter->ignored_bits[row][work->packet.field[FIELD_FAMILY] & 1];
}

static __always_inline __u32 *strain_filter_word(struct strain_filter *filter,
						 const struct workspace *work)
{
	__u64 key = work->packet.field[FIELD_SOURCE_HIGH] | *strain_ignored_bits(filter, work);
	__u64 hash = hash_mix((key ^ settings.flow_salt) + work->verdict.service);

	return &filter->until_s[hash >> (64 - FILTER_BITS)];
}

static __always_inline void extend_to(__u32 *until_s, __u32 second)
{
	if (*until_s < second)
		*until_s = second;
}

// For a segment of an open connection.
VERIFIED_ONCE int strain_note_open(const struct workspace *work, const struct limit_plan *limit)
{
	if (!(settings.proof_uses & PROOF_FOR_RESERVE) || !work || !limit)
		return 0;

	const struct clock *clock = &work->clock;
	__u64 tag = lasting_tag(packet_tag(limit, features_of(limit), &work->packet));
	struct record *record = strain_find(tag, clock);

	if (record)
		extend_to(&record->strain.open_until_s, clock->coarse_s + OPEN_SEEN_LASTS_S);

	struct strain *own =
		limit->contest ? strain_keep(strain_own_tag(tag, &work->packet), clock) : NULL;

	if (own)
		extend_to(&own->open_until_s, clock->coarse_s + OPEN_SEEN_LASTS_S);
	return 0;
}

// For an unproven packet that the limit has refused. `tag` is its strain_tag().
VERIFIED_ONCE int strain_note_refusal(const struct workspace *work, const struct limit_plan *limit,
				      __u64 tag, bool is_opening)
{
	struct strain_filter *filter = only_value(&strain_filters);

	if (!(settings.proof_uses & PROOF_FOR_RESERVE) || !work || !limit || !filter)
		return 0;

	const struct clock *clock = &work->clock;
	struct strain *strain = strain_keep(tag, clock);
	__u32 until_s = clock->coarse_s + STRAIN_LASTS_S;
	__u64 kind = opaque(is_opening) & 1;

	if (!strain)
		return 0;
	if (strain->second[kind] != (__u8)clock->coarse_s) {
		strain->second[kind] = (__u8)clock->coarse_s;
		strain->refusals[kind] = 0;
	}
	if (strain->refusals[kind] < STRAINING_REFUSALS) {
		strain->refusals[kind]++;
		return 0;
	}

	__u64 ignored_bits = ~limit->source_high_mask[work->packet.field[FIELD_FAMILY] & 1];

	if (ignored_bits & ~*strain_ignored_bits(filter, work))
		*strain_ignored_bits(filter, work) |= ignored_bits;
	extend_to(&strain->until_s[kind], until_s);
	extend_to(strain_filter_word(filter, work), until_s);
	extend_to(&strained_until_s, until_s);
	return 0;
}

// For a TCP packet that the limit has refused on its own.
static __always_inline int strain_note_frame(const struct frame *frame, struct workspace *work,
					     const struct limit_plan *limit)
{
	if (!(settings.proof_uses & PROOF_FOR_RESERVE) || !work || !limit)
		return 0;
	ration_spend(&work->rations[RATIONED_STRAIN], &work->clock);

	enum flow_state state = flow_state_of(frame, work, DIRECTION_IN);

	limit = limit_for_key(limit, &work->packet);
	if (state == FLOW_OPEN)
		strain_note_open(work, limit);
	else if (limit)
		strain_note_refusal(work, limit, strain_tag(work, limit), state == FLOW_OPENING);
	return 0;
}

FOR_EACH_HOOK(strain_note, (struct workspace * work, const struct limit_plan *limit), (work, limit))

// The reserve is that part of the burst, or room for one more such charge. Returns 0 if the charge
// leaves it, and otherwise at least how many ticks that is away.
VERIFIED_ONCE __u32 strain_ticks_to_wait(const struct limit_plan *limit, __u32 divisor,
					 struct clock *clock, struct charge *charge)
{
	if (!(settings.proof_uses & PROOF_FOR_RESERVE) || !limit || !clock || !charge ||
	    (limit->features & FEATURES_WITHOUT_COMMIT))
		return 0;

	bool fits = limit_check(limit, features_of(limit), clock, charge);
	__u64 reserve = limit->depth / divisor;
	__u64 needed =
		charge->used + charge->cost + (reserve > charge->cost ? reserve : charge->cost);

	if (!charge->used || needed <= limit->depth)
		return !fits;
	if (limit->features & ~FEATURE_EXCEPTIONS)
		return 1;

	__u64 ticks = least_of(needed - limit->depth, charge->used) / limit->units_per_clock_step;

	return ticks ? (__u32)least_of(ticks, settings.ticks_per_second / SHUT_OUTS_PER_SECOND) : 1;
}

// A handshake that has proved its address by a challenge needs to leave no reserve.
static __always_inline bool strain_spares_opening(struct workspace *work)
{
	if (!ration_is_left(&work->rations[RATIONED_LOAN], &work->clock))
		return false;
	ration_spend(&work->rations[RATIONED_LOAN], &work->clock);
	return packet_opens_connection(&work->packet)
		       ? challenged_demand_proof(work, false)
		       : challenged_got_in(&work->packet, &work->clock);
}

// Returns for how many ticks the limit refuses TCP packets like this one for its reserve's sake, or
// 0.
static __always_inline int strain_refusal_ticks_frame(const struct frame *frame,
						      struct workspace *work,
						      const struct limit_plan *limit)
{
	if (!(settings.proof_uses & PROOF_FOR_RESERVE) || !work || !limit ||
	    limit_proof_use(limit) != PROOF_FOR_RESERVE ||
	    (work->packet.traits & (limit->exempt_traits | TRAIT_LATER_FRAGMENT)))
		return 0;
	limit = limit_for_key(limit, &work->packet);
	if (!limit)
		return 0;

	__u64 tag = strain_tag(work, limit);
	struct record *record = strain_find(tag, &work->clock);

	if (!record)
		return 0;

	struct strain *strain = &record->strain;
	enum flow_state state = flow_state_of(frame, work, DIRECTION_IN);
	__u32 now_s = work->clock.coarse_s;

	if (state == FLOW_OPEN) {
		strain_note_open(work, limit);
		return 0;
	}

	// Each SYN that is challenged draws a reset, which nobody needs to pass.
	bool is_of_handshake = state == FLOW_OPENING || (work->packet.tcp_bits & TCP_BIT_RST);

	if (!(state != FLOW_OPENING && now_s < strain->until_s[false]) &&
	    !(is_of_handshake && now_s < strain->until_s[true]))
		return 0;

	bool has_open = now_s < strain->open_until_s;

	// A budget puts its lightest senders first, but only if it sees what is refused.
	if (limit->contest && !has_open)
		return 0;

	struct charge *charge = &work->pending[0].charge;

	charge_packet(charge, limit, features_of(limit), &work->packet, false);

	__u32 divisor = has_open ? OPEN_RESERVE_DIVISOR : LEAST_RESERVE_DIVISOR;
	__u32 ticks = strain_ticks_to_wait(limit, state == FLOW_OPENING ? 2 * divisor : divisor,
					   &work->clock, charge);

	if (!ticks || (state == FLOW_OPENING && strain_spares_opening(work)))
		return 0;
	strain_note_refusal(work, limit, tag, state == FLOW_OPENING);
	return (int)ticks;
}

FOR_EACH_HOOK(strain_refusal_ticks, (struct workspace * work, const struct limit_plan *limit),
	      (work, limit))

// Names the packet's source, service and kind.
static __always_inline __u64 shut_out_hash(const struct workspace *work)
{
	const struct packet *packet = &work->packet;

	return hash_mix((packet->field[FIELD_SOURCE_HIGH] ^ settings.flow_salt) +
			2ULL * work->verdict.service + packet_opens_connection(packet));
}

static __always_inline union shut_out *shut_out_of(struct strain_filter *filter, __u64 hash)
{
	return &filter->shut_out[hash >> (64 - SHUT_OUT_BITS)];
}

static __always_inline __u16 shut_out_fingerprint(__u64 hash)
{
	return (__u16)(hash >> 32);
}

static __always_inline void strain_refuse(struct verdict *verdict, const struct limit_plan *limit)
{
	verdict->refused_counter = limit->refused_counter;
	verdict->banning_limit = limit->banning_limit;
}

static __always_inline int strain_police_group_frame(const struct frame *frame,
						     struct workspace *work,
						     const struct limit_group *group)
{
	struct strain_filter *filter = only_value(&strain_filters);

	if (!(settings.proof_uses & PROOF_FOR_RESERVE) || !work || !group || !filter)
		return 0;

	__u32 first = READ_ONCE(group->first);

	for (__u32 i = 0; i < settings.largest_group && i < group->count; i++) {
		const struct limit_plan *limit = limit_at(first + i);
		int ticks = limit && limit_proof_use(limit) == PROOF_FOR_RESERVE
				    ? IN_HOOK(frame, strain_refusal_ticks, work, limit)
				    : 0;

		if (!ticks)
			continue;
		strain_refuse(&work->verdict, limit);

		__u64 hash = shut_out_hash(work);
		union shut_out *slot = shut_out_of(filter, hash), shut_out = {
			.until_tick = (__u32)work->clock.ticks + (__u32)ticks,
			.fingerprint = shut_out_fingerprint(hash),
			.place = (__u16)i,
		};

		// Limits with these features may have room for the source's very next packet.
		if (!(limit->features & (FEATURE_WIDE_KEY | FEATURE_PRECISE_CLOCK)) &&
		    slot->word != shut_out.word)
			slot->word = shut_out.word;
		break;
	}
	return 0;
}

FOR_EACH_HOOK(strain_police_group, (struct workspace * work, const struct limit_group *group),
	      (work, group))

// For an inbound TCP packet. Most of a flood is refused without a call, since one like it has just
// been and nothing would be asked about it.
static __always_inline void strain_police(const struct frame *frame, struct workspace *work,
					  const struct limit_group *group)
{
	struct strain_filter *filter = unlikely(work->clock.coarse_s < READ_ONCE(strained_until_s))
					       ? only_value(&strain_filters)
					       : NULL;

	if (!filter || work->clock.coarse_s >= *strain_filter_word(filter, work))
		return;

	__u64 hash = shut_out_hash(work);
	union shut_out shut_out = { .word = READ_ONCE(shut_out_of(filter, hash)->word) };
	bool is_shut_out =
		shut_out.fingerprint == shut_out_fingerprint(hash) &&
		shut_out.until_tick - (__u32)work->clock.ticks - 1 < settings.ticks_per_second;
	const struct limit_plan *limit =
		is_shut_out ? limit_at(group->first + shut_out.place) : NULL;

	if (limit && !(work->packet.traits & (limit->exempt_traits | TRAIT_LATER_FRAGMENT)) &&
	    !(packet_opens_connection(&work->packet)
		      ? ration_is_left(&work->rations[RATIONED_LOAN], &work->clock)
		      : open_flows_may_hold(work, false)))
		strain_refuse(&work->verdict, limit);
	else
		IN_HOOK(frame, strain_police_group, work, group);
}
