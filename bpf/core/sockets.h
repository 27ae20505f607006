// Asks the kernel's socket tables about connections. `context` is the hook's.
#pragma once

#include <linux/in.h>

#include "core/frame.h"

// What a server may have sent of its own accord when a handshake's last ACK is lost. It also widens
// the odds of guessing that ACK.
#define MAX_GREETING_BYTES 1024

// How long a connection that has no socket on this host is taken for open without a packet.
#define FORWARDED_IDLE_S 900

enum { SOCKET_STATE_NONE = 0 }; // beside the BPF_TCP_ states

static __always_inline struct endpoint endpoint_of(const struct packet *packet, bool source)
{
	const __u64 *field = packet->field;

	return (struct endpoint){ field[source ? FIELD_SOURCE_HIGH : FIELD_DESTINATION_HIGH],
				  field[source ? FIELD_SOURCE_LOW : FIELD_DESTINATION_LOW],
				  field[source ? FIELD_SOURCE_PORT : FIELD_DESTINATION_PORT] };
}

static __always_inline __be32 ipv4_address_of(const struct endpoint *endpoint)
{
	return bpf_htonl((__u32)(endpoint->high >> 32));
}

static __always_inline void ipv6_address_write(__be32 *words, const struct endpoint *endpoint)
{
	words[0] = bpf_htonl((__u32)(endpoint->high >> 32));
	words[1] = bpf_htonl((__u32)endpoint->high);
	words[2] = bpf_htonl((__u32)(endpoint->low >> 32));
	words[3] = bpf_htonl((__u32)endpoint->low);
}

// The socket between the two, or else the one that listens at `local`. `protocol` is a constant.
// The caller releases it.
static __always_inline struct bpf_sock *sockets_find(void *context, int protocol, __u64 family,
						     const struct endpoint *remote,
						     const struct endpoint *local)
{
	__auto_type look_up = protocol == IPPROTO_TCP ? bpf_skc_lookup_tcp : bpf_sk_lookup_udp;
	struct bpf_sock_tuple tuple;

	if (family == FAMILY_V4) {
		tuple.ipv4.saddr = ipv4_address_of(remote);
		tuple.ipv4.daddr = ipv4_address_of(local);
		tuple.ipv4.sport = bpf_htons((__u16)remote->port);
		tuple.ipv4.dport = bpf_htons((__u16)local->port);
		return look_up(context, &tuple, sizeof(tuple.ipv4), (__u64)BPF_F_CURRENT_NETNS, 0);
	}
	ipv6_address_write(tuple.ipv6.saddr, remote);
	ipv6_address_write(tuple.ipv6.daddr, local);
	tuple.ipv6.sport = bpf_htons((__u16)remote->port);
	tuple.ipv6.dport = bpf_htons((__u16)local->port);
	return look_up(context, &tuple, sizeof(tuple.ipv6), (__u64)BPF_F_CURRENT_NETNS, 0);
}

static __always_inline struct bpf_sock *sockets_find_tcp(void *context, __u64 family,
							 const struct endpoint *remote,
							 const struct endpoint *local)
{
	return sockets_find(context, IPPROTO_TCP, family, remote, local);
}

struct socket_view {
	__u32 state;
	__u32 bound_interface; // unless it is 0, the socket is found only from there
};

static __always_inline struct socket_view sockets_view(void *context, __u64 family,
						       const struct endpoint *remote,
						       const struct endpoint *local)
{
	struct bpf_sock *socket =
		env_has_sockets() ? sockets_find_tcp(context, family, remote, local) : NULL;

	if (!socket)
		return (struct socket_view){ .state = SOCKET_STATE_NONE };

	struct socket_view view = { socket->state, socket->bound_dev_if };

	bpf_sk_release(socket);
	return view;
}

// `packet` travels in `direction`.
static __always_inline __u32 sockets_state_of(void *context, const struct packet *packet,
					      enum direction direction)
{
	struct endpoint remote = endpoint_of(packet, direction == DIRECTION_IN);
	struct endpoint local = endpoint_of(packet, direction != DIRECTION_IN);

	return sockets_view(context, packet->field[FIELD_FAMILY], &remote, &local).state;
}

// sockets_state_of(), for a caller that is verified on many paths.
VERIFIED_ONCE int sockets_ask_tc(struct __sk_buff *skb, const struct packet *packet,
				 enum direction direction)
{
	return packet ? (int)sockets_state_of(skb, packet, direction) : SOCKET_STATE_NONE;
}

static __always_inline bool socket_state_is_connection(__s64 state)
{
	return state != SOCKET_STATE_NONE && state != BPF_TCP_LISTEN;
}

static __always_inline bool sockets_listen_at(void *context, __u64 family,
					      const struct endpoint *local)
{
	struct endpoint nobody = { 0 };

	return sockets_view(context, family, &nobody, local).state == BPF_TCP_LISTEN;
}

// Whether a socket in `state` is an open connection that was made in `direction`. `packet` runs
// from the initiator to the responder.
static __always_inline bool sockets_has_role(void *context, const struct packet *packet,
					     enum direction direction, __u32 state)
{
	bool inbound = direction == DIRECTION_IN;
	struct endpoint local = endpoint_of(packet, !inbound);

	return state == BPF_TCP_ESTABLISHED &&
	       sockets_listen_at(context, packet->field[FIELD_FAMILY], &local) == inbound;
}

// For a packet that leaves. One that goes back the way it came may be a forger's.
static __always_inline bool skb_is_forwarded(const struct __sk_buff *skb)
{
	return skb->ingress_ifindex && skb->ingress_ifindex != skb->ifindex;
}

// For a TCP segment that leaves: whether its addresses would find no socket here, because it is
// forwarded or because NAT has changed them.
static __always_inline bool sockets_miss_sender(const struct __sk_buff *skb,
						const struct packet *packet)
{
	const struct bpf_sock *socket = skb->sk;
	const __u64 *field = packet->field;

	if (skb->ingress_ifindex || !socket)
		return skb_is_forwarded(skb);
	if (socket->src_port != field[FIELD_SOURCE_PORT])
		return true;
	return field[FIELD_FAMILY] == FAMILY_V4
		       ? socket->src_ip4 != bpf_htonl((__u32)(field[FIELD_SOURCE_HIGH] >> 32))
		       : socket->src_ip6[3] != bpf_htonl((__u32)field[FIELD_SOURCE_LOW]);
}
