// The values of a request that limits count by: how `per` names them, and their numbers.
#include <string.h>
#include <strings.h>

#include "rules/http_texts.h"

enum { MAX_NAMED_VALUES = VALUE_COUNT - FIRST_NAMED_VALUE };

static const struct {
	const char *word;
	const char *example_name; // null if it takes no name
	uint8_t value;		  // of one that takes none
} kinds[] = {
	[TEXT_PATH] = { "path", NULL, VALUE_PATH },   [TEXT_HOST] = { "host", NULL, VALUE_HOST },
	[TEXT_PARAM] = { "param", "id", 0 },	      [TEXT_QUERY] = { "query", "user", 0 },
	[TEXT_HEADER] = { "header", "X-User-Id", 0 }, [TEXT_COOKIE] = { "cookie", "session", 0 },
	[TEXT_NAME] = { "name", NULL, VALUE_NAME },   [TEXT_TYPE] = { "type", NULL, VALUE_TYPE },
};

void text_keys_offer(struct choices *choices)
{
	for (size_t kind = 0; kind < ARRAY_LENGTH(kinds); kind++)
		choices_add(choices, kinds[kind].word);
}

// Returns the number of kinds if the text starts with the word of none.
static size_t kind_of(const char *text)
{
	size_t length = strcspn(text, " \t:="), kind = 0;

	while (kind < ARRAY_LENGTH(kinds) && (strlen(kinds[kind].word) != length ||
					      strncasecmp(kinds[kind].word, text, length) != 0))
		kind++;
	return kind;
}

bool is_text_key(const struct node *item)
{
	// `header: X` is a slip that deserves its cure.
	const struct node *start = item->kind == NODE_MAP && item->count ? item->children[0] : item;

	return kind_of(start->text) < ARRAY_LENGTH(kinds);
}

static const struct text_key *find_key(const struct text_keys *keys, const struct text_key *wanted)
{
	vector_for_each(key, keys)
		if (key->kind == wanted->kind && (!key->name || !strcmp(key->name, wanted->name)))
			return key;
	return NULL;
}

static int parse_key(struct reader *reader, const struct node *item, struct text_key *key)
{
	bool is_map = item->kind == NODE_MAP;
	const char *text = is_map ? item->children[0]->text : item->text;
	enum text_kind kind = (enum text_kind)kind_of(text);
	const char *rest = text + strlen(kinds[kind].word), *name = rest + strspn(rest, " \t");
	const char *example = kinds[kind].example_name;

	*key = (struct text_key){ kind, .value = kinds[kind].value };
	if (is_map || (example ? name == rest || !*name : *name != '\0'))
		return fail_at(reader->error, &item->place, "write this like 'per: %s%s%s'",
			       kinds[kind].word, example ? " " : "", example ? example : "");
	if (!example)
		return 0;
	key->name = read_value_name(reader, item, kind, name);
	if (!key->name)
		return -1;
	if (kind == TEXT_HEADER && strcmp(key->name, "host") == 0)
		*key = (struct text_key){ TEXT_HOST, .value = VALUE_HOST };
	else if (kind == TEXT_HEADER && header_other_role(key->name))
		return fail_at(reader->error, &item->place, "the header %s %s", name,
			       header_other_role(key->name));
	return 0;
}

int read_text_key(struct reader *reader, const struct node *item, struct limit *limit)
{
	struct text_key key;

	if (parse_key(reader, item, &key))
		return -1;
	if (find_key(&limit->texts, &key))
		return fail_at(reader->error, &item->place, "'%.60s' is given twice; keep one",
			       item->text);
	if (limit->texts.count == MAX_KEY_VALUES)
		return fail_at(reader->error, &item->place,
			       "a limit counts by at most %d values of a request; remove one",
			       MAX_KEY_VALUES);
	*arena_append(&reader->rules->arena, &limit->texts) = key;
	limit->per |= PER_TEXT;
	return 0;
}

static int number_key(struct reader *reader, struct service *service, const struct node *per,
		      struct text_key *key)
{
	struct text_keys *named = &service->named_values;
	const struct text_key *known = find_key(named, key);

	if (key->kind == TEXT_HEADER && service->client_header &&
	    strcmp(key->name, service->client_header) == 0)
		return fail_at(reader->error, &per->place,
			       "the header %s names the client; write 'per: source', and list who "
			       "may set it under proxies",
			       key->name);
	if (!known && named->count == MAX_NAMED_VALUES)
		return fail_at(reader->error, &per->place,
			       "service '%s' and its routes count by over %d different params, "
			       "query members, headers and cookies; use fewer names",
			       service->name, MAX_NAMED_VALUES);
	key->value = known ? known->value : (uint8_t)(FIRST_NAMED_VALUE + named->count);
	if (!known)
		*arena_append(&reader->rules->arena, named) = *key;
	return 0;
}

static size_t count_paths_with(const struct service *route, const char *param)
{
	size_t count = 0;

	vector_for_each(path, &route->route.paths)
		count += path_has_param(path, param);
	return count;
}

static int check_param(struct reader *reader, const struct service *owner, const struct node *per,
		       const char *param)
{
	size_t count = count_paths_with(owner, param);

	if (owner->parent && (!count || count < owner->route.paths.count))
		return fail_at(reader->error, &per->place,
			       "route '%s' needs :%.60s in each of its paths to count by it; write "
			       "them like /product/:%.60s",
			       owner->name, param, param);
	for (size_t i = 1; !count && i <= owner->route_count; i++)
		count = count_paths_with(owner + i, param);
	if (count)
		return 0;
	return fail_at(reader->error, &per->place,
		       "no route of service '%s' has :%.60s in its path; add one with a path like "
		       "/product/:%.60s",
		       owner->name, param, param);
}

static int check_param_count(struct reader *reader, const struct service *route)
{
	vector_for_each(path, &route->route.paths) {
		size_t count = 0;

		vector_for_each(key, &route->parent->named_values)
			count += key->kind == TEXT_PARAM && path_has_param(path, key->name);
		if (count > MAX_ROUTE_PARAMS)
			return fail_at(reader->error, &node_get(route->node, "path")->place,
				       "limits count by over %d params of this path; count by "
				       "fewer, or by the path",
				       MAX_ROUTE_PARAMS);
	}
	return 0;
}

int settle_text_keys(struct reader *reader, struct service *service)
{
	for (struct service *owner = service; owner <= service + service->route_count; owner++) {
		vector_for_each(limit, &owner->limits) {
			const struct node *per = node_get(limit->node, "per");

			vector_for_each(key, &limit->texts)
				if (key->name && (number_key(reader, service, per, key) ||
						  (key->kind == TEXT_PARAM &&
						   check_param(reader, owner, per, key->name))))
					return -1;
		}
	}
	for (size_t i = 1; i <= service->route_count; i++)
		if (check_param_count(reader, service + i))
			return -1;
	return 0;
}
