// Sends a segment back to a connection's end that has nothing to say, by the way that its last one
// took. Only a program that userspace runs has a frame to spare for that.
#pragma once

#include "answers/reply.h"

// `packet` travels in `direction`.
static __always_inline void return_path_note(struct return_path *path, struct __sk_buff *skb,
					     const struct packet *packet, enum direction direction)
{
	__u64 link_last = packet->network_offset - 1ULL;

	path->source_high = packet->field[FIELD_SOURCE_HIGH];
	path->source_low = packet->field[FIELD_SOURCE_LOW];
	path->source_port = (__u16)packet->field[FIELD_SOURCE_PORT];
	path->destination_port = (__u16)packet->field[FIELD_DESTINATION_PORT];
	path->acknowledgement = packet->acknowledgement;
	path->ifindex = skb->ifindex;
	path->vlan_type = skb->vlan_present ? (__be16)skb->vlan_proto : 0;
	path->vlan_tag = (__u16)skb->vlan_tci;
	path->family = (__u8)packet->field[FIELD_FAMILY];
	path->direction = (__u8)direction;
	path->link_bytes = (__u8)packet->network_offset;
	barrier_var(link_last);
	if (link_last < sizeof(path->link))
		bpf_skb_load_bytes(skb, 0, path->link, (__u32)link_last + 1);
}

// An ACK from just behind the window, which its receiver must answer (RFC 9293, 3.8.4).
static __always_inline struct segment keepalive_for(const struct return_path *path)
{
	return (struct segment){ TCP_BIT_ACK, path->acknowledgement - 1, path->request_end };
}

// `destination` is that of the packet which was noted. This overwrites the frame.
static __always_inline void return_path_send(struct return_path *path, struct __sk_buff *skb,
					     __u64 destination_high, __u64 destination_low,
					     struct segment segment)
{
	struct frame frame = { .context = skb, .hook = HOOK_TC };
	struct packet packet = { 0 };
	__u64 link_last = path->link_bytes - 1ULL;

	packet.field[FIELD_SOURCE_HIGH] = path->source_high;
	packet.field[FIELD_SOURCE_LOW] = path->source_low;
	packet.field[FIELD_DESTINATION_HIGH] = destination_high;
	packet.field[FIELD_DESTINATION_LOW] = destination_low;
	packet.field[FIELD_SOURCE_PORT] = path->source_port;
	packet.field[FIELD_DESTINATION_PORT] = path->destination_port;
	packet.field[FIELD_FAMILY] = path->family;
	// A redirect to a link without Ethernet takes that header off.
	packet.network_offset = path->link_bytes ? path->link_bytes : ETH_HLEN;
	// It then goes by the protocol that the frame came with.
	if (skb->protocol != ethernet_type_of(&packet))
		bpf_skb_change_proto(skb, ethernet_type_of(&packet), 0);
	barrier_var(link_last);
	if (!env_has_interfaces() ||
	    (link_last < sizeof(path->link) &&
	     frame_store(&frame, 0, path->link, (__u32)link_last + 1)) ||
	    !reply_tcp(&frame, &packet, segment) ||
	    (path->vlan_type && bpf_skb_vlan_push(skb, path->vlan_type, path->vlan_tag)))
		return;

	bool is_looped = path->ifindex == LOOPBACK_IFINDEX;

	skb->tc_index = is_looped ? UNROUTED_ANSWER_INDEX : ANSWER_INDEX;
	bpf_clone_redirect(skb, path->ifindex,
			   path->direction == DIRECTION_OUT && !is_looped ? BPF_F_INGRESS : 0);
	if (path->vlan_type)
		bpf_skb_vlan_pop(skb);
}
