// The entry points: one for each hook and kind of link. The loader picks those it needs.
#include <linux/pkt_cls.h>

#include "decide.h"
#include "express.h"

// How much of a packet to bring into its first buffer when the headers are not all there.
#define HEADER_PULL_BYTES 2048

VERIFIED_ONCE int decide_arrival(struct xdp_md *xdp, enum link link)
{
	struct frame frame = frame_of_xdp(xdp);
	struct packet packet;

	parse(&frame, &packet, link);
	return decide(&packet, DIRECTION_IN) ? XDP_PASS : XDP_DROP;
}

static __always_inline int on_arrival(struct xdp_md *xdp, enum link link)
{
	struct frame frame = frame_of_xdp(xdp);
	int verdict = express(&frame, link);

	return likely(verdict != EXPRESS_UNSETTLED) ? verdict : decide_arrival(xdp, link);
}

VERIFIED_ONCE int parse_skb(struct __sk_buff *skb, struct packet *packet, enum link link)
{
	struct frame frame = frame_of_skb(skb);

	if (!packet)
		return 0;
	parse(&frame, packet, link);
	parse_segments(skb, packet);
	return 0;
}

static __always_inline int on_departure(struct __sk_buff *skb, enum link link)
{
	struct packet packet = { 0 };

	parse_skb(skb, &packet, link);
	if (packet.builtin == SERVICE_STRAY && !(packet.traits & TRAIT_LATER_FRAGMENT) &&
	    !bpf_skb_pull_data(skb, skb->len < HEADER_PULL_BYTES ? skb->len : HEADER_PULL_BYTES))
		parse_skb(skb, &packet, link);
	essential_note_outbound(&packet);
	if (!decide(&packet, DIRECTION_OUT))
		return TC_ACT_SHOT;
	if (settings.tracks_replies)
		flows_note_outbound(skb, &packet);
	// TC_ACT_OK would skip the programs and filters after this one.
	return TC_ACT_UNSPEC;
}

SEC("xdp.frags")
int weir_xdp(struct xdp_md *xdp)
{
	return on_arrival(xdp, LINK_ETHERNET);
}

SEC("xdp.frags")
int weir_xdp_ip(struct xdp_md *xdp)
{
	return on_arrival(xdp, LINK_RAW_IP);
}

SEC("tc")
int weir_out(struct __sk_buff *skb)
{
	return on_departure(skb, LINK_ETHERNET);
}

SEC("tc")
int weir_out_ip(struct __sk_buff *skb)
{
	return on_departure(skb, LINK_RAW_IP);
}
