// One direction of an HTTP stream, read by the programs' own parser: a byte of options, one that
// chooses how to cut it into segments, and the stream. However it is cut, the same must be read.
#include "../fuzz.h"
#include "../hosted.h"
#include "plan/compile.h"
#include "requests/http.h"
#include "requests/routes.h"

enum { PREAMBLE_BYTES = 2, FRAME_OFFSET = 54, FIRST_SEQUENCE = -100, POISON = 0xa5 };
enum { OPTION_ANSWERS = 1 << 0, OPTION_UNSURE = 1 << 1, OPTION_FROM_PROXY = 1 << 2 };

static const char rules_text[] =
	"proxies: [198.18.9.1]\n"
	"services:\n"
	"  s:\n"
	"    match: tcp/80\n"
	"    protocol: http\n"
	"    limits:\n"
	"      a: {per: [path, host, query id], rate: 1 request/s}\n"
	"      b: {per: [header X-User, header Key, cookie id], rate: 1 request/s}\n"
	"    routes:\n"
	"      admin: {host: a.example, path: /a/*}\n"
	"      item: {method: GET, path: '/b/:id', limits: {c: {per: param id, rate: 1 "
	"request/s}}}\n";

static struct plan plan;

static struct {
	const uint8_t *data;
	size_t bytes;
} segment;

#define ITEM_AT(vector, index) ((index) < (vector).count ? &(vector).items[index] : NULL)

void *hosted_map_lookup_elem(const void *map, const void *key)
{
	uint32_t index = *(const uint32_t *)key;

	if (map == &word_slots)
		return ITEM_AT(plan.words, index);
	if (map == &pattern_blocks)
		return ITEM_AT(plan.pattern_blocks, index);
	return map == &route_patterns ? ITEM_AT(plan.route_patterns, index) : NULL;
}

long hosted_skb_load_bytes(const void *skb, __u32 offset, void *to, __u32 bytes)
{
	(void)skb;
	REQUIRE(offset >= FRAME_OFFSET && (size_t)offset - FRAME_OFFSET + bytes <= segment.bytes);
	memcpy(to, segment.data + (offset - FRAME_OFFSET), bytes);
	return 0;
}

// A turn reads a byte at least, or else ends a body.
long hosted_loop(__u32 turns, void *turn, void *context, __u64 flags)
{
	__u32 number = 0;

	(void)flags;
	while (!((typeof(&http_turn))turn)(number++, context))
		REQUIRE(number < turns && number <= 2 * segment.bytes + 2);
	return number;
}

static void load_plan(void)
{
	static struct rules rules;
	const struct plan_inputs inputs = { .tick_ns = 4 * NS_PER_MS, .seed = 1 };
	struct error error;

	REQUIRE(!rules_parse_text(&rules, "rules", rules_text, &error) &&
		!rules_read(&rules, &error) && !plan_compile(&rules, &inputs, &plan, &error));
	settings = plan.settings;
}

static void note(uint64_t *digest, uint64_t value)
{
	*digest = hash_mix(*digest ^ value) + 1;
}

static void note_client(uint64_t *digest, const struct client_address *client)
{
	note(digest, client->is_named);
	if (client->is_named)
		note(digest, hash_mix(client->high) ^ (client->low + client->family));
}

static void note_request(uint64_t *digest, struct reader *reader)
{
	struct request_head *request = &reader->request;

	request_hash_path(request);
	note(digest, routes_find(reader, plan.protocols.items));
	note_client(digest, &request->client);
	note_client(digest, &reader->proxied);
	for (uint32_t number = 0; number < VALUE_COUNT; number++)
		note(digest, request_has_value(request, number) ? request->value[number].hash : 0);
}

// Returns whether the reading can go on with the next segment.
static bool read_segment(uint64_t *digest, struct reader *reader)
{
	struct message *message = &reader->message;

	for (size_t messages = 0;; messages++) {
		enum reading reading = http_read(NULL, reader);

		REQUIRE(reading != READ_ON && messages <= segment.bytes + 1);
		if (reading == READ_ALL)
			break;
		note(digest, reading);
		note(digest, message->next);
		if (reading != READ_HEAD && reading != READ_ANSWER) {
			REQUIRE(!(message->flags & MESSAGE_IS_UNSURE));
			return false;
		}
		if (reading == READ_ANSWER)
			continue;
		note(digest, message->body_bytes);
		note(digest, (uint64_t)message->flags << 16 | message->status);
		if (!reader->is_of_answers)
			note_request(digest, reader);
		// Or an answer would end only with its connection.
		message->flags |= reader->is_of_answers ? MESSAGE_HAS_LENGTH : 0;
		if (!(message->flags & MESSAGE_IS_HTTP2))
			http_begin_body(reader);
	}
	REQUIRE(message->next == reader->end ||
		(message->state == HTTP_BODY && sequence_before(reader->end, message->next)));
	return true;
}

// Between segments only the message is kept, with any head that it is in.
static void forget_segment(struct reader *reader)
{
	memset(reader->chunk, POISON, sizeof(reader->chunk));
	if (message_is_in_head(&reader->message))
		return;
	memset(&reader->request, POISON, sizeof(reader->request));
	request_clear(&reader->request);
}

// Returns a digest of all that was read.
static uint64_t read_stream(const uint8_t *data, size_t bytes, uint8_t options, size_t most_bytes)
{
	struct reader reader = { .is_from_proxy = options & OPTION_FROM_PROXY,
				 .message = { .next = (uint32_t)FIRST_SEQUENCE } };
	uint64_t digest = 0;

	reader_set_protocol(&reader, 1, plan.protocols.items, options & OPTION_ANSWERS);
	reader_settle_client(&reader);
	message_restart(&reader.message, HTTP_START);
	if (!reader.is_of_answers)
		reader.message.flags =
			options & OPTION_UNSURE ? MESSAGE_IS_UNSURE : MESSAGE_IS_FIRST;
	for (size_t at = 0; at < bytes; at += segment.bytes) {
		segment.data = data + at;
		segment.bytes = least_of(
			most_bytes < bytes ? 1 + hash_mix(at + 1) % most_bytes : bytes, bytes - at);
		reader_set_segment(&reader, (uint32_t)FIRST_SEQUENCE + (uint32_t)at,
				   (uint32_t)segment.bytes, FRAME_OFFSET);
		if (!read_segment(&digest, &reader))
			return digest;
		forget_segment(&reader);
	}
	note(&digest, message_is_in_head(&reader.message));
	note(&digest, reader.message.next);
	return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	if (!plan.protocols.count)
		load_plan();
	if (bytes < PREAMBLE_BYTES)
		return 0;

	const uint8_t *stream = data + PREAMBLE_BYTES;
	uint64_t whole = read_stream(stream, bytes - PREAMBLE_BYTES, data[0], SIZE_MAX);

	REQUIRE(read_stream(stream, bytes - PREAMBLE_BYTES, data[0], 1) == whole);
	REQUIRE(read_stream(stream, bytes - PREAMBLE_BYTES, data[0], 2U + data[1]) == whole);
	return 0;
}
