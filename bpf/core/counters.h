// Counts packets and bytes, on each CPU.
#pragma once

#include "core/maps.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct counter);
} counters SEC(".maps");

static __always_inline void counter_add(struct counter *counter, __u32 packets, __u32 bytes)
{
	counter->packets += packets;
	counter->bytes += bytes;
}

static __always_inline void count(__u32 index, __u32 packets, __u32 bytes)
{
	struct counter *counter = array_at(&counters, index);

	if (likely(counter))
		counter_add(counter, packets, bytes);
}

// Takes back an event that any CPU has counted. Readers see only the sum over them all.
static __always_inline void uncount(__u32 index)
{
	struct counter *counter = array_at(&counters, index);

	if (counter)
		counter->packets--;
}

static __always_inline void count_packet(__u32 counter, const struct packet *packet)
{
	count(counter, packet->segments, packet->bytes);
}
