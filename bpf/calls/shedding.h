// Sheds the share of new work that the agent asks for, and counts what is offered.
#pragma once

#include "calls/breakers.h"
#include "core/workspace.h"

#define SHED_RETRY_AFTER_S 1
#define SHED_SAMPLE 16

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__type(key, __u32);
	__type(value, struct new_work);
} new_work SEC(".maps");

// Returns 1 + the share of the source's new work to shed, or 0 unless it is heavy.
VERIFIED_ONCE __u32 shedding_find_heavy(const struct packet *packet, const struct clock *clock,
					const struct service_plan *service)
{
	if (!settings.observes || !packet || !clock || !service)
		return 0;

	const struct breaker_state *heavy =
		breaker_of_peer(packet, clock, service, PEER_HEAVY_SOURCE);

	return heavy ? 1U + heavy->refused_share : 0;
}

// Tells the agent who goes on asking. It takes less of the ring than the outcomes of calls may.
VERIFIED_ONCE int shedding_report(const struct packet *packet, const struct service_plan *service)
{
	if (!settings.observes || !packet || !service)
		return 0;

	__u64 unread_bytes = bpf_ringbuf_query(&call_events, BPF_RB_AVAIL_DATA);
	__u16 weight = unread_bytes <= CALL_EVENT_RING_BYTES / 16 ? 1 : SHED_SAMPLE;
	struct call_event *event =
		unread_bytes <= CALL_EVENT_RING_BYTES / 4 && bpf_get_prandom_u32() % weight == 0
			? bpf_ringbuf_reserve(&call_events, sizeof(*event), 0)
			: NULL;

	if (!event)
		return 0;
	*event = (struct call_event){
		.parties = parties_of(packet),
		.breaker_id = service->breaker_id,
		.flags = EVENT_SHED | (packet->traits & TRAIT_FROM_PROXY ? EVENT_PROXIED : 0),
		.weight = weight,
		.family = (__u8)packet->field[FIELD_FAMILY],
	};
	bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
	return 0;
}

// For new work that fits its limits: a source that is over one is the limit's to refuse, and
// perhaps to ban.
static __always_inline void shedding_consult(struct workspace *work,
					     const struct service_plan *service)
{
	const struct agent_state *state = agent_if_alive(&work->clock);

	if (!state || calls_know_flow(&work->packet, DIRECTION_IN, &work->clock))
		return;

	const struct breaker_state *whole = array_at(&breakers, service->breaker_id);
	__u32 heavy = whole && unlikely(whole->has_source_records)
			      ? shedding_find_heavy(&work->packet, &work->clock, service)
			      : 0;
	__u32 priority = switch_of(service) == SWITCH_AUTO ? service->priority : PRIORITY_CRITICAL;
	__u32 row = priority + (heavy ? PRIORITY_COUNT : 0);

	if (priority == PRIORITY_CRITICAL ||
	    likely(!is_drawn(heavy ? heavy - 1 : state->shed_share[priority % PRIORITY_COUNT]))) {
		work->verdict.offered_row = (__u8)(row + 1);
		return;
	}

	struct new_work *counts = array_at(&new_work, row);

	if (counts)
		counts->shed++;
	verdict_refuse(&work->verdict, service->shed_counter, SHED_RETRY_AFTER_S);
	if (settings.has_streams && work->packet.transport == TRANSPORT_REQUEST &&
	    work->verdict.refused_counter)
		shedding_report(&work->packet, service);
}

static __always_inline void shedding_count_admitted(const struct workspace *work)
{
	struct new_work *counts = array_at(&new_work, work->verdict.offered_row - 1U);

	if (counts) {
		counts->admitted++;
		counts->admitted_connections += packet_opens_connection(&work->packet);
	}
}
