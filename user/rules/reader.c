#include "rules/reader.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/hash.h"
#include "base/text.h"

// Returns null if there is none.
static const struct key *find_key(const struct key *keys, const char *name)
{
	for (; keys->name; keys++)
		if (strcasecmp(keys->name, name) == 0)
			return keys;
	return NULL;
}

bool key_is_only_a_limits(const char *name)
{
	return find_key(limit_keys, name) && !find_key(service_keys, name);
}

// For a key that is misplaced rather than mistyped. Returns null for any other.
static const char *where_it_belongs(const char *name, const struct key *keys)
{
	static const char *const match_words[] = { "port", "ports", "proto" };

	for (size_t i = 0; keys == service_keys && i < ARRAY_LENGTH(match_words); i++)
		if (strcasecmp(name, match_words[i]) == 0)
			return "in the match, like 'match: tcp/80'";
	if (keys != top_keys && keys != service_keys && keys != route_keys && keys != limit_keys)
		return NULL;
	if (keys == route_keys && strcasecmp(name, "match") == 0)
		return "in a service; a route matches by path, method and host, or by zone and "
		       "type";
	if (keys == route_keys && key_is_only_a_limits(name))
		return "in a named limit, like 'limits: {total: {rate: 100 requests/s}}'";
	if (key_is_only_a_limits(name))
		return "in a named limit, like 'limits: {each-client: {per: source, rate: 100 "
		       "packets/s}}'";
	if (find_key(service_keys, name))
		return "in a service";
	if (find_key(route_keys, name))
		return "in a route, like 'routes: {login: {method: POST, path: /login}}'";
	return find_key(top_keys, name) ? "at the top level" : NULL;
}

static int fail_unknown_key(struct reader *reader, const struct node *key, const char *what,
			    const struct key *keys)
{
	struct choices choices = { .typed = key->text };
	const char *place = where_it_belongs(key->text, keys);

	if (strchr(key->text, ':'))
		return fail_at(reader->error, &key->place,
			       "'%.60s' is not a key; put a space after the colon", key->text);
	if (place)
		return fail_at(reader->error, &key->place, "'%s' belongs %s", key->text, place);
	for (; keys->name; keys++)
		choices_add(&choices, keys->name);
	return fail_at(reader->error, &key->place, "'%.60s' is not a key of %s; %s", key->text,
		       what, choices_advice(&choices));
}

int read_section(struct reader *reader, struct node *map, const char *what, const struct key *keys,
		 void *section)
{
	// In braces, the comma of 1,000 ends a value and starts a key.
	for (size_t i = 2; map->kind == NODE_MAP && i < map->count; i += 2)
		if (isdigit((unsigned char)map->children[i]->text[0]) &&
		    node_is_empty(map->children[i + 1]))
			return fail_at(reader->error, &map->children[i]->place,
				       "a comma ends a value here; write numbers like 1000 or 1.5, "
				       "and lists like [80, 443]");
	if (map->kind != NODE_MAP)
		return fail_at(reader->error, &map->place,
			       "expected the keys of %s here, like '%s: ...'", what, keys->name);
	for (size_t i = 0; i < map->count; i += 2) {
		struct node *name = map->children[i], *value = map->children[i + 1];
		const struct key *key = find_key(keys, name->text);

		if (!key)
			return fail_unknown_key(reader, name, what, keys);
		for (size_t earlier = 0; earlier < i; earlier += 2)
			if (strcasecmp(map->children[earlier]->text, key->name) == 0)
				return fail_at(reader->error, &name->place,
					       "'%s' is given twice; keep one", key->name);
		if (key->read(reader, value, (char *)section + key->offset))
			return -1;
	}
	return 0;
}

bool name_fold(const char *name, char folded[MAX_NAME_LENGTH + 1])
{
	size_t length = 0, start = 0; // of the route's own name, once there has been a dot

	for (; name[length] && length < MAX_NAME_LENGTH; length++) {
		unsigned char c = (unsigned char)name[length];

		if (c == '.' && length && !start)
			start = length + 1;
		else if (!isalnum(c) && c != '_' && (c != '-' || length == start))
			return false;
		folded[length] = (char)tolower(c);
	}
	folded[length] = '\0';
	return length > start && !name[length];
}

int check_name(struct reader *reader, const struct node *name, const char *what)
{
	char folded[MAX_NAME_LENGTH + 1];

	if (name_fold(name->text, folded) && !strchr(folded, '.'))
		return 0;
	return fail_at(reader->error, &name->place,
		       "'%.70s' cannot name a %s; use up to %d letters, digits, - and _",
		       name->text, what, MAX_NAME_LENGTH);
}

