// Takes the place of libbpf's bpf_helpers.h, so that the programs' own headers compile for this
// machine. It comes before them, and whoever includes it defines bpf_map_lookup_elem().
#pragma once

#include <linux/bpf.h>
#include <linux/in.h>
#include <stddef.h>

#include "weir/plan.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): libbpf's own
#define __BPF_HELPERS__
#define __uint(name, value) int(*name)[value]
#define __type(name, value) typeof(value) *name
#define __array(name, value) typeof(value) *name[]
#define SEC(name)
#define barrier() ((void)0)
#define barrier_var(variable) ((void)0)
#undef __always_inline
#define __always_inline inline

#define VERIFIED_ONCE static inline
#define SET_AT_LOAD

// The programs find a plan's own tables here, which saves copying a megabyte.
#define lookup_tables hosted_tables
struct hosted_tables {
	const struct service_plan *services;
	__u32 (*ports)[TARGET_COUNT];
	__u8 dry_ban_ids[LIMIT_ID_COUNT / 8];
	struct interface_number interfaces[INTERFACE_SLOTS];
};

static void *bpf_map_lookup_elem(const void *map, const void *key);

// There is no frame, no socket and no agent, and the time stands still.
#define bpf_get_prandom_u32() 0U
#define bpf_jiffies64() 0ULL
#define bpf_ktime_get_ns() 0ULL
#define bpf_l3_csum_replace hosted_fail
#define bpf_l4_csum_replace hosted_fail
#define bpf_loop(...) hosted_fail(NULL, __VA_ARGS__)
#define bpf_map_update_elem hosted_fail
#define bpf_redirect(...) hosted_fail(NULL, __VA_ARGS__)
#define bpf_redirect_neigh(...) hosted_fail(NULL, __VA_ARGS__)
#define bpf_ringbuf_output hosted_fail
#define bpf_ringbuf_query(...) 0ULL
#define bpf_ringbuf_reserve hosted_find_none
#define bpf_ringbuf_submit hosted_fail
#define bpf_sk_assign hosted_fail
#define bpf_sk_lookup_udp hosted_find_none
#define bpf_sk_release hosted_fail
#define bpf_skb_ancestor_cgroup_id(...) 0ULL
#define bpf_skb_change_head hosted_fail
#define bpf_skb_change_tail hosted_fail
#define bpf_skb_change_type hosted_fail
#define bpf_skb_load_bytes hosted_fail
#define bpf_skb_pull_data hosted_fail
#define bpf_skb_store_bytes hosted_fail
#define bpf_skc_lookup_tcp hosted_find_none
#define bpf_xdp_adjust_head hosted_fail
#define bpf_xdp_adjust_tail hosted_fail
#define bpf_xdp_get_buff_len(...) 0ULL
#define bpf_xdp_load_bytes hosted_fail
#define bpf_xdp_store_bytes hosted_fail
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

static inline long hosted_fail(const void *subject, ...)
{
	(void)subject;
	return -1;
}

static inline void *hosted_find_none(const void *subject, ...)
{
	(void)subject;
	return NULL;
}
