// What happens at XDP: the decision on what arrives.
#pragma once

#include "decide.h"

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

	enum action action = decide(&frame, work, DIRECTION_IN);

	if (action == ACTION_SEND_BACK)
		return XDP_TX;
	return action == ACTION_DROP ? XDP_DROP : XDP_PASS;
}