int check_names(struct reader *reader, const struct node *map, const char *what, size_t max)
{
	CLEANUP(hash_index_free) struct hash_index seen = { 0 };

	if (map->kind != NODE_MAP)
		return fail_at(reader->error, &map->place,
			       "expected each %s under a name of your choice, like 'main: {...}'",
			       what);
	for (size_t i = 0; i < map->count; i += 2) {
		const struct node *name = map->children[i];
		char folded[MAX_NAME_LENGTH + 1];

		if (i / 2 >= max)
			return fail_at(reader->error, &name->place,
				       "one %s too many; the most here is %zu", what, max);
		if (check_name(reader, name, what))
			return -1;
		name_fold(name->text, folded);
		hash_index_set(&seen, hash_text(0, folded), 0);
		if (seen.count <= i / 2)
			return fail_at(reader->error, &name->place,
				       "a second %s is named '%s'; rename one", what, name->text);
	}
	return 0;
}

const char *read_text(struct reader *reader, const struct node *value, const char *example)
{
	if (value->kind == NODE_SCALAR && value->text[0])
		return value->text;
	fail_at(reader->error, &value->place, "expected one value here, like %s", example);
	return NULL;
}

int fail_choice(struct reader *reader, const struct node *value, struct choices *choices)
{
	return fail_at(reader->error, &value->place, "'%.60s' does not belong here; %s",
		       choices->typed, choices_advice(choices));
}

int read_word(struct reader *reader, const struct node *value, const struct word *words,
	      unsigned *meaning)
{
	struct choices choices = { .typed = read_text(reader, value, words->word) };

	if (!choices.typed)
		return -1;
	for (; words->word; words++) {
		if (strcasecmp(words->word, choices.typed) == 0) {
			*meaning = words->meaning;
			return 0;
		}
		choices_add(&choices, words->word);
	}
	return fail_choice(reader, value, &choices);
}

int read_number(struct reader *reader, const struct node *value, unsigned long min,
		unsigned long max, unsigned long *number)
{
	struct amount amount;

	if (amount_parse(value->text, &amount, reader->error) || amount.unit != UNIT_NONE ||
	    amount.millionths % MILLIONTHS || amount.millionths / MILLIONTHS < min ||
	    amount.millionths / MILLIONTHS > max)
		return fail_at(reader->error, &value->place,
			       "expected a whole number from %lu to %lu here", min, max);
	*number = amount.millionths / MILLIONTHS;
	return 0;
}

void *read_items(struct reader *reader, struct node *list, value_reader *read_item,
		 size_t item_bytes, size_t *count)
{
	*count = node_item_count(list);

	char *items = arena_allocate(&reader->rules->arena, *count, item_bytes);

	if (!*count) {
		fail_at(reader->error, &list->place,
			"this list is empty; fill it or remove its key");
		return NULL;
	}
	for (size_t i = 0; i < *count; i++)
		if (read_item(reader, node_item(list, i), items + i * item_bytes))
			return NULL;
	return items;
}

int fail_here(struct reader *reader, const struct node *node)
{
	return fail_at(reader->error, &node->place, "%s", reader->error->text);
}

int read_later(struct reader *reader, struct node *value, void *target)
{
	(void)reader, (void)value, (void)target;
	return 0;
}

int read_boolean(struct reader *reader, struct node *value, void *target)
{
	static const struct word words[] = {
		{ "true", 1 }, { "false", 0 }, { "yes", 1 }, { "no", 0 },
		{ "on", 1 },   { "off", 0 },   { 0 },
	};
	unsigned meaning = 0;

	if (read_word(reader, value, words, &meaning))
		return -1;
	*(bool *)target = meaning;
	return 0;
}

int read_rate(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "100 packets/s"))
		return -1;
	return rate_parse(value->text, target, reader->error) ? fail_here(reader, value) : 0;
}

int read_amount(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "200 or 64 KiB"))
		return -1;
	return amount_parse(value->text, target, reader->error) ? fail_here(reader, value) : 0;
}

int read_prefix(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "192.0.2.0/24, or \"2001:db8::\" in quotes"))
		return -1;
	return prefix_parse(value->text, target, reader->error) ? fail_here(reader, value) : 0;
}

int read_port_range(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "53 or 27000-27100"))
		return -1;
	return port_range_parse(value->text, target, reader->error) ? fail_here(reader, value) : 0;
}

int read_duration(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "500ms or 10s"))
		return -1;
	return duration_parse(value->text, target, reader->error) ? fail_here(reader, value) : 0;
}

int read_duration_within(struct reader *reader, struct node *value, uint64_t min_ns,
			 uint64_t max_ns, const char *range, uint64_t *duration_ns)
{
	if (read_duration(reader, value, duration_ns))
		return -1;
	if (*duration_ns < min_ns || *duration_ns > max_ns)
		return fail_at(reader->error, &value->place,
			       "'%s' is out of range; write a duration %s", value->text, range);
	return 0;
}

int read_ratio(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "50%"))
		return -1;
	return ratio_parse(value->text, target, reader->error) ? fail_here(reader, value) : 0;
}
