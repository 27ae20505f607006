// Ends the calls that have outlasted a breaker's `timeout` under `cut`.
//
// The agent marks such a call, but only a packet can be turned into an answer, and neither end has
// anything to send. So the agent runs cut_send_keepalive(), and the ACK with which the initiator
// replies is refused. That ACK has the connection's numbers as they are now, and is not refused if
// the answer has begun meanwhile. If what it became is lost, the next keep-alive draws another.
#pragma once

#include "answers/keepalive.h"
#include "calls/payload.h"
#include "conntrack/sides.h"

#define CUT_RETRY_AFTER_S 1

// By breaker id.
PLAN_TABLE(cut_plans, struct cut_plan);
// Each call's is in the same set and slot as it has in `calls`.
ARRAY(return_paths, struct return_path_set, 0);

// Returns null unless the call's breaker cuts.
static __always_inline const struct cut_plan *cut_plan_of(const struct call *call)
{
	const struct cut_plan *plan = row_at(&cut_plans, call->breaker_id);

	return plan && plan->counter ? plan : NULL;
}

// What is there may be an earlier call's.
static __always_inline struct return_path *return_path_place(const struct call *call)
{
	__u32 index = set_of_hash(call->tag, CALL_SETS);
	const struct call_set *set = array_at(&calls, index);
	struct return_path_set *paths = array_at(&return_paths, index);

	if (!set || !paths)
		return NULL;
	return &paths->path[opaque((__u64)call - (__u64)set) / sizeof(*call) % SET_SLOTS];
}

static __always_inline struct return_path *return_path_of(const struct call *call)
{
	struct return_path *path = return_path_place(call);

	return path && path->tag == call->tag ? path : NULL;
}

// For an initiator's segment that has been observed. A stream's call begins before this.
VERIFIED_ONCE int cut_note_request(struct __sk_buff *skb, const struct side *side, bool was_pending)
{
	const struct call *call = side ? calls_find(side->tag) : NULL;
	struct return_path *path = call && (call->state & CALL_PENDING) && cut_plan_of(call)
					   ? return_path_place(call)
					   : NULL;

	if (!side || !path || (side->packet.traits & TRAIT_ALLOWED))
		return 0;

	const struct packet *packet = &side->packet;

	if (!was_pending || path->tag != call->tag) {
		path->tag = call->tag;
		path->is_head = payload_opening(skb, packet).words[0] == WORD('H', 'E', 'A', 'D');
		path->is_behind_answer = false;
	}
	path->is_http = call->protocol <= PROTOCOL_HTTP &&
			(call->flags & (CALL_FLAG_ENDS_IN_BLANK_LINE | CALL_FLAG_SIZED));
	path->awaits_ack = false;
	path->request_end =
		side->protocol ? packet->sequence + packet->payload_bytes : call->request_end;
	return_path_note(path, skb, packet, side->direction);
	return 0;
}

// For a responder's data that belongs to an earlier call than the one that waits.
VERIFIED_ONCE int cut_note_earlier_answer(const struct call *call, const struct packet *packet)
{
	struct return_path *path = call ? return_path_of(call) : NULL;

	if (path && packet &&
	    (__s32)(packet->sequence + packet->payload_bytes - path->acknowledgement) > 0)
		path->is_behind_answer = true;
	return 0;
}

static __always_inline bool call_is_cut(const struct call *call)
{
	return (call->state & (CALL_CUT | CALL_DATAGRAM)) == CALL_CUT;
}

// For an ACK that could end the call. One does for each keep-alive, so that an initiator which
// rejects the answer cannot draw it again and again.
VERIFIED_ONCE int cut_take_turn(struct call *call)
{
	struct return_path *path = call ? return_path_of(call) : NULL;

	if (!path || !path->awaits_ack)
		return false;
	path->awaits_ack = false;
	if (!(call->state & CALL_UNTIMED))
		count(path->plan.counter, 1, 0);
	__sync_fetch_and_or(&call->state, CALL_UNTIMED);
	return true;
}

// For an initiator's segment, of a call that is cut and has no stream. Bytes that were forged into
// a connection are not where its initiator is, and so end nothing.
VERIFIED_ONCE enum cut cut_judge_segment(const struct packet *packet, struct call *call)
{
	struct return_path *path = call ? return_path_of(call) : NULL;

	if (!packet || !path || (call->state & CALL_CONNECTING) || packet->payload_bytes ||
	    (packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST | TCP_BIT_FIN)) ||
	    packet->sequence - call->request_end > 1)
		return CUT_NONE;
	if (path->is_http && (call->state & CALL_UNTIMED) &&
	    (__s32)(packet->acknowledgement - path->acknowledgement) > 0)
		return CUT_IS_HEARD;
	if (!cut_take_turn(call))
		return CUT_NONE;
	path->acknowledgement = packet->acknowledgement;
	return CUT_IS_DUE;
}

// The frame has a call's tag after its Ethernet header. A connection that is still being made has
// no ACK to give, and is reset at once.
static __always_inline void cut_send_keepalive(struct __sk_buff *skb)
{
	__u64 tag = 0;

	bpf_skb_load_bytes(skb, ETH_HLEN, &tag, sizeof(tag));

	const struct call *call = calls_find(tag);
	const struct cut_plan *plan = call && call_is_cut(call) ? cut_plan_of(call) : NULL;
	struct return_path *path = plan ? return_path_of(call) : NULL;

	if (!path || path->is_behind_answer)
		return;
	path->plan = *plan;
	path->awaits_ack = true;

	struct segment segment = keepalive_for(path);

	if (call->state & CALL_CONNECTING) {
		segment = (struct segment){ TCP_BIT_RST | TCP_BIT_ACK, 0, call->request_end };
		count(plan->counter, 1, 0);
	}
	return_path_send(path, skb, call->parties.destination_high, call->parties.destination_low,
			 segment);
}
