// DNS queries on a stream, read by the programs' own parser: a byte that chooses how to cut it into
// segments, and the stream. However it is cut, each query must get the route that the rules give.
#include <ctype.h>

#include "../fuzz.h"
#include "../hosted.h"
#include "plan/compile.h"
#include "requests/dns_stream.h"

enum { FIRST_SEQUENCE = -100, PREFIX_BYTES = 2, POISON = 0xa5 };

static const char rules_text[] =
	"services:\n"
	"  s:\n"
	"    match: tcp/53\n"
	"    protocol: dns\n"
	"    routes:\n"
	"      text: {zone: a.b, type: TXT}\n"
	"      zone: {zone: [b, example.com]}\n"
	"      any: {type: ANY, limits: {l: {per: name, rate: 1 request/s}}}\n";

static struct rules rules;
static struct plan plan;

static struct {
	const uint8_t *data;
	size_t bytes;
} segment;

void *hosted_map_lookup_elem(const void *map, const void *key)
{
	uint32_t index = *(const uint32_t *)key;

	return map == &word_slots && index < plan.words.count ? &plan.words.items[index] : NULL;
}

long hosted_skb_load_bytes(const void *skb, __u32 offset, void *to, __u32 bytes)
{
	(void)skb;
	REQUIRE((size_t)offset + bytes <= segment.bytes);
	memcpy(to, segment.data + offset, bytes);
	return 0;
}

// Only the HTTP parser loops so.
long hosted_loop(__u32 turns, void *turn, void *context, __u64 flags)
{
	(void)turns, (void)turn, (void)context, (void)flags;
	abort();
}

static void load_plan(void)
{
	const struct plan_inputs inputs = { .tick_ns = 4 * NS_PER_MS, .seed = 1 };
	struct error error;

	REQUIRE(!rules_parse_text(&rules, "rules", rules_text, &error) &&
		!rules_read(&rules, &error) && !plan_compile(&rules, &inputs, &plan, &error));
	settings = plan.settings;
}

static unsigned number_at(const uint8_t *place)
{
	return (unsigned)(place[0] << 8 | place[1]);
}

static bool takes(const struct route_match *match, const char *name, unsigned type)
{
	bool has_zone = !match->zones.count, has_type = !match->types.count;

	vector_for_each(zone, &match->zones)
		for (const char *end = name; *end; end += 1 + *end)
			has_zone |= strcmp(end, *zone) == 0;
	vector_for_each(named, &match->types)
		has_type |= strtoul(*named, NULL, 10) == type;
	return has_zone && has_type;
}

// By the rules alone, for a message of that length.
static uint32_t expected_route(const uint8_t *message, size_t bytes)
{
	const struct protocol_plan *protocol = plan.protocols.items;
	const uint8_t *question = message + sizeof(struct dns_header);
	char name[DNS_MAX_NAME_BYTES] = "";
	size_t at = 0, label_end = 0;

	if (bytes < sizeof(struct dns_header) || (number_at(message + 2) & DNS_IS_ANSWER) ||
	    !number_at(message + 4))
		return protocol->default_service;
	for (;; at++) {
		if (number_at(message + 4) != 1 || at == sizeof(name) ||
		    sizeof(struct dns_header) + at + DNS_TYPE_AND_CLASS_BYTES >= bytes ||
		    (at == label_end && question[at] > DNS_MAX_LABEL_BYTES))
			return protocol->strictest_service;
		if (at == label_end && !question[at])
			break;
		label_end += at == label_end ? 1U + question[at] : 0;
		name[at] = (char)(question[at] ? tolower(question[at]) : '?');
	}
	for (uint32_t i = 1; i < rules.services.count; i++)
		if (takes(&rules.services.items[i].route, name, number_at(question + at + 1)))
			return BUILTIN_SERVICE_COUNT + i;
	return protocol->default_service;
}

static void read_stream(const uint8_t *data, size_t bytes, size_t segment_bytes)
{
	struct reader reader = { .protocol = 1, .message.next = (uint32_t)FIRST_SEQUENCE };
	size_t start = 0;

	message_restart(&reader.message, HTTP_START);
	for (size_t at = 0; at < bytes; at += segment.bytes) {
		segment.data = data + at;
		segment.bytes = least_of(segment_bytes, bytes - at);
		reader_set_segment(&reader, (uint32_t)FIRST_SEQUENCE + (uint32_t)at,
				   (uint32_t)segment.bytes, 0);
		while (dns_read(NULL, &reader) == READ_HEAD) {
			size_t length = number_at(data + start);

			REQUIRE(dns_find_route(&reader, plan.protocols.items) ==
				expected_route(data + start + PREFIX_BYTES, length));
			start += PREFIX_BYTES + length;
			http_begin_body(&reader);
			REQUIRE(reader.message.next == (uint32_t)FIRST_SEQUENCE + (uint32_t)start);
			memset(&reader.request, POISON, sizeof(reader.request));
		}
	}
	REQUIRE(start + PREFIX_BYTES > bytes ||
		start + PREFIX_BYTES + number_at(data + start) > bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	if (!plan.protocols.count)
		load_plan();
	if (!bytes)
		return 0;
	read_stream(data + 1, bytes - 1, SIZE_MAX);
	read_stream(data + 1, bytes - 1, 1U + data[0]);
	return 0;
}
