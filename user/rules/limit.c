// The keys of a limit.
#include <strings.h>

#include "rules/reader.h"

enum { DEFAULT_MIN_BURST_BYTES = 64 * 1024, MAX_REFILL_YEARS = 10 };

static const unsigned source_lengths[FAMILY_COUNT] = { 32, 64 };
static const unsigned network_lengths[FAMILY_COUNT] = { 24, 48 };

static bool is_other_word_for_source(const char *text)
{
	static const char *const words[] = { "ip", "client", "address", "src", "source-ip" };

	for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
		if (strcasecmp(text, words[i]) == 0)
			return true;
	return false;
}

static int read_per_item(struct reader *reader, const struct node *item, struct limit *limit)
{
	static const struct word words[] = {
		{ "source", PER_SOURCE },	    { "network", PER_NETWORK },
		{ "destination", PER_DESTINATION }, { "port", PER_PORT },
		{ "source-port", PER_SOURCE_PORT },
	};

	if (is_text_key(item))
		return read_text_key(reader, item, limit);
	if (is_other_word_for_source(item->text))
		return fail_at(reader->error, &item->place,
			       "write 'per: source' for a bucket for each client's address");
	if (strcasecmp(item->text, "zone") == 0)
		return fail_at(reader->error, &item->place,
			       "give each zone a route of its own, with 'zone:' and a limit");

	struct choices choices = { .typed = read_text(reader, item, "source") };

	if (!choices.typed)
		return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
		if (strcasecmp(words[i].word, item->text) == 0) {
			limit->per |= words[i].meaning;
			return 0;
		}
		choices_add(&choices, words[i].word);
	}
	text_keys_offer(&choices);
	return fail_choice(reader, item, &choices);
}

static int read_per(struct reader *reader, struct node *value, void *target)
{
	struct limit *limit = target;

	if (!node_item_count(value))
		return fail_at(reader->error, &value->place,
			       "per needs a value like source; for one shared budget, remove it");
	for (size_t i = 0; i < node_item_count(value); i++)
		if (read_per_item(reader, node_item(value, i), limit))
			return -1;
	if ((limit->per & PER_SOURCE) && (limit->per & PER_NETWORK))
		return fail_at(reader->error, &value->place,
			       "a source is within its network; keep one, or write two limits");
	return 0;
}

static int read_length(struct reader *reader, const struct node *value, enum family family,
		       unsigned *length)
{
	unsigned long number = 0;

	if (read_number(reader, value, 1, family_bits(family), &number))
		return -1;
	*length = (unsigned)number;
	return 0;
}

static int read_v4_length(struct reader *reader, struct node *value, void *target)
{
	return read_length(reader, value, FAMILY_V4, target);
}

static int read_v6_length(struct reader *reader, struct node *value, void *target)
{
	return read_length(reader, value, FAMILY_V6, target);
}

static int read_prefix_lengths(struct reader *reader, struct node *value, void *target)
{
	static const struct key keys[] = {
		{ "v4", read_v4_length, FAMILY_V4 * sizeof(unsigned) },
		{ "v6", read_v6_length, FAMILY_V6 * sizeof(unsigned) },
		{ 0 },
	};

	return read_section(reader, value, "prefix", keys, target);
}

const struct key limit_keys[] = {
	{ "rate", read_rate, offsetof(struct limit, rate) },
	{ "burst", read_amount, offsetof(struct limit, burst) },
	{ "per", read_per, 0 },
	{ "prefix", read_prefix_lengths, offsetof(struct limit, prefix_length) },
	{ "algorithm", read_algorithm, offsetof(struct limit, algorithm) },
	{ "warm-up", read_warm_up, offsetof(struct limit, warm_up_ns) },
	{ "queue", read_queue, offsetof(struct limit, queue_ns) },
	{ "concurrent", read_concurrent, offsetof(struct limit, rate) },
	{ "except", read_later, 0 },
	{ "ban", read_ban, offsetof(struct limit, ban) },
	{ "scope", read_scope, offsetof(struct limit, scope) },
	{ "refuse", read_refusal, offsetof(struct limit, refusal) },
	{ "dry-run", read_boolean, offsetof(struct limit, dry_run) },
	{ 0 },
};

struct amount default_burst(const struct rate *rate)
{
	uint64_t whole = rate->amount.millionths / MILLIONTHS;
	uint64_t least = rate->amount.unit == UNIT_BYTES ? DEFAULT_MIN_BURST_BYTES : 1;

	return (struct amount){ rate->amount.unit, (whole > least ? whole : least) * MILLIONTHS };
}

struct amount queue_burst(const struct rate *rate)
{
	return (struct amount){ rate->amount.unit, MILLIONTHS };
}

