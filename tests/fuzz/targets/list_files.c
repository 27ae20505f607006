// A list file in any layout, packed or not, and the trees that are made of it.
#include <zlib.h>

#include "../../support/forest.h"
#include "../fuzz.h"
#include "plan/compile.h"

static bool is_listed(const struct rules *rules, const struct prefix *address)
{
	vector_for_each(entry, &rules->file_entries)
		if (prefix_contains(&entry->prefix, address))
			return true;
	return false;
}

static void require_found(const struct rules *rules, const struct plan *plan, enum family family,
			  uint128 bits)
{
	struct prefix address = prefix_of_halves(family, (uint64_t)(bits >> 64), (uint64_t)bits);
	struct packet packet = { 0 };
	uint32_t row = plan->ports[DIRECTION_IN][TARGET_ICMP] & ~PORT_FLAGS;
	bool expected = is_listed(rules, &address);

	prefix_to_fields(&address, &packet, FIELD_SOURCE_HIGH);
	REQUIRE(forest_look_up(&plan->forest, plan->settings.list_root[address.family], &packet) ==
		(expected ? LISTING_DENY : LISTING_NONE));
	REQUIRE(forest_look_up(&plan->forest, row, &packet) ==
		(expected ? BUILTIN_SERVICE_COUNT : SERVICE_UNMATCHED));
}

static void require_same_when_packed(const uint8_t *data, size_t bytes,
				     const struct list_file *file)
{
	z_stream stream = { .next_in = (Bytef *)data, .avail_in = (uInt)bytes };
	struct feed feed = { "packed", LISTING_DENY, .max_entries = MAX_LIST_ENTRIES };

	REQUIRE(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 1, Z_DEFAULT_STRATEGY) ==
		Z_OK);
	stream.avail_out = (uInt)deflateBound(&stream, bytes);

	AUTO_FREE char *packed = allocate_zeroed(stream.avail_out + 1, 1);

	stream.next_out = (Bytef *)packed;
	REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
	REQUIRE(feed_parse(&feed, packed, stream.total_out, &(struct error){ 0 }) == 0);
	REQUIRE(HASH_ITEMS(0, feed.entries) == file->content.digest);
	free(feed.entries.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	enum { MOST_PROBED = 64 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	CLEANUP(plan_free) struct plan plan = { 0 };
	const char *path = fuzz_file(data, bytes);
	AUTO_FREE char *yaml = format_text(
		"{deny-files: %s, services: {a: {match: icmp, from-files: %s}}}", path, path);
	struct error error;

	REQUIRE(rules_parse_text(&rules, "rules", yaml, &error) == 0 &&
		!rules_read(&rules, &error));
	if (rules_read_files(&rules, "/", &error)) {
		REQUIRE(error.located);
		require_clear(&error);
		return 0;
	}
	if (bytes && data[0] != 0x1f)
		require_same_when_packed(data, bytes, rules.list_files.items);
	REQUIRE(!plan_outline(&rules, &(struct plan_inputs){ .tick_ns = NS_PER_MS }, &plan,
			      &error));
	for (size_t i = 0; i < rules.file_entries.count;
	     i += 1 + rules.file_entries.count / MOST_PROBED) {
		const struct prefix *prefix = &rules.file_entries.items[i].prefix;

		for (uint128 outside = 0; outside <= 1; outside++) {
			require_found(&rules, &plan, prefix->family,
				      prefix_first(prefix) - outside);
			require_found(&rules, &plan, prefix->family, prefix_last(prefix) + outside);
		}
	}
	return 0;
}
