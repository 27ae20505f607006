// What happens at tc: the decision on what leaves or is queued, then diverting and watching.
#pragma once

#include "calls/watch.h"
#include "core/workspace.h"
#include "decide.h"

// How much of a packet to bring into its first buffer when the headers are not all there.
#define HEADER_PULL_BYTES 2048
// TC_ACT_OK would skip the programs and filters after this one.
#define TC_CONTINUE TC_ACT_UNSPEC

VERIFIED_ONCE int parse_skb_once(struct __sk_buff *skb, struct packet *packet, enum link link)
{
	struct frame frame = frame_of_skb(skb);

	if (!packet)
		return 0;
	parse(&frame, packet, link);
	parse_segments(skb, packet);
	return 0;
}

static __always_inline void parse_skb(struct __sk_buff *skb, struct packet *packet, enum link link)
{
	parse_skb_once(skb, packet, link);
	if (packet->builtin == SERVICE_STRAY && !(packet->traits & TRAIT_LATER_FRAGMENT) &&
	    !bpf_skb_pull_data(skb, skb->len < HEADER_PULL_BYTES ? skb->len : HEADER_PULL_BYTES))
		parse_skb_once(skb, packet, link);
}

static __always_inline int tc_carry_out(struct __sk_buff *skb, const struct packet *packet,
					enum direction direction, enum fate fate)
{
	if (fate == FATE_DROP)
		return TC_ACT_SHOT;
	// A redirect to nowhere is a drop that the sender is not told of. Told, TCP would use up
	// its retries within seconds, while its SYN is still queued.
	if (fate == FATE_SWALLOW)
		return settings.simulated ? TC_ACT_SHOT : (int)bpf_redirect(0, 0);
	if (fate == FATE_SEND_BACK)
		skb->tc_index = ANSWER_INDEX;
	// On loopback an answer needs only to go on, and a redirect would take its route from it.
	if (fate == FATE_PASS || skb_is_on_loopback(skb))
		return TC_CONTINUE;
	if (fate == FATE_SEND_BACK)
		return (int)bpf_redirect(skb->ifindex,
					 direction == DIRECTION_OUT ? BPF_F_INGRESS : 0);
	return direction == DIRECTION_OUT ? divert_mirror(skb, packet) : TC_CONTINUE;
}

static __always_inline enum fate tc_watch(struct __sk_buff *skb, struct packet *packet,
					  enum direction direction)
{
	struct verdict verdict = { 0 };

	watch(skb, packet, direction, &verdict);

	struct frame frame = frame_of_skb(skb);

	enum fate fate = verdict.refused_counter ? refuse(&frame, packet, &verdict, direction, true)
						 : FATE_PASS;

	if (fate != FATE_SEND_BACK || settings.simulated)
		return fate;
	return refuse_reset_other_end(skb, packet, direction) ? FATE_PASS : FATE_DROP;
}

static __always_inline int on_tc_ingress(struct __sk_buff *skb, enum link link)
{
	struct packet *packet = array_at(&workspaces, WORKSPACE_INGRESS);
	enum fate fate = FATE_PASS;

	if (!packet || (settings.has_answers && skb_take_mark(skb, ANSWER_INDEX)))
		return TC_CONTINUE;
	parse_skb(skb, packet, link);
	if (settings.has_queues && !skb_take_mark(skb, RELEASED_INDEX)) {
		struct frame frame = frame_of_skb(skb);

		fate = decide(&frame, packet, DIRECTION_IN);
		if (fate == FATE_DROP || fate == FATE_SEND_BACK)
			return tc_carry_out(skb, packet, DIRECTION_IN, fate);

		int action =
			fate == FATE_PASS ? queue_hold(skb, packet, DIRECTION_IN) : TC_CONTINUE;

		if (action != TC_CONTINUE)
			return action;
	}

	enum steering steering = divert_steer_arrival(skb, packet);

	if (steering == STEERING_FAILED)
		fate = packet_opens_connection(packet) && reject_tc(skb, packet) ? FATE_SEND_BACK
										 : FATE_DROP;
	else if (steering == STEERING_NONE)
		fate = tc_watch(skb, packet, DIRECTION_IN);
	return tc_carry_out(skb, packet, DIRECTION_IN, fate);
}

static __always_inline int on_tc_egress(struct __sk_buff *skb, enum link link)
{
	struct packet *packet = array_at(&workspaces, WORKSPACE_EGRESS);

	if (!packet || (settings.has_answers && skb_take_mark(skb, ANSWER_INDEX)))
		return TC_CONTINUE;
	parse_skb(skb, packet, link);
	essential_note_outbound(packet);
	if (divert_is_mirrored(packet))
		return divert_mirror(skb, packet);
	if (!settings.has_queues || !skb_take_mark(skb, RELEASED_INDEX)) {
		struct frame frame = frame_of_skb(skb);
		enum fate fate = decide(&frame, packet, DIRECTION_OUT);
		int action = fate == FATE_PASS ? queue_hold(skb, packet, DIRECTION_OUT)
					       : tc_carry_out(skb, packet, DIRECTION_OUT, fate);

		// Generic XDP sees the rejection arrive, and must take it for a reply.
		if (fate == FATE_SEND_BACK)
			flows_note_outbound(skb, packet);
		if (fate != FATE_PASS || action != TC_CONTINUE)
			return action;
	}
	flows_note_outbound(skb, packet);
	return tc_carry_out(skb, packet, DIRECTION_OUT, tc_watch(skb, packet, DIRECTION_OUT));
}
