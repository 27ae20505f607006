// One view of the frame for both hooks. `hook` is always a constant, so only one side compiles.
#pragma once

#include "maps.h"

enum hook { HOOK_XDP, HOOK_TC };

struct frame {
	void *context;
	void *data;
	void *end;
	enum hook hook;
};

static __always_inline struct frame frame_of_xdp(struct xdp_md *xdp)
{
	return (struct frame){ xdp, (void *)(long)xdp->data, (void *)(long)xdp->data_end,
			       HOOK_XDP };
}

static __always_inline struct frame frame_of_skb(struct __sk_buff *skb)
{
	return (struct frame){ skb, (void *)(long)skb->data, (void *)(long)skb->data_end, HOOK_TC };
}

// The whole length, of which only the first buffer lies between data and end.
static __always_inline __u32 frame_bytes(const struct frame *frame)
{
	if (settings.simulated && simulation.frame_bytes)
		return simulation.frame_bytes;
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
