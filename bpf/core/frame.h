// One view of the frame for both hooks. `hook` is always a constant, so only one side compiles.
#pragma once

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include "core/environment.h"

enum hook { HOOK_XDP, HOOK_TC };

struct frame {
	void *context;
	void *data;
	void *end;
	enum hook hook;
	// What is decided is a request in it, so all that is for TCP's segments can be left out.
	// This is a constant too.
	bool is_of_request;
};

static __always_inline struct frame frame_of_xdp(struct xdp_md *xdp)
{
	return (struct frame){ xdp, (void *)(long)xdp->data, (void *)(long)xdp->data_end,
			       .hook = HOOK_XDP };
}

static __always_inline struct frame frame_of_skb(struct __sk_buff *skb)
{
	return (struct frame){ skb, (void *)(long)skb->data, (void *)(long)skb->data_end,
			       .hook = HOOK_TC };
}

// With `data` and `end` as they are now, which any change of the frame's size makes stale.
static __always_inline struct frame frame_reread(const struct frame *frame)
{
	void *context = frame->context;

	barrier();
	return frame->hook == HOOK_XDP ? frame_of_xdp(context) : frame_of_skb(context);
}

// The whole length, of which only the first buffer lies between data and end.
static __always_inline __u32 frame_bytes(const struct frame *frame)
{
	__u32 stated_bytes = env_frame_bytes();

	if (stated_bytes)
		return stated_bytes;
	if (frame->hook == HOOK_TC)
		return ((struct __sk_buff *)frame->context)->len;
	return (__u32)bpf_xdp_get_buff_len(frame->context);
}

// The verifier follows a packet pointer only while its offset provably stays under 64 KiB.
#define FRAME_MAX_HEADER_OFFSET 0x3fff

// Returns null unless `bytes` bytes can be read at `offset`.
static __always_inline void *frame_at(const struct frame *frame, __u64 offset, __u32 bytes)
{
	if (!__builtin_constant_p(offset))
		barrier_var(offset);
	if (offset > FRAME_MAX_HEADER_OFFSET)
		return NULL;
	void *start = frame->data + offset;

	barrier_var(start);
	return start + bytes <= frame->end ? start : NULL;
}

// Defines NAME_xdp and NAME_tc around the inline NAME_frame, as functions that are verified once;
// only a context of a declared type can be passed to those. Call them with IN_HOOK().
#define FOR_EACH_HOOK(name, parameters, arguments) \
	VERIFIED_ONCE int name##_xdp(struct xdp_md *xdp, UNBRACKET parameters) \
	{ \
		struct frame frame = frame_of_xdp(xdp); \
		return name##_frame(&frame, UNBRACKET arguments); \
	} \
	VERIFIED_ONCE int name##_tc(struct __sk_buff *skb, UNBRACKET parameters) \
	{ \
		struct frame frame = frame_of_skb(skb); \
		return name##_frame(&frame, UNBRACKET arguments); \
	}
