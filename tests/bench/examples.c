#include "examples.h"

#include <err.h>
#include <glob.h>
#include <string.h>

#include "rules/rules.h"

#define SOURCE_NAME "the benchmark"

struct file {
	const char *name;
	const char *shipped_rules;
	const char *enforced_rules;
};

static uint8_t network_of(const struct rules *rules, const struct service *service)
{
	return service->to.count ? (uint8_t)(1 + (service - rules->services.items)) : 0;
}

// An example's `to` stands for its user's networks, and may lack a family. Each becomes a test
// network of each family.
static void move_destinations(struct rules *rules)
{
	struct arena *arena = &rules->arena;

	vector_for_each(service, &rules->services) {
		unsigned network = network_of(rules, service);

		if (!network)
			continue;

		struct node *to = node_new(arena, NODE_LIST, SOURCE_NAME);
		AUTO_FREE char *v4 = format_text("198.18.%u.0/24", network);
		AUTO_FREE char *v6 = format_text("2001:db8:0:%x::/64", network);

		node_append(arena, to,
			    node_new_scalar(arena, arena_copy_text(arena, v4), SOURCE_NAME));
		node_append(arena, to,
			    node_new_scalar(arena, arena_copy_text(arena, v6), SOURCE_NAME));
		node_set(arena, node_get(node_get(rules->document, "services"), service->name),
			 "to", to);
	}
}

// Returns 0 if the service has none.
static uint16_t first_port(const struct service *service, enum transport transport)
{
	uint32_t least = target_of(transport, 1), most = target_of(transport, PORT_COUNT - 1);

	vector_for_each(match, &service->matches)
		if (match->first_target <= most && match->last_target >= least)
			return match->first_target < least
				       ? 1
				       : (uint16_t)(match->first_target % PORT_COUNT);
	return 0;
}

static void add_flood(struct examples *examples, const struct file *file, const char *service,
		      struct flood flood)
{
	struct arena *arena = &examples->arena;
	const char *rules[] = { file->enforced_rules, file->shipped_rules };

	for (size_t i = 0; i < ARRAY_LENGTH(rules); i++)
		*vector_append(examples) = (struct cell){
			arena_adopt(arena, format_text("%s %s, %s, %s", file->name, service,
						       flood_kind_name(flood.kind),
						       i ? "dry run" : "enforced")),
			rules[i],
			arena_copy_text(arena, service),
			.flood = flood,
		};
}

static void add_service(struct examples *examples, const struct file *file,
			const struct rules *rules, const struct service *service)
{
	static const enum flood_kind kinds[] = { FLOOD_UDP, FLOOD_SYN, FLOOD_ACK };
	size_t earlier_count = examples->count;

	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		struct flood flood = {
			.kind = kinds[i],
			.direction = service->direction,
			.port = first_port(service,
					   kinds[i] == FLOOD_UDP ? TRANSPORT_UDP : TRANSPORT_TCP),
			.source_port =
				service->from_ports.count ? service->from_ports.items[0].last : 0,
			.destination_network = network_of(rules, service),
			.is_of_queries = kinds[i] == FLOOD_UDP && service->protocol == APP_DNS,
		};

		if (flood.port)
			add_flood(examples, file, service->name, flood);
	}
	if (examples->count == earlier_count)
		errx(EXIT_FAILURE, "no flood fits %s in %s", service->name, file->name);
}

static void add_file(struct examples *examples, const char *path)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	struct file file = { .name = basename(path) };
	struct error error;

	if (rules_parse_file(&rules, path, &error) || rules_read(&rules, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	move_destinations(&rules);
	file.shipped_rules = arena_adopt(&examples->arena, document_format(rules.document));
	node_set(&rules.arena, rules.document, "dry-run", NULL);
	file.enforced_rules = arena_adopt(&examples->arena, document_format(rules.document));
	vector_for_each(service, &rules.services)
		if (!service->parent)
			add_service(examples, &file, &rules, service);
}

void examples_read(struct examples *examples, const char *dir)
{
	AUTO_FREE char *pattern = format_text("%s/*.yaml", dir);
	CLEANUP(globfree) glob_t paths = { 0 };

	if (glob(pattern, 0, NULL, &paths))
		errx(EXIT_FAILURE, "found no %s", pattern);
	for (size_t i = 0; i < paths.gl_pathc; i++)
		add_file(examples, paths.gl_pathv[i]);
}

void examples_free(struct examples *examples)
{
	free(examples->items);
	arena_free(&examples->arena);
}
