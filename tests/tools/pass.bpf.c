#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("xdp")
int pass(struct xdp_md *xdp __attribute__((unused)))
{
	return XDP_PASS;
}
