// Changes one key of a document, for `weir set`.
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "rules/reader.h"
#include "rules/rules.h"

static void offer_names(struct choices *choices, const struct node *map)
{
	for (size_t i = 0; map && i < map->count; i += 2)
		choices_add(choices, map->children[i]->text);
}

static const char *join_names(struct arena *arena, const char *owner_path, const struct node *name)
{
	return arena_format(arena, "%s.%s", owner_path, name->text);
}

// Offers the paths of the limits and routes under a service or a route, or only of those named
// `only`.
// NOLINTNEXTLINE(misc-no-recursion): a route has no routes
static void offer_paths(struct arena *arena, struct choices *choices, const char *owner_path,
			const struct node *owner, const char *only)
{
	const struct node *limits = node_get(owner, "limits"), *routes = node_get(owner, "routes");

	for (size_t i = 0; limits && i < limits->count; i += 2)
		if (!only || strcasecmp(limits->children[i]->text, only) == 0)
			choices_add(choices, join_names(arena, owner_path, limits->children[i]));
	for (size_t i = 0; routes && i < routes->count; i += 2) {
		const char *path = join_names(arena, owner_path, routes->children[i]);

		if (only && strcasecmp(routes->children[i]->text, only) == 0)
			choices_add(choices, path);
		offer_paths(arena, choices, path, routes->children[i + 1], only);
	}
}

static void fail_unknown_name(struct arena *arena, const struct node *root, const char *name,
			      struct error *error)
{
	const struct node *services = node_get(root, "services");
	struct choices choices = { .typed = name };

	for (size_t i = 0; services && i < services->count; i += 2)
		offer_paths(arena, &choices, services->children[i]->text, services->children[i + 1],
			    name);
	if (choices.all[0]) {
		fail_invalid(error, "write the service in front of '%s'; %s", name,
			     choices_advice(&choices));
		return;
	}
	offer_names(&choices, services);
	offer_names(&choices, node_get(root, "limits"));
	fail_invalid(error, "no service or top-level limit is named '%s'; %s", name,
		     choices_advice(&choices));
}

// `owner` is a service or a route.
static void fail_unknown_member(struct arena *arena, const char *owner_path,
				const struct node *owner, const char *name, struct error *error)
{
	const struct node *routes = node_get(owner, "routes");
	struct choices choices = { .typed = name };

	offer_paths(arena, &choices, owner_path, owner, name);
	if (choices.all[0]) {
		fail_invalid(error, "write the route in front of the limit '%s'; %s", name,
			     choices_advice(&choices));
		return;
	}
	offer_names(&choices, node_get(owner, "limits"));
	offer_names(&choices, routes);
	fail_invalid(error, "'%s' has no limit %snamed '%s'; %s", owner_path,
		     routes ? "or route " : "", name, choices_advice(&choices));
}

// Only a service or a route has limits to offer.
static int check_not_for_a_limit(struct arena *arena, const char *path, const struct node *section,
				 const char *key, struct error *error)
{
	struct choices choices = { .typed = "" };

	if (!path || !key_is_only_a_limits(key))
		return 0;
	offer_paths(arena, &choices, path, section, NULL);
	return choices.all[0]
		       ? fail_invalid(error, "'%s' belongs to a limit, and %s is a %s; %s", key,
				      path, strchr(path, '.') ? "route" : "service", choices.all)
		       : 0;
}

static struct node *shallow_copy(struct arena *arena, const struct node *node)
{
	struct node *copy = node_new(arena, node->kind, node->place.source);

	*copy = *node;
	node_make_room(arena, copy, copy->count);
	return copy;
}

// As node_get(), but puts a copy in its place that may be changed.
static struct node *open_key(struct arena *arena, struct node *map, const char *key)
{
	if (node_get(map, key))
		node_set(arena, map, key, shallow_copy(arena, node_get(map, key)));
	return node_get(map, key);
}

static struct node *section_under(struct arena *arena, struct node *parent, const char *key)
{
	if (!node_get(parent, key))
		node_set(arena, parent, key, node_new(arena, NODE_MAP, key));
	return open_key(arena, parent, key);
}

// Follows the rest of a path from a service or a route, or from the root to a top-level limit.
// NOLINTNEXTLINE(misc-no-recursion): a route has no routes
static struct node *find_member(struct arena *arena, const char *owner_path, struct node *owner,
				const char *rest, struct error *error)
{
	AUTO_FREE char *name = format_text("%.*s", (int)strcspn(rest, "."), rest);
	struct node *route = open_key(arena, open_key(arena, owner, "routes"), name);
	struct node *limit = open_key(arena, open_key(arena, owner, "limits"), rest);

	if (route && rest[strlen(name)]) {
		AUTO_FREE char *route_path = format_text("%s.%s", owner_path, name);

		rest += strlen(name) + 1;
		return strcasecmp(rest, "breaker") == 0
			       ? section_under(arena, route, "breaker")
			       : find_member(arena, route_path, route, rest, error);
	}
	if (!route && !limit)
		fail_unknown_member(arena, owner_path, owner, rest, error);
	return route ? route : limit;
}

static struct node *find_section(struct arena *arena, struct node *root, char *path,
				 struct error *error)
{
	struct node *services = open_key(arena, root, "services"),
		    *top_limits = open_key(arena, root, "limits");
	char *rest = path;
	const char *name = strsep(&rest, ".");
	struct node *service = open_key(arena, services, name);

	if (!rest && !service && strcasecmp(name, "system") == 0)
		return section_under(arena, root, "system");
	if (service && rest && strcasecmp(rest, "breaker") == 0)
		return section_under(arena, service, "breaker");
	if (!rest && (service || node_get(top_limits, name)))
		return service ? service : open_key(arena, top_limits, name);
	if (service || (rest && strcmp(name, "limits") == 0))
		return find_member(arena, name, service ? service : root, rest, error);
	fail_unknown_name(arena, root, name, error);
	return NULL;
}

int rules_edit(struct rules *rules, const char *path, const char *key, const char *value,
	       struct error *error)
{
	rules->document = shallow_copy(&rules->arena, rules->document);

	AUTO_FREE char *source = format_text("%s%s%s", path ? path : "", path ? " " : "", key);
	struct node *section = path ? find_section(&rules->arena, rules->document,
						   arena_copy_text(&rules->arena, path), error)
				    : rules->document;
	struct node *node =
		section ? document_parse(&rules->arena, source, false, value, strlen(value), error)
			: NULL;

	if (!node || check_not_for_a_limit(&rules->arena, path, section, key, error))
		return -1;
	if (node_is_empty(node) && !node_get(section, key))
		return fail_at(error, &node->place, "this key is not set, so it needs a value");
	rules->edit_source = node->place.source;
	node_set(&rules->arena, section, key, node_is_empty(node) ? NULL : node);
	return document_check_size(rules->document, error);
}
