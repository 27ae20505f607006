// The entry points: one for each hook and kind of link. The loader picks those it needs. Their
// sections have names of their own, by which libbpf hands them to user/datapath/load/specialise.c.
#include "answers/divert_guard.h"
#include "inspect.h"
#include "requests/ask.h"
#include "tc.h"
#include "xdp.h"

SEC("weir/xdp")
int weir_xdp(struct xdp_md *xdp)
{
	return on_xdp(xdp, LINK_ETHERNET);
}

SEC("weir/xdp")
int weir_xdp_ip(struct xdp_md *xdp)
{
	return on_xdp(xdp, LINK_RAW_IP);
}

// The later stage of XDP, for either kind of link.
SEC("weir/xdp")
int weir_dns(struct xdp_md *xdp)
{
	return on_dns(xdp);
}

SEC("weir/tc")
int weir_in(struct __sk_buff *skb)
{
	return on_tc_ingress(skb, LINK_ETHERNET);
}

SEC("weir/tc")
int weir_in_ip(struct __sk_buff *skb)
{
	return on_tc_ingress(skb, LINK_RAW_IP);
}

SEC("weir/tc")
int weir_out(struct __sk_buff *skb)
{
	return on_tc_egress(skb, LINK_ETHERNET);
}

SEC("weir/tc")
int weir_out_ip(struct __sk_buff *skb)
{
	return on_tc_egress(skb, LINK_RAW_IP);
}

// The later stages of tc.

SEC("weir/tc")
int weir_dns_tc(struct __sk_buff *skb)
{
	return on_tc_dns(skb);
}

SEC("weir/tc")
int weir_conntrack(struct __sk_buff *skb)
{
	return on_conntrack(skb);
}

SEC("weir/tc")
int weir_streams(struct __sk_buff *skb)
{
	return on_streams(skb);
}

SEC("weir/tc")
int weir_observe(struct __sk_buff *skb)
{
	return on_observe(skb);
}

SEC("weir/tc")
int weir_reset(struct __sk_buff *skb)
{
	return on_reset(skb);
}

// On the network namespace.
SEC("weir/sk_lookup")
int weir_guard(struct bpf_sk_lookup *lookup)
{
	return divert_guard(lookup);
}

// On the agent's tap.
SEC("weir/tc")
int weir_release(struct __sk_buff *skb)
{
	return queue_release(skb);
}

// The rest are never attached; userspace runs them.

// Given a struct packet after the Ethernet header, it adopts that packet's connection. It counts
// the connection only if `mark` is set.
SEC("weir/tc")
int weir_adopt(struct __sk_buff *skb)
{
	struct packet packet;
	struct clock clock = { 0 };

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &packet, sizeof(packet)))
		return 0;
	clock_set(&clock);
	origin_note_interface(&(struct frame){ .context = skb, .hook = HOOK_TC }, &packet);

	struct sides *sides = sides_start(SIDES_OF_USERSPACE, &packet, &clock, DIRECTION_IN);

	if (sides && skb->mark)
		conntrack(skb, sides);
	packet_reverse(&packet);
	return flows_adopt(skb, &packet, &clock);
}

// Sweeps connections from the set in `mark`, and returns the set to go on from. Unless `priority`
// is 0, it is one more than the seconds of silence after which a forwarded one gets a keep-alive.
SEC("weir/tc")
int weir_sweep(struct __sk_buff *skb)
{
	struct frame frame = { .context = skb, .hook = HOOK_TC };
	__u32 first_set = skb->mark, priority = skb->priority;

	// A keep-alive would carry them to the firewall.
	skb->mark = 0;
	skb->priority = 0;
	return (int)(priority ? forwarded_sweep(&frame, first_set, priority - 1)
			      : connections_sweep(&frame, first_set));
}

SEC("weir/tc")
int weir_cut(struct __sk_buff *skb)
{
	cut_send_keepalive(skb);
	return 0;
}

// Carries the buckets of the struct carry_batch after the Ethernet header.
SEC("weir/tc")
int weir_carry(struct __sk_buff *skb)
{
	carry_batch(skb);
	return 0;
}

// Answers the struct question after the Ethernet header, in place.
SEC("weir/tc")
int weir_ask(struct __sk_buff *skb)
{
	return ask(skb);
}

// Answers the struct inquiry after the Ethernet header, in place.
SEC("weir/tc")
int weir_inspect(struct __sk_buff *skb)
{
	struct inquiry inquiry = { 0 };

	if (bpf_skb_load_bytes(skb, ETH_HLEN, &inquiry, sizeof(inquiry)))
		return -1;
	inspect(&inquiry);
	return (int)bpf_skb_store_bytes(skb, ETH_HLEN, &inquiry, sizeof(inquiry), 0);
}
