// The top level of the rules.
#include "rules/rules.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "rules/reader.h"

enum {
	MIN_CAPACITY = 4,
	DEFAULT_STRAY_PER_SECOND = 1000,
	DEFAULT_ANSWERS_PER_SECOND = 1000,
	DEFAULT_ESSENTIAL_PER_SECOND = 10000
};

static int read_interfaces(struct reader *reader, struct node *value, void *target)
{
	struct rules *rules = target;

	if (node_item_count(value) > MAX_INTERFACES)
		return fail_at(reader->error, &value->place, "too many interfaces; the most is %d",
			       MAX_INTERFACES);
	rules->interfaces.items = (const char **)read_items(
		reader, value, read_interface, sizeof(const char *), &rules->interfaces.count);
	if (!rules->interfaces.items)
		return -1;
	for (size_t i = 0; i < rules->interfaces.count; i++)
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strcmp(rules->interfaces.items[earlier], rules->interfaces.items[i]) ==
			    0)
				return fail_at(reader->error, &node_item(value, i)->place,
					       "%s is listed twice; keep one",
					       rules->interfaces.items[i]);
	return 0;
}

static bool looks_like_a_file(const char *text)
{
	const char *ending = strrchr(text, '.');

	return ending && isalpha((unsigned char)ending[1]) && !isdigit((unsigned char)text[0]);
}

static int read_list(struct reader *reader, struct node *list, enum listing listing)
{
	for (size_t i = 0; i < node_item_count(list); i++) {
		struct list_entry *entry = vector_append(&reader->rules->inline_entries);

		entry->listing = (uint8_t)listing;
		if (!read_prefix(reader, node_item(list, i), &entry->prefix))
			continue;
		if (looks_like_a_file(node_item(list, i)->text))
			fail_at(reader->error, &node_item(list, i)->place,
				"'%.60s' is not an address or prefix; names are not looked up, and "
				"a list file goes under %s-files",
				node_item(list, i)->text, listing_key(listing));
		return -1;
	}
	return 0;
}

static int read_allow(struct reader *reader, struct node *value, void *target)
{
	(void)target;
	return read_list(reader, value, LISTING_ALLOW);
}

static int read_deny(struct reader *reader, struct node *value, void *target)
{
	(void)target;
	return read_list(reader, value, LISTING_DENY);
}

static int read_proxies(struct reader *reader, struct node *value, void *target)
{
	(void)target;
	return read_list(reader, value, LISTING_PROXY);
}

static int read_capacity(struct reader *reader, struct node *value, void *target)
{
	unsigned long slots = 0;

	if (read_number(reader, value, MIN_CAPACITY, MAX_CAPACITY, &slots))
		return -1;
	*(uint32_t *)target = (uint32_t)slots;
	return 0;
}

static int read_packet_rate(struct reader *reader, struct node *value, void *target)
{
	if (read_rate(reader, value, target))
		return -1;
	if (((struct rate *)target)->amount.unit != UNIT_PACKETS)
		return fail_at(reader->error, &value->place,
			       "this budget counts packets; write it like 1000 packets/s");
	return 0;
}

const struct key top_keys[] = {
	{ "interfaces", read_interfaces, 0 },
	{ "services", read_services, 0 },
	{ "limits", read_top_limits, offsetof(struct rules, limits) },
	{ "system", read_system, offsetof(struct rules, system) },
	{ "fleet", read_fleet, offsetof(struct rules, fleet) },
	{ "allow", read_allow, 0 },
	{ "deny", read_deny, 0 },
	{ "proxies", read_proxies, 0 },
	{ "allow-files", check_paths, 0 },
	{ "deny-files", check_paths, 0 },
	{ "proxies-files", check_paths, 0 },
	{ "dry-run", read_boolean, offsetof(struct rules, dry_run) },
	{ "challenge", read_boolean, offsetof(struct rules, challenges) },
	{ "capacity", read_capacity, offsetof(struct rules, capacity) },
	{ "stray", read_packet_rate, offsetof(struct rules, stray_rate) },
	{ "essential", read_packet_rate, offsetof(struct rules, essential_rate) },
	{ "answers", read_packet_rate, offsetof(struct rules, answer_rate) },
	{ 0 },
};

