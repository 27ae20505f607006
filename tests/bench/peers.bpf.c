// The drivers that vary a frame's source, and the programs that weir is measured against.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "script.h"
#include "sources.h"

enum { TEXTBOOK_PORT = 53, TEXTBOOK_KEYS = 262144, TEXTBOOK_BURST = 100 };
#define TEXTBOOK_PACKET_NS 10000000ULL

struct script script;

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} measured_at_xdp SEC(".maps"), measured_at_tc SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, TEXTBOOK_KEYS);
	__type(key, __be32);
	__type(value, __u64);
} textbook_buckets SEC(".maps");

// Every repeat of a test run gets the same buffer, and an answer swaps its MAC addresses.
static __always_inline bool needs_restoring(const __u64 *start, const void *end)
{
	return (const void *)(start + 1) > end || *start != script.intact_start;
}

static __always_inline __u32 restored_bytes(void)
{
	return ((script.header_bytes - 1) & (SCRIPT_HEADER_BYTES - 1)) + 1;
}

// The store is as wide as any load of the address, which would otherwise stall on it.
static __always_inline bool vary_source(void *data, const void *end)
{
	__u32 turn = script.turn++;
	__u64 number = flood_scattered_source(turn, script.source_count);
	__be64 *source = data + script.source_offset;

	if ((void *)(source + 1) > end)
		return false;
	*source = bpf_cpu_to_be64(script.first_source + (number << script.source_shift));
	if (!script.varied_port_offset)
		return true;

	__be16 *port = data + script.varied_port_offset;

	if ((void *)(port + 1) > end)
		return false;
	*port = bpf_htons((__u16)(FIRST_VARIED_PORT + turn * 0x9e3779b1U / (1U << 17)));
	return true;
}

// An answer grows a frame at its head, and shrinks it at its tail.
static __always_inline long restore_at_xdp(struct xdp_md *xdp)
{
	long bytes = (void *)(long)xdp->data_end - (void *)(long)xdp->data;

	// Or clang works on the pointers in 32 bits, which Linux 6.18 refuses.
	barrier_var(bytes);

	int growth_bytes = (int)(bytes - script.frame_bytes);

	return (growth_bytes > 0 && bpf_xdp_adjust_head(xdp, growth_bytes)) ||
	       (growth_bytes < 0 && bpf_xdp_adjust_tail(xdp, -growth_bytes)) ||
	       bpf_xdp_store_bytes(xdp, 0, script.header, restored_bytes());
}

// weir marks its own answers, so as to leave them alone.
static __always_inline long restore_at_tc(struct __sk_buff *skb)
{
	skb->tc_index = 0;
	return (skb->len != script.frame_bytes &&
		bpf_skb_change_tail(skb, script.frame_bytes, 0)) ||
	       bpf_skb_store_bytes(skb, 0, script.header, restored_bytes(), 0);
}

#define FRAME_OF(context) (void *)(long)(context)->data, (void *)(long)(context)->data_end

SEC("xdp.frags")
int drive_xdp(struct xdp_md *xdp)
{
	if (!(needs_restoring(FRAME_OF(xdp)) && restore_at_xdp(xdp)) && vary_source(FRAME_OF(xdp)))
		bpf_tail_call(xdp, &measured_at_xdp, 0);
	script.failures++;
	return XDP_ABORTED;
}

SEC("tc")
int drive_tc(struct __sk_buff *skb)
{
	if (!(needs_restoring(FRAME_OF(skb)) && restore_at_tc(skb)) && vary_source(FRAME_OF(skb)))
		bpf_tail_call(skb, &measured_at_tc, 0);
	script.failures++;
	return TC_ACT_SHOT;
}

SEC("tc")
int do_nothing(struct __sk_buff *skb)
{
	(void)skb;
	return TC_ACT_UNSPEC;
}

SEC("xdp.frags")
int only_drop(struct xdp_md *xdp)
{
	(void)xdp;
	return XDP_DROP;
}

SEC("xdp.frags")
int only_send_back(struct xdp_md *xdp)
{
	(void)xdp;
	return XDP_TX;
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
