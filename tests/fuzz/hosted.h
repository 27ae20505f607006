// Lets the programs' own headers be compiled for this machine. It comes before them, and whoever
// includes it defines the few of the kernel's helpers that the code under test calls.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SET_AT_LOAD

#include "core/verifier.h"
#include "weir/plan.h"

void *hosted_map_lookup_elem(const void *map, const void *key);
long hosted_skb_load_bytes(const void *skb, __u32 offset, void *to, __u32 bytes);
long hosted_loop(__u32 turns, void *turn, void *context, __u64 flags);

// NOLINTBEGIN(readability-identifier-naming): the kernel's names
#define bpf_map_lookup_elem hosted_map_lookup_elem
#define bpf_skb_load_bytes hosted_skb_load_bytes
#define bpf_loop hosted_loop
// NOLINTEND(readability-identifier-naming)

#undef SEC
#define SEC(name)
