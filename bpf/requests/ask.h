// Answers a server that asks about a request, with the parser, the routes and the limits that a
// request on the wire meets.
#pragma once

#include "inspect.h"
#include "requests/dns_stream.h"
#include "requests/hot_keys.h"
#include "requests/police_request.h"
#include "requests/streams.h"
#include "weir/question.h"

// A frame may hold several questions. The test run is then repeated, and the control block, which
// starts zeroed, keeps the place from one run to the next.
static __always_inline __u32 question_offset(const struct __sk_buff *skb)
{
	return ETH_HLEN + skb->cb[0];
}

// Between its parts, a head is kept as a stream's is.
VERIFIED_ONCE enum reading ask_read_part(struct __sk_buff *skb, struct reader *reader)
{
	const struct service_plan *service = reader ? service_at(reader->question.service) : NULL;
	const struct protocol_plan *plan = service ? protocol_at(service->protocol) : NULL;

	if (!plan || (plan->protocol == APP_DNS && !reader->question.only_inquires))
		return READ_NO_SERVICE;

	const struct question *question = &reader->question;
	struct stream *stream = question->offset ? stream_find(question->id) : NULL;

	reader_set_protocol(reader, service->protocol, plan, false);
	reader_set_segment(reader, question->offset, question->part_bytes,
			   question_offset(skb) + sizeof(*question));
	reader->is_from_proxy = reader->may_name_client =
		!question->only_inquires || client_is_proxy(reader, &question->asker);
	reader->proxied.is_named = false;
	reader->message.next = question->offset;
	reader->message.flags = 0;
	message_restart(&reader->message, HTTP_START);
	if (settings.has_dns && plan->protocol == APP_DNS)
		return reader->reading = dns_read(skb, reader);
	if (stream) {
		reader->message = stream->request;
		head_restore(reader, question->id);
		stream_forget(question->id);
	}

	enum reading reading = http_read(skb, reader);

	stream = reading == READ_ALL ? stream_make(question->id) : NULL;
	if (stream) {
		stream->request = reader->message;
		head_save(READER_OF_USERSPACE, question->id);
	}
	return reading;
}

VERIFIED_ONCE int ask_start(const struct question *question, struct workspace *work)
{
	if (!question || !work)
		return 0;
	__builtin_memset(&work->packet, 0, sizeof(work->packet));
	work->packet.transport = TRANSPORT_REQUEST;
	clock_start(&work->clock);
	packet_take_client(&work->packet, &question->asker);
	work->packet.traits = TRAIT_FROM_PROXY;
	return 0;
}

VERIFIED_ONCE int ask_give_ruling(struct question *question, const struct verdict *verdict)
{
	const struct refusal *refusal =
		verdict ? row_at(&refusals, verdict->refused_counter) : NULL;

	if (!question || !refusal)
		return 0;
	question->ruling = verdict->refused_counter ? RULING_REFUSED : RULING_ADMITTED;
	question->wait_ns = verdict->refused_counter ? 0 : verdict->wait_ns;
	question->route = verdict->service;
	question->retry_after_s = verdict->retry_after_s;
	question->answer = refusal->answer;
	return 0;
}

VERIFIED_ONCE int ask_inquire(struct __sk_buff *skb, struct reader *reader, struct workspace *work)
{
	if (!reader || !work)
		return 0;

	struct inquiry *inquiry = &reader->inquiry;
	__u32 offset =
		question_offset(skb) + sizeof(reader->question) + reader->question.part_bytes;

	reader->question.ruling = reader->reading == READ_HEAD ? RULING_ADMITTED : RULING_REFUSED;
	if (reader->reading != READ_HEAD ||
	    bpf_skb_load_bytes(skb, offset, inquiry, sizeof(*inquiry)))
		return 0;
	work->packet = inquiry->packet;
	request_prepare(work, reader, READER_OF_USERSPACE);
	work->rank.name_standing = NAME_UNRANKED;
	if (inquiry->packet.transport == TRANSPORT_UDP)
		work->packet.transport = TRANSPORT_UDP;
	inquiry->packet = work->packet;
	inquiry->service = work->verdict.service;

	const struct limit_plan *limit = inspect(inquiry);

	inquiry->status.lacks_text = limit && (limit->features & FEATURE_TEXT_KEY) &&
				     !request_has_key(&reader->request, limit);
	return (int)bpf_skb_store_bytes(skb, offset, inquiry, sizeof(*inquiry), 0);
}

static __always_inline int ask(struct __sk_buff *skb)
{
	struct reader *reader = array_at(&readers, READER_OF_USERSPACE);
	struct workspace *work = array_at(&workspaces, WORKSPACE_ASK);
	__u32 offset = question_offset(skb);

	if (!reader || !work ||
	    bpf_skb_load_bytes(skb, offset, &reader->question, sizeof(reader->question)))
		return -1;

	enum reading reading = ask_read_part(skb, reader);

	if (reading == READ_NO_SERVICE) {
		reader->question.ruling = RULING_NO_SERVICE;
	} else if (reading == READ_ON || reading == READ_ALL) {
		reader->question.ruling = RULING_READ_ON;
	} else if (reader->question.only_inquires) {
		ask_inquire(skb, reader, work);
	} else {
		ask_start(&reader->question, work);
		if (reading == READ_HEAD) {
			request_prepare(work, reader, READER_OF_USERSPACE);
			request_police(skb, work);
			request_record(work);
			hot_keys_note(skb, reader, work);
		} else {
			request_refuse_unread(work, reader, READER_OF_USERSPACE);
		}
		ask_give_ruling(&reader->question, &work->verdict);
	}
	skb->cb[0] += sizeof(reader->question) + reader->question.part_bytes;
	return (int)bpf_skb_store_bytes(skb, offset, &reader->question, sizeof(reader->question),
					0);
}
