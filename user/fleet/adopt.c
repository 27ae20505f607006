#include "fleet/adopt.h"

#include <inttypes.h>
#include <string.h>

#include "base/digest.h"
#include "datapath/store/running.h"
#include "plan/overrides.h"
#include "rules/prefix_set.h"

#define LOCAL_SOURCE "this host's own rules"

// What a revision may do to a local key.
enum say { SAY_NONE, SAY_ADDS_ITEMS, SAY_UNLESS_DRY_RUN };

static const struct {
	const char *key;
	enum say say;
} local_keys[] = {
	{ "interfaces", SAY_NONE },	   { "fleet", SAY_NONE },
	{ "allow", SAY_ADDS_ITEMS },	   { "allow-files", SAY_ADDS_ITEMS },
	{ "dry-run", SAY_UNLESS_DRY_RUN },
};

bool key_is_local(const char *key)
{
	for (size_t i = 0; i < ARRAY_LENGTH(local_keys); i++)
		if (strcasecmp(key, local_keys[i].key) == 0)
			return true;
	return false;
}

char *local_part_of(const struct node *document, const struct overrides *overrides)
{
	CLEANUP(rules_free) struct rules recalled = { 0 };
	const char *text = overrides ? overrides->revision.local_part : NULL;
	struct node *part = node_new(&recalled.arena, NODE_MAP, LOCAL_SOURCE);
	struct error ignored;

	if (text)
		rules_parse_text(&recalled, LOCAL_SOURCE, text, &ignored);
	for (size_t i = 0; i < ARRAY_LENGTH(local_keys); i++)
		node_set(&recalled.arena, part, local_keys[i].key,
			 node_get(text && local_keys[i].say != SAY_NONE ? recalled.document
									: document,
				  local_keys[i].key));
	return document_format(part);
}

static void spare_inline(struct rules *pushed, const struct prefix_set *allowed)
{
	struct node *denied = node_get(pushed->document, "deny");
	struct error ignored;
	struct prefix prefix;

	if (!denied)
		return;

	struct node *kept = node_new(&pushed->arena, NODE_LIST, denied->place.source);

	for (size_t i = 0; i < node_item_count(denied); i++)
		if (prefix_parse(node_item(denied, i)->text, &prefix, &ignored) ||
		    !prefix_set_covers(allowed, &prefix))
			node_append(&pushed->arena, kept, node_item(denied, i));
	node_set(&pushed->arena, pushed->document, "deny", kept);
}

static void spare_listed(struct list_entries *entries, const struct prefix_set *allowed)
{
	size_t kept = 0;

	vector_for_each(entry, entries)
		if (entry->listing != LISTING_DENY || !prefix_set_covers(allowed, &entry->prefix))
			entries->items[kept++] = *entry;
	entries->count = kept;
}

static int read_local_part(const char *text, struct rules *local, struct error *error)
{
	if (rules_parse_text(local, LOCAL_SOURCE, text, error) || rules_read(local, error))
		return -1;
	return rules_read_files(local, "/", error);
}

static struct prefix_set allowed_by(const struct rules *local)
{
	const struct list_entries *lists[] = { &local->inline_entries, &local->file_entries };
	struct prefix_set allowed = { 0 };

	for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
		vector_for_each(entry, lists[i])
			*vector_append(&allowed) = entry->prefix;
	prefix_set_seal(&allowed);
	return allowed;
}

bool local_part_allows(const char *local_part, const struct prefix *address)
{
	CLEANUP(rules_free) struct rules local = { 0 };

	if (read_local_part(local_part, &local, &(struct error){ 0 }))
		return false;

	AUTO_FREE struct prefix_set allowed = allowed_by(&local);

	return prefix_set_covers(&allowed, address);
}

// The longer prefix wins, so a typed `deny` inside what the host allows has to go.
static void spare_allowed(struct rules *rules, const struct rules *local)
{
	AUTO_FREE struct prefix_set allowed = allowed_by(local);

	spare_inline(rules, &allowed);
	spare_listed(&rules->inline_entries, &allowed);
}

static struct node *union_of(struct arena *arena, struct node **lists, size_t count)
{
	struct node *all = node_new(arena, NODE_LIST, LOCAL_SOURCE);
	json_auto_t *texts = json_object();

	for (size_t list = 0; list < count; list++) {
		for (size_t i = 0; i < node_item_count(lists[list]); i++) {
			struct node *item = node_item(lists[list], i);

			if (!json_object_get(texts, item->text))
				node_append(arena, all, item);
			json_object_set_new(texts, item->text, json_true());
		}
	}
	return all;
}

