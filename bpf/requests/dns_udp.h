// The stage that decides on a DNS query in a datagram, once its packet has passed. The
// workspace's packet becomes the request. It stays UDP's, since nothing has proved its source.
#pragma once

#include "answers/dns_reply.h"
#include "answers/refuse.h"
#include "decide.h"
#include "requests/dns_names.h"
#include "requests/hot_names.h"
#include "requests/police_request.h"

// No other protocol of requests is carried by UDP.
static __always_inline bool carries_query(const struct workspace *work)
{
	const struct service_plan *service = service_at(work->verdict.service);

	return service && service->protocol && work->packet.protocol == IPPROTO_UDP;
}

// Copies the last eight bytes, and all whole words that the frame has. Returns false unless the
// first buffer has all.
static __always_inline bool dns_copy_in_place(const struct frame *frame, __u32 offset, __u64 bytes,
					      struct dns_message *message)
{
	const __u32 *header = frame_at(frame, offset, sizeof(message->header));
	const __u64 *last = frame_at(frame, offset + bytes - sizeof(*last), sizeof(*last));
	__u64 last_at = bytes - sizeof(*last);

	barrier_var(last_at);
	if (unlikely(!header || !last || last_at > DNS_MAX_HEAD_BYTES - sizeof(*last)))
		return false;
	*(__u64 *)((__u8 *)&message->header + last_at) = *last;
#pragma unroll
	for (__u32 i = 0; i < sizeof(message->header) / sizeof(*header); i++)
		((__u32 *)&message->header)[i] = header[i];

	const __u64 *words = (const void *)header + sizeof(message->header);

#pragma unroll
	for (__u32 i = 0; i < DNS_NAME_WORDS; i++) {
		if ((const void *)(words + i + 1) > frame->end)
			break;
		message->question_words[i] = words[i];
	}
	return true;
}

// Gives the message the start of the datagram's data, and returns how many bytes that is.
static __always_inline __u64 dns_load_datagram(const struct frame *frame,
					       const struct packet *packet,
					       struct dns_message *message)
{
	__u32 offset = packet->transport_offset + (__u32)sizeof(struct udphdr);
	__u64 bytes = least_of(payload_bytes_in(frame, packet), DNS_MAX_HEAD_BYTES),
	      last = bytes - 1;

	if (unlikely(bytes < sizeof(message->header) || packet->transport != TRANSPORT_UDP))
		return 0;
	if (likely(dns_copy_in_place(frame, offset, bytes, message)))
		return bytes;
	last = opaque(last);
	barrier_var(last);
	return last < DNS_MAX_HEAD_BYTES &&
			       !frame_load(frame, offset, &message->header, (__u32)last + 1)
		       ? bytes
		       : 0;
}

// The server puts fragments together, so a first one that ends within the header may hide any
// question.
static __always_inline void dns_read_datagram(const struct frame *frame,
					      const struct packet *packet,
					      struct dns_message *message)
{
	__u64 bytes = opaque(dns_load_datagram(frame, packet, message));

	dns_read_question(message, bytes, false);
	if (unlikely(bytes < sizeof(message->header)))
		message->has_question = packet->traits & TRAIT_FIRST_FRAGMENT;
}

// Each fragment is a request of its own.
static __always_inline void dns_make_request(struct workspace *work, __u32 route)
{
	struct packet *packet = &work->packet;

	work->verdict = (struct verdict){ .service = route };
	packet->transport = TRANSPORT_UDP;
	packet->traits &= (__u16) ~(TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT |
				    TRAIT_FOLLOWS_FIRST | TRAIT_SPARED);
	packet->reader = READER_OF_XDP;
	packet->prepaid_bytes = 0;
}

// A truncated answer is no larger than its query, and a real client under a flood needs it. So no
// budget holds it back.
static __always_inline enum action dns_refuse(const struct frame *frame, struct workspace *work,
					      const struct dns_message *query)
{
	const struct refusal *refusal = refusal_that_answers(frame, &work->packet, &work->verdict);

	if (unlikely(!refusal))
		return ACTION_DROP;
	if (likely(refusal->kind == REFUSE_BUSY))
		return dns_is_plain_query(query) && reply_truncated(frame, &work->packet, query)
			       ? ACTION_SEND_BACK
			       : ACTION_DROP;
	return refuse_can_afford(DIRECTION_IN, settings.reject_budget, &work->clock,
				 &work->pending[0].charge) &&
			       IN_HOOK(frame, reject, &work->packet)
		       ? ACTION_SEND_BACK
		       : ACTION_DROP;
}

// Its source is sampled under the query's own refusal. `was_dry_refused` is of the packet.
static __always_inline void dns_count_datagram(const struct workspace *work,
					       const struct service_plan *carrier,
					       const struct dns_plan *plan, bool was_dry_refused)
{
	const struct packet *packet = &work->packet;

	if (work->verdict.refused_counter) {
		count_packet(plan->refused_counter, packet);
		return;
	}
	if (work->verdict.dry_refused_counter && !was_dry_refused)
		count_packet(plan->dry_refused_counter, packet);
	if (is_counted_with_query(packet, carrier))
		count_verdict(carrier->passed_counter, packet, &work->clock, false, DIRECTION_IN);
}

static __always_inline enum action dns_decide(struct frame *frame, struct workspace *work)
{
	struct reader *reader = array_at(&readers, READER_OF_XDP);
	const struct service_plan *carrier = service_at(work->verdict.service);
	const struct protocol_plan *plan = carrier ? protocol_at(carrier->protocol) : NULL;

	if (unlikely(!reader || !plan))
		return ACTION_PASS;
	// A later fragment can claim any protocol.
	if (unlikely(plan->protocol != APP_DNS)) {
		if (is_counted_with_query(&work->packet, carrier))
			count_packet(carrier->passed_counter, &work->packet);
		return ACTION_PASS;
	}

	struct dns_message *query = &reader->request.dns;
	const struct verdict *verdict = &work->verdict;
	bool was_dry_refused = verdict->dry_refused_counter;

	frame->is_of_request = true;
	reader->protocol = carrier->protocol;
	reader->is_fragment = packet_is_fragment(&work->packet);
	dns_read_datagram(frame, &work->packet, query);
	barrier();
	dns_make_request(work, dns_find_route(reader, plan));
	barrier();

	const struct service_plan *service = service_at(verdict->service);

	if (unlikely(!service))
		return ACTION_PASS;
	request_obey_parent(work, service);
	if (service->enforced.has_budget || service->dry.has_budget)
		dns_begin_ranking(work, reader);
	if (likely(!verdict->refused_counter))
		police(frame, work, DIRECTION_IN, service);
	dns_end_ranking(work, reader);
	request_count(work, service);
	dns_count_datagram(work, carrier, &plan->dns, was_dry_refused);
	hot_names_note(reader, work);
	if (!verdict->refused_counter)
		return ACTION_PASS;
	return query->name_bytes && !reader->is_fragment ? dns_refuse(frame, work, query)
							 : ACTION_DROP;
}
