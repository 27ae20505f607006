#include "suggest/payload.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/memory.h"
#include "replay/http_text.h"
#include "weir/dns.h"

enum { MIN_TELLING_BYTES = sizeof("OPTIONS /") - 1 };
enum {
	DNS_LENGTH_BYTES = 2, // before each message over TCP
	DNS_LEAST_QUERY_BYTES = sizeof(struct dns_header) + 1 + DNS_TYPE_AND_CLASS_BYTES,
	DNS_CLASS_CHAOS = 3,
};

// The first that fits wins.
static const struct {
	const char *text;
	enum payload_kind kind;
} openings[] = {
	{ "SSH-", PAYLOAD_SSH_GREETING },	 { "PROXY ", PAYLOAD_PROXY_HEADER },
	{ "\r\n\r\n", PAYLOAD_PROXY_HEADER },	 { "HTTP/1.1 101", PAYLOAD_UPGRADE },
	{ "HTTP/1.1 400", PAYLOAD_BAD_REQUEST }, { "HTTP/1.0 400", PAYLOAD_BAD_REQUEST },
	{ HTTP_VERSION_START, PAYLOAD_ANSWER },
};

static uint16_t count_request_lines(struct span span)
{
	uint16_t count = 0;

	while (count < UINT16_MAX && span_skip_past(&span, " " HTTP_VERSION_START))
		if (span.end - span.start > 1 && isspace((unsigned char)span.start[1]))
			count++;
	return count;
}

static bool has_client_header(struct span span)
{
	while (span_skip_past(&span, "\n") && !span_starts_with(span, "\r\n"))
		if (span_starts_with(span, "X-Forwarded-For:") ||
		    span_starts_with(span, "X-Real-IP:") || span_starts_with(span, "Forwarded:"))
			return true;
	return false;
}

static enum payload_kind kind_of(struct span span, bool has_request_line, bool is_cut)
{
	for (size_t i = 0; i < ARRAY_LENGTH(openings); i++)
		if (span_starts_with(span, openings[i].text))
			return openings[i].kind;
	// A first line that does not end here may yet end as a request's does.
	if (span_starts_request(span) && (has_request_line || !span_contains(span, "\n")))
		return PAYLOAD_REQUEST;
	return is_cut && span.end - span.start < MIN_TELLING_BYTES ? PAYLOAD_NONE : PAYLOAD_OTHER;
}

static size_t number_at(const uint8_t *data)
{
	return (size_t)data[0] << 8 | data[1];
}

// Whether a message has one question, as far as it was captured.
static bool has_dns_question(const uint8_t *data, size_t captured_bytes, size_t full_bytes)
{
	size_t at = sizeof(struct dns_header);

	if (captured_bytes < at || number_at(data + offsetof(struct dns_header, questions)) != 1)
		return false;
	for (; at < captured_bytes && data[at]; at += 1U + data[at])
		if (data[at] > DNS_MAX_LABEL_BYTES)
			return false;

	size_t end = at + 1 + DNS_TYPE_AND_CLASS_BYTES;

	if (end > captured_bytes)
		return end <= full_bytes;

	size_t class = number_at(data + end - sizeof(uint16_t));

	return class == DNS_CLASS_IN || class == DNS_CLASS_CHAOS;
}

static void read_dns(struct payload *payload, const uint8_t *data, size_t captured_bytes,
		     size_t full_bytes)
{
	if (!has_dns_question(data, captured_bytes, full_bytes))
		return;
	payload->is_dns_answer =
		number_at(data + offsetof(struct dns_header, flags)) & DNS_IS_ANSWER;
	payload->is_dns_query = !payload->is_dns_answer;
}

// Where the messages cannot be told apart, each is taken to be the shortest.
static uint16_t count_queries(const uint8_t *data, size_t captured_bytes, size_t full_bytes)
{
	size_t count = 0, at = 0;

	while (at + DNS_LENGTH_BYTES < captured_bytes &&
	       has_dns_question(data + at + DNS_LENGTH_BYTES,
				captured_bytes - at - DNS_LENGTH_BYTES, number_at(data + at))) {
		at += DNS_LENGTH_BYTES + number_at(data + at);
		count++;
	}
	if (at < full_bytes)
		count += howmany(full_bytes - at, DNS_LENGTH_BYTES + DNS_LEAST_QUERY_BYTES);
	return (uint16_t)MIN(count, UINT16_MAX);
}

struct payload payload_of_datagram(const uint8_t *data, size_t captured_bytes, size_t full_bytes)
{
	bool is_telling = captured_bytes >= MIN(full_bytes, sizeof(struct dns_header));
	struct payload payload = { .kind = is_telling ? PAYLOAD_OTHER : PAYLOAD_NONE };

	read_dns(&payload, data, captured_bytes, full_bytes);
	return payload;
}

struct payload payload_of(const uint8_t *data, size_t captured_bytes, size_t full_bytes)
{
	struct span span = { (const char *)data, (const char *)data + captured_bytes };
	bool is_cut = captured_bytes < full_bytes;
	struct payload payload = { .requests = count_request_lines(span),
				   .queries = count_queries(data, captured_bytes, full_bytes) };

	if (captured_bytes > DNS_LENGTH_BYTES)
		read_dns(&payload, data + DNS_LENGTH_BYTES, captured_bytes - DNS_LENGTH_BYTES,
			 number_at(data));
	payload.kind = (uint8_t)kind_of(span, payload.requests, is_cut);
	if (payload.kind == PAYLOAD_REQUEST) {
		payload.requests = MAX(payload.requests, 1);
		payload.names_client = has_client_header(span);
		payload.is_head_cut = is_cut && !span_contains(span, HTTP_HEAD_END);
	}
	return payload;
}
