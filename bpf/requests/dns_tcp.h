// What a stream does for DNS. Answers come in any order, so they are only counted.
#pragma once

#include "requests/dns_names.h"
#include "requests/dns_stream.h"
#include "requests/hot_names.h"
#include "requests/outstanding.h"

// As many may be due when a stream is taken up in mid-course.
#define MAX_SURPLUS_ANSWERS 255

static __always_inline bool side_is_dns(const struct side *side)
{
	return settings.has_dns && side->is_dns;
}

// For a reader that has been given a stream's message, which is not at its start. Where bytes have
// gone unread, one is taken to start after them.
static __always_inline int dns_resume(struct reader *reader, const struct side *side)
{
	if (reader->message.state != HTTP_BODY && reader->message.state != DNS_IN_HEAD) {
		reader->message.flags = MESSAGE_IS_UNSURE;
		message_restart(&reader->message, HTTP_START);
	}
	return head_restore(reader, side->stream_key);
}

// For a query that has been decided on. A refusal may have to wait, and then needs the question.
VERIFIED_ONCE int dns_note_query(const struct side *side, struct stream *stream,
				 struct reader *reader, struct workspace *work)
{
	if (!side || !stream || !reader || !work)
		return 0;
	dns_end_ranking(work, reader);
	hot_names_note(reader, work);
	if (work->verdict.refused_counter && !side->is_passive) {
		head_store(READER_OF_HOOKS, side->stream_key);
		return 0;
	}
	stream->has_transfer |= dns_is_transfer(&reader->request.dns);
	return 0;
}

// Gives the reader the query that was refused. With no question to answer, a reset has to do.
VERIFIED_ONCE int dns_recall_query(const struct side *side, struct stream *stream,
				   struct reader *reader)
{
	if (!side || !stream || !reader || stream->refusal.kind != REFUSE_BUSY)
		return 0;

	__u64 key = side->stream_key;
	const struct request_head *head = bpf_map_lookup_elem(&heads, &key);

	if (head && head->dns.name_bytes)
		reader->request.dns = head->dns;
	else
		stream->refusal.kind = REFUSE_REJECT;
	return 0;
}

// Only its records tell where a transfer ends, so one stays outstanding.
static __always_inline bool dns_is_answered(const struct stream *stream, __u32 acknowledgement)
{
	bool is_within_answer = stream->answer.state == DNS_IN_HEAD ||
				(stream->answer.state == HTTP_BODY &&
				 sequence_before(acknowledgement, stream->answer.next));

	return !stream_outstanding(stream) && !is_within_answer;
}

// Returns false if the server goes on answering queries that weir never saw.
VERIFIED_ONCE int dns_note_answer(struct side *side, struct stream *stream, struct reader *reader)
{
	if (!side || !stream || !reader)
		return true;

	const struct dns_message *answer = &reader->request.dns;
	bool has_failed = answer->name_bytes && (dns_flags(answer) & DNS_RCODE) == DNS_SERVFAIL;

	dns_learn_name(reader, &side->clock);
	request_end_call(side, stream, has_failed ? STATUS_UNAVAILABLE : 0);
	http_pass_over(reader, reader->message.body_bytes, HTTP_START);
	if (!answer->name_bytes && stream->has_missed_answers)
		reader->message.state = HTTP_LOST;
	if (answer->name_bytes ? dns_is_transfer(answer) : stream->has_transfer)
		return true;
	if (stream_outstanding(stream))
		stream->answered++;
	else if (answer->name_bytes && side_is_doubted(side))
		return ++stream->surplus_answers < MAX_SURPLUS_ANSWERS;
	return true;
}

struct answer_turns {
	struct __sk_buff *skb;
	struct side *side;
	struct stream *stream;
	struct reader *reader;
};

static long dns_answer_turn(__u32 number, const struct answer_turns *turns)
{
	struct reader *reader = turns->reader;

	(void)number;
	reader->reading = dns_read(turns->skb, reader);
	if (reader->reading != READ_HEAD)
		return 1;
	return (long)index_below(!dns_note_answer(turns->side, turns->stream, reader), 2);
}

// As stream_read_answers().
VERIFIED_ONCE int dns_read_answers(struct __sk_buff *skb, struct side *side, struct stream *stream,
				   struct reader *reader)
{
	struct answer_turns turns = { skb, side, stream, reader };

	if (!side || !stream || !reader)
		return true;
	reader->is_of_answers = true;
	reader->wire_bytes = 0;
	reader->message = stream->answer;
	reader->reading = READ_MALFORMED;
	if (!sequence_before(reader->message.next, reader->start))
		bpf_loop(MAX_DATAGRAM_BYTES, dns_answer_turn, &turns, 0);
	stream->answer = reader->message;
	if (reader->reading == READ_MALFORMED || stream->answer.state == HTTP_LOST)
		stream_lose_answers(side, stream);
	return reader->reading != READ_HEAD;
}
