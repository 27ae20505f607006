#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL
#define NS_PER_HOUR (3600 * NS_PER_SECOND)
#define NS_PER_DAY (24 * NS_PER_HOUR)

// Rounded up, and 0 once the end has passed.
static inline uint64_t whole_seconds_until(uint64_t end_ns, uint64_t now_ns)
{
	return end_ns > now_ns ? (end_ns - now_ns - 1) / NS_PER_SECOND + 1 : 0;
}

// The clock that the programs keep their records on: CLOCK_MONOTONIC outside any time namespace.
uint64_t monotonic_ns(void);

// Whether the kernel says that NTP or the like keeps the wall clock. At boot it does not yet.
bool wall_clock_is_synchronised(void);
