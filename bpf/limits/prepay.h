// Byte limits charge a fragmented UDP datagram whole, to its first fragment, by the length that
// this claims. The kernel joins fragments in any order and for up to a minute, so a sender could
// otherwise pass the rest off as strays, or as another service's.
//
// A forged claim costs its sender nothing, and so could drain a budget. Claims therefore draw on
// one allowance, which later fragments refill as they really come. While it is used up, fragments
// pay as they come: to refuse them would let one forger stop every large datagram on the host.
#pragma once

#include "core/workspace.h"

// The allowance is a bucket that earns a byte in this time, or 122 kB a second.
#define CLAIMED_BYTE_NS 8192ULL
// As much as the kernel keeps for reassembly.
#define MAX_CLAIMED_BYTES (4ULL << 20)

ARRAY(claims_full_ns, __u64, 1);

// What the allowance lacks, as a time.
static __always_inline __u64 claims_debt_ns(__u64 full_ns, __u64 now_ns)
{
	return full_ns > now_ns ? full_ns - now_ns : 0;
}

// Forgets a first fragment's claim if the allowance is used up.
static __always_inline void prepay_check_claim(struct packet *packet, const struct clock *clock)
{
	const __u64 *full_ns = only_value(&claims_full_ns);

	if (full_ns && claims_debt_ns(READ_ONCE(*full_ns), clock->coarse_ns) >=
			       MAX_CLAIMED_BYTES * CLAIMED_BYTE_NS)
		packet->prepaid_bytes = 0;
}

// For a fragment that has passed. CPUs that race may leave the allowance a datagram out.
static __always_inline void prepay_note(const struct workspace *work)
{
	const struct packet *packet = &work->packet;
	__u64 *full_ns = only_value(&claims_full_ns), now_ns = work->clock.coarse_ns;

	if (!full_ns)
		return;

	__u64 debt_ns = claims_debt_ns(READ_ONCE(*full_ns), now_ns);

	if (debt_ns && (packet->traits & TRAIT_LATER_FRAGMENT))
		__sync_fetch_and_sub(full_ns, CLAIMED_BYTE_NS * packet->bytes);
	if (!work->verdict.is_prepaid)
		return;
	if (!debt_ns)
		*full_ns = now_ns;
	__sync_fetch_and_add(full_ns, CLAIMED_BYTE_NS * (__u64)packet->prepaid_bytes);
}
