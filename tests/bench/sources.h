// The sources of a benchmark's flood, the same in the kernel's driver and on a tap.
#pragma once

#include <linux/types.h>

#define FLOOD_V4_NETWORK 0x64400000U // 100.64.0.0/10
#define FLOOD_V4_SOURCE_OFFSET 26
#define FLOOD_MAX_SOURCES (1U << 22)

// An odd multiplier permutes the numbers under any power of two, so each source comes once a round.
static inline __u32 flood_source(__u32 turn, __u32 source_count)
{
	return turn * 0x2c9277b5U & (source_count - 1);
}

// Likewise, but spread over the whole range however few they are. A smaller crowd is the start of
// a larger one.
static inline __u32 flood_scattered_source(__u32 turn, __u32 source_count)
{
	return flood_source((turn & (source_count - 1)) + 1, FLOOD_MAX_SOURCES);
}
