// Asks the kernel's socket tables about a packet.
#pragma once

#include "maps.h"

struct endpoint {
	__u64 high;
	__u64 low;
	__u16 port;
};

static __always_inline struct endpoint endpoint_of_source(const struct packet *packet)
{
	return (struct endpoint){ packet->field[FIELD_SOURCE_HIGH], packet->field[FIELD_SOURCE_LOW],
				  (__u16)packet->field[FIELD_SOURCE_PORT] };
}

static __always_inline void ipv6_address_write(__be32 *words, const struct endpoint *endpoint)
{
	words[0] = bpf_htonl((__u32)(endpoint->high >> 32));
	words[1] = bpf_htonl((__u32)endpoint->high);
	words[2] = bpf_htonl((__u32)(endpoint->low >> 32));
	words[3] = bpf_htonl((__u32)endpoint->low);
}

// The connection between the two, or else the listener at `local`. The caller releases it.
static __always_inline struct bpf_sock *sockets_find_tcp(void *context, __u64 family,
							 const struct endpoint *remote,
							 const struct endpoint *local)
{
	struct bpf_sock_tuple tuple;

	if (family == FAMILY_V4) {
		tuple.ipv4.saddr = bpf_htonl((__u32)(remote->high >> 32));
		tuple.ipv4.daddr = bpf_htonl((__u32)(local->high >> 32));
		tuple.ipv4.sport = bpf_htons(remote->port);
		tuple.ipv4.dport = bpf_htons(local->port);
		return bpf_skc_lookup_tcp(context, &tuple, sizeof(tuple.ipv4),
					  (__u64)BPF_F_CURRENT_NETNS, 0);
	}
	ipv6_address_write(tuple.ipv6.saddr, remote);
	ipv6_address_write(tuple.ipv6.daddr, local);
	tuple.ipv6.sport = bpf_htons(remote->port);
	tuple.ipv6.dport = bpf_htons(local->port);
	return bpf_skc_lookup_tcp(context, &tuple, sizeof(tuple.ipv6), (__u64)BPF_F_CURRENT_NETNS,
				  0);
}

static __always_inline bool sockets_listen_at_source(struct __sk_buff *skb,
						     const struct packet *packet)
{
	struct endpoint nobody = { 0 }, local = endpoint_of_source(packet);
	struct bpf_sock *listener =
		sockets_find_tcp(skb, packet->field[FIELD_FAMILY], &nobody, &local);

	if (!listener)
		return false;
	bpf_sk_release(listener);
	return true;
}
