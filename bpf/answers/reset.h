// The stage that ends a connection which conntrack or a breaker has refused in mid-course.
#pragma once

#include "answers/refuse.h"
#include "answers/rewritten.h"
#include "conntrack/connections.h"
#include "conntrack/sides.h"

// The packet was counted as passed when it was decided.
static __always_inline void reset_recount(const struct side *side)
{
	const struct service_plan *service = service_at(side->verdict.service);
	struct counter *passed = service ? array_at(&counters, service->passed_counter) : NULL;

	if (passed) {
		passed->packets -= side->packet.segments;
		passed->bytes -= side->packet.bytes;
	}
	count_packet(side->verdict.refused_counter, &side->packet);
}

VERIFIED_ONCE int reset_turn_frame(struct __sk_buff *skb, const struct side *side, __u32 sequence,
				   bool tells_initiator)
{
	if (!side)
		return false;

	// A copy, since sending may run a hook, which would overwrite the side.
	struct packet reset = side->packet;
	struct frame frame = { .context = skb, .hook = HOOK_TC };
	bool is_out = side->direction == DIRECTION_OUT,
	     turns_back = is_out && !skb_is_on_loopback(skb);

	packet_reverse(&reset);
	if (skb_is_rewritten(skb)) {
		skb->tc_index = UNROUTED_ANSWER_INDEX;
		turns_back = true;
	} else if (is_out && !turns_back) {
		// Seen again as it arrives, an HTTP answer would be taken for the server's.
		skb->tc_index = side->protocol || side->cut ? LOOPED_ANSWER_INDEX : ANSWER_INDEX;
	} else if (side->protocol) {
		skb->tc_index = ANSWER_INDEX;
	}
	if (tells_initiator)
		bpf_clone_redirect(skb, skb->ifindex, turns_back ? BPF_F_INGRESS : 0);
	skb_take_tc_index(skb, ANSWER_INDEX);
	skb_take_tc_index(skb, LOOPED_ANSWER_INDEX);
	skb_take_tc_index(skb, UNROUTED_ANSWER_INDEX);
	return reply_tcp(&frame, &reset, (struct segment){ TCP_BIT_RST, sequence, 0 });
}

// The frame is a reply to the initiator. This sends it if it `tells_initiator`, and makes the frame
// a reset for the other end, which would otherwise keep its half of the connection. That end obeys
// only at the `sequence` that it expects next.
static __always_inline bool reset_other_end(struct __sk_buff *skb, const struct side *side,
					    __u32 sequence, bool tells_initiator)
{
	if (settings.connection_sets)
		connections_close_if_forwarded(side->tag);
	return reset_turn_frame(skb, side, sequence, tells_initiator);
}

// An initiator that takes its connection for open is not left to hang, whatever the rule's action.
static __always_inline bool reset_is_due(const struct frame *frame, const struct side *side)
{
	if ((settings.proof_uses & PROOF_FOR_GRANTS) && side->waits_in_vain)
		return may_be_answered(frame, &side->packet);
	return settings.has_answers && refusal_that_answers(frame, &side->packet, &side->verdict);
}

// `side` is the initiator's, and so travels in the direction of its service.
static __always_inline enum action reset_connection(struct __sk_buff *skb, struct side *side)
{
	struct frame frame = frame_of_skb(skb);
	struct charge charge = { 0 };

	reset_recount(side);
	if (!reset_is_due(&frame, side) ||
	    !refuse_can_afford(side->direction, settings.reject_budget, &side->clock, &charge) ||
	    !reject_tc(skb, &side->packet))
		return ACTION_DROP;
	if (!env_has_interfaces())
		return ACTION_SEND_BACK;
	return reset_other_end(skb, side, side->packet.sequence, true) ? ACTION_PASS : ACTION_DROP;
}
