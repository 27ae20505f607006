// Reads blocklists as feeds publish them: an address or prefix a line, with # and ; comments.
#include <ctype.h>
#include <libgen.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "rules/reader.h"

static const struct word list_file_keys[] = {
	{ "allow-files", LISTING_ALLOW },
	{ "deny-files", LISTING_DENY },
	{ 0 },
};

// Ends the line before any comment, and returns the start of the next.
static char *cut_line(char *c)
{
	for (; *c && *c != '\r' && *c != '\n'; c++)
		if (*c == '#' || *c == ';')
			*c = '\0';

	char *next = c + (*c != '\0') + (c[0] == '\r' && c[1] == '\n');

	*c = '\0';
	return next;
}

// A download that stops one digit short turns 203.0.113.0/24 into a quarter of all addresses.
static bool has_lost_a_digit(const char *last_line, const struct prefix *prefix)
{
	AUTO_FREE char *address_text = format_text("%.*s", (int)strcspn(last_line, "/"), last_line);
	struct prefix address;
	struct error ignored;

	return prefix->length > 0 && prefix->length * 10U <= family_bits(prefix->family) &&
	       prefix_parse(address_text, &address, &ignored) == 0 &&
	       prefix_first(&address) != prefix_first(prefix);
}

static int read_line(struct rules *rules, char *line, bool is_unfinished, struct place place,
		     enum listing listing, struct error *error)
{
	struct list_entry entry = { .listing = (uint8_t)listing };
	size_t indent = 0;

	while (isspace((unsigned char)line[indent]))
		indent++;
	if (!line[indent])
		return 0;
	place.column = (uint32_t)indent + 1;
	if (prefix_parse(line + indent, &entry.prefix, error))
		return fail_at(error, &place, "%s (one to a line, with comments after # or ;)",
			       error->text);
	if (is_unfinished && has_lost_a_digit(line + indent, &entry.prefix))
		return fail_at(error, &place,
			       "the file seems cut off in '%.60s'; fetch it again, or end the line "
			       "if so wide a prefix is meant",
			       line + indent);
	if (rules->inline_entries.count + rules->file_entries.count >= MAX_LIST_ENTRIES)
		return fail_at(error, &place, "one entry too many; the most in all lists is %d",
			       MAX_LIST_ENTRIES);
	*vector_append(&rules->file_entries) = entry;
	return 0;
}

static int read_list_file(struct rules *rules, const struct node *name, const char *path,
			  enum listing listing, size_t *total_bytes, struct error *error)
{
	struct place place = { .source = path, .line = 1, .column = 1 };
	size_t bytes;
	AUTO_FREE char *text = file_read(path, MAX_LIST_FILE_BYTES, &bytes, error);

	if (!text)
		return fail_at(error, &name->place, "%s", error->text);
	*total_bytes += bytes;
	if (*total_bytes > MAX_ALL_LIST_FILES_BYTES)
		return fail_at(error, &name->place,
			       "the list files come to more than %d MiB with this one; shorten "
			       "them, or name fewer",
			       MAX_ALL_LIST_FILES_BYTES >> 20);
	if (strlen(text) != bytes)
		return fail_at(error, &place,
			       "this is not UTF-8 text; unpack it if it is compressed, or save it "
			       "as UTF-8 if it is UTF-16");
	for (char *line = text, *next; *line; line = next, place.line++) {
		// Feeds that were joined with cat have a byte-order mark at each seam.
		if (*line == BYTE_ORDER_MARK[0] &&
		    strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
			line += strlen(BYTE_ORDER_MARK);
		next = cut_line(line);

		bool is_unfinished = !*next && line + strlen(line) == next;

		if (read_line(rules, line, is_unfinished, place, listing, error))
			return -1;
	}
	return 0;
}

static char *resolve_path(struct rules *rules, const char *rules_path, struct node *name,
			  struct error *error)
{
	AUTO_FREE char *copy = format_text("%s", rules_path);
	AUTO_FREE char *folder = name->text[0] == '/' ? NULL : realpath(dirname(copy), NULL);
	char *path = arena_adopt(&rules->arena, format_text("%s%s%s", folder ? folder : "",
							    folder ? "/" : "", name->text));
	json_auto_t *as_utf8 = json_string(path);

	if (path[0] != '/' || !as_utf8) {
		fail_at(error, &name->place, "cannot name the folder of %s in UTF-8; move the file",
			name->text);
		return NULL;
	}
	name->text = path;
	return path;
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
	return 0;
}

int rules_place_fleet_files(struct rules *rules, const char *rules_path, struct error *error)
{
	struct node *names[] = { rules->fleet.password_file, rules->fleet.ca_file };

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (names[i] && !resolve_path(rules, rules_path, names[i], error))
			return -1;
	return 0;
}

int rules_read_files(struct rules *rules, const char *rules_path, struct error *error)
{
	size_t total_bytes = 0;

	if (rules_check_busy_bodies(rules, rules_path, error) ||
	    rules_place_fleet_files(rules, rules_path, error))
		return -1;
	if (rules->file_entries.capacity)
		free(rules->file_entries.items);
	rules->file_entries = (struct list_entries){ 0 };
	rules->file_entries_digest = 0;
	for (const struct word *key = list_file_keys; key->word; key++) {
		struct node *names = node_get(rules->document, key->word);

		for (size_t i = 0; names && i < node_item_count(names); i++) {
			struct node *name = node_item(names, i);
			const char *path = resolve_path(rules, rules_path, name, error);

			if (!path ||
			    read_list_file(rules, name, path, key->meaning, &total_bytes, error))
				return -1;
		}
	}
	return document_check_size(rules->document, error);
}

int rules_take_files(struct rules *rules, const char *rules_path, struct rules *reader,
		     struct error *error)
{
	for (const struct word *key = list_file_keys; key->word; key++) {
		struct node *names = node_get(rules->document, key->word);
		struct node *read = node_get(reader->document, key->word);
		size_t count = names ? node_item_count(names) : 0;
		bool is_same = count == (read ? node_item_count(read) : 0);

		for (size_t i = 0; is_same && i < count; i++) {
			const char *path =
				resolve_path(rules, rules_path, node_item(names, i), error);

			if (!path)
				return -1;
			is_same = strcmp(path, node_item(read, i)->text) == 0;
		}
		if (!is_same)
			return fail(error,
				    "another command changed %s while the lists were being read; "
				    "run this one again",
				    key->word);
	}
	rules->file_entries = reader->file_entries;
	reader->file_entries = (struct list_entries){ 0 };
	return document_check_size(rules->document, error);
}

void rules_list_file_names(const struct rules *rules, struct file_names *names)
{
	vector_for_each(name, &rules->busy_bodies)
		*vector_append(names) = *name;
	for (const struct word *key = list_file_keys; key->word; key++) {
		struct node *list = node_get(rules->document, key->word);

		for (size_t i = 0; list && i < node_item_count(list); i++)
			*vector_append(names) = node_item(list, i);
	}
}

bool key_names_files(const char *key)
{
	for (const struct word *list = list_file_keys; list->word; list++)
		if (strcasecmp(key, list->word) == 0)
			return true;
	return false;
}