#define UNBRACKET(...) __VA_ARGS__
#define IN_HOOK(frame, name, ...) \
	((frame)->hook == HOOK_XDP ? name##_xdp((frame)->context, __VA_ARGS__) \
				   : name##_tc((frame)->context, __VA_ARGS__))

// These return 0 on success. After a change at tc, `data` and `end` are stale.
static __always_inline long frame_load(const struct frame *frame, __u32 offset, void *to,
				       __u32 bytes)
{
	return frame->hook == HOOK_XDP ? bpf_xdp_load_bytes(frame->context, offset, to, bytes)
				       : bpf_skb_load_bytes(frame->context, offset, to, bytes);
}

static __always_inline long frame_store(const struct frame *frame, __u32 offset, void *from,
					__u32 bytes)
{
	return frame->hook == HOOK_XDP ? bpf_xdp_store_bytes(frame->context, offset, from, bytes)
				       : bpf_skb_store_bytes(frame->context, offset, from, bytes,
							     BPF_F_RECOMPUTE_CSUM);
}

// Swaps two neighbouring fields of at most an IPv6 address each.
static __always_inline long frame_swap(const struct frame *frame, __u32 offset, __u32 half_bytes)
{
	__u8 first[16], second[sizeof(first)];

	return frame_load(frame, offset, first, half_bytes) ||
	       frame_load(frame, offset + half_bytes, second, half_bytes) ||
	       frame_store(frame, offset, second, half_bytes) ||
	       frame_store(frame, offset + half_bytes, first, half_bytes);
}

static __always_inline long frame_swap_link_addresses(const struct frame *frame)
{
	if (frame->hook == HOOK_TC)
		return frame_swap(frame, 0, ETH_ALEN);

	struct frame now = frame_reread(frame);
	__u16 *words = frame_at(&now, 0, 2 * ETH_ALEN);

#pragma unroll
	for (int i = 0; likely(words) && i < ETH_ALEN / 2; i++) {
		__u16 destination = words[i];

		words[i] = words[ETH_ALEN / 2 + i];
		words[ETH_ALEN / 2 + i] = destination;
	}
	return !words;
}

// Ethernet and two VLAN tags, and what rounds those up to whole words.
#define LINK_HEADER_WORDS 6

// Most drivers leave room before a frame, so it grows there, and the link header moves. gve leaves
// two bytes, and Intel's with legacy-rx none; those have room after it.
static __always_inline long frame_grow(const struct frame *frame, __u64 growth_bytes)
{
	if (bpf_xdp_adjust_head(frame->context, -(int)growth_bytes))
		return bpf_xdp_adjust_tail(frame->context, (int)growth_bytes);

	struct frame now = frame_reread(frame);
	__u32 *to = frame_at(&now, 0, LINK_HEADER_WORDS * sizeof(*to));
	const __u32 *from = frame_at(&now, growth_bytes, LINK_HEADER_WORDS * sizeof(*from));

	if (!to || !from)
		return -1;
#pragma unroll
	for (int i = 0; i < LINK_HEADER_WORDS; i++)
		to[i] = from[i];
	return 0;
}

// Cuts an XDP frame down to a length that its first buffer holds.
static __always_inline long frame_cut(const struct frame *frame, long held_bytes, long bytes)
{
	// This takes from any later buffers first, so it is enough only if there are none.
	if (held_bytes > bytes && !bpf_xdp_adjust_tail(frame->context, (int)(bytes - held_bytes))) {
		struct frame now = frame_reread(frame);

		if (likely(now.end - now.data == bytes))
			return 0;
	}
	return bpf_xdp_adjust_tail(frame->context,
				   (int)bytes - (int)bpf_xdp_get_buff_len(frame->context));
}

// Gives the frame of `packet` a new length, and keeps only its link header. `may_grow` is a
// constant. At XDP it calls as few helpers as it can, and so leaves a frame of Ethernet's least
// size, which would be padded again.
static __always_inline long frame_resize(const struct frame *frame, const struct packet *packet,
					 long bytes, bool may_grow)
{
	if (frame->hook == HOOK_TC)
		return bpf_skb_change_tail(frame->context, (__u32)bytes, 0);

	struct frame now = frame_reread(frame);
	long held_bytes = now.end - now.data;
	bool is_whole = packet->network_offset + packet->bytes <= held_bytes;

	if (may_grow && held_bytes < bytes)
		return (!is_whole && frame_cut(frame, held_bytes, held_bytes)) ||
		       frame_grow(frame, (__u64)(bytes - held_bytes));
	if (is_whole && (held_bytes == bytes || (held_bytes == ETH_ZLEN && packet->network_offset)))
		return 0;
	return frame_cut(frame, held_bytes, bytes);
}

// Where to write `bytes` of the frame from `offset` on, which frame_finish() then puts there. XDP
// writes in place. At tc that would have the kernel copy every cloned packet that the program sees,
// which is each one that TCP sends, so it uses `buffer`.
static __always_inline void *frame_draft(const struct frame *frame, __u32 offset, __u32 bytes,
					 void *buffer)
{
	struct frame now = frame_reread(frame);

	return frame->hook == HOOK_XDP ? frame_at(&now, offset, bytes) : buffer;
}

static __always_inline long frame_finish(const struct frame *frame, __u32 offset, __u32 bytes,
					 void *buffer)
{
	return frame->hook == HOOK_XDP ? 0 : frame_store(frame, offset, buffer, bytes);
}

// Whether the frame is marked for a device to finish the checksum at `offset`, as one from this
// host, a container or a guest may be. The kernel then declines to adjust it.
static __always_inline bool frame_awaits_checksum(const struct frame *frame, __u32 offset)
{
	__u16 before = 0, after = 0;

	if (frame->hook == HOOK_XDP || frame_load(frame, offset, &before, sizeof(before)) ||
	    bpf_l4_csum_replace(frame->context, offset, 0, 1, sizeof(before)) ||
	    frame_load(frame, offset, &after, sizeof(after)))
		return false;
	bpf_skb_store_bytes(frame->context, offset, &before, sizeof(before), 0);
	return before == after;
}

// In every network namespace.
#define LOOPBACK_IFINDEX 1

static __always_inline bool skb_is_on_loopback(const struct __sk_buff *skb)
{
	return skb->ifindex == LOOPBACK_IFINDEX && env_has_interfaces();
}

// Marks that one tc hook leaves for the next in tc_index, which nothing on the way reads or clears:
// the packet has been decided and queued or mirrored, is an answer of weir's own, found the agent's
// memory for queues full, or was queued on arrival at loopback and has to leave by it again. The
// next two are of answers that have both of loopback's hooks to pass, and may need a route first.
// The last two are of packets on loopback that NAT has changed, bound for a higher port or not.
enum {
	RELEASED_INDEX = 0x7765,
	ANSWER_INDEX,
	OVERFLOWED_INDEX,
	LOOPED_BACK_INDEX,
	LOOPED_ANSWER_INDEX,
	UNROUTED_ANSWER_INDEX,
	REWRITTEN_UP_INDEX,
	REWRITTEN_DOWN_INDEX,
};

static __always_inline bool skb_take_tc_index(struct __sk_buff *skb, __u32 tc_index)
{
	if (skb->tc_index != tc_index)
		return false;
	skb->tc_index = 0;
	return true;
}

// Loopback delivers only what comes with a route, and this helper alone gives a packet one. It can
// only send, and takes the IP header to be in the first buffer.
static __always_inline int skb_loop_back(struct __sk_buff *skb, __u32 tc_index)
{
	skb->tc_index = tc_index;
	// A tap marks its frames as another host's.
	if (bpf_skb_change_type(skb, PACKET_HOST) ||
	    bpf_skb_pull_data(skb, (__u32)least_of(skb->len, ETH_HLEN + sizeof(struct ipv6hdr))))
		return TC_ACT_SHOT;
	return (int)bpf_redirect_neigh(LOOPBACK_IFINDEX, NULL, 0, 0);
}
