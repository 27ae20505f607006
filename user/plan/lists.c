#include "plan/lists.h"

#include <sys/param.h>

#include "plan/port_tables.h"
#include "weir/state.h"

// An IPv4 prefix this long or longer is worth a bit for each of its addresses.
enum {
	SHORTEST_FILTERED_V4 = 29,
	FILTER_BITS_PER_HOST = 16,
	MIN_FILTER_BITS = 4096,
	MAX_FILTER_BITS = 1 << 23
};

// Stands for an entry of a deny file, which yields to any other entry around it.
#define LISTING_FILED_DENY LISTING_NONE

// Among equal prefixes the first is the one that counts.
static uint32_t add_family(const struct list_entries *entries, enum family family,
			   struct forest *forest)
{
	struct prefix_sweep sweep = { 0 };

	vector_for_each(entry, entries) {
		if (entry->prefix.family != family ||
		    (entry > entries->items && !prefix_compare(&entry[-1].prefix, &entry->prefix)))
			continue;

		enum listing outer = prefix_sweep_reach(&sweep, &entry->prefix);

		if (entry->listing != LISTING_FILED_DENY)
			prefix_sweep_add(&sweep, &entry->prefix,
					 outer == LISTING_ALLOW && entry->listing == LISTING_PROXY
						 ? LISTING_ALLOW
						 : entry->listing);
		else if (outer == LISTING_NONE)
			prefix_sweep_add(&sweep, &entry->prefix, LISTING_DENY);
	}
	return prefix_sweep_finish(&sweep, forest, FIELD_SOURCE_HIGH);
}

// Sorts the entries. Returns the depth of the deeper tree.
static uint32_t add_trees(struct list_entries *entries, struct forest *forest,
			  uint32_t roots[FAMILY_COUNT])
{
	uint32_t depth = 0;

	list_entries_sort(entries);
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		roots[family] = add_family(entries, family, forest);
		depth = MAX(depth, forest_depth(forest, roots[family]));
	}
	return depth;
}

// Most entries of a long list are single hosts, and a tree of them outgrows the processor's cache.
// The programs have a filter of those, and a tree of only the rest, for which this is 0.
static uint64_t hosts_in(const struct prefix *prefix)
{
	if (prefix->family == FAMILY_V6)
		return prefix->length >= 64;
	return prefix->length >= SHORTEST_FILTERED_V4 ? 1ULL << (32 - prefix->length) : 0;
}

static void add_if_network(struct list_entries *networks, const struct prefix *prefix)
{
	if (!hosts_in(prefix))
		*vector_append(networks) = (struct list_entry){ *prefix, LISTING_DENY };
}

// Without a list of whom to spare, a denied network could be anyone's.
static bool lifts_denied_networks(const struct rules *rules)
{
	return rules_lack_list(rules, LISTING_ALLOW) || rules_lack_list(rules, LISTING_PROXY);
}

static void gather_entries(const struct rules *rules, struct list_entries *entries)
{
	const struct list_entries *lists[] = { &rules->inline_entries, &rules->file_entries };
	bool lifts_networks = lifts_denied_networks(rules);

	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++) {
		vector_for_each(entry, lists[i]) {
			bool denies = entry->listing == LISTING_DENY;
			bool is_filed = lists[i] == &rules->file_entries;

			if (entry->listing == LISTING_NONE ||
			    (denies && lifts_networks && hosts_in(&entry->prefix) != 1))
				continue;
			*vector_append(entries) =
				(struct list_entry){ entry->prefix, denies && is_filed
									    ? LISTING_FILED_DENY
									    : entry->listing };
		}
	}
}

static void make_list_trees(struct plan *plan)
{
	AUTO_FREE struct list_entries networks = { 0 };
	AUTO_FREE struct list_entries entries = { 0 };
	struct list_summary *lists = &plan->lists;

	gather_entries(plan->rules, &entries);
	vector_for_each(entry, &entries) {
		lists->hosts += hosts_in(&entry->prefix);
		add_if_network(&networks, &entry->prefix);
	}
	lists->list_depth = add_trees(&entries, &plan->forest, lists->list_root);
	if (networks.count)
		lists->network_depth = add_trees(&networks, &plan->forest, lists->network_root);
	lists->network_depth = MAX(lists->network_depth, networks.count > 0);
	plan_keep_port_tables(plan);
	lists->node_count = (uint32_t)plan->forest.nodes.count;
	lists->slot_count = (uint32_t)plan->forest.slots.count;
}

// Raised when trees are built in a new way, so that the old ones are not inherited.
enum { TREE_FORM = 3 };

