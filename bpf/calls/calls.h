// The table of calls, and the reports that the agent gets of them.
#pragma once

#include "core/records.h"

// Past a quarter of the ring, one healthy call in so many is reported for all of them.
#define HEALTHY_SAMPLE 16
// A UDP flow is no new work for so long after an answer.
#define ESTABLISHED_FLOW_S 10
// A connection that awaits an answer is quiet, but is given up as if it were so much newer.
#define WAITING_CALL_GRACE_S 600

enum protocol {
	PROTOCOL_UNKNOWN,
	PROTOCOL_OPAQUE,
	PROTOCOL_HTTP,
	PROTOCOL_TLS_HANDSHAKE,
	PROTOCOL_TLS_TICKETS, // TLS 1.3, before the first answer
	PROTOCOL_TLS,
	PROTOCOL_QUIC_HANDSHAKE,
	PROTOCOL_NO_CALLS, // multiplexed, a tunnel, or closed
};

ARRAY(calls, struct call_set, 0);
// Each observed service's breaker, pinned under this name.
ARRAY(breakers, struct breaker_state, 0);
ARRAY(busy_sets, struct busy_sets, 1);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} call_events SEC(".maps");

static __always_inline struct parties parties_of(const struct packet *packet)
{
	return (struct parties){ packet->field[FIELD_SOURCE_HIGH],
				 packet->field[FIELD_DESTINATION_HIGH],
				 packet->field[FIELD_DESTINATION_LOW] };
}

// On loopback one connection can be an inbound and an outbound service's at once, so the tag says
// which. `packet` runs from the initiator to the responder.
static __always_inline __u64 service_flow_of(const struct packet *packet, enum direction direction)
{
	return (flow_of(packet, direction) & ~CONNECTION_TAG_OUTBOUND) |
	       (direction == DIRECTION_OUT ? CONNECTION_TAG_OUTBOUND : 0);
}

static __always_inline struct call *calls_find(__u64 tag)
{
	struct call_set *set = array_at(&calls, set_of_hash(tag, CALL_SETS));

#pragma unroll
	for (__u64 i = 0; likely(set) && i < SET_SLOTS; i++)
		if (set->call[i].tag == tag)
			return &set->call[opaque(i) % SET_SLOTS];
	return NULL;
}

// The tag's own slot, or else that of the flow that has been quiet the longest.
VERIFIED_ONCE __u32 calls_index_for(const struct call_set *set, __u64 tag)
{
	__u32 oldest = 0, oldest_s = ~0U;

	for (__u32 i = 0; set && i < SET_SLOTS; i++) {
		bool waits = (set->call[i].state &
			      (CALL_PENDING | CALL_CONNECTING | CALL_DATAGRAM)) == CALL_PENDING;
		__u32 seen_s = set->call[i].seen_s + waits * WAITING_CALL_GRACE_S;

		if (set->call[i].tag == tag)
			return i;
		if (seen_s < oldest_s) {
			oldest_s = seen_s;
			oldest = i;
		}
	}
	return oldest;
}

// Starts the flow afresh.
static __always_inline struct call *calls_take(__u64 tag, const struct packet *packet,
					       const struct clock *clock)
{
	struct call_set *set = array_at(&calls, set_of_hash(tag, CALL_SETS));

	if (!set)
		return NULL;

	struct call *call = &set->call[opaque(calls_index_for(set, tag)) % SET_SLOTS];

	*call = (struct call){
		.tag = tag,
		.parties = parties_of(packet),
		.seen_s = clock->coarse_s,
		.request_end = packet->sequence,
		.flags = packet->traits & TRAIT_FROM_PROXY ? CALL_FLAG_PROXIED : 0,
		.family = (__u8)packet->field[FIELD_FAMILY],
	};
	if (packet->transport == TRANSPORT_UDP)
		summary_forget(SUMMARY_OF(udp_calls, tag));
	return call;
}

static __always_inline void call_clear_flags(struct call *call, __u32 flags)
{
	call->flags &= (__u16)~flags;
}

// How many reports this one, of no error, stands for; 0 if it is left out.
static __always_inline __u32 call_draw_weight(const struct call *call, __u32 flags)
{
	const struct breaker_state *breaker = array_at(&breakers, call->breaker_id);
	__u32 weight = breaker && (flags & EVENT_CALL) ? breaker->sample_every : 1;

	if (weight <= 1)
		weight = 1;
	else if (bpf_get_prandom_u32() % weight)
		return 0;
	if (bpf_ringbuf_query(&call_events, BPF_RB_AVAIL_DATA) <= CALL_EVENT_RING_BYTES / 4)
		return weight;
	return bpf_get_prandom_u32() % HEALTHY_SAMPLE ? 0 : weight * HEALTHY_SAMPLE;
}