static void add_local_keys(struct rules *pushed, const struct rules *local, enum say say)
{
	for (size_t i = 0; i < ARRAY_LENGTH(local_keys); i++) {
		const char *key = local_keys[i].key;
		struct node *parts[] = { node_get(local->document, key),
					 node_get(pushed->document, key) };
		struct node *value = parts[0];

		if (local_keys[i].say != say || (say == SAY_ADDS_ITEMS && !value))
			continue;
		if (say == SAY_ADDS_ITEMS && parts[1])
			value = union_of(&pushed->arena, parts, ARRAY_LENGTH(parts));
		node_set(&pushed->arena, pushed->document, key, value);
	}
}

int revision_adopt(const struct bundle *bundle, const char *local_part, file_saver *save,
		   struct rules *rules, struct error *error)
{
	CLEANUP(rules_free) struct rules local = { .lent_lists = rules->lent_lists };
	CLEANUP(rules_free) struct rules pushed = { 0 };
	const char *source = arena_format(&rules->arena, "revision %" PRIu64, bundle->id.number);

	if (read_local_part(local_part, &local, error))
		return -1;
	if (!local.fleet.name || strcmp(local.fleet.name, bundle->fleet_name) != 0)
		return fail_invalid(error, "%s is another fleet's; push the rules again", source);
	if (bundle_parse_rules(bundle, &pushed, error))
		return -1;
	add_local_keys(&pushed, &local, SAY_NONE);
	if (rules_read(&pushed, error) || bundle_name_files(bundle, &pushed, save, error))
		return -1;
	add_local_keys(&pushed, &local, SAY_ADDS_ITEMS);
	if (local.dry_run)
		add_local_keys(&pushed, &local, SAY_UNLESS_DRY_RUN);

	AUTO_FREE char *merged = document_format(pushed.document);

	if (rules_parse_text(rules, source, merged, error) || rules_read(rules, error) ||
	    rules_read_files(rules, "/", error))
		return -1;
	spare_allowed(rules, &local);
	return 0;
}

// `weir set` may have taken some of the host's own items out.
static void keep_items_still_in(const struct node *document, const char *key, struct rules *local)
{
	struct node *own = node_get(local->document, key), *running = node_get(document, key);
	struct node *kept = node_new(&local->arena, NODE_LIST, LOCAL_SOURCE);
	json_auto_t *texts = json_object();

	for (size_t i = 0; running && i < node_item_count(running); i++)
		json_object_set_new(texts, node_item(running, i)->text, json_true());
	for (size_t i = 0; own && i < node_item_count(own); i++)
		if (json_object_get(texts, node_item(own, i)->text))
			node_append(&local->arena, kept, node_item(own, i));
	node_set(&local->arena, local->document, key, kept);
}

int revision_spare_allowed(struct rules *rules, const struct overrides *overrides,
			   struct error *error)
{
	CLEANUP(rules_free) struct rules local = { .lent_lists = &rules->list_files };
	const char *text = overrides->revision.local_part;

	if (!text)
		return 0;
	if (rules_parse_text(&local, LOCAL_SOURCE, text, error))
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(local_keys); i++)
		if (local_keys[i].say == SAY_ADDS_ITEMS)
			keep_items_still_in(rules->document, local_keys[i].key, &local);
	if (rules_read(&local, error) || rules_read_files(&local, "/", error))
		return -1;
	spare_allowed(rules, &local);
	return 0;
}

struct revision_note revision_note(struct revision_id id, const char *local_part,
				   struct rules *rules)
{
	AUTO_FREE char *text = document_format(rules->document);

	return (struct revision_note){ id.number, id.stamp_ms,
				       arena_copy_text(&rules->arena, local_part),
				       arena_adopt(&rules->arena, sha256_of_text(text)) };
}

struct revision_id revision_noted(const struct overrides *overrides)
{
	return (struct revision_id){ overrides->revision.number, overrides->revision.stamp_ms };
}

bool revision_is_edited(const struct manifest *manifest)
{
	const char *noted = manifest->overrides.revision.digest;
	AUTO_FREE char *text = noted ? running_rules_text(manifest) : NULL;
	AUTO_FREE char *digest = noted ? sha256_of_text(text) : NULL;

	return noted && strcmp(noted, digest) != 0;
}