static void inherit_list_trees(struct plan *plan, const struct list_tables *previous)
{
	plan->lists = previous->summary;
	plan->forest.inherited.nodes.items = previous->nodes;
	plan->forest.inherited.nodes.count = previous->summary.node_count;
	plan->forest.inherited.slots.items = previous->slots;
	plan->forest.inherited.slots.count = previous->summary.slot_count;
}

// Which of the services' files an entry is in matters too.
static uint64_t digest_files(const struct rules *rules)
{
	uint64_t digest = HASH_ITEMS(0, rules->file_entries);

	vector_for_each(file, &rules->list_files)
		if (file->listing == LISTING_NONE)
			digest = hash_bytes(digest, &file->content.digest, sizeof(digest));
	return digest;
}

// The entries of services' files are the classifier's.
static bool lists_anyone(const struct rules *rules)
{
	vector_for_each(entry, &rules->file_entries)
		if (entry->listing != LISTING_NONE)
			return true;
	return rules->inline_entries.count > 0;
}

static bool has_allow_list(const struct rules *rules)
{
	vector_for_each(entry, &rules->inline_entries)
		if (entry->listing == LISTING_ALLOW)
			return true;
	vector_for_each(file, &rules->list_files)
		if (file->listing == LISTING_ALLOW)
			return true;
	return false;
}

void plan_lists(const struct list_tables *previous, struct plan *plan)
{
	const struct rules *rules = plan->rules;
	struct list_summary *lists = &plan->lists;
	struct settings *settings = &plan->settings;

	lists->files_digest =
		rules->file_entries_digest ? rules->file_entries_digest : digest_files(rules);

	uint64_t form =
		2 * TREE_FORM + lifts_denied_networks(rules) + plan_port_tables_digest(rules);

	lists->digest = HASH_ITEMS(lists->files_digest + form, rules->inline_entries);
	if (previous && previous->nodes && previous->summary.digest == lists->digest)
		inherit_list_trees(plan, previous);
	else
		make_list_trees(plan);
	settings->lists_networks = lists->network_depth > 0;
	settings->has_allow_list = has_allow_list(rules);
	plan_note_depth(plan, MAX(lists->list_depth, lists->network_depth));
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		settings->list_root[family] = lists->list_root[family];
		settings->network_root[family] = lists->network_root[family];
	}
}

// A host that its rules cut off from Redis could never be told to take them back.
void plan_redis(const struct overrides *overrides, struct plan *plan)
{
	AUTO_FREE struct list_entries entries = { 0 };
	struct list_entry entry = { .listing = LISTING_ALLOW };
	struct settings *settings = &plan->settings;

	if (!plan->fleet || !overrides)
		return;
	vector_for_each(address, &overrides->redis_addresses)
		if (!prefix_parse(*address, &entry.prefix, &(struct error){ 0 }))
			*vector_append(&entries) = entry;
	if (!entries.count)
		return;
	plan_note_depth(plan, add_trees(&entries, &plan->forest, settings->redis_root));
	settings->redis_port = plan->fleet->redis.port;
}

void plan_host_filter(struct plan *plan)
{
	struct settings *settings = &plan->settings;
	uint64_t hosts = plan->lists.hosts, bits = MIN_FILTER_BITS;

	if (!lists_anyone(plan->rules))
		return;
	while (bits < hosts * FILTER_BITS_PER_HOST && bits < MAX_FILTER_BITS)
		bits *= 2;
	settings->host_filter_multiplier = hash_mix(settings->flow_salt + 1) | 1;
	settings->host_filter_shift = 64 - (uint32_t)__builtin_ctzll(bits);
}

static void add_to_filter(const struct prefix *prefix, const struct settings *settings,
			  uint64_t *filter)
{
	uint64_t first = (uint64_t)(prefix_first(prefix) >> 64);

	for (uint64_t i = 0; i < hosts_in(prefix); i++) {
		uint64_t bit = host_filter_bit(first + (i << 32), settings->host_filter_multiplier,
					       settings->host_filter_shift);

		filter[bit / 64] |= 1ULL << bit % 64;
	}
}

void plan_host_filter_bits(struct plan *plan)
{
	if (!plan->settings.host_filter_shift)
		return;
	plan->host_filter.count = (1ULL << (64 - plan->settings.host_filter_shift)) / 64;

	uint64_t *filter = plan->host_filter.items =
		allocate_zeroed(plan->host_filter.count, sizeof(*filter));

	vector_for_each(entry, &plan->rules->inline_entries)
		add_to_filter(&entry->prefix, &plan->settings, filter);
	vector_for_each(entry, &plan->rules->file_entries)
		if (entry->listing != LISTING_NONE)
			add_to_filter(&entry->prefix, &plan->settings, filter);
}
