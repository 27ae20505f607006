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

// Offers the paths of the service's limits, or only of those named `only`.
static void offer_paths(struct arena *arena, struct choices *choices, const char *service_name,
			const struct node *service, const char *only)
{
	const struct node *limits = node_get(service, "limits");

	for (size_t i = 0; limits && i < limits->count; i += 2)
		if (!only || strcasecmp(limits->children[i]->text, only) == 0)
			choices_add(choices,
				    arena_adopt(arena, format_text("%s.%s", service_name,
								   limits->children[i]->text)));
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
		fail_invalid(error, "write the service in front of the limit '%s'; %s", name,
			     choices_advice(&choices));
		return;
	}
	offer_names(&choices, services);
	offer_names(&choices, node_get(root, "limits"));
	fail_invalid(error, "no service or top-level limit is named '%s'; %s", name,
		     choices_advice(&choices));
}

static int check_not_for_a_limit(struct rules *rules, const char *path, const char *key,
				 struct error *error)
{
	const struct node *service =
		path ? node_get(node_get(rules->document, "services"), path) : NULL;
	struct choices choices = { .typed = "" };

	if (!service || !key_is_only_a_limits(key))
		return 0;
	offer_paths(&rules->arena, &choices, path, service, NULL);
	return choices.all[0]
		       ? fail_invalid(error, "'%s' belongs to a limit, and %s is a service; %s",
				      key, path, choices.all)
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

static struct node *find_section(struct arena *arena, struct node *root, char *path,
				 struct error *error)
{
	struct node *services = open_key(arena, root, "services"),
		    *top_limits = open_key(arena, root, "limits");
	char *limit_name = path;
	const char *name = strsep(&limit_name, ".");
	struct node *service = open_key(arena, services, name);
	struct choices choices = { .typed = name };

	if (!limit_name && !service && strcasecmp(name, "system") == 0)
		return section_under(arena, root, "system");
	if (service && limit_name && strcasecmp(limit_name, "breaker") == 0)
		return section_under(arena, service, "breaker");
	if (!limit_name && (service || node_get(top_limits, name)))
		return service ? service : open_key(arena, top_limits, name);
	if (!service && !(limit_name && strcmp(name, "limits") == 0)) {
		fail_unknown_name(arena, root, name, error);
		return NULL;
	}

	struct node *limits = service ? open_key(arena, service, "limits") : top_limits;
	struct node *limit = open_key(arena, limits, limit_name);

	if (!limit) {
		choices.typed = limit_name;
		offer_names(&choices, limits);
		fail_invalid(error, "'%s' has no limit named '%s'; %s", name, limit_name,
			     choices_advice(&choices));
	}
	return limit;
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

	if (!node || check_not_for_a_limit(rules, path, key, error))
		return -1;
	if (node_is_empty(node) && !node_get(section, key))
		return fail_at(error, &node->place, "this key is not set, so it needs a value");
	rules->edit_source = node->place.source;
	node_set(&rules->arena, section, key, node_is_empty(node) ? NULL : node);
	return document_check_size(rules->document, error);
}
