// The keys of a route, and whether each of a service's routes can be reached.
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/hash.h"
#include "rules/dns_texts.h"
#include "rules/http_texts.h"

enum { MAX_PATTERNS = BLOCK_PATTERNS * MAX_PATTERN_BLOCKS, MAX_ROUTE_TYPES = 64 };

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int read_texts(struct reader *reader, struct node *value, value_reader *read_item,
		      struct texts *texts)
{
	texts->items =
		(const char **)read_items(reader, value, read_item, sizeof(char *), &texts->count);
	if (!texts->items)
		return -1;
	texts->capacity = texts->count;
	qsort((void *)texts->items, texts->count, sizeof(char *), compare_texts);
	return 0;
}

static int read_methods(struct reader *reader, struct node *value, void *target)
{
	return read_texts(reader, value, read_method, target);
}

static int read_hosts(struct reader *reader, struct node *value, void *target)
{
	return read_texts(reader, value, read_host, target);
}

static int read_zones(struct reader *reader, struct node *value, void *target)
{
	return read_texts(reader, value, read_dns_name, target);
}

static int read_types(struct reader *reader, struct node *value, void *target)
{
	if (node_item_count(value) > MAX_ROUTE_TYPES)
		return fail_at(reader->error, &value->place,
			       "a route has at most %d types; give the others a route above it",
			       MAX_ROUTE_TYPES);
	if (value->kind != NODE_LIST && node_is_empty(value))
		return fail_at(reader->error, &value->place,
			       "type needs a value like ANY; write the type 'NULL' in quotes");
	return read_texts(reader, value, read_dns_type, target);
}

static int fail_too_many_zones(struct reader *reader, const struct place *place)
{
	return fail_at(reader->error, place,
		       "a service's routes have at most %d zones in all; name one that is above "
		       "several",
		       MAX_PATTERNS);
}

static int fail_too_many_paths(struct reader *reader, const struct place *place)
{
	return fail_at(reader->error, place,
		       "a service's routes have at most %d paths in all; join some with :name or *",
		       MAX_PATTERNS);
}

static int read_paths(struct reader *reader, struct node *value, void *target)
{
	struct route_match *match = target;

	if (node_item_count(value) > MAX_PATTERNS)
		return fail_too_many_paths(reader, &value->place);
	match->paths.items = read_items(reader, value, read_path_pattern,
					sizeof(struct path_pattern), &match->paths.count);
	return match->paths.items ? 0 : -1;
}

const struct key route_keys[] = {
	{ "path", read_paths, offsetof(struct service, route) },
	{ "method", read_methods, offsetof(struct service, route.methods) },
	{ "host", read_hosts, offsetof(struct service, route.hosts) },
	{ "zone", read_zones, offsetof(struct service, route.zones) },
	{ "type", read_types, offsetof(struct service, route.types) },
	WORK_KEYS,
	{ 0 },
};

// SERVICE.NAME must lead to one thing.
static int check_route_name(struct reader *reader, const struct service *parent,
			    const struct node *name)
{
	if (strlen(parent->name) + 1 + strlen(name->text) > MAX_NAME_LENGTH)
		return fail_at(reader->error, &name->place,
			       "'%s.%s' is over %d characters; shorten the route's name or the "
			       "service's",
			       parent->name, name->text, MAX_NAME_LENGTH);
	if (strcasecmp(name->text, "breaker") == 0 ||
	    node_get(node_get(parent->node, "limits"), name->text))
		return fail_at(reader->error, &name->place,
			       "'%s.%s' names the service's %s too; rename the route", parent->name,
			       name->text, strcasecmp(name->text, "breaker") ? "limit" : "breaker");
	return 0;
}

static int read_route(struct reader *reader, struct service *parent, const struct node *name,
		      struct node *value, struct service *route)
{
	if (check_route_name(reader, parent, name))
		return -1;
	*route = (struct service){
		.name = arena_format(&reader->rules->arena, "%s.%s", parent->name, name->text),
		.node = value,
		.place = name->place,
		.direction = parent->direction,
		.priority = parent->priority,
		.ignores_calls = parent->ignores_calls,
		.protocol = parent->protocol,
		.client_header = parent->client_header,
		.parent = parent,
	};
	if (read_section(reader, value, "a route", route_keys, route) ||
	    settle_service(reader, route))
		return -1;
	if (!route->refusal.action && parent->refusal.action != REFUSE_DIVERT)
		route->refusal = parent->refusal;
	route->dry_run |= parent->dry_run;
	parent->has_observed_route |= route->observe || route->breaker.node;
	return 0;
}

static bool has_text(const struct texts *texts, const char *wanted)
{
	return bsearch((const void *)&wanted, (const void *)texts->items, texts->count,
		       sizeof(wanted), compare_texts);
}

static bool covers_texts(const struct texts *wide, const struct texts *narrow)
{
	vector_for_each(text, narrow)
		if (wide->count && !has_text(wide, *text))
			return false;
	return !wide->count || narrow->count;
}

