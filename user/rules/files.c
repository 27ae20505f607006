// The files that rules name: lists, the bodies of `busy`, and a fleet's secrets.
#include <libgen.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json.h"
#include "rules/reader.h"
#include "rules/rules.h"

// The lists that spare come first, so that a deny file is judged beside them.
static const struct word list_file_keys[] = {
	{ "allow-files", LISTING_ALLOW },
	{ "proxies-files", LISTING_PROXY },
	{ "deny-files", LISTING_DENY },
	{ 0 },
};

struct list_name {
	struct node *node;
	enum listing listing;
};

NAMED_VECTOR(list_names, struct list_name);

static void add_names(struct list_names *names, struct node *list, enum listing listing)
{
	for (size_t i = 0; list && i < node_item_count(list); i++)
		*vector_append(names) = (struct list_name){ node_item(list, i), listing };
}

static void find_list_names(const struct rules *rules, struct list_names *names)
{
	for (const struct word *key = list_file_keys; key->word; key++)
		add_names(names, node_get(rules->document, key->word), key->meaning);
	vector_for_each(service, &rules->services) {
		add_names(names, service->from_files, LISTING_NONE);
		add_names(names, service->to_files, LISTING_NONE);
	}
}

int check_paths(struct reader *reader, struct node *value, void *target)
{
	(void)target;
	if (node_item_count(value) > MAX_LIST_FILES)
		return fail_at(reader->error, &value->place,
			       "too many files; the most is %d, so join some", MAX_LIST_FILES);
	for (size_t i = 0; i < node_item_count(value); i++)
		if (!read_text(reader, node_item(value, i), "blocklist.netset"))
			return -1;
	return 0;
}

static char *resolve_path(struct rules *rules, const char *rules_path, struct node *name,
			  struct error *error)
{
	AUTO_FREE char *copy = format_text("%s", rules_path);
	AUTO_FREE char *dir = name->text[0] == '/' ? NULL : realpath(dirname(copy), NULL);
	char *path =
		arena_format(&rules->arena, "%s%s%s", dir ? dir : "", dir ? "/" : "", name->text);
	json_auto_t *as_utf8 = json_string(path);

	if (path[0] != '/' || !as_utf8) {
		fail_at(error, &name->place, "cannot name the folder of %s in UTF-8; move the file",
			name->text);
		return NULL;
	}
	name->text = path;
	return path;
}

// The programs send a fallback themselves, in one segment.
static int check_fallbacks(const struct rules *rules, struct error *error)
{
	vector_for_each(name, &rules->fallbacks) {
		struct stat file;

		if (!stat((*name)->text, &file) && file.st_size > MAX_FALLBACK_BYTES)
			return fail_at(
				error, &(*name)->place,
				"%s has %lld bytes, and the answer to a refused request holds "
				"at most %d; shorten it",
				(*name)->text, (long long)file.st_size, MAX_FALLBACK_BYTES);
	}
	return 0;
}

int rules_check_busy_bodies(struct rules *rules, const char *rules_path, struct error *error)
{
	vector_for_each(name, &rules->busy_bodies) {
		const char *path = resolve_path(rules, rules_path, *name, error);
		size_t bytes;
		AUTO_FREE char *body =
			path ? file_read(path, MAX_BUSY_BODY_BYTES, &bytes, error) : NULL;

		if (!body)
			return path ? fail_at(error, &(*name)->place, "%s", error->text) : -1;
	}
	return check_fallbacks(rules, error);
}

int rules_place_fleet_files(struct rules *rules, const char *rules_path, struct error *error)
{
	struct node *names[] = { rules->fleet.password_file, rules->fleet.ca_file };

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (names[i] && !resolve_path(rules, rules_path, names[i], error))
			return -1;
	return 0;
}

int rules_name_lists(struct rules *rules, const char *rules_path, struct error *error)
{
	AUTO_FREE struct list_names names = { 0 };

	list_files_free(&rules->list_files);
	find_list_names(rules, &names);
	vector_for_each(name, &names) {
		if (!resolve_path(rules, rules_path, name->node, error))
			return -1;

		struct list_file *file =
			list_files_add(&rules->list_files, name->listing, name->node->text);

		file->name = file->name ? file->name : name->node;
	}
	return 0;
}

