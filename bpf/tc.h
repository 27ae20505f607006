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
	if (fate == FATE_HOLD)
		return TC_ACT_REDIRECT;
	// Told of a drop, TCP would use up its retries within seconds, while its SYN is still
	// queued.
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

// A packet that is back from a queue has been decided already, if only by the rules before these.
static __always_inline enum fate tc_decide(struct __sk_buff *skb, struct packet *packet,
					   enum direction direction)
{
	if (skb_take_mark(skb, RELEASED_INDEX))
		return FATE_PASS;

	struct frame frame = frame_of_skb(skb);
	enum fate fate = decide(&frame, packet, direction);

	return settings.has_queues && fate == FATE_PASS ? queue_hold(skb, packet, direction) : fate;
}

static __always_inline enum fate tc_watch(struct __sk_buff *skb, struct packet *packet,
					  enum direction direction)
{
	struct verdict verdict = { 0 };

	watch(skb, packet, direction, &verdict);
	if (!verdict.refused_counter)
		return FATE_PASS;

	struct frame frame = frame_of_skb(skb);
	enum fate fate = refuse(&frame, packet, &verdict, direction, true);

	if (fate != FATE_SEND_BACK || settings.simulated)
		return fate;
	return refuse_reset_other_end(skb, packet, direction) ? FATE_PASS : FATE_DROP;
}

// For an arrival that is to reach a socket.
static __always_inline enum fate tc_steer_or_watch(struct __sk_buff *skb, struct packet *packet)
{
	enum steering steering = divert_steer_arrival(skb, packet);

	if (steering == STEERING_NONE)
		return tc_watch(skb, packet, DIRECTION_IN);
	if (steering == STEERING_DIVERTED)
		return FATE_PASS;
	return packet_opens_connection(packet) && reject_tc(skb, packet) ? FATE_SEND_BACK
									 : FATE_DROP;
}

// Returns null for an answer of weir's own, which is to be left alone.
static __always_inline struct packet *tc_read(struct __sk_buff *skb, enum workspace workspace,
					      enum link link)
{
	struct packet *packet = array_at(&workspaces, workspace);

	if (!packet || (settings.has_answers && skb_take_mark(skb, ANSWER_INDEX)))
		return NULL;
	parse_skb(skb, packet, link);
	return packet;
}

static __always_inline int on_tc_ingress(struct __sk_buff *skb, enum link link)
{
	struct packet *packet = tc_read(skb, WORKSPACE_INGRESS, link);

	if (!packet)
		return TC_CONTINUE;

	enum fate fate = settings.has_queues ? tc_decide(skb, packet, DIRECTION_IN) : FATE_PASS;

	if (fate == FATE_PASS || fate == FATE_DIVERT)
		fate = tc_steer_or_watch(skb, packet);
	return tc_carry_out(skb, packet, DIRECTION_IN, fate);
}

static __always_inline int on_tc_egress(struct __sk_buff *skb, enum link link)
{
	struct packet *packet = tc_read(skb, WORKSPACE_EGRESS, link);

	if (!packet)
		return TC_CONTINUE;
	essential_note_outbound(packet);

	enum fate fate = divert_follow_departure(packet) ? FATE_DIVERT
							 : tc_decide(skb, packet, DIRECTION_OUT);

	// A rejection is a reply too, which generic XDP sees arrive.
	if (fate == FATE_PASS || fate == FATE_SEND_BACK)
		flows_note_outbound(skb, packet);
	if (fate == FATE_PASS)
		fate = tc_watch(skb, packet, DIRECTION_OUT);
	return tc_carry_out(skb, packet, DIRECTION_OUT, fate);
}
