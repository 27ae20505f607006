// How a packet was decided.
#pragma once

#include "core/maps.h"

struct verdict {
	__u32 service;
	__u32 refused_counter;	   // 0 if it passes
	__u32 dry_refused_counter; // 0 unless a dry run would have refused it
	__u32 retry_after_s;	   // 0 unless the refusal knows better than its rule
};

// What the hook is to do with the frame.
enum fate {
	FATE_PASS,
	FATE_DROP,
	FATE_SEND_BACK, // it is now the answer
	FATE_DIVERT,
	FATE_HOLD,    // it is set to be redirected to the agent
	FATE_SWALLOW, // a drop that the sender is not told of
};

// The counter of what refused the packet or would have, or 0.
static __always_inline __u32 verdict_objection(const struct verdict *verdict)
{
	return verdict->refused_counter ? verdict->refused_counter : verdict->dry_refused_counter;
}

// Refuses the packet under the counter, or notes that it would have if that is a dry run's.
static __always_inline void verdict_refuse(struct verdict *verdict, __u32 counter)
{
	const struct refusal *refusal = array_at(&refusals, counter);

	if (!counter || !refusal || verdict->refused_counter)
		return;
	if (refusal->action != ACTION_NONE)
		verdict->refused_counter = counter;
	else if (!verdict->dry_refused_counter)
		verdict->dry_refused_counter = counter;
}
