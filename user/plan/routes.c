#include "plan/routes.h"

#include <string.h>

#include "plan/words.h"

struct route_path {
	const struct service *route;
	const struct path_pattern *path;
};

struct router {
	struct plan *plan;
	struct protocol_plan *protocol;
	uint32_t number;
	VECTOR(struct route_path) patterns;
};

// Returns the first block of a new set, which has the patterns of `like` unless that is null.
static uint32_t add_set(struct router *router, const uint32_t *like)
{
	struct plan *plan = router->plan;
	uint32_t first = (uint32_t)plan->pattern_blocks.count;

	for (uint32_t i = 0; i < router->protocol->set_blocks; i++) {
		vector_append(&plan->pattern_blocks);
		if (like)
			plan->pattern_blocks.items[first + i] =
				plan->pattern_blocks.items[*like + i];
	}
	return first;
}

static void add_to_set(struct router *router, uint32_t set, size_t pattern)
{
	router->plan->pattern_blocks.items[set + pattern / BLOCK_PATTERNS]
		.word[pattern % BLOCK_PATTERNS / 64] |= 1ULL << pattern % 64;
}

// The texts that a pattern takes in a dimension. With none, it takes any.
static struct texts texts_of(const struct route_path *pattern, unsigned dimension)
{
	if (dimension < DIMENSION_FIRST_SEGMENT)
		return dimension == DIMENSION_METHOD ? pattern->route->route.methods
						     : pattern->route->route.hosts;

	const struct path_segment *segment =
		&pattern->path->segments[dimension - DIMENSION_FIRST_SEGMENT];
	bool is_literal =
		dimension - DIMENSION_FIRST_SEGMENT < pattern->path->count && !segment->is_param;

	return (struct texts){ (const char **)&segment->text, is_literal, 0 };
}

static void add_text(struct router *router, unsigned dimension, const char *text, size_t pattern)
{
	uint64_t hash = plan_hash_text(router->plan, text);
	uint32_t meaning = plan_word_meaning(router->plan, dimension, router->number, hash);

	if (!meaning) {
		meaning = 1 + add_set(router, &router->protocol->open_patterns[dimension]);
		plan_add_word(router->plan, dimension, router->number, hash, meaning);
	}
	add_to_set(router, meaning - 1, pattern);
	router->protocol->dimensions |= 1U << dimension;
}

static void add_dimension(struct router *router, unsigned dimension)
{
	uint32_t open = router->protocol->open_patterns[dimension] = add_set(router, NULL);

	for (size_t i = 0; i < router->patterns.count; i++)
		if (!texts_of(&router->patterns.items[i], dimension).count)
			add_to_set(router, open, i);
	for (size_t i = 0; i < router->patterns.count; i++) {
		struct texts texts = texts_of(&router->patterns.items[i], dimension);

		vector_for_each(text, &texts) {
			add_text(router, dimension, *text, i);
			// A server does the work of a GET for a HEAD.
			if (dimension == DIMENSION_METHOD && strcmp(*text, "get") == 0)
				add_text(router, dimension, "head", i);
		}
	}
}

static void add_depths(struct router *router)
{
	struct protocol_plan *protocol = router->protocol;

	for (size_t depth = 0; depth < ARRAY_LENGTH(protocol->depth_patterns); depth++) {
		protocol->depth_patterns[depth] = add_set(router, NULL);
		for (size_t i = 0; i < router->patterns.count; i++) {
			const struct path_pattern *path = router->patterns.items[i].path;

			if (depth == path->count || (depth > path->count && path->takes_rest))
				add_to_set(router, protocol->depth_patterns[depth], i);
		}
	}
	protocol->dimensions |= 1U << DIMENSION_DEPTH;
}

static uint8_t value_of_param(const struct service *service, const char *name)
{
	vector_for_each(key, &service->named_values)
		if (key->kind == TEXT_PARAM && strcmp(key->name, name) == 0)
			return key->value;
	return 0;
}

static void add_pattern(struct router *router, const struct service *route,
			const struct path_pattern *path)
{
	struct route_pattern *compiled = vector_append(&router->plan->route_patterns);
	size_t params = 0;

	*vector_append(&router->patterns) = (struct route_path){ route, path };
	compiled->service = plan_row_of(router->plan, route);
	for (uint8_t i = 0; i < path->count && params < MAX_ROUTE_PARAMS; i++) {
		const struct path_segment *segment = &path->segments[i];
		uint8_t value =
			segment->is_param ? value_of_param(route->parent, segment->text) : 0;

		compiled->params[params].value = value;
		compiled->params[params].segment = i;
		params += value > 0;
	}
}

void plan_routes(struct plan *plan, const struct service *service, uint32_t number,
		 struct protocol_plan *protocol)
{
	static const struct path_pattern any_path = { .takes_rest = true };
	struct router router = { plan, protocol, number, { 0 } };

	protocol->first_pattern = (uint32_t)plan->route_patterns.count;
	for (const struct service *route = service + 1; route <= service + service->route_count;
	     route++) {
		vector_for_each(path, &route->route.paths)
			add_pattern(&router, route, path);
		if (!route->route.paths.count)
			add_pattern(&router, route, &any_path);
	}
	protocol->set_blocks =
		(uint32_t)(router.patterns.count + BLOCK_PATTERNS - 1) / BLOCK_PATTERNS;
	protocol->all_patterns = add_set(&router, NULL);
	for (size_t i = 0; i < router.patterns.count; i++)
		add_to_set(&router, protocol->all_patterns, i);
	for (unsigned dimension = 0; dimension < DIMENSION_DEPTH; dimension++)
		add_dimension(&router, dimension);
	add_depths(&router);
	free(router.patterns.items);
}