static int settle_burst(struct reader *reader, struct limit *limit)
{
	const struct node *node = node_get(limit->node, "burst");
	const struct amount *rate = &limit->rate.amount;
	struct amount *burst = &limit->burst;

	if (!node) {
		*burst = limit->queue_ns ? queue_burst(&limit->rate) : default_burst(&limit->rate);
		return 0;
	}
	if (burst->unit == UNIT_NONE && rate->unit == UNIT_BYTES)
		return fail_at(
			reader->error, &node->place,
			"a byte rate's burst needs a unit; write it like 64 KiB or 800 kbit");
	if (burst->unit != UNIT_NONE && burst->unit != rate->unit)
		return fail_at(reader->error, &node->place,
			       "the rate is in %s, so write the burst in %s too",
			       unit_name(rate->unit), unit_name(rate->unit));
	burst->unit = rate->unit;
	if (burst->unit == UNIT_BYTES)
		burst->millionths -= burst->millionths % MILLIONTHS;
	if (rate->millionths && (!burst->millionths || burst->millionths % MILLIONTHS))
		return fail_at(
			reader->error, &node->place,
			"a burst is a whole number, at least 1; to refuse everything, write a "
			"rate of 0");
	if (rate->millionths &&
	    (uint128)burst->millionths * limit->rate.period_ns / rate->millionths >
		    (uint128)MAX_REFILL_YEARS * 366 * NS_PER_DAY)
		return fail_at(reader->error, &node->place,
			       "this burst would take over %d years to refill; lower it",
			       MAX_REFILL_YEARS);
	return 0;
}

static int settle_prefix(struct reader *reader, struct limit *limit)
{
	const struct node *node = node_get(limit->node, "prefix");

	if (!(limit->per & (PER_SOURCE | PER_NETWORK)))
		return node && !(limit->per & PER_DESTINATION)
			       ? fail_at(reader->error, &node->place,
					 "prefix sizes the addresses in per; add 'per: "
					 "destination' "
					 "for the networks that packets go to, or 'per: source' "
					 "for "
					 "those that they come from")
			       : 0;
	for (int family = 0; family < FAMILY_COUNT; family++)
		if (!limit->prefix_length[family])
			limit->prefix_length[family] =
				(limit->per & PER_SOURCE ? source_lengths
							 : network_lengths)[family];
	return 0;
}

static int read_limit(struct reader *reader, const struct node *name, struct node *value,
		      struct limit *limit)
{
	*limit = (struct limit){ .name = name->text, .node = value };
	if (++reader->limit_count > MAX_LIMITS)
		return fail_at(reader->error, &name->place,
			       "one limit too many; the most in all is %d", MAX_LIMITS);
	if (value->kind != NODE_MAP)
		return fail_at(reader->error, &name->place,
			       "a limit is a name and its keys; write it like "
			       "'each-client: {per: source, rate: 100 packets/s}'");
	if (read_section(reader, value, "a limit", limit_keys, limit))
		return -1;
	if (!node_get(value, "rate") && !node_get(value, "concurrent"))
		return fail_at(reader->error, &name->place,
			       "limit '%s' has no rate; add one like 'rate: 100 packets/s'",
			       limit->name);
	if (settle_algorithm(reader, limit) || settle_burst(reader, limit) ||
	    settle_prefix(reader, limit) || settle_scope(reader, limit))
		return -1;
	return settle_exceptions(reader, limit);
}

// weir's own reasons share the keys of `reasons` in reports with the names of limits.
static bool is_reserved(const char *name, bool is_top_level)
{
	for (enum service_reason reason = 0; reason < SERVICE_REASON_COUNT; reason++)
		if (strcasecmp(name, service_reason_name(reason)) == 0)
			return true;
	for (enum fixed_counter counter = 0; is_top_level && counter < FIXED_COUNTER_COUNT;
	     counter++)
		if (fixed_counter_row(counter)->kind == KIND_REFUSED &&
		    strcasecmp(name, fixed_counter_row(counter)->name) == 0)
			return true;
	return is_top_level && strcasecmp(name, STRAY_BUDGET_NAME) == 0;
}

static int check_not_reserved(struct reader *reader, const struct node *map, bool is_top_level)
{
	for (size_t i = 0; i < map->count; i += 2)
		if (is_reserved(map->children[i]->text, is_top_level))
			return fail_at(
				reader->error, &map->children[i]->place,
				"reports use '%s' for a reason of their own; rename the limit",
				map->children[i]->text);
	return 0;
}

static int read_limits(struct reader *reader, struct node *map, struct limits *limits, size_t max,
		       size_t max_bulkheads)
{
	if (check_names(reader, map, "limit", max) ||
	    check_not_reserved(reader, map, limits == &reader->rules->limits))
		return -1;
	limits->count = map->count / 2;
	limits->items = arena_allocate(&reader->rules->arena, limits->count, sizeof(struct limit));
	for (size_t i = 0; i < limits->count; i++)
		if (read_limit(reader, map->children[2 * i], map->children[2 * i + 1],
			       &limits->items[i]))
			return -1;

	size_t bulkheads = 0;

	vector_for_each(limit, limits)
		if (limit->algorithm == ALGORITHM_CONCURRENT && ++bulkheads > max_bulkheads)
			return fail_at(reader->error, &limit->node->place,
				       "one concurrent limit too many; the most here is %zu",
				       max_bulkheads);
	return 0;
}

int read_service_limits(struct reader *reader, struct node *value, void *target)
{
	return read_limits(reader, value, target, MAX_SERVICE_LIMITS, MAX_SERVICE_CONNLIMITS);
}

int read_top_limits(struct reader *reader, struct node *value, void *target)
{
	struct limits *limits = target;

	if (read_limits(reader, value, limits, MAX_TOP_LIMITS, MAX_TOP_CONNLIMITS))
		return -1;
	vector_for_each(limit, limits)
		if (check_limit_counts(reader, NULL, limit))
			return -1;
	return 0;
}