int rules_name_files(struct rules *rules, const char *rules_path, struct error *error)
{
	if (rules_check_busy_bodies(rules, rules_path, error) ||
	    rules_place_fleet_files(rules, rules_path, error) ||
	    rules_name_lists(rules, rules_path, error))
		return -1;
	return document_check_size(rules->document, error);
}

// Returns an earlier file with the very same entries, as files pinned by layouts 3 and 4 have.
static const struct list_file *twin_of(const struct list_files *files, const struct list_file *file)
{
	for (const struct list_file *earlier = files->items;
	     !file->content.modified_s && earlier < file; earlier++)
		if (earlier->listing == file->listing &&
		    earlier->content.digest == file->content.digest &&
		    earlier->content.entries.count == file->content.entries.count)
			return earlier;
	return NULL;
}

void rules_join_lists(struct rules *rules)
{
	struct list_entries all = { .capacity = 1 };

	vector_for_each(file, &rules->list_files)
		all.capacity += twin_of(&rules->list_files, file) ? 0 : file->content.entries.count;
	all.items = allocate_zeroed(all.capacity, sizeof(*all.items));
	vector_for_each(file, &rules->list_files) {
		const struct list_file *twin = twin_of(&rules->list_files, file);
		struct list_content *content = &file->content;
		struct list_entries own = content->entries;

		content->entries =
			twin ? twin->content.entries
			     : (struct list_entries){ all.items + all.count, own.count, 0 };
		if (!twin && own.count) {
			memcpy(content->entries.items, own.items, own.count * sizeof(*own.items));
			all.count += own.count;
		}
		if (own.capacity)
			free(own.items);
		if (content->problem)
			content->problem = arena_copy_text(&rules->arena, content->problem);
	}
	if (rules->file_entries.capacity)
		free(rules->file_entries.items);
	rules->file_entries = all;
	rules->file_entries_digest = 0;
	rules_lift_shut_outs(rules);
}

static struct list_allowance rules_list_allowance(const struct rules *rules)
{
	return (struct list_allowance){ MAX_LIST_ENTRIES - rules->inline_entries.count,
					MAX_ALL_LIST_FILES_BYTES };
}

int rules_read_files(struct rules *rules, const char *rules_path, struct error *error)
{
	struct list_allowance allowance = rules_list_allowance(rules);

	if (rules_name_files(rules, rules_path, error))
		return -1;
	vector_for_each(file, &rules->list_files) {
		const struct list_file *lent =
			rules->lent_lists
				? list_files_find(rules->lent_lists, file->listing, file->path)
				: NULL;

		if (lent)
			file->content = list_content_borrow(&lent->content);
		else if (list_file_read(file, &allowance, error))
			return -1;
	}
	rules_join_lists(rules);
	return 0;
}

int rules_read_edited_lists(struct rules *rules, struct error *error)
{
	struct list_allowance allowance = rules_list_allowance(rules);
	AUTO_FREE struct list_names names = { 0 };

	find_list_names(rules, &names);
	vector_for_each(name, &names) {
		if (strcmp(name->node->place.source, rules->edit_source) != 0)
			continue;
		if (!resolve_path(rules, ".", name->node, error))
			return -1;

		struct list_file *file =
			list_files_add(&rules->list_files, name->listing, name->node->text);

		if (file->name)
			continue;
		file->name = name->node;
		if (list_file_read(file, &allowance, error))
			return -1;
	}
	return document_check_size(rules->document, error);
}

const struct list_file *rules_service_list(const struct rules *rules, struct node *names,
					   size_t index)
{
	return names && index < node_item_count(names)
		       ? list_files_find(&rules->list_files, LISTING_NONE,
					 node_item(names, index)->text)
		       : NULL;
}

void rules_list_file_names(const struct rules *rules, struct file_names *names)
{
	AUTO_FREE struct list_names lists = { 0 };

	vector_for_each(name, &rules->busy_bodies)
		*vector_append(names) = *name;
	find_list_names(rules, &lists);
	vector_for_each(name, &lists)
		*vector_append(names) = name->node;
}

bool key_names_files(const char *key)
{
	static const char *const of_services[] = { "services", "from-files", "to-files" };

	for (const struct word *list = list_file_keys; list->word; list++)
		if (strcasecmp(key, list->word) == 0)
			return true;
	for (size_t i = 0; i < ARRAY_LENGTH(of_services); i++)
		if (strcasecmp(key, of_services[i]) == 0)
			return true;
	return false;
}
