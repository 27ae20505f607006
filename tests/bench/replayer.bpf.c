// Plays one packet of a flood, or of its bystanders, and moves weir's simulated clock on. Userspace
// could not: each call of BPF_PROG_TEST_RUN that repeats takes milliseconds to set up.
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "sources.h"

enum { REGULARS = 200, FORGED_SOURCES = 1 << 22 };
#define FIRST_REGULAR 0xc6130001U // 198.19.0.1, or as IPv6 the 32 bits after 2001:db8

const volatile __u32 clock_offset = 0; // in weir_globals

__u64 now_ns, packet_ns, packets_per_call; // the last of each so many is a regular's
__u64 turn, calls, served, passed;

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} weir SEC(".maps");

// Replaced by weir's own map before the load.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u64));
} weir_globals SEC(".maps");

// A tail call from a function returns to that function's caller.
__noinline int verdict_of_weir(struct xdp_md *xdp)
{
	volatile int verdict = XDP_ABORTED;

	bpf_tail_call(xdp, &weir, 0);
	return verdict;
}

SEC("xdp.frags")
int replay(struct xdp_md *xdp)
{
	__u8 *globals = bpf_map_lookup_elem(&weir_globals, &(__u32){ 0 });
	__be32 *source = (void *)(long)xdp->data + FLOOD_V4_SOURCE_OFFSET;

	if (!globals || (void *)(source + 1) > (void *)(long)xdp->data_end)
		return XDP_ABORTED;

	int is_regular = ++turn % packets_per_call == 0;

	*(__u64 *)(globals + clock_offset) = now_ns;
	now_ns += packet_ns;
	*source = bpf_htonl(is_regular
				    ? FIRST_REGULAR + (__u32)(calls++ % REGULARS)
				    : FLOOD_V4_NETWORK + flood_source((__u32)turn, FORGED_SOURCES));

	int verdict = verdict_of_weir(xdp);

	passed += verdict == XDP_PASS;
	served += verdict == XDP_PASS && is_regular;
	return verdict;
}
