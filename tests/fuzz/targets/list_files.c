// A list file, and the tree that is made of it.
#include "../fuzz.h"
#include "plan/stages.h"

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

	prefix_to_fields(&address, &packet, FIELD_SOURCE_HIGH);
	REQUIRE(forest_look_up(&plan->forest, plan->settings.list_root[address.family], &packet) ==
		(is_listed(rules, &address) ? LISTING_DENY : LISTING_NONE));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	CLEANUP(plan_free) struct plan plan = { .rules = &rules };
	AUTO_FREE char *yaml = format_text("deny-files: %s", fuzz_file(data, bytes));
	struct error error;

	REQUIRE(rules_parse_text(&rules, "rules", yaml, &error) == 0);
	if (rules_read_files(&rules, "/", &error)) {
		REQUIRE(error.located);
		require_clear(&error);
		return 0;
	}
	plan_lists(NULL, &plan);
	vector_for_each(entry, &rules.file_entries) {
		for (uint128 outside = 0; outside <= 1; outside++) {
			require_found(&rules, &plan, entry->prefix.family,
				      prefix_first(&entry->prefix) - outside);
			require_found(&rules, &plan, entry->prefix.family,
				      prefix_last(&entry->prefix) + outside);
		}
	}
	return 0;
}
