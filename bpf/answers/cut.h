// Makes an initiator's segment the end of its call, which calls/cut.h has found to be due: a 504 or
// a fallback in HTTP/1, and else a reset. The responder gets a reset.
#pragma once

#include "calls/cut.h"
#include "requests/refusals.h"

// For a connection that has no stream.
static __always_inline enum action cut_connection(struct __sk_buff *skb, struct side *side)
{
	struct reader *reader = array_at(&readers, READER_OF_HOOKS);
	const struct call *call = calls_find(side->tag);
	const struct return_path *path = call ? return_path_of(call) : NULL;
	struct frame frame = frame_of_skb(skb);

	if (!path || !reader || !may_be_answered(&frame, &side->packet))
		return ACTION_DROP;
	// The responder's kernel would answer with a reset, which can overtake an unread answer.
	if (side->cut == CUT_IS_HEARD)
		return ACTION_DROP;

	struct stream_refusal refusal = { .retry_after_s = CUT_RETRY_AFTER_S,
					  .answer = (__u16)path->plan.answer,
					  .omits_body = path->is_head };

	if (!(path->is_http ? reply_http(skb, &side->packet, reader, &refusal, true)
			    : reject_tc(skb, &side->packet)))
		return ACTION_DROP;
	if (!env_has_interfaces())
		return ACTION_SEND_BACK;
	return reset_other_end(skb, side, side->packet.sequence, true) ? ACTION_PASS : ACTION_DROP;
}

// For a client's segment. Returns ACTION_NONE unless it ends the stream's call.
VERIFIED_ONCE enum action cut_stream(struct __sk_buff *skb, struct side *side,
				     struct stream *stream, struct reader *reader)
{
	struct call *call = side && side->is_observed ? calls_find(side->tag) : NULL;
	const struct return_path *path = call && call_is_cut(call) ? return_path_of(call) : NULL;

	if (!path || !stream || !reader || side->is_passive)
		return ACTION_NONE;

	struct stream_refusal *refusal = &stream->refusal;
	bool has_all = side->packet.acknowledgement == stream->server_next;

	if (refusal->stage == REFUSAL_MADE) {
		if (!has_all)
			call->state = 0;
		else if (cut_take_turn(call))
			return reply_http(skb, &side->packet, reader, refusal, true)
				       ? ACTION_SEND_BACK
				       : ACTION_DROP;
		return ACTION_NONE;
	}
	if (!has_all || !stream_outstanding(stream) || stream->answer.state != HTTP_START ||
	    !cut_take_turn(call))
		return ACTION_NONE;
	*refusal = (struct stream_refusal){
		.cutoff = refusal->stage ? refusal->cutoff : side->packet.sequence,
		.retry_after_s = CUT_RETRY_AFTER_S,
		.answer = (__u16)path->plan.answer,
		.kind = REFUSE_BUSY,
		.omits_body = stream_awaits_bodiless(stream),
	};
	return stream_make_refusal(skb, side, stream, reader);
}
