// Reads the question of a DNS message, and makes a request of it: its route, and its name and type
// as values. The message is in the reader, whatever carried it.
#pragma once

#include "requests/words.h"

#define DNS_MAX_HEAD_BYTES \
	(sizeof(struct dns_header) + DNS_MAX_QUESTION_BYTES + DNS_RECORD_START_BYTES)

static __always_inline __u16 dns_flags(const struct dns_message *message)
{
	return bpf_ntohs(message->header.flags);
}

static __always_inline bool dns_is_transfer(const struct dns_message *message)
{
	return message->name_bytes &&
	       (message->type == DNS_TYPE_AXFR || message->type == DNS_TYPE_IXFR);
}

// For a message that has so many of its bytes at hand. The first name of a message has nothing to
// point back to, so one that is compressed is not read.
static __always_inline void dns_read_question(struct dns_message *message, __u64 bytes,
					      bool is_answer)
{
	__u64 at = 0;

	message->name_bytes = 0;
	message->has_question = bytes >= sizeof(message->header) && message->header.questions &&
				!(dns_flags(message) & DNS_IS_ANSWER) == !is_answer;
	if (unlikely(!message->has_question || message->header.questions != bpf_htons(1)))
		return;
#pragma nounroll
	for (__u64 length; (length = message->question[at]);) {
		at += 1 + length;
		barrier_var(at);
		if (unlikely(length > DNS_MAX_LABEL_BYTES || at >= DNS_MAX_NAME_BYTES))
			return;
		barrier_var(at);
	}
	if (unlikely(sizeof(message->header) + at + 1 + DNS_TYPE_AND_CLASS_BYTES > bytes))
		return;
	message->type = (__u16)(message->question[at + 1] << 8 | message->question[at + 2]);
	message->name_bytes = (__u16)(at + 1);
}

// Of the name from the label at `at` on.
static __always_inline __u64 dns_hash_name(const struct dns_message *message, __u64 at)
{
	__u64 hash = settings.text_salt, left = message->name_bytes - at;

#pragma nounroll
	for (int i = 0; i < DNS_NAME_WORDS; i++, at += sizeof(__u64)) {
		__u64 word = *(const __u64 *)&message->question[index_below(at, 256)];

		hash = dns_hash_add(hash, word, left);
		if (left <= sizeof(word))
			break;
		left = opaque(left - sizeof(word));
	}
	return hash;
}

static __always_inline void dns_try_route(struct reader *reader, __u64 hash)
{
	__u32 row = words_probe(WORD_ZONE, reader->protocol, hash);

	if (row && row < reader->request.dns.route)
		reader->request.dns.route = row;
}

// For the zone that starts at that label of the name. Routes have their rows in the order of the
// rules, and all are before the row of the requests that none takes.
VERIFIED_ONCE int dns_match_zone(struct reader *reader, const struct protocol_plan *plan, __u64 at)
{
	if (!reader || !plan)
		return 0;

	const struct dns_message *message = &reader->request.dns;
	__u64 hash = opaque(dns_hash_name(message, at));

	if (plan->dns.zone_filter & dns_filter_bit(message->name_bytes - at))
		dns_try_route(reader, hash);
	barrier();
	if (plan->dns.type_filter & dns_filter_bit(message->type))
		dns_try_route(reader, dns_hash_type(hash, message->type));
	return 0;
}

// Only the ends of the name that are as long as some route's zone are looked up.
static __always_inline void dns_match_routes(struct reader *reader,
					     const struct protocol_plan *plan)
{
	const struct dns_message *message = &reader->request.dns;
	__u64 filter = plan->dns.zone_filter, at = 0;

	if (plan->dns.type_filter & dns_filter_bit(message->type))
		filter |= plan->dns.typed_zone_filter;
#pragma nounroll
	for (int i = 0; filter && i <= DNS_MAX_NAME_BYTES / 2; i++) {
		__u64 length = message->question[index_below(at, 256)];

		if (filter & dns_filter_bit(message->name_bytes - at))
			dns_match_zone(reader, plan, at);
		if (!length)
			break;
		at = opaque(at + 1 + length);
	}
}

static __always_inline __u64 dns_name_hash(struct request_head *request)
{
	if (!request_has_value(request, VALUE_NAME)) {
		request->value[VALUE_NAME].hash = dns_hash_name(&request->dns, 0);
		request->present |= 1U << VALUE_NAME;
	}
	return request->value[VALUE_NAME].hash;
}

VERIFIED_ONCE int dns_set_values(struct reader *reader)
{
	if (!reader)
		return 0;

	struct request_head *request = &reader->request;

	dns_name_hash(request);
	request->value[VALUE_TYPE].hash = dns_hash_type(settings.text_salt, request->dns.type);
	request->present |= 1U << VALUE_TYPE;
	return 0;
}

// Returns the row of the service table that owns the query. A server might make something of a
// question that weir cannot read, so that one is no way around a route.
static __always_inline __u32 dns_find_route(struct reader *reader, const struct protocol_plan *plan)
{
	struct dns_message *message = &reader->request.dns;

	reader->request.present = reader->request.ambiguous = 0;
	if (unlikely(!message->name_bytes))
		return message->has_question ? plan->strictest_service : plan->default_service;
	message->route = plan->default_service;
	if (plan->dns.counts_by_text)
		dns_set_values(reader);
	dns_match_routes(reader, plan);
	barrier();
	return message->route;
}
