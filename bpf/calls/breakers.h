// Enforces the agent's verdicts on a service's breakers.
#pragma once

#include "calls/calls.h"
#include "core/verdict.h"
#include "limits/manual.h"

// The breakers of single sources and destinations, pinned under this name.
RECORD_TABLE(peer_breakers);

static __always_inline bool is_drawn(__u32 share)
{
	return share && bpf_get_prandom_u32() % WHOLE_SHARE < share;
}

static __always_inline __u32 heavy_sources_id_of(const struct packet *packet,
						 const struct service_plan *service)
{
	if (!settings.has_requests ||
	    (packet->transport != TRANSPORT_REQUEST && !service->protocol))
		return service->breaker_id;
	return heavy_clients_id(service->parent_id ? service->parent_id : service->id,
				service->priority);
}

static __always_inline struct breaker_state *breaker_of_peer(const struct packet *packet,
							     const struct clock *clock,
							     const struct service_plan *service,
							     enum peer_kind kind)
{
	struct parties parties = parties_of(packet);
	__u64 tag =
		peer_breaker_tag(settings.flow_salt,
				 kind == PEER_HEAVY_SOURCE ? heavy_sources_id_of(packet, service)
							   : service->governing_breaker_id,
				 kind, (__u32)packet->field[FIELD_FAMILY], &parties);
	struct record *record = records_find_in(&peer_breakers, PEER_BREAKER_SETS, tag, clock);

	return PLACE_IN(record, &record->breaker);
}

static __always_inline struct breaker_state *breaker_of(const struct packet *packet,
							const struct clock *clock,
							const struct service_plan *service)
{
	struct breaker_state *whole = array_at(&breakers, service->governing_breaker_id);
	struct breaker_state *of_source =
		whole && unlikely(whole->has_source_records)
			? breaker_of_peer(packet, clock, service, PEER_SOURCE)
			: NULL;

	if (of_source)
		return of_source;
	return service->breaks_per_destination
		       ? breaker_of_peer(packet, clock, service, PEER_DESTINATION)
		       : whole;
}

enum admission { ADMISSION_PASS, ADMISSION_REFUSE, ADMISSION_PROBE };

static __always_inline enum admission breaker_admit_request(struct breaker_state *breaker,
							    const struct packet *packet,
							    struct verdict *verdict, bool spends)
{
	if (packet->granted_probe != breaker->epoch &&
	    (READ_ONCE(breaker->probes_left) <= 0 ||
	     (spends && __sync_fetch_and_add(&breaker->probes_left, -1) <= 0)))
		return ADMISSION_REFUSE;
	verdict->probe = breaker->epoch;
	return ADMISSION_PROBE;
}

// Anyone could have sent an inbound SYN or datagram, so it spends no probe: its outcome is only
// watched. A connection spends one as its handshake completes, unless its requests will.
static __always_inline enum admission
breaker_admit_probe(struct breaker_state *breaker, const struct packet *packet,
		    const struct clock *clock, const struct service_plan *service, bool spends)
{
	__u64 tag = service_flow_of(packet, service->direction);
	struct call *call = calls_find(tag);
	bool pays = service->direction == DIRECTION_OUT ||
		    !(packet_is_new_work(packet) || (settings.has_requests && service->protocol));

	// A caller that tries both families must not spend the probes on the one that never works.
	if (breaker->unserved_families >> (packet->field[FIELD_FAMILY] & 1) & 1)
		return ADMISSION_PASS;
	// A probe's SYN may have to be sent again.
	if (call && call->probe == breaker->epoch && (call->state & CALL_CONNECTING) &&
	    call->request_end == packet->sequence + 1)
		return ADMISSION_PASS;
	if (READ_ONCE(breaker->probes_left) <= 0)
		return ADMISSION_REFUSE;
	if (!spends)
		return ADMISSION_PROBE;
	if (pays && __sync_fetch_and_add(&breaker->probes_left, -1) <= 0)
		return ADMISSION_REFUSE;
	// What a flow was waiting for before is no part of the probe.
	if (!call || (packet->transport == TRANSPORT_UDP && call->probe != breaker->epoch &&
		      (call->state & CALL_PENDING)))
		call = calls_take(tag, packet, clock);
	if (call) {
		call->probe = breaker->epoch;
		call->flags |= CALL_FLAG_GRANTED;
	}
	return ADMISSION_PROBE;
}

// For a breaker that is not wholly closed.
VERIFIED_ONCE int breakers_enforce(const struct packet *packet, const struct clock *clock,
				   const struct service_plan *service, struct verdict *verdict,
				   bool spends)
{
	if (!settings.observes || !packet || !clock || !service || !verdict)
		return 0;

	struct breaker_state *breaker = breaker_of(packet, clock, service);

	if (!breaker ||
	    (breaker->state == BREAKER_CLOSED &&
	     !(packet_is_new_work(packet) && is_drawn(breaker->refused_share))) ||
	    calls_know_flow(packet, service->direction, clock))
		return 0;

	enum admission admission = ADMISSION_REFUSE;

	if (breaker->state == BREAKER_HALF_OPEN)
		admission = settings.has_requests && packet->transport == TRANSPORT_REQUEST
				    ? breaker_admit_request(breaker, packet, verdict, spends)
				    : breaker_admit_probe(breaker, packet, clock, service, spends);
	if (admission == ADMISSION_REFUSE)
		verdict_refuse(verdict, service->breaker_counter, breaker->retry_after_s);
	verdict->awaits_probe = admission == ADMISSION_PROBE;
	return 0;
}

// For new work, a probe's handshake, or the next request on a connection. A probe is spent only if
// it `spends`, which is for when nothing else can refuse the packet.
static __always_inline void breakers_consult(const struct packet *packet, const struct clock *clock,
					     const struct service_plan *service,
					     struct verdict *verdict, bool spends)
{
	if (!service->breaker_counter || packet->transport == TRANSPORT_ICMP ||
	    packet->transport == TRANSPORT_OTHER || !agent_if_alive(clock))
		return;

	const struct breaker_state *breaker = breaker_of(packet, clock, service);

	if (breaker && unlikely(breaker->state != BREAKER_CLOSED || breaker->refused_share) &&
	    switch_of(service) == SWITCH_AUTO)
		breakers_enforce(packet, clock, service, verdict, spends);
}
