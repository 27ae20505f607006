// Tells whether a segment is of an open connection. Only the kernel knows, and asking it costs as
// much as several decisions. So its answers are kept, it is always asked about a flow that has been
// open or whose SYN was admitted, and questions about the rest are rationed.
//
// The kernel knows nothing of a flow that is forwarded, as to a container's published port. What
// leaves tells of that one. It is open once its end behind this host sends data, or once a segment
// arrives that acknowledges what that end sent last, which no forger can guess.
#pragma once

#include "core/records.h"
#include "core/sockets.h"
#include "core/workspace.h"
#include "packet/flows.h"

// A handshake's last ACK finds no connection yet, and may come twice.
#define LOOKUPS_PER_HINT 3U
// As long as a socket would be in TIME-WAIT.
#define FORWARDED_CLOSING_S 60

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

// Beside the hint of the flow's SYN.
static __always_inline __u32 *expected_ack_in(struct open_flow_set *set, __u64 tag)
{
	return hint_in(set, tag ^ 1ULL << 32);
}

// For a segment that arrives.
static __always_inline bool has_expected_ack(struct open_flow_set *set, __u64 tag,
					     const struct packet *packet)
{
	return *expected_ack_in(set, tag) == (__u32)tag + packet->acknowledgement &&
	       (packet->tcp_bits & (TCP_BIT_ACK | TCP_BIT_RST)) == TCP_BIT_ACK;
}

// The flow's own slot, or the one that it would take.
static __always_inline struct open_flow *open_flow_in(struct open_flow_set *set, __u64 tag)
{
	return &set->flow[opaque(open_flow_slot(set, tag)) % SET_SLOTS];
}

// Returns the flow's OPEN_FLOW_ bits if it is forwarded and has not lapsed, or else 0.
static __always_inline __u32 forwarded_bits_of(const struct open_flow *flow, __u64 tag,
					       const struct clock *clock)
{
	__u32 word = flow->confirmed_s;
	__s32 idle_s = (__s32)(clock->coarse_s - (word & OPEN_FLOW_SECONDS));

	if (flow->fingerprint != (__u32)tag || !(word & OPEN_FLOW_FORWARDED) ||
	    idle_s > (word & OPEN_FLOW_CLOSING ? FORWARDED_CLOSING_S : FORWARDED_IDLE_S))
		return 0;
	return word & ~OPEN_FLOW_SECONDS;
}

static __always_inline void confirm_forwarded(struct open_flow *flow, __u64 tag, bool is_closing,
					      const struct clock *clock)
{
	__u32 word = clock->coarse_s | OPEN_FLOW_FORWARDED | (is_closing ? OPEN_FLOW_CLOSING : 0);

	if (flow->fingerprint != (__u32)tag || flow->confirmed_s != word)
		*flow = (struct open_flow){ (__u32)tag, word };
}

static __always_inline bool open_flow_is_vacant(const struct open_flow *flow,
						const struct clock *clock)
{
	__u32 word = flow->confirmed_s;

	return !word || (word & OPEN_FLOW_CLOSING) ||
	       (__s32)(clock->coarse_s - (word & OPEN_FLOW_SECONDS)) > FORWARDED_IDLE_S;
}

// For a segment that leaves, and is more than a bare ACK. A forger can draw a SYN-ACK or a reset,
// so those confirm nothing. Its own data leaves too, where weir is also on the interface behind, so
// data takes no other flow's slot.
static __always_inline void follow_forwarded(struct open_flow *flow, __u64 tag, __u32 tcp_bits,
					     const struct clock *clock)
{
	__u32 known = forwarded_bits_of(flow, tag, clock);

	if (tcp_bits & TCP_BIT_SYN) {
		if (known)
			*flow = (struct open_flow){ 0 };
	} else if (tcp_bits & TCP_BIT_RST) {
		if (known == OPEN_FLOW_FORWARDED)
			confirm_forwarded(flow, tag, true, clock);
	} else if (!(known & OPEN_FLOW_CLOSING) &&
		   (flow->fingerprint == (__u32)tag || open_flow_is_vacant(flow, clock))) {
		confirm_forwarded(flow, tag, tcp_bits & TCP_BIT_FIN, clock);
	}
}

// For a TCP segment that leaves with no socket to be found. A forger can draw a bare ACK, so that
// confirms nothing, and it chooses a reset's number.
static __always_inline void open_flows_note_departure(const struct packet *packet,
						      const struct clock *clock)
{
	__u64 tag = flow_of(packet, DIRECTION_OUT);
	struct open_flow_set *set = open_flow_set_of(tag);
	__u32 bits = packet->tcp_bits;

	if (!set)
		return;
	if (packet->payload_bytes || (bits & (TCP_BIT_SYN | TCP_BIT_RST | TCP_BIT_FIN)))
		follow_forwarded(open_flow_in(set, tag), tag, bits, clock);
	if (!(bits & TCP_BIT_RST))
		*expected_ack_in(set, tag) = (__u32)tag + packet->sequence + packet->payload_bytes +
					     !!(bits & (TCP_BIT_SYN | TCP_BIT_FIN));
}

// Whether the flow is forwarded, open, and not closing. If it `ends`, it is closing from now on.
VERIFIED_ONCE int open_flows_has_forwarded(const struct packet *packet, enum direction direction,
					   const struct clock *clock, bool ends)
{
	if (!settings.has_open_flows || !packet || !clock)
		return false;

	__u64 tag = flow_of(packet, direction);
	struct open_flow_set *set = open_flow_set_of(tag);
	struct open_flow *flow = set ? open_flow_in(set, tag) : NULL;

	if (!flow || forwarded_bits_of(flow, tag, clock) != OPEN_FLOW_FORWARDED)
		return false;
	if (ends)
		confirm_forwarded(flow, tag, true, clock);
	return true;
}

// sockets_has_role() for a connection that has no socket. Only its ports tell which end began it,
// so one from an ephemeral port of this host is not taken for inbound, and none for outbound.
static __always_inline bool is_forwarded_inbound(const struct packet *packet,
						 enum direction direction,
						 const struct clock *clock)
{
	return direction == DIRECTION_IN && !is_ephemeral(packet->field[FIELD_DESTINATION_PORT]) &&
	       open_flows_has_forwarded(packet, direction, clock, false);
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
	return hint_is_of(*hint_in(set, tag), tag) || has_expected_ack(set, tag, &work->packet);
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

static __always_inline bool is_open_if_forwarded(struct open_flow_set *set, struct open_flow *flow,
						 __u64 tag, const struct workspace *work,
						 enum direction direction, bool is_dry_run)
{
	if (forwarded_bits_of(flow, tag, &work->clock))
		return true;
	if (direction != DIRECTION_IN || !has_expected_ack(set, tag, &work->packet))
		return false;
	if (!is_dry_run)
		confirm_forwarded(flow, tag, false, &work->clock);
	return true;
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

	struct open_flow *flow = open_flow_in(set, tag);

	if (is_open_if_forwarded(set, flow, tag, work, direction, is_dry_run))
		return FLOW_OPEN;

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
