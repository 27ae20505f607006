// The requests that have been admitted and not yet answered: their places under `concurrent`
// limits, and their calls. A place is an entry of the table of connections, so that one whose
// connection ends unseen is swept up.
#pragma once

#include "calls/calls.h"
#include "conntrack/handshakes.h"
#include "requests/streams.h"

static __always_inline __u64 request_bit(__u32 number)
{
	return 1ULL << number % RECENT_REQUESTS;
}

// Whether the oldest has lost its bit to a later one.
static __always_inline bool stream_is_deep(const struct stream *stream)
{
	return unlikely(READ_ONCE(stream->requests) - stream->answered > RECENT_REQUESTS);
}

// Whether the oldest is known to be a HEAD.
static __always_inline bool stream_awaits_bodiless(const struct stream *stream)
{
	return (READ_ONCE(stream->bodiless) & request_bit(stream->answered)) &&
	       stream_outstanding(stream) && !stream_is_deep(stream);
}

static __always_inline bool stream_may_hold_place(const struct stream *stream, __u32 number)
{
	return settings.connection_sets && sequence_before(number, stream->placed_end);
}

// A stream's places count from 0 again whenever it has none, so that places_leave_all() can find
// them. As an outbound one, a tag is no part of the count of inbound connections.
static __always_inline __u64 place_tag(const struct side *side, __u32 number)
{
	return hash_mix(side->stream_key + number) | CONNECTION_TAG_OUTBOUND | 1;
}

VERIFIED_ONCE int place_leave(const struct side *side, __u32 number)
{
	if (!settings.connection_sets || !side)
		return 0;

	__u64 tag = place_tag(side, number);

	return connections_close(connections_search(tag, tag), tag);
}

// For a connection that has been taken up. It may have had a stream that was crowded out. One that
// had pipelined past these without a pause keeps its places until it ends.
VERIFIED_ONCE int places_leave_all(const struct side *side)
{
	for (__u32 number = 0; settings.connection_sets && number < RECENT_REQUESTS; number++)
		place_leave(side, number);
	return 0;
}

// For a request that fits its limits. Another CPU may yet have taken the last place.
VERIFIED_ONCE int place_take(struct __sk_buff *skb, struct side *side, struct stream *stream,
			     struct workspace *work)
{
	const struct service_plan *service = work ? service_at(work->verdict.service) : NULL;

	if (!settings.connection_sets || !side || !stream || !service || !service->connlimit_hash ||
	    (work->packet.traits & TRAIT_ALLOWED))
		return 0;

	const struct protocol_plan *plan = protocol_at(side->protocol);

	ct_describe_opening(skb, side, service);
	if (plan && !service->parent_id)
		side->opening.service_id = plan->places_id;
	side->opening.verified = true;
	work->verdict.refused_counter =
		ct_join_counts(&work->packet, &side->opening, service, true);
	if (work->verdict.refused_counter)
		return 0;
	if (!stream_may_hold_place(stream, stream->answered))
		stream->place_base = stream->requests;
	connections_add(place_tag(side, stream->requests - stream->place_base), &side->opening);
	stream->placed_end = stream->requests + 1;
	return 0;
}

// For a server's segment that leaves. If that server vanishes, the oldest request's place is freed
// as a connection's is.
VERIFIED_ONCE int place_note_forwarded(struct __sk_buff *skb, const struct side *side)
{
	const struct stream *stream = settings.connection_sets && side && skb_is_forwarded(skb)
					      ? stream_find(side->stream_key)
					      : NULL;

	if (!stream || !stream_may_hold_place(stream, stream->answered))
		return 0;

	__u64 tag = place_tag(side, stream->answered - stream->place_base);
	__u32 index = connections_search(tag, tag);
	struct connection *place = connection_at(index);

	if (!place || place->has_socket)
		return 0;
	place->seen_s = side->clock.coarse_s;
	return forwarded_note(skb, side, index, tag);
}

// The oldest has been answered whole, or never will be.
VERIFIED_ONCE int stream_retire_request(const struct side *side, struct stream *stream)
{
	if (!side || !stream)
		return 0;

	__u32 number = READ_ONCE(stream->answered);

	// The two directions may be on two CPUs, so the place goes before another can have its tag.
	if (number == READ_ONCE(stream->requests))
		return 0;
	if (stream_may_hold_place(stream, number))
		place_leave(side, number - stream->place_base);
	__sync_val_compare_and_swap(&stream->answered, number, number + 1);
	return 0;
}

