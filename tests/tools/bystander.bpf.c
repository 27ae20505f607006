// Someone else's programs. They show that they run by dropping frames of one length.
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

// An IPv4 datagram with 777 bytes of payload.
#define DROPPED_FRAME_BYTES (14 + 20 + 8 + 777)

SEC("xdp")
int bystander_xdp(struct xdp_md *xdp)
{
	return bpf_xdp_get_buff_len(xdp) == DROPPED_FRAME_BYTES ? XDP_DROP : XDP_PASS;
}

// TC_ACT_OK ends the chain, so weir sees these packets only if it runs first.
SEC("tc")
int bystander_tc(struct __sk_buff *skb)
{
	return skb->len == DROPPED_FRAME_BYTES ? TC_ACT_SHOT : TC_ACT_OK;
}
