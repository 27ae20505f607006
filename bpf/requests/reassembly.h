// Puts a TCP segment of a stream together from its IP fragments, since only a whole one can be read
// and decided on. Each fragment but the last is taken out of the way, and the last becomes the
// segment. They must come in order, as a router makes them; otherwise the segment is lost.
#pragma once

#include "answers/reply.h"
#include "conntrack/sides.h"
#include "packet/fragments.h"
#include "weir/streams.h"

#define MAX_REASSEMBLED_BYTES 9216 // a jumbo frame's

struct reassembly {
	__u64 lock;
	__u64 tag;	    // of its fragments, or 0
	__u32 header_bytes; // before TCP's
	__u32 bytes;
	// From the IP header on. The verifier bounds an offset and a length each on its own.
	__u8 datagram[2 * MAX_REASSEMBLED_BYTES];
};

ARRAY(reassemblies, struct reassembly, REASSEMBLY_SLOTS);

// The caller gives it up with reassembly_unlock().
static __always_inline struct reassembly *reassembly_lock(__u64 tag)
{
	struct reassembly *reassembly = array_at(&reassemblies, set_of_hash(tag, REASSEMBLY_SLOTS));

	return reassembly && !__sync_lock_test_and_set(&reassembly->lock, 1) ? reassembly : NULL;
}

static __always_inline void reassembly_unlock(struct reassembly *reassembly)
{
	__sync_lock_test_and_set(&reassembly->lock, 0);
}

// Adds the packet's bytes from that offset in the frame on.
static __always_inline bool reassembly_add(struct __sk_buff *skb, struct reassembly *reassembly,
					   const struct packet *packet, __u32 offset)
{
	__u64 at = opaque(reassembly->bytes);
	__u64 last = opaque((__u64)packet->network_offset + packet->bytes - offset - 1);

	if (at >= MAX_REASSEMBLED_BYTES || last >= MAX_REASSEMBLED_BYTES)
		return false;
	reassembly->bytes += (__u32)last + 1;
	return !bpf_skb_load_bytes(skb, offset, &reassembly->datagram[at], (__u32)last + 1);
}

// For a first fragment of a stream. One that leaves is this host's own, and goes on unread.
VERIFIED_ONCE enum action reassembly_begin(struct __sk_buff *skb, const struct side *side)
{
	const struct workspace *work = array_at(&workspaces, WORKSPACE_INGRESS);

	if (!work || !side || side->is_passive || !side_arrives(side))
		return ACTION_PASS;

	const struct packet *packet = &work->packet;
	__u64 tag = fragment_tag(packet, DIRECTION_IN);
	struct reassembly *reassembly = reassembly_lock(tag);

	if (!reassembly)
		return ACTION_DROP;
	reassembly->header_bytes = packet->transport_offset - packet->network_offset;
	reassembly->bytes = 0;
	reassembly->tag = reassembly_add(skb, reassembly, packet, packet->network_offset) ? tag : 0;
	reassembly_unlock(reassembly);
	return ACTION_SWALLOW;
}

// Makes the first fragment's headers those of the whole. In IPv6 that keeps its fragment header,
// which has to be the last.
static __always_inline bool reassembly_finish_headers(struct reassembly *reassembly, bool is_ipv4)
{
	if (is_ipv4) {
		struct iphdr *ip = (struct iphdr *)reassembly->datagram;
		__be16 length = bpf_htons((__u16)reassembly->bytes);

		ip->check = (__u16)~sum_fold((__u64)(__u16)~ip->check + (__u16)~ip->tot_len +
					     (__u16)~ip->frag_off + length);
		ip->tot_len = length;
		ip->frag_off = 0;
		return true;
	}

	__u64 at = opaque(reassembly->header_bytes - sizeof(struct extension_header));

	if (at >= MAX_REASSEMBLED_BYTES)
		return false;
	((struct ipv6hdr *)reassembly->datagram)->payload_len =
		bpf_htons((__u16)(reassembly->bytes - sizeof(struct ipv6hdr)));
	((struct extension_header *)&reassembly->datagram[at])->fragment_offset = 0;
	return true;
}

static __always_inline bool reassembly_replace_frame(struct __sk_buff *skb,
						     struct reassembly *reassembly,
						     const struct packet *packet)
{
	if (!reassembly_finish_headers(reassembly, packet->field[FIELD_FAMILY] == FAMILY_V4))
		return false;

	__u64 last = opaque(reassembly->bytes - 1);

	return last < MAX_REASSEMBLED_BYTES &&
	       !bpf_skb_change_tail(skb, packet->network_offset + (__u32)last + 1, 0) &&
	       !bpf_skb_store_bytes(skb, packet->network_offset, reassembly->datagram,
				    (__u32)last + 1, BPF_F_RECOMPUTE_CSUM);
}

struct fragment_place {
	__u32 frame_offset; // of its data
	__u32 offset;	    // of that in the segment
	bool is_last;
};

// For a later fragment.
static __always_inline struct fragment_place fragment_place_of(struct __sk_buff *skb,
							       const struct packet *packet)
{
	if (packet->field[FIELD_FAMILY] == FAMILY_V4) {
		struct iphdr ip = { 0 };

		bpf_skb_load_bytes(skb, packet->network_offset, &ip, offsetof(struct iphdr, ttl));
		return (struct fragment_place){ packet->network_offset + ip.ihl * 4U,
						(bpf_ntohs(ip.frag_off) & IPV4_FRAGMENT_OFFSET) *
							8U,
						!(bpf_ntohs(ip.frag_off) & IPV4_MORE_FRAGMENTS) };
	}

	struct extension_header header = { 0 };

	bpf_skb_load_bytes(skb, packet->transport_offset - (__u32)sizeof(header), &header,
			   sizeof(header));
	return (struct fragment_place){
		packet->transport_offset, bpf_ntohs(header.fragment_offset) & IPV6_FRAGMENT_OFFSET,
		!(bpf_ntohs(header.fragment_offset) & IPV6_MORE_FRAGMENTS)
	};
}

// For a later fragment that is arriving. Returns ACTION_NONE if the frame is now the whole segment,
// and ACTION_PASS if the fragment is of none that is being put together.
VERIFIED_ONCE enum action reassembly_continue(struct __sk_buff *skb, const struct packet *packet)
{
	if (!packet || packet->protocol != IPPROTO_TCP)
		return ACTION_PASS;

	struct fragment_place place = fragment_place_of(skb, packet);
	__u64 tag = fragment_tag(packet, DIRECTION_IN);
	struct reassembly *reassembly = reassembly_lock(tag);
	enum action action = ACTION_SWALLOW;

	if (!reassembly)
		return ACTION_PASS;
	if (reassembly->tag != tag) {
		action = ACTION_PASS;
	} else if (reassembly->header_bytes + place.offset == reassembly->bytes &&
		   reassembly_add(skb, reassembly, packet, place.frame_offset) && place.is_last) {
		reassembly->tag = 0;
		action = reassembly_replace_frame(skb, reassembly, packet) ? ACTION_NONE
									   : ACTION_DROP;
	}
	reassembly_unlock(reassembly);
	return action;
}
