// How a packet was decided.
#pragma once

#include "core/counters.h"
#include "core/maps.h"

// What a TCP packet belongs to. One that is opening is a SYN, or one of the first to follow it.
enum flow_state { FLOW_UNASKED, FLOW_STRAY, FLOW_OPENING, FLOW_OPEN };

// A budget's challenge is for any SYN from the port. The others are in floods/challenged.h.
enum challenge_form { CHALLENGE_FOR_PORT, CHALLENGE_FOR_RESET, CHALLENGE_FOR_SILENCE };

struct verdict {
	__u64 wait_ns; // until its slot in a queue
	__u32 service;
	__u32 refused_counter;	   // 0 if it passes
	__u32 dry_refused_counter; // 0 unless a dry run would have refused it
	__u32 retry_after_s;	   // 0 unless the refusal knows better than its rule
	__u32 banning_limit; // 1 + the index of the limit towards whose ban the refusal counts, or
			     // 0
	__u32 probe;	     // the epoch of the breaker whose probe a request is, or 0
	bool is_queued;	     // a queue has given it a slot
	bool is_prepaid;     // a byte limit has charged it for the rest of its datagram
	bool is_challenged;
	bool awaits_probe;   // a half-open breaker lets it through if nothing else refuses it
	__u8 offered_row;    // 1 + the row in which system protection counts it as new work, or 0
	bool has_half_proof; // it is a SYN on the one try that its reset has earned
	__u8 challenge_form;
	__u8 flow_state;
};

// What the hook is to do with the frame.
enum action {
	ACTION_PASS,
	ACTION_DROP,
	ACTION_SEND_BACK, // it is now the answer
	ACTION_DIVERT,
	ACTION_HOLD,	// it is set to be redirected to the agent
	ACTION_SWALLOW, // a drop that the sender is not told of
	ACTION_GO_ON,	// it passes, and no later stage is to see it
	ACTION_NONE,	// as yet
};

// The counter of what refused the packet or would have, or 0.
static __always_inline __u32 verdict_drop_reason(const struct verdict *verdict)
{
	return verdict->refused_counter ? verdict->refused_counter : verdict->dry_refused_counter;
}

// Refuses the packet under the counter. If that is a dry run's, it only notes that it would have.
static __always_inline void verdict_refuse(struct verdict *verdict, __u32 counter,
					   __u32 retry_after_s)
{
	const struct refusal *refusal = row_at(&refusals, counter);

	if (!counter || !refusal || verdict->refused_counter)
		return;
	if (refusal->kind != REFUSE_NONE) {
		verdict->refused_counter = counter;
		verdict->retry_after_s = retry_after_s;
	} else if (!verdict->dry_refused_counter) {
		verdict->dry_refused_counter = counter;
	}
}
