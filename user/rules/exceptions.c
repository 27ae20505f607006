// The `except` key of a limit: values of its `per` with a rate or count of their own.
#include <string.h>

#include "base/json.h"
#include "rules/http_texts.h"

static int compare_texts(const struct texts *first, const struct texts *second)
{
	int order = THREE_WAY(first->count, second->count);

	for (size_t i = 0; !order && i < first->count; i++)
		order = strcmp(first->items[i], second->items[i]);
	return order;
}

static int compare_exceptions(const void *a, const void *b)
{
	const struct exception *first = a, *second = b;
	int order = prefix_compare(&first->prefix, &second->prefix);

	order = order ? order : compare_texts(&first->texts, &second->texts);
	return order ? order : THREE_WAY(first->ports.first, second->ports.first);
}

// Decides from the first key which part of `per` the exceptions are values of.
static int choose_field(struct reader *reader, struct limit *limit, const struct node *key)
{
	bool is_address = strpbrk(key->text, ".:");
	bool of_source = limit->per & (is_address ? PER_SOURCE | PER_NETWORK : PER_SOURCE_PORT);
	bool of_destination = limit->per & (is_address ? PER_DESTINATION : PER_PORT);

	if (limit->texts.count > 1)
		return fail_at(reader->error, &key->place,
			       "'%.60s' could be any of the request's values in per; keep one of "
			       "them, or give the exception a route of its own",
			       key->text);
	if (limit->texts.count)
		return 0;
	if (of_source && of_destination)
		return fail_at(reader->error, &key->place,
			       "'%.60s' could be the source's or the destination's; keep one of "
			       "them in per",
			       key->text);
	if (!of_source && !of_destination)
		return fail_at(reader->error, &key->place,
			       "'%.60s' is not a value of this limit's per; add 'per: %s'",
			       key->text, is_address ? "source" : "port");
	if (is_address)
		limit->except_field = of_source ? FIELD_SOURCE_HIGH : FIELD_DESTINATION_HIGH;
	else
		limit->except_field = of_source ? FIELD_SOURCE_PORT : FIELD_DESTINATION_PORT;
	return 0;
}

bool limit_excepts_ports(const struct limit *limit)
{
	return limit->except_field >= FIELD_SOURCE_PORT;
}

static int read_excepted(struct reader *reader, const struct limit *limit, struct node *key,
			 struct exception *exception)
{
	if (!limit->texts.count)
		return limit_excepts_ports(limit) ? read_port_range(reader, key, &exception->ports)
						  : read_prefix(reader, key, &exception->prefix);
	if (limit->per != PER_TEXT &&
	    !prefix_parse(key->text, &(struct prefix){ 0 }, reader->error))
		return fail_at(reader->error, &key->place,
			       "with a request's value in per, exceptions are values of that, and "
			       "'%.60s' is an address; list it under allow, or write two limits",
			       key->text);
	return read_value_texts(reader, key, limit->texts.items[0].kind, &exception->texts);
}

static int read_exception(struct reader *reader, const struct limit *limit, struct node *key,
			  struct node *value, struct exception *exception)
{
	bool is_concurrent = limit->algorithm == ALGORITHM_CONCURRENT;

	exception->key = key;
	exception->rate.amount.unit = limit->rate.amount.unit;
	if (read_excepted(reader, limit, key, exception) ||
	    (is_concurrent ? read_concurrent : read_rate)(reader, value, &exception->rate))
		return -1;
	if (exception->rate.amount.unit != limit->rate.amount.unit)
		return fail_at(reader->error, &value->place,
			       "the limit counts %s, so its exceptions must too",
			       unit_name(limit->rate.amount.unit));
	return is_concurrent ? 0 : check_rate_suits(reader, limit, &exception->rate, value);
}

// The same rate in different words is one more; what matters is only that the count is no less.
static int count_rates(struct reader *reader, const struct node *map)
{
	json_auto_t *rates = json_object();

	for (size_t i = 1; i < map->count; i += 2)
		json_object_set_new(rates, map->children[i]->text, json_true());
	reader->limit_count += json_object_size(rates);
	if (reader->limit_count <= MAX_LIMITS)
		return 0;
	return fail_at(reader->error, &map->place,
		       "each different rate here counts as a limit, and the most in all is %d; use "
		       "fewer rates",
		       MAX_LIMITS);
}

static const char *excepted_name(const struct limit *limit)
{
	if (limit->texts.count)
		return "value";
	return limit_excepts_ports(limit) ? "port" : "addresses";
}

int settle_exceptions(struct reader *reader, struct limit *limit)
{
	struct node *map = node_get(limit->node, "except");

	if (!map || (map->kind == NODE_MAP && !map->count))
		return 0;
	if (map->kind != NODE_MAP)
		return fail_at(reader->error, &map->place,
			       "write each exception with its own rate, like {198.51.100.7: 500 "
			       "packets/s}");
	if (choose_field(reader, limit, map->children[0]))
		return -1;

	size_t count = limit->exceptions.count = map->count / 2;
	struct exception *items = limit->exceptions.items =
		arena_allocate(&reader->rules->arena, count, sizeof(*items));

	for (size_t i = 0; i < count; i++)
		if (read_exception(reader, limit, map->children[2 * i], map->children[2 * i + 1],
				   &items[i]))
			return -1;
	qsort(items, count, sizeof(*items), compare_exceptions);
	for (size_t i = 1; i < count; i++)
		if (limit_excepts_ports(limit) ? items[i].ports.first <= items[i - 1].ports.last
					       : !compare_exceptions(&items[i - 1], &items[i]))
			return fail_at(reader->error, &items[i].key->place,
				       "'%.60s' and '%.60s' name the same %s; keep one",
				       items[i].key->text, items[i - 1].key->text,
				       excepted_name(limit));
	return count_rates(reader, map);
}
