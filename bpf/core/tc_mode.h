// An interface in tc mode has no XDP program. Its tc ingress is the first hook, and decides on all
// that arrives.
#pragma once

#include "core/frame.h"
#include "core/workspace.h"

SET_AT_LOAD struct tc_mode tc_mode;

VERIFIED_ONCE int interface_has_xdp(__u32 ifindex)
{
	for (__u32 i = 0; i < MAX_INTERFACES && tc_mode.xdp_ifindexes[i]; i++)
		if (tc_mode.xdp_ifindexes[i] == ifindex)
			return true;
	return false;
}

static __always_inline bool skb_is_in_tc_mode(const struct __sk_buff *skb)
{
	return tc_mode.is_used && !(tc_mode.xdp_ifindexes[0] && interface_has_xdp(skb->ifindex));
}

// Whether the packet arrives, and no hook has seen it before this one.
static __always_inline bool is_first_hook(const struct frame *frame, const struct workspace *work,
					  enum direction direction)
{
	return direction == DIRECTION_IN &&
	       (frame->hook == HOOK_XDP || (tc_mode.is_used && work->is_in_tc_mode));
}
