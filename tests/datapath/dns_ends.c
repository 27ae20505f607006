#include "dns_ends.h"

#include <netinet/ip.h>
#include <netinet/udp.h>

#include "../support/random.h"

enum { OPTION_PADDING = 12, EDNS_SIZE = 1232 };

static uint16_t number_at(const uint8_t *place)
{
	return (uint16_t)(place[0] << 8 | place[1]);
}

static void put_number(uint8_t *place, size_t number)
{
	place[0] = (uint8_t)(number >> 8);
	place[1] = (uint8_t)number;
}

static void add_number(struct dns_text *message, size_t number)
{
	put_number(message->data + message->bytes, number);
	put_number(message->length, message->bytes += sizeof(uint16_t));
}

struct dns_text dns_query(const char *name, uint16_t type)
{
	struct dns_text query = { .bytes = sizeof(struct dns_header) };

	put_number(query.data, (uint16_t)random_next());
	put_number(query.data + offsetof(struct dns_header, questions), 1);
	for (size_t length; (length = strcspn(name, ".")); name += length + (name[length] == '.')) {
		query.data[query.bytes] = (uint8_t)length;
		memcpy(query.data + query.bytes + 1, name, length);
		query.bytes += 1 + length;
	}
	query.bytes++;
	add_number(&query, type);
	add_number(&query, DNS_CLASS_IN);
	query.question_end = query.bytes;
	return query;
}

struct dns_text with_flags(struct dns_text message, uint16_t flags)
{
	put_number(message.data + offsetof(struct dns_header, flags), flags);
	return message;
}

struct dns_text with_edns(struct dns_text message, size_t option_bytes)
{
	const size_t fields[] = { DNS_TYPE_OPT,	    EDNS_SIZE,	    0,		 0,
				  4 + option_bytes, OPTION_PADDING, option_bytes };

	put_number(message.data + offsetof(struct dns_header, records[2]), 1);
	message.bytes++;
	for_each_case(field, fields)
		add_number(&message, *field);
	put_number(message.length, message.bytes += option_bytes);
	return message;
}

struct dns_text answer_to(struct dns_text query, uint16_t rcode)
{
	return with_flags(query, DNS_IS_ANSWER | rcode);
}

static void expect_only_the_question(const uint8_t *answer, const struct dns_text *query,
				     uint16_t outcome)
{
	uint16_t kept = number_at(query->data + offsetof(struct dns_header, flags)) &
			(DNS_OPCODE | DNS_RECURSION_DESIRED | DNS_CHECKING_DISABLED);
	struct dns_text expected = answer_to(
		*query,
		kept | outcome | (kept & DNS_RECURSION_DESIRED ? DNS_RECURSION_AVAILABLE : 0));

	put_number(expected.data + offsetof(struct dns_header, records[2]), 0);
	if (memcmp(answer, expected.data, query->question_end) != 0)
		cr_assert_fail("the answer is not the query's header and question");
}

static enum query_fate read_answer(const struct frame *sent,
				   const struct simulated_outcome *outcome,
				   const struct dns_text *query)
{
	bool is_ipv4 = sent->family == FAMILY_V4;
	size_t udp_offset = sent->header_bytes - sizeof(struct udphdr);
	size_t address_bytes = is_ipv4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	size_t bytes = sizeof(struct udphdr) + query->question_end;
	const uint8_t *ip = outcome->answer + sent->network_offset,
		      *udp = outcome->answer + udp_offset;
	const uint8_t *sent_udp = sent->data + udp_offset;

	if (ip[is_ipv4 ? offsetof(struct ip, ip_p) : 6] != IPPROTO_UDP)
		return QUERY_REJECTED;
	if (outcome->answer_bytes > sent->full_bytes ||
	    outcome->answer_bytes < udp_offset + bytes ||
	    number_at(ip + (is_ipv4 ? 2 : 4)) != bytes + (is_ipv4 ? sizeof(struct ip) : 0) ||
	    number_at(udp + offsetof(struct udphdr, len)) != bytes)
		cr_assert_fail("a length is wrong");
	if (number_at(udp + 2) != number_at(sent_udp) ||
	    number_at(udp) != number_at(sent_udp + 2) ||
	    memcmp(udp - address_bytes, sent_udp - 2 * address_bytes, address_bytes) != 0)
		cr_assert_fail("the answer is not for the sender");
	if ((is_ipv4 && checksum_of(sum_of_words(ip, sizeof(struct ip)))) ||
	    checksum_of(sum_of_words(udp - 2 * address_bytes, 2 * address_bytes + bytes) +
			IPPROTO_UDP + bytes))
		cr_assert_fail("a checksum is wrong, with %zu bytes", bytes);
	expect_only_the_question(udp + sizeof(struct udphdr), query, DNS_TRUNCATED);
	return QUERY_TRUNCATED;
}

enum query_fate send_in(struct frame headers, const struct dns_text *message)
{
	uint8_t frame[SIMULATOR_MAX_FRAME_BYTES];
	struct simulated_outcome outcome;

	headers = with_ip_bytes(headers, frame_ip_bytes(&headers) + message->bytes);
	memcpy(frame, headers.data, headers.header_bytes);
	memcpy(frame + headers.header_bytes, message->data, message->bytes);
	if (simulated_frame_passes((struct simulated_frame){ frame, headers.full_bytes,
							     headers.full_bytes, headers.direction,
							     .outcome = &outcome }))
		return QUERY_PASSED;
	return outcome.answer_bytes ? read_answer(&headers, &outcome, message) : QUERY_DROPPED;
}

enum query_fate over_udp(struct prefix source, struct dns_text query)
{
	struct flow flow = flow_to(source, DNS_PORT);

	flow.source_port = (uint16_t)random_between(CLIENT_PORT, UINT16_MAX);
	return send_in(udp_frame(flow), &query);
}

enum query_fate fate_of_segment(struct fate fate, const struct dns_text *query)
{
	const uint8_t *answer = (const uint8_t *)fate.answer;

	if (!fate.is_answered)
		return fate.status == ADMITTED ? QUERY_PASSED : QUERY_DROPPED;
	if (fate.bits & TCP_BIT_RST)
		return QUERY_REJECTED;
	if (!(fate.bits & TCP_BIT_FIN) || number_at(answer) != query->question_end)
		cr_assert_fail("the refusal does not end the connection with one message");
	expect_only_the_question(answer + sizeof(query->length), query, DNS_REFUSED);
	return QUERY_REFUSED;
}

enum query_fate over_stream(struct http_ends *ends, struct dns_text query)
{
	return fate_of_segment(
		client_sends(ends, &query, sizeof(query.length) + query.bytes, SEGMENT_BYTES),
		&query);
}

void server_answers(struct http_ends *ends, struct dns_text answer)
{
	ends->server_next +=
		(uint32_t)server_segment(ends, 0, &answer, sizeof(answer.length) + answer.bytes,
					 TCP_BIT_ACK)
			.passed_bytes;
}

bool resolves(struct prefix source, const char *name, uint16_t rcode)
{
	struct dns_text query = dns_query(name, TYPE_A), answer = answer_to(query, rcode);
	enum query_fate fate = over_udp(source, query);

	if (fate == QUERY_PASSED)
		send_in(outbound(udp_frame(flow_reversed(flow_to(source, DNS_PORT)))), &answer);
	if (fate != QUERY_TRUNCATED)
		return fate == QUERY_PASSED;

	struct http_ends ends = http_connect(source, DNS_PORT);

	if (over_stream(&ends, query) != QUERY_PASSED)
		return false;
	server_answers(&ends, answer);
	return true;
}