static bool covers_methods(const struct texts *wide, const struct texts *narrow)
{
	vector_for_each(method, narrow)
		if (wide->count && !has_text(wide, *method) &&
		    !(strcmp(*method, "head") == 0 && has_text(wide, "get")))
			return false;
	return !wide->count || narrow->count;
}

static bool covers_path(const struct path_pattern *wide, const struct path_pattern *narrow)
{
	if (wide->takes_rest ? narrow->count < wide->count
			     : narrow->takes_rest || narrow->count != wide->count)
		return false;
	for (size_t i = wide->count; i--;)
		if (!wide->segments[i].is_param &&
		    (narrow->segments[i].is_param ||
		     strcmp(wide->segments[i].text, narrow->segments[i].text) != 0))
			return false;
	return true;
}

// One path or zone of a route. Its bits are Bloom filters, which spare most pairs a comparison.
struct pattern {
	const struct service *route;
	const struct path_pattern *path;
	uint64_t segment_bits;
	uint64_t host_bits;
	const char *zone; // in place of the path
};

NAMED_VECTOR(patterns, struct pattern);

static uint64_t bits_of(uint64_t place, const char *text)
{
	uint64_t hash = hash_mix(hash_text(place, text));

	return 1ULL << hash % 64 | 1ULL << hash / 64 % 64;
}

static void add_zones(struct patterns *patterns, const struct service *route)
{
	const struct texts *zones = &route->route.zones;

	for (size_t i = 0; i < MAX(zones->count, 1); i++) {
		struct pattern *pattern = vector_append(patterns);

		*pattern = (struct pattern){ route, .zone = zones->count ? zones->items[i] : "" };
		for (const char *zone = pattern->zone; *zone; zone = dns_name_parent(zone))
			pattern->segment_bits |= bits_of(0, zone);
	}
}

static void add_patterns(struct patterns *patterns, const struct service *route)
{
	static const struct path_pattern any = { .takes_rest = true };
	const struct route_match *match = &route->route;
	uint64_t host_bits = match->hosts.count ? 0 : UINT64_MAX;

	vector_for_each(host, &match->hosts)
		host_bits |= bits_of(0, *host);
	for (size_t i = 0; i < MAX(match->paths.count, 1); i++) {
		const struct path_pattern *path =
			match->paths.count ? &match->paths.items[i] : &any;
		struct pattern *pattern = vector_append(patterns);

		*pattern = (struct pattern){ route, path, .host_bits = host_bits };
		for (size_t place = 0; place < path->count; place++)
			if (!path->segments[place].is_param)
				pattern->segment_bits |= bits_of(place, path->segments[place].text);
	}
}

static bool covers(const struct pattern *wide, const struct pattern *narrow)
{
	if (wide->segment_bits & ~narrow->segment_bits)
		return false;
	if (wide->zone)
		return dns_name_is_in_zone(narrow->zone, wide->zone) &&
		       covers_texts(&wide->route->route.types, &narrow->route->route.types);
	return !(narrow->host_bits & ~wide->host_bits) && covers_path(wide->path, narrow->path) &&
	       covers_methods(&wide->route->route.methods, &narrow->route->route.methods) &&
	       covers_texts(&wide->route->route.hosts, &narrow->route->route.hosts);
}

// The route's patterns are the last, from `first` on.
static int check_reachable(struct reader *reader, const struct patterns *patterns, size_t first)
{
	const struct pattern *own = &patterns->items[first], *above = patterns->items;

	for (size_t i = first; i < patterns->count; i++) {
		for (above = patterns->items; above < own && !covers(above, &patterns->items[i]);)
			above++;
		if (above == own)
			return 0;
	}
	return fail_at(reader->error, &own->route->place,
		       "route '%s' can never match: '%s' comes first and takes its requests; move "
		       "it above that one, or remove it",
		       own->route->name, above->route->name);
}

int read_routes(struct reader *reader, struct service *service)
{
	const struct node *map = node_get(service->node, "routes");
	AUTO_FREE struct patterns patterns = { 0 };
	bool is_dns = service->protocol == APP_DNS;

	if (!map)
		return 0;
	if (check_names(reader, map, "route", MAX_PATTERNS))
		return -1;
	service->route_count = map->count / 2;
	for (size_t i = 0; i < service->route_count; i++) {
		struct service *route = service + 1 + i;
		size_t first_pattern = patterns.count;

		if (read_route(reader, service, map->children[2 * i], map->children[2 * i + 1],
			       route))
			return -1;
		(is_dns ? add_zones : add_patterns)(&patterns, route);
		if (patterns.count > MAX_PATTERNS)
			return (is_dns ? fail_too_many_zones : fail_too_many_paths)(reader,
										    &route->place);
		if (check_reachable(reader, &patterns, first_pattern))
			return -1;
	}
	return 0;
}