struct place_turns {
	const struct side *side;
	__u32 first;
};

static long place_leave_turn(__u32 number, const struct place_turns *turns)
{
	place_leave(turns->side, turns->first + number);
	return 0;
}

VERIFIED_ONCE int stream_retire_requests(const struct side *side, struct stream *stream)
{
	if (!side || !stream)
		return 0;

	__u32 first = READ_ONCE(stream->answered), end = READ_ONCE(stream->requests);
	struct place_turns turns = { side, first - stream->place_base };

	if (stream_may_hold_place(stream, first))
		bpf_loop(stream->placed_end - first, place_leave_turn, &turns, 0);
	if (sequence_before(stream->answered, end))
		stream->answered = end;
	return 0;
}

// For a connection that has ended.
VERIFIED_ONCE int stream_end(const struct side *side)
{
	if (side) {
		stream_retire_requests(side, stream_find(side->stream_key));
		stream_forget(side->stream_key);
	}
	return 0;
}

// For a stream of which some of the server's bytes have gone unread. Its next request is taken to
// follow the end of an answer.
static __always_inline void stream_lose_answers(const struct side *side, struct stream *stream)
{
	stream->answer.state = HTTP_LOST;
	stream->has_missed_answers = true;
	stream_retire_requests(side, stream);
}

// Whether the server may have more to send than the count of requests shows. Where weir sees no
// answers at all, it takes a client's word for their ends until that has pipelined.
static __always_inline bool stream_may_owe_answers(const struct stream *stream)
{
	return unlikely(stream->has_missed_answers) && !stream->is_server_closed &&
	       (stream->sees_server || stream->has_pipelined);
}

// For an admitted request that none is ahead of. The wait runs from its last byte, so a slow upload
// is not a slow call.
VERIFIED_ONCE int request_begin_call(struct side *side, struct stream *stream,
				     const struct workspace *work, bool is_unfinished)
{
	const struct service_plan *service = work ? service_at(work->verdict.service) : NULL;

	if (!settings.observes || !side || !stream || !service)
		return 0;

	struct call *call = calls_find(side->tag);

	if (!call)
		call = calls_take(side->tag, &side->packet, &side->clock);
	if (!call)
		return 0;
	call->parties = parties_of(&work->packet);
	call->family = (__u8)work->packet.field[FIELD_FAMILY];
	call->breaker_id = service->breaker_id;
	call->probe = work->verdict.probe;
	call->protocol = PROTOCOL_HTTP;
	call->flags = (work->packet.traits & TRAIT_FROM_PROXY ? CALL_FLAG_PROXIED : 0) |
		      (stream->answered || stream->has_missed_answers ? CALL_FLAG_KEPT : 0);
	stream->is_call_unfinished = is_unfinished;
	call_begin(call, clock_precise_ns(&side->clock) + work->verdict.wait_ns,
		   is_unfinished ? CALL_UNTIMED : 0);
	return 0;
}

VERIFIED_ONCE int request_finish_call(struct side *side, struct stream *stream)
{
	struct call *call = settings.observes && side ? calls_find(side->tag) : NULL;

	if (!stream)
		return 0;
	stream->is_call_unfinished = false;
	if (call && (call->state & CALL_PENDING)) {
		__u64 now_ns = clock_precise_ns(&side->clock);

		call_begin(call, now_ns > stream->held_until_ns ? now_ns : stream->held_until_ns,
			   0);
	}
	return 0;
}

// `status` is 0 where the answer could not be read.
VERIFIED_ONCE int request_end_call(struct side *side, struct stream *stream, __u32 status)
{
	struct call *call =
		settings.observes && side && side->is_observed ? calls_find(side->tag) : NULL;

	if (!call || !stream)
		return 0;
	stream->is_call_unfinished = false;
	if (call->state & CALL_FAILED)
		call->state = 0;
	return call_end(call, &side->packet, clock_precise_ns(&side->clock),
			EVENT_TIMED | (status / 100 == 5 ? EVENT_ERROR : 0));
}
