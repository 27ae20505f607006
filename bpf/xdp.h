// What happens at XDP: the decision on what arrives, and then a stage for DNS queries, which is
// loaded only if the rules need it.
#pragma once

#include "decide.h"
#include "requests/dns_udp.h"

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, XDP_STAGE_COUNT);
	__type(key, __u32);
	__type(value, __u32);
} xdp_stages SEC(".maps");

static __always_inline int xdp_carry_out(enum action action)
{
	if (action == ACTION_SEND_BACK)
		return XDP_TX;
	return action == ACTION_DROP ? XDP_DROP : XDP_PASS;
}

static __always_inline int on_xdp(struct xdp_md *xdp, enum link link)
{
	struct workspace *work = array_at(&workspaces, WORKSPACE_XDP);

	if (unlikely(!work))
		return XDP_PASS;
	// Or clang would hold on to a second copy, from before the test.
	barrier_var(work);
	clock_start(&work->clock);

	struct frame frame = frame_of_xdp(xdp);

	parse(&frame, &work->packet, link);
	origin_note_interface(&frame, &work->packet);

	enum action action = decide(&frame, work, DIRECTION_IN);

	if (settings.has_dns && action == ACTION_PASS && carries_query(work))
		bpf_tail_call_static(xdp, &xdp_stages, XDP_STAGE_DNS);
	return xdp_carry_out(action);
}

static __always_inline int on_dns(struct xdp_md *xdp)
{
	struct workspace *work = array_at(&workspaces, WORKSPACE_XDP);
	struct frame frame = frame_of_xdp(xdp);

	if (unlikely(!work))
		return XDP_PASS;
	barrier_var(work);
	return xdp_carry_out(dns_decide(&frame, work));
}
