// Ways to have clang write code that is quick, and that the verifier accepts.
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

// libbpf has these from 1.6 on.
#ifndef likely
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#endif
#define READ_ONCE(place) (*(const volatile typeof(place) *)&(place))

// A global function is verified once, on its own, rather than on every path that reaches it. In
// return the verifier takes each pointer argument to be possibly null.
//
// Under the mitigations for speculative returns, a call costs as much as a limit. So these are for
// work that is rare, and whatever a flood's packets need is inlined.
#ifndef VERIFIED_ONCE
#define VERIFIED_ONCE __attribute__((noinline))
#endif

// Such a value is put in the code, and what it rules out is removed.
#ifndef SET_AT_LOAD
#define SET_AT_LOAD const volatile
#endif

// Always 0, which the verifier cannot know.
__u64 opaque_zero;

// An address within `outer`, or null if that is. Left alone, clang computes the address before
// the test, which the verifier forbids.
#define PLACE_IN(outer, place) \
	({ \
		typeof(place) found = NULL; \
		if (outer) { \
			barrier_var(outer); \
			found = (place); \
		} \
		found; \
	})

// Has the verifier forget what it knows of a value, so that paths which differ only in that value
// become one.
static __always_inline __u64 opaque(__u64 value)
{
	value ^= READ_ONCE(opaque_zero);
#if __clang_major__ > 19
	// Where these know the value's range, they apply the caller's mask to the zero alone.
	barrier_var(value);
#endif
	return value;
}

// All ones if the value is negative. BPF has no conditional move, and some choices are branches
// that no processor predicts; the barrier keeps clang from making this one.
static __always_inline __u64 negative_mask(__u64 value)
{
	__u64 mask = (__u64)((__s64)value >> 63);

	barrier_var(mask);
	return mask;
}

// Use this for `negative_mask(value) & 1`. Some verifiers, such as Linux 6.12's, follow two paths
// from a mask that is combined with a constant, which doubles their work at each turn of a loop.
static __always_inline __u64 sign_bit(__u64 value)
{
	__u64 bit = value >> 63;

	barrier_var(bit);
	return bit;
}

static __always_inline __u64 least_of(__u64 a, __u64 b)
{
	return a < b ? a : b;
}

// Of two that differ by less than 2^63.
static __always_inline __u64 branchless_least(__u64 a, __u64 b)
{
	return b + ((a - b) & negative_mask(a - b));
}
