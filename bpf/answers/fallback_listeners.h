// The listeners that connections have been diverted to.
#pragma once

#include "core/sockets.h"

#define MAX_FALLBACK_LISTENERS 4096

// By fallback_tag(). divert_guard() can take a socket only from a map, which the kernel rids of
// those that close.
struct {
	__uint(type, BPF_MAP_TYPE_SOCKHASH);
	__uint(max_entries, MAX_FALLBACK_LISTENERS);
	__type(key, __u64);
	__type(value, __u64);
} fallback_listeners SEC(".maps");

// The map takes no listener of Multipath TCP.
static __always_inline void divert_remember_listener(__u64 tag, struct bpf_sock *listener)
{
	struct bpf_sock *known = bpf_map_lookup_elem(&fallback_listeners, &tag);

	if (known)
		bpf_sk_release(known);
	else
		bpf_map_update_elem(&fallback_listeners, &tag, listener, BPF_NOEXIST);
}

static __always_inline int divert_restore_listener(struct bpf_sk_lookup *lookup, __u64 tag)
{
	struct bpf_sock *listener = bpf_map_lookup_elem(&fallback_listeners, &tag);

	if (!listener)
		return SK_DROP;

	long failed = bpf_sk_assign(lookup, listener, 0);

	bpf_sk_release(listener);
	return failed ? SK_DROP : SK_PASS;
}
