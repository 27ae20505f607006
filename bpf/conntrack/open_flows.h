// Tells whether a segment is of an open connection. Only the kernel knows, and asking it costs as
// much as several decisions. So its answers are kept, it is always asked about a flow that has been
// open or whose SYN was admitted, and questions about the rest are rationed.
#pragma once

#include "core/records.h"
#include "core/sockets.h"
#include "core/workspace.h"

// A handshake's last ACK finds no connection yet, and may come twice.
#define LOOKUPS_PER_HINT 3U

ARRAY(open_flows, struct open_flow_set, 0);

static __always_inline struct open_flow_set *open_flow_set_of(__u64 tag)
{
	return array_at(&open_flows, set_of_hash(tag, OPEN_FLOW_SETS));
}

static __always_inline __u32 *hint_in(struct open_flow_set *set, __u64 tag)
{
	__u64 index = tag >> 32;

	barrier_var(index);
	return &set->hint[index % OPEN_FLOW_HINTS];
}

static __always_inline bool hint_is_of(__u32 hint, __u64 tag)
{
	return hint - ((__u32)tag & ~LOOKUPS_PER_HINT) - 1 < LOOKUPS_PER_HINT;
}

// For an inbound SYN that the enforced limits have admitted.
static __always_inline void open_flows_note_syn(const struct packet *packet)
{
	__u64 tag = flow_of(packet, DIRECTION_IN);
	struct open_flow_set *set = open_flow_set_of(tag);

	if (likely(set))
		*hint_in(set, tag) = (__u32)tag | LOOKUPS_PER_HINT;
}

static __always_inline struct ration *ration_of_lookups(struct workspace *work, __u64 is_dry_run)
{
	_Static_assert(RATIONED_LOOKUP == 0 && RATIONED_DRY_LOOKUP == 1,
		       "a truth value is an index");
	barrier_var(is_dry_run);
	return &work->rations[is_dry_run & 1];
}

// False if open_flows_find() would not even ask about this inbound segment.
static __always_inline bool open_flows_may_hold(struct workspace *work, bool is_dry_run)
{
	if (ration_is_left(ration_of_lookups(work, is_dry_run), &work->clock))
		return true;

	__u64 tag = flow_of(&work->packet, DIRECTION_IN);
	struct open_flow_set *set = open_flow_set_of(tag);

	if (unlikely(!set))
		return false;
#pragma unroll
	for (int i = 0; i < SET_SLOTS; i++)
		if (unlikely(set->flow[i].fingerprint == (__u32)tag))
			return true;
	return hint_is_of(*hint_in(set, tag), tag);
}

// A capture has no sockets, so there whatever follows an admitted SYN is open.
static __always_inline bool flow_is_open(const struct frame *frame, const struct packet *packet,
					 enum direction direction, bool is_expected)
{
	if (!env_has_sockets())
		return is_expected && !(packet->tcp_bits & TCP_BIT_RST);

	__u32 state = sockets_state_of(frame->context, packet, direction);

	return socket_state_is_connection(state) && state != BPF_TCP_NEW_SYN_RECV &&
	       state != BPF_TCP_SYN_RECV;
}

// Returns an enum flow_state. A dry run changes nothing here, and has a ration of its own.
static __always_inline int open_flows_find_frame(const struct frame *frame, struct workspace *work,
						 enum direction direction, bool is_dry_run)
{
	if (!settings.has_open_flows || !work)
		return FLOW_STRAY;

	__u64 tag = flow_of(&work->packet, direction);
	struct open_flow_set *set = open_flow_set_of(tag);

	if (!set)
		return FLOW_STRAY;

	struct open_flow *flow = &set->flow[opaque(open_flow_slot(set, tag)) % SET_SLOTS];
	struct ration *ration = ration_of_lookups(work, is_dry_run);
	bool was_open = flow->fingerprint == (__u32)tag;
	__u32 *hint = hint_in(set, tag), hinted = READ_ONCE(*hint);
	enum flow_state otherwise = FLOW_STRAY;

	if (was_open && flow->confirmed_s == work->clock.coarse_s)
		return FLOW_OPEN;
	if (!is_dry_run && !was_open && hint_is_of(hinted, tag)) {
		*hint = hinted - 1;
		otherwise = FLOW_OPENING;
	} else if (is_dry_run || !was_open) {
		if (!ration_is_left(ration, &work->clock))
			return FLOW_STRAY;
		ration_spend(ration, &work->clock);
	}

	bool is_open =
		flow_is_open(frame, &work->packet, direction, was_open || otherwise != FLOW_STRAY);

	if (!is_dry_run && is_open)
		*flow = (struct open_flow){ (__u32)tag, work->clock.coarse_s };
	else if (!is_dry_run && was_open)
		*flow = (struct open_flow){ 0 };
	return is_open ? FLOW_OPEN : (int)otherwise;
}

FOR_EACH_HOOK(open_flows_find, (struct workspace * work, enum direction direction, bool is_dry_run),
	      (work, direction, is_dry_run))

// For a TCP packet, as the enforced limits see it. The kernel is asked at most once.
static __always_inline enum flow_state
flow_state_of(const struct frame *frame, struct workspace *work, enum direction direction)
{
	if (packet_opens_connection(&work->packet))
		return FLOW_OPENING;
	if (work->verdict.flow_state == FLOW_UNASKED)
		work->verdict.flow_state =
			(__u8)IN_HOOK(frame, open_flows_find, work, direction, false);
	return work->verdict.flow_state;
}
