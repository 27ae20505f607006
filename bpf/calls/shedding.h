// Sheds the share of new work that the agent asks for, and counts what is offered.
#pragma once

#include "calls/breakers.h"
#include "core/workspace.h"

#define SHED_RETRY_AFTER_S 1

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct new_work);
} new_work SEC(".maps");

// For new work that fits its limits: a source that is over one is the limit's to refuse, and
// perhaps to ban.
static __always_inline void shedding_consult(struct workspace *work,
					     const struct service_plan *service)
{
	const struct agent_state *state = agent_if_alive(&work->clock);

	if (!state || calls_know_flow(&work->packet, DIRECTION_IN, &work->clock))
		return;
	if (!service->shed_counter ||
	    likely(!is_drawn(state->shed_share[service->priority % PRIORITY_COUNT]))) {
		work->verdict.is_offered = true;
		return;
	}

	struct new_work *counts = array_at(&new_work, service->priority);

	if (counts)
		counts->shed++;
	verdict_refuse(&work->verdict, service->shed_counter, SHED_RETRY_AFTER_S);
}

static __always_inline void shedding_count_admitted(const struct packet *packet,
						    const struct service_plan *service)
{
	struct new_work *counts = array_at(&new_work, service->priority);

	if (counts) {
		counts->admitted++;
		counts->admitted_connections += packet_opens_connection(packet);
	}
}
