// Joins DNS to floods/names.h: learns names from the answers that leave, and gives each query its
// name's standing while a budget is running low.
#pragma once

#include "floods/favours.h"
#include "packet/classify.h"
#include "packet/parse.h"
#include "requests/dns.h"

// These two come before and after police(), for a query.
static __always_inline void dns_begin_ranking(struct workspace *work, struct reader *reader)
{
	if (!settings.ranks_names)
		return;
	if (!queries_are_strained(&work->clock, false) && !queries_are_strained(&work->clock, true))
		work->rank.name_standing = NAME_UNRANKED;
	else if (likely(reader->request.dns.name_bytes))
		work->rank.name_standing = (__u8)names_rank(opaque(dns_name_hash(&reader->request)),
							    &work->packet, &work->clock);
	else
		work->rank.name_standing = NAME_NEW;
	barrier();
}

// A stranger's refusal is not remembered: it may be forged, and if not it comes back over TCP.
static __always_inline void dns_end_ranking(struct workspace *work, const struct reader *reader)
{
	if (!settings.ranks_names)
		return;
	if (work->rank.name_standing == NAME_NEW && work->rank.is_known &&
	    verdict_drop_reason(&work->verdict) && reader->request.dns.name_bytes)
		names_note_refusal(reader->request.value[VALUE_NAME].hash, &work->packet,
				   &work->clock);
	work->rank.name_standing = NAME_NONE;
}

// For an answer that has been read. A truncated one may be the server's own rate limiting.
VERIFIED_ONCE int dns_learn_name(const struct reader *reader, const struct clock *clock)
{
	if (!settings.ranks_names || !reader || !clock)
		return 0;

	const struct dns_message *message = &reader->request.dns;
	__u16 outcome = dns_flags(message) & (DNS_OPCODE | DNS_TRUNCATED | DNS_RCODE);

	if (message->name_bytes && (outcome == DNS_NOERROR || outcome == DNS_NXDOMAIN))
		names_note_answer(dns_hash_name(message, 0), outcome == DNS_NOERROR,
				  clock->coarse_s);
	return 0;
}

VERIFIED_ONCE int dns_read_departure(struct __sk_buff *skb, const struct workspace *work)
{
	struct reader *reader = array_at(&readers, READER_OF_HOOKS);

	if (!settings.ranks_names || !work || !reader)
		return 0;

	const struct packet *packet = &work->packet;
	struct dns_message *message = &reader->request.dns;

	reader->peer = *packet;
	reader->peer.field[FIELD_SPARED] = 0;
	packet_reverse(&reader->peer);

	const struct service_plan *service =
		service_at(opaque(classify_service(&reader->peer, DIRECTION_IN)));
	__u64 last = least_of(packet->payload_bytes, DNS_MAX_HEAD_BYTES) - 1;

	barrier_var(last);
	if (!service || !service->protocol || last >= DNS_MAX_HEAD_BYTES ||
	    bpf_skb_load_bytes(skb, packet->transport_offset + sizeof(struct udphdr),
			       &message->header, (__u32)last + 1))
		return 0;
	dns_read_question(message, opaque(last + 1), true);
	return dns_learn_name(reader, &work->clock);
}

// For any packet that leaves.
static __always_inline void dns_note_departure(struct __sk_buff *skb, const struct workspace *work)
{
	const struct packet *packet = &work->packet;

	if (settings.ranks_names && packet->transport == TRANSPORT_UDP &&
	    (classify_port_row(DIRECTION_IN, TRANSPORT_UDP, packet->field[FIELD_SOURCE_PORT]) &
	     PORT_NAMED))
		dns_read_departure(skb, work);
}