static struct rate packets_per_second(uint64_t packets)
{
	return (struct rate){ { UNIT_PACKETS, packets * MILLIONTHS }, NS_PER_SECOND };
}

static bool has_inbound_service(const struct rules *rules)
{
	vector_for_each(service, &rules->services)
		if (service->direction == DIRECTION_IN)
			return true;
	return false;
}

int rules_read(struct rules *rules, struct error *error)
{
	struct reader reader = { .rules = rules, .error = error };

	rules->challenges = true;
	rules->capacity = DEFAULT_CAPACITY;
	rules->stray_rate = packets_per_second(DEFAULT_STRAY_PER_SECOND);
	rules->answer_rate = packets_per_second(DEFAULT_ANSWERS_PER_SECOND);
	rules->essential_rate = packets_per_second(DEFAULT_ESSENTIAL_PER_SECOND);
	if (!node_is_empty(rules->document) &&
	    read_section(&reader, rules->document, "a rules file", top_keys, rules))
		return -1;
	rules->sets_stray = node_get(rules->document, "stray");
	rules->sets_essential = node_get(rules->document, "essential");

	vector_for_each(service, &rules->services)
		if (check_origins(&reader, service))
			return -1;
	if (rules->system.node && !has_inbound_service(rules))
		return fail_at(error, &rules->system.node->place,
			       "system protection sheds only the inbound services that are named "
			       "here; add one");

	if (reader.first_fleet_scope && !rules->fleet.node)
		return fail_at(error, &reader.first_fleet_scope->place,
			       "there is no fleet to share this budget; add 'fleet: {redis: "
			       "\"redis://HOST:6379\", name: edge}' at the top level");

	// A file that was cut short while it was saved must not lift every limit.
	// A member of a fleet may leave its rules to what is pushed.
	size_t idle_keys = node_get(rules->document, "interfaces") != NULL;

	if (rules->document->count / 2 == idle_keys)
		return fail_at(error, &rules->document->place,
			       "there are no rules here; add services, limits or deny, or write "
			       "'services: {}' to only count packets");
	return 0;
}

int rules_parse_file(struct rules *rules, const char *path, struct error *error)
{
	size_t bytes;
	AUTO_FREE char *text = file_read(path, DOCUMENT_MAX_BYTES, &bytes, error);

	if (text)
		rules->document = document_parse(&rules->arena, path, true, text, bytes, error);
	return rules->document ? 0 : -1;
}

int rules_parse_text(struct rules *rules, const char *source, const char *text, struct error *error)
{
	rules->document = document_parse(&rules->arena, source, false, text, strlen(text), error);
	return rules->document ? 0 : -1;
}

bool rules_allow_all_of(const struct rules *rules, const struct prefix *prefix)
{
	const struct list_entries *lists[] = { &rules->inline_entries, &rules->file_entries };
	int longest[LISTING_ALLOW + 1] = { -1, -1, -1, -1 };

	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		vector_for_each(entry, lists[i])
			if ((lists[i] == &rules->inline_entries ||
			     entry->listing == LISTING_ALLOW) &&
			    entry->prefix.length > longest[entry->listing] &&
			    (prefix_contains(&entry->prefix, prefix) ||
			     (entry->listing == LISTING_DENY &&
			      prefix_contains(prefix, &entry->prefix))))
				longest[entry->listing] = entry->prefix.length;
	return longest[LISTING_ALLOW] >= 0 && longest[LISTING_ALLOW] >= longest[LISTING_DENY];
}

void rules_free(struct rules *rules)
{
	free(rules->inline_entries.items);
	list_files_free(&rules->list_files);
	if (rules->file_entries.capacity)
		free(rules->file_entries.items);
	free((void *)rules->busy_bodies.items);
	arena_free(&rules->arena);
	*rules = (struct rules){ 0 };
}
