// The driver that varies a frame's source, and the programs that weir is measured against.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "sources.h"

enum { TEXTBOOK_PORT = 53, TEXTBOOK_KEYS = 262144, TEXTBOOK_BURST = 100 };
#define TEXTBOOK_PACKET_NS 10000000ULL

__u32 source_count;
__u32 first_source;
__u32 turn;

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} measured SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, TEXTBOOK_KEYS);
	__type(key, __be32);
	__type(value, __u64);
} textbook_buckets SEC(".maps");

_Static_assert(FLOOD_V4_SOURCE_OFFSET == FLOOD_V6_SUBNET_OFFSET, "one store serves both families");

SEC("xdp.frags")
int drive(struct xdp_md *xdp)
{
	__be32 *source = (void *)(long)xdp->data + FLOOD_V4_SOURCE_OFFSET;

	if ((void *)(source + 1) <= (void *)(long)xdp->data_end) {
		*source = bpf_htonl(first_source + flood_source(turn++, source_count));
		bpf_tail_call(xdp, &measured, 0);
	}
	return XDP_ABORTED;
}

SEC("xdp.frags")
int only_drop(struct xdp_md *xdp)
{
	(void)xdp;
	return XDP_DROP;
}

// 100 packets/s for each IPv4 source, the usual way: an LRU hash and the precise clock. It has no
// counters and takes no care of other CPUs.
SEC("xdp.frags")
int textbook(struct xdp_md *xdp)
{
	const void *end = (void *)(long)xdp->data_end;
	const struct ethhdr *ethernet = (void *)(long)xdp->data;
	const struct iphdr *ip = (const void *)(ethernet + 1);

	if ((const void *)(ip + 1) > end || ethernet->h_proto != bpf_htons(ETH_P_IP))
		return XDP_PASS;

	const struct udphdr *udp = (const void *)ip + (long)ip->ihl * 4;

	if ((const void *)(udp + 1) > end || udp->dest != bpf_htons(TEXTBOOK_PORT))
		return XDP_PASS;

	__be32 key = ip->saddr;
	__u64 now_ns = bpf_ktime_get_ns(), charged_ns = now_ns + TEXTBOOK_PACKET_NS;
	__u64 *full_ns = bpf_map_lookup_elem(&textbook_buckets, &key);

	if (!full_ns)
		bpf_map_update_elem(&textbook_buckets, &key, &charged_ns, BPF_ANY);
	else if (*full_ns <= now_ns)
		*full_ns = charged_ns;
	else if (*full_ns - now_ns < TEXTBOOK_BURST * TEXTBOOK_PACKET_NS)
		*full_ns += TEXTBOOK_PACKET_NS;
	else
		return XDP_DROP;
	return XDP_PASS;
}
