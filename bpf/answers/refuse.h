// Gives a refused packet what its rule says: nothing, a rejection or a fallback.
#pragma once

#include "answers/divert.h"
#include "answers/reply.h"
#include "floods/challenge.h"
#include "limits/limits.h"

// Multicast, broadcast, or no address at all.
static __always_inline bool is_no_single_host(__u64 family, __u64 high, __u64 low)
{
	if (family == FAMILY_V4)
		return high >> 56 >= 224 || high >> 56 == 0;
	return high >> 56 == 0xff || !(high | low);
}

static __always_inline bool may_be_answered(const struct frame *frame, const struct packet *packet)
{
	const __u64 *field = packet->field;
	const __u8 *ethernet = frame_at(frame, 0, ETH_HLEN);

	if (packet->network_offset && (!ethernet || ((ethernet[0] | ethernet[ETH_ALEN]) & 1)))
		return false;
	return packet->builtin == SERVICE_UNMATCHED && !(packet->tcp_bits & TCP_BIT_RST) &&
	       (packet->transport != TRANSPORT_ICMP || (packet->traits & TRAIT_ECHO_REQUEST)) &&
	       !is_no_single_host(field[FIELD_FAMILY], field[FIELD_SOURCE_HIGH],
				  field[FIELD_SOURCE_LOW]) &&
	       !is_no_single_host(field[FIELD_FAMILY], field[FIELD_DESTINATION_HIGH],
				  field[FIELD_DESTINATION_LOW]);
}

// What this host sends is answered without a budget, since the answer never leaves it.
static __always_inline bool refuse_can_afford(struct packet *packet, enum direction direction,
					      __u32 budget)
{
	packet->segments = 1;

	bool affords = direction == DIRECTION_OUT || !limit_apply(budget, packet, OPERATION_CHARGE);

	count(affords ? COUNTER_ANSWERED : COUNTER_UNANSWERED, 1, 0);
	return affords;
}

// Returns whether the frame is now the rejection.
static __always_inline int reject_frame(const struct frame *frame, const struct packet *packet)
{
	struct reply reply = { .icmp = { 0 } };

	if (!settings.has_answers || !packet)
		return false;
	if (packet->transport == TRANSPORT_TCP)
		reply_make_reset(&reply, packet);
	else if (!reply_make_unreachable(&reply, frame, packet))
		return false;
	return IN_HOOK(frame, reply_write, packet, &reply);
}

FOR_EACH_HOOK(reject, (const struct packet *packet), (packet))

// A packet in the middle of a connection is only dropped, unless the refusal `ends_connection`.
static __always_inline enum fate refuse(const struct frame *frame, struct packet *packet,
					const struct verdict *verdict, enum direction direction,
					bool ends_connection)
{
	const struct refusal *refusal =
		settings.has_answers ? array_at(&refusals, verdict->refused_counter) : NULL;

	if (settings.challenges && (packet->traits & TRAIT_TO_CHALLENGE) &&
	    may_be_answered(frame, packet))
		return IN_HOOK(frame, challenge, packet) ? FATE_SEND_BACK : FATE_DROP;
	if (settings.has_queues && direction == DIRECTION_OUT &&
	    verdict->refused_counter == COUNTER_REPEATED)
		return FATE_SWALLOW;
	if (!refusal || refusal->action == ACTION_DROP ||
	    !(packet_is_new_work(packet) || ends_connection) || !may_be_answered(frame, packet))
		return FATE_DROP;

	bool diverts = refusal->action != ACTION_REJECT && packet_opens_connection(packet);

	if (!refuse_can_afford(packet, direction,
			       diverts ? settings.divert_budget : settings.reject_budget))
		return FATE_DROP;
	if (diverts && !settings.simulated) {
		if (IN_HOOK(frame, divert_begin, packet, verdict, direction))
			return FATE_DIVERT;
		count(COUNTER_NO_FALLBACK, 1, 0);
	}
	return IN_HOOK(frame, reject, packet) ? FATE_SEND_BACK : FATE_DROP;
}

// The frame is the reset for the sender of `packet`. This sends it, and makes the frame a reset
// for the other end, which would otherwise keep its half of the connection.
VERIFIED_ONCE int refuse_reset_other_end(struct __sk_buff *skb, struct packet *packet,
					 enum direction direction)
{
	struct reply reply = { .icmp = { 0 } };

	if (!settings.has_answers || !packet)
		return false;

	bool turns_back = direction == DIRECTION_OUT && !skb_is_on_loopback(skb);

	// On loopback the copy runs this hook again at once, and must leave `packet` alone.
	if (direction == DIRECTION_OUT && !turns_back)
		skb->tc_index = ANSWER_INDEX;
	bpf_clone_redirect(skb, skb->ifindex, turns_back ? BPF_F_INGRESS : 0);
	skb_take_mark(skb, ANSWER_INDEX);
	packet_reverse(packet);
	reply_make_tcp(&reply, packet, TCP_BIT_RST, packet->sequence, 0);
	return reply_write_tc(skb, packet, &reply);
}
