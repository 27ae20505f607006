// Compiles allow, deny and proxies into one tree for each family.
#include <sys/param.h>

#include "plan/stages.h"

// Among equal prefixes the kindest listing comes first, and is the one that counts.
static int compare_entries(const void *a, const void *b)
{
	const struct list_entry *first = a, *second = b;
	int order = prefix_compare(&first->prefix, &second->prefix);

	return order ? order : THREE_WAY(second->listing, first->listing);
}

static uint32_t add_family(const struct list_entries *entries, enum family family,
			   struct forest *forest)
{
	struct prefix_sweep sweep = { 0 };

	vector_for_each(entry, entries) {
		if (entry->prefix.family != family ||
		    (entry > entries->items && !prefix_compare(&entry[-1].prefix, &entry->prefix)))
			continue;

		bool inside_allowed = prefix_sweep_reach(&sweep, &entry->prefix) == LISTING_ALLOW;

		prefix_sweep_add(&sweep, &entry->prefix,
				 inside_allowed && entry->listing == LISTING_PROXY
					 ? LISTING_ALLOW
					 : entry->listing);
	}
	return prefix_sweep_finish(&sweep, forest, FIELD_SOURCE_HIGH);
}

void plan_lists(const struct rules *rules, struct plan *plan)
{
	CLEANUP(free_pointed_to) struct list_entries entries = { 0 };
	struct settings *settings = &plan->settings;

	vector_for_each(entry, &rules->inline_entries)
		*vector_append(&entries) = *entry;
	vector_for_each(entry, &rules->file_entries)
		*vector_append(&entries) = *entry;
	vector_sort(&entries, compare_entries);
	settings->has_lists = entries.count > 0;
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		uint32_t root = add_family(&entries, family, &plan->forest);

		settings->list_root[family] = root;
		settings->list_depth = MAX(settings->list_depth, forest_depth(&plan->forest, root));
	}
}

// Where bans nest, the one that ends last holds.
void plan_manual_bans(const json_t *overrides, struct plan *plan)
{
	CLEANUP(free_pointed_to) struct manual_bans bans = { 0 };
	struct settings *settings = &plan->settings;

	overrides_list_bans(overrides, &bans);
	settings->has_manual_bans = bans.count > 0;
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		struct prefix_sweep sweep = { 0 };

		vector_for_each(ban, &bans) {
			if (ban->prefix.family != family)
				continue;

			uint32_t outer = prefix_sweep_reach(&sweep, &ban->prefix);
			uint64_t outer_ends_ns =
				outer ? plan->manual_ban_ends_ns.items[outer - 1] : 0;

			*vector_append(&plan->manual_ban_ends_ns) =
				MAX(ban->ends_ns, outer_ends_ns);
			prefix_sweep_add(&sweep, &ban->prefix,
					 (uint32_t)plan->manual_ban_ends_ns.count);
		}

		uint32_t root = prefix_sweep_finish(&sweep, &plan->forest, FIELD_SOURCE_HIGH);

		settings->manual_ban_root[family] = root;
		settings->list_depth = MAX(settings->list_depth, forest_depth(&plan->forest, root));
	}
}
