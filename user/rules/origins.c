#include "rules/origins.h"

#include <net/if.h>
#include <string.h>

#include "base/hash.h"
#include "rules/reader.h"

#define USUAL_CGROUP_MOUNT "/sys/fs/cgroup/"

// The rest of MAX_CGROUP_LEVELS is for those above a cgroup namespace's root.
enum { MAX_CGROUP_DEPTH = MAX_CGROUP_LEVELS / 2, MAX_CGROUP_PATH_BYTES = 1024 };

// Returns 1 + its index, or 0.
static uint32_t place_among(const char *const *texts, size_t count, const char *text)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(texts[i], text) == 0)
			return (uint32_t)i + 1;
	return 0;
}

bool rules_attach_to(const struct rules *rules, const char *interface)
{
	return place_among(rules->interfaces.items, rules->interfaces.count, interface);
}

uint32_t rules_interface_number(const struct rules *rules, const char *interface)
{
	return place_among(rules->named_interfaces.items, rules->named_interfaces.count, interface);
}

bool cgroup_contains(const char *outer, const char *inner)
{
	return text_starts_with(inner, outer) && strchr("/", inner[strlen(outer)]);
}

uint32_t cgroup_number(const char *path)
{
	return (uint32_t)hash_text(0, path) | 1;
}

uint32_t rules_cgroup_number(const struct rules *rules, const char *path)
{
	const char *innermost = NULL;

	vector_for_each(named, &rules->cgroups)
		if (cgroup_contains(*named, path) &&
		    (!innermost || cgroup_contains(innermost, *named)))
			innermost = *named;
	return innermost ? cgroup_number(innermost) : 0;
}

static bool is_plain_word(const char *text, const char *forbidden)
{
	for (const char *c = text; *c; c++)
		if (*c <= ' ' || *c > '~' || strchr(forbidden, *c))
			return false;
	return true;
}

// Returns null if there is nothing wrong with it.
static const char *fault_of_path(const char *path)
{
	AUTO_FREE char *enclosed = format_text("/%s/", path);
	size_t depth = 0;

	for (const char *slash = enclosed; (slash = strchr(slash + 1, '/'));)
		depth++;
	if (!path[0])
		return "holds every process; remove the key, or name a cgroup";
	if (strpbrk(path, "*?"))
		return "is a pattern; name each cgroup, or the slice that holds them";
	if (text_starts_with(enclosed, USUAL_CGROUP_MOUNT))
		return "is a directory; leave out " USUAL_CGROUP_MOUNT;
	if (depth > MAX_CGROUP_DEPTH || strlen(path) > MAX_CGROUP_PATH_BYTES)
		return "is too deep or too long; name a cgroup above it";
	if (!is_plain_word(path, "") || strstr(enclosed, "//") || strstr(enclosed, "/./") ||
	    strstr(enclosed, "/../"))
		return "is not a cgroup's path; write it as `systemctl show -p ControlGroup UNIT` "
		       "does";
	return NULL;
}

const char *cgroup_path_parse(const char *text, struct arena *arena, struct error *error)
{
	char *path = arena_copy_text(arena, text + (text[0] == '/'));

	if (path[0] && path[strlen(path) - 1] == '/')
		path[strlen(path) - 1] = '\0';

	const char *fault = fault_of_path(path);

	if (fault)
		fail_invalid(error, "'%.60s' %s, like system.slice/app.service", text, fault);
	return fault ? NULL : path;
}

int read_interface(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "eth0"))
		return -1;
	if (strpbrk(value->text, "*?"))
		return fail_at(reader->error, &value->place,
			       "'%.60s' is a pattern, and weir takes only names; list each "
			       "interface, or for containers name their bridge, like docker0",
			       value->text);
	if (!is_plain_word(value->text, "/:,") || strlen(value->text) >= IF_NAMESIZE)
		return fail_at(
			reader->error, &value->place,
			"'%.60s' cannot be an interface; write names as `ip link` shows them, "
			"and several as a list like [eth0, eth1]",
			value->text);
	*(const char **)target = value->text;
	return 0;
}

static int read_cgroup(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "system.slice/app.service"))
		return -1;

	const char *path = cgroup_path_parse(value->text, &reader->rules->arena, reader->error);

	*(const char **)target = path;
	return path ? 0 : fail_here(reader, value);
}

// Reads a service's `own`, and adds them to `all` that services name.
static int read_names(struct reader *reader, struct node *list, value_reader *read_name,
		      struct texts *own, struct texts *all, size_t max)
{
	own->items = (const char **)read_items(reader, list, read_name, sizeof(const char *),
					       &own->count);
	if (!own->items)
		return -1;
	vector_for_each(name, own) {
		if (!place_among(all->items, all->count, *name))
			texts_add(&reader->rules->arena, all, *name);
		if (all->count > max || own->count > max)
			return fail_at(reader->error, &list->place,
				       "the services name too many of these; the most is %zu", max);
	}
	return 0;
}

int read_service_interfaces(struct reader *reader, struct node *value, void *target)
{
	return read_names(reader, value, read_interface, target, &reader->rules->named_interfaces,
			  MAX_INTERFACES);
}

int read_cgroups(struct reader *reader, struct node *value, void *target)
{
	return read_names(reader, value, read_cgroup, target, &reader->rules->cgroups, MAX_CGROUPS);
}

// The members of a fleet share their services, but each has interfaces of its own.
int check_origins(struct reader *reader, const struct service *service)
{
	const struct rules *rules = reader->rules;

	if (service->cgroups.count && service->direction == DIRECTION_IN)
		return fail_at(reader->error, &node_get(service->node, "cgroup")->place,
			       "only what is sent has a cgroup; add 'direction: out', or match the "
			       "ports that the unit listens on");
	if (service->takes_replies &&
	    (service->direction == DIRECTION_OUT || !(service->from.count || service->from_files)))
		return fail_at(reader->error, &node_get(service->node, "replies")->place,
			       "this is for an inbound service that names its senders, such as a "
			       "container; add 'from', or remove 'replies'");
	vector_for_each(name, &service->interfaces)
		if (rules->interfaces.count && !rules->fleet.node && !rules_attach_to(rules, *name))
			return fail_at(reader->error, &node_get(service->node, "interface")->place,
				       "weir is not on %s, so service '%s' would never see it; add "
				       "it to 'interfaces'",
				       *name, service->name);
	return 0;
}