// `packet` runs from the initiator to the responder, here and below.
static __always_inline void call_report(struct call *call, const struct packet *packet,
					__u64 started_ns, __u64 latency_ns, __u32 flags)
{
	__u32 weight = call->probe || (flags & EVENT_ERROR) ? 1 : call_draw_weight(call, flags);

	if (!weight)
		return;

	struct call_event event = {
		.started_ns = started_ns,
		.latency_ns = latency_ns,
		.parties = call->parties,
		.probe = call->probe,
		.breaker_id = call->breaker_id,
		.flags = (__u16)(flags | (packet->transport == TRANSPORT_UDP ? EVENT_DATAGRAM : 0)),
		.weight = (__u16)weight,
		.family = call->family,
		.port = (__u16)packet->field[FIELD_DESTINATION_PORT],
	};

	if (bpf_ringbuf_output(&call_events, &event, sizeof(event), BPF_RB_NO_WAKEUP))
		count(COUNTER_UNREPORTED, weight, 0);
}

// For what has no latency.
VERIFIED_ONCE int call_report_untimed(struct call *call, const struct packet *packet,
				      __u64 started_ns, __u32 flags)
{
	if (call && packet)
		call_report(call, packet, started_ns, 0, flags);
	return 0;
}

// Starts the wait, or starts it again.
static __always_inline void call_begin(struct call *call, __u64 now_ns, __u32 flags)
{
	struct busy_sets *busy = only_value(&busy_sets);
	__u64 set = set_of_hash(call->tag, CALL_SETS);

	__sync_lock_test_and_set(&call->state, call_started_ns(now_ns) | CALL_PENDING | flags);
	call->seen_s = (__u32)(now_ns / NS_PER_SECOND);
	barrier_var(set);
	if (busy && set < CALL_SETS && !busy->is_busy[set])
		busy->is_busy[set] = true;
}

// Ends the pending call, if there is one. `flags` is EVENT_TIMED, EVENT_ERROR or both.
VERIFIED_ONCE int call_end(struct call *call, const struct packet *packet, __u64 now_ns,
			   __u32 flags)
{
	if (!call || !packet || !(call->state & CALL_PENDING))
		return 0;

	__u64 state = __sync_lock_test_and_set(&call->state, 0),
	      started_ns = call_started_ns(state);

	if (!(state & CALL_PENDING))
		return 0;
	flags |= (state & CALL_COUNTED ? 0 : EVENT_CALL) |
		 (call->flags & CALL_FLAG_ANSWERED ? 0 : EVENT_FIRST) |
		 (call->flags & CALL_FLAG_KEPT ? EVENT_KEPT : 0) |
		 (call->flags & CALL_FLAG_PROXIED ? EVENT_PROXIED : 0);
	call_report(call, packet, started_ns, now_ns > started_ns ? now_ns - started_ns : 0, flags);
	call->probe = 0;
	call_clear_flags(call, CALL_FLAG_PROVISIONAL);
	if (flags & EVENT_TIMED)
		call->flags |= CALL_FLAG_ANSWERED;
	return 0;
}

// Its protocol hides its calls.
static __always_inline void call_hide(struct call *call, const struct packet *packet)
{
	call->state = 0;
	call->protocol = PROTOCOL_NO_CALLS;
	call_report_untimed(call, packet, 0, EVENT_HIDDEN);
}

VERIFIED_ONCE int calls_summarise(__u32 *summary, const struct call_set *set)
{
	return summary_learn(summary, set, sizeof(struct call));
}

static __always_inline const struct call *calls_find_udp(__u64 tag)
{
	__u32 *summary = SUMMARY_OF(udp_calls, tag);

	if (summary_rules_out(summary, tag))
		return NULL;
	if (unlikely(!*summary))
		calls_summarise(summary, array_at(&calls, set_of_hash(tag, CALL_SETS)));
	return calls_find(tag);
}

// Whether the packet is of a UDP flow that has been answered lately, and is not waiting in vain.
static __always_inline bool calls_know_flow(const struct packet *packet, enum direction direction,
					    const struct clock *clock)
{
	const struct call *call = packet->transport == TRANSPORT_UDP
					  ? calls_find_udp(service_flow_of(packet, direction))
					  : NULL;

	return call && (call->flags & CALL_FLAG_ANSWERED) && !(call->state & CALL_FAILED) &&
	       (__s32)(clock->coarse_s - call->seen_s) < ESTABLISHED_FLOW_S;
}

// A capture goes on with a connection that the rules have refused, but its calls would not have
// been.
static __always_inline void calls_disregard(const struct packet *packet, enum direction direction,
					    const struct clock *clock)
{
	struct call *call = packet_opens_connection(packet)
				    ? calls_take(service_flow_of(packet, direction), packet, clock)
				    : NULL;

	if (call)
		call->protocol = PROTOCOL_NO_CALLS;
}
