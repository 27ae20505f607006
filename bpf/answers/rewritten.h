// Answers on loopback to packets that NAT has changed.
//
// An answer is made of the packet that it answers, and on loopback keeps that packet's entry in
// netfilter's conntrack, direction and all. NAT would make it a packet for the same receiver again.
// So it goes round twice: a redirect to ingress takes the entry and the route from it, and the
// ingress hook sends it anew. netfilter then finds it to be a reply, and translates it back.
//
// Other answers are spared this, since the new route does not lead to a link-local address or to a
// socket that is bound to another interface.
#pragma once

#include "core/sockets.h"

static __always_inline bool rules_may_answer(void)
{
	return settings.has_answers || settings.has_streams || settings.challenges ||
	       (settings.proof_uses & PROOF_FOR_GRANTS);
}

static __always_inline bool skb_is_rewritten(const struct __sk_buff *skb)
{
	return skb->tc_index == REWRITTEN_UP_INDEX || skb->tc_index == REWRITTEN_DOWN_INDEX;
}

// Returns 0 for a packet without ports.
static __always_inline __u32 rewritten_index_of(const struct packet *packet)
{
	if (packet->transport != TRANSPORT_TCP && packet->transport != TRANSPORT_UDP)
		return 0;
	return packet->field[FIELD_SOURCE_PORT] < packet->field[FIELD_DESTINATION_PORT]
		       ? REWRITTEN_UP_INDEX
		       : REWRITTEN_DOWN_INDEX;
}

// Marks a packet that leaves with other addresses or ports than its socket has. Only the egress
// hook can tell, since loopback parts a packet from its socket.
VERIFIED_ONCE int rewritten_note(struct __sk_buff *skb, const struct packet *packet)
{
	const struct bpf_sock *socket = skb->sk;

	if (!packet || !socket || !socket->dst_port || skb->tc_index ||
	    (packet->traits & TRAIT_LATER_FRAGMENT))
		return 0;

	struct endpoint sender = endpoint_of(packet, true), receiver = endpoint_of(packet, false);
	__u64 difference = (socket->src_port ^ packet->field[FIELD_SOURCE_PORT]) |
			   (bpf_ntohs(socket->dst_port) ^ packet->field[FIELD_DESTINATION_PORT]);

	if (packet->field[FIELD_FAMILY] == FAMILY_V4) {
		difference |= (socket->src_ip4 ^ ipv4_address_of(&sender)) |
			      (socket->dst_ip4 ^ ipv4_address_of(&receiver));
	} else {
		__u32 source[4], destination[4];

		ipv6_address_write(source, &sender);
		ipv6_address_write(destination, &receiver);
#pragma unroll
		for (int i = 0; i < 4; i++)
			difference |= (socket->src_ip6[i] ^ source[i]) |
				      (socket->dst_ip6[i] ^ destination[i]);
	}
	if (difference)
		skb->tc_index = rewritten_index_of(packet);
	return 0;
}

// XDP can neither read nor change the mark, so its answer arrives with one that no longer fits.
static __always_inline bool rewritten_is_answer_of_xdp(const struct __sk_buff *skb,
						       const struct packet *packet)
{
	return skb_is_rewritten(skb) && skb->tc_index != rewritten_index_of(packet);
}

static __always_inline int rewritten_send_back(struct __sk_buff *skb)
{
	skb->tc_index = UNROUTED_ANSWER_INDEX;
	return (int)bpf_redirect(LOOPBACK_IFINDEX, BPF_F_INGRESS);
}
