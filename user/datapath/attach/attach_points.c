#include "datapath/attach/attach_points.h"

#include <errno.h>
#include <string.h>

#include "base/printable.h"
#include "datapath/attach/devices.h"
#include "datapath/attach/recover.h"
#include "datapath/store/running.h"

#define CHOSEN_GENERIC "chosen with --mode generic"

static bool is_named(const struct rules *rules, const char *name)
{
	vector_for_each(named, &rules->interfaces)
		if (strcmp(*named, name) == 0)
			return true;
	return false;
}

// The interface of a manifest's entry, under whatever name. Returns INTERFACE_GONE unless weir is
// on it.
static int find_if_held(const json_t *entry, const struct store *store, struct interface *interface,
			struct error *error)
{
	unsigned index = (unsigned)json_count_at(entry, "index");

	return hooks_hold(store, index) ? interface_at(index, interface, error) : INTERFACE_GONE;
}

// An interface that has been renamed stays protected, unless the rules have its new name too.
static int find_renamed(struct attach_point *point, const json_t *entry, const struct store *store,
			const struct rules *rules, struct error *error)
{
	int result = find_if_held(entry, store, &point->interface, error);

	if (result || is_named(rules, point->interface.name))
		point->interface.index = 0;
	return result < 0 ? -1 : 0;
}

static bool was_chosen_generic(const json_t *entry)
{
	return json_text_at(entry, "why") &&
	       strcmp(json_text_at(entry, "why"), CHOSEN_GENERIC) == 0;
}

// An interface that is made anew gets the mode that was chosen for it, and a rollback gives each
// the mode that it had.
static enum xdp_mode mode_for(const struct attach_point *point,
			      const struct install_options *options)
{
	const json_t *previous = running_interface_named(options->rollback, point->interface.name);
	bool is_chosen_generic = was_chosen_generic(point->before);

	if (was_chosen_generic(previous) || (options->is_edit && is_chosen_generic))
		return XDP_MODE_GENERIC;
	if (is_chosen_generic && json_text_at(previous, "mode") && !json_text_at(previous, "why"))
		return XDP_MODE_NATIVE;
	return options->mode;
}

// At boot and in a rollback, rules that hold in part beat none.
static bool must_do_its_best(const struct install_options *options)
{
	return options->allows_missing || options->rollback;
}

// Nor does an obstacle at tc stand in the way of an edit that asks nothing new of that hook.
static bool may_be_obstructed(const struct store *store, enum hook_kind kind,
			      const struct install_options *options)
{
	return options->is_edit ? running_needs_hook(store, kind) : must_do_its_best(options);
}

// For a pair that is running already, limits that are too strict beat a reload that fails. The
// kernel keeps XDP from the lower if the upper has it first, which must not cost a host the rest.
static int check_stacked(const struct attach_point *upper, struct attach_point *lower,
			 const struct store *store, const struct install_options *options,
			 struct error *error)
{
	if (!must_do_its_best(options) && !(upper->before && lower->before))
		return fail_invalid(error,
				    "%s is stacked on %s, so their packets would be charged twice; "
				    "name only one of them",
				    upper->interface.name, lower->interface.name);
	lower->may_refuse = !hooks_hold(store, lower->interface.index);
	return 0;
}

static int check_stacks(struct attach_points *points, const struct store *store,
			const struct install_options *options, struct error *error)
{
	vector_for_each(upper, points) {
		CLEANUP(free_pointed_to) struct ifindexes below = { 0 };

		device_list_below(upper->interface.index, &below);
		vector_for_each(index, &below)
			vector_for_each(lower, points)
				if (lower->interface.index == *index &&
				    check_stacked(upper, lower, store, options, error))
					return -1;
	}
	return 0;
}

static bool names_the_same(const struct rules *rules, const json_t *previous)
{
	const json_t *entry;
	size_t named = 0, i;

	json_array_foreach(json_object_get(previous, "interfaces"), i, entry) {
		if (json_flag_at(entry, "displaced"))
			continue;
		if (!is_named(rules, json_text_at(entry, "name")))
			return false;
		named++;
	}
	return named == rules->interfaces.count;
}

static void choose_terms(struct attach_point *point, const struct store *store,
			 const struct install_options *options, bool is_lenient)
{
	point->attachment.mode = mode_for(point, options);
	point->may_refuse = is_lenient && !hooks_hold(store, point->interface.index);
	for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
		point->may_be_obstructed[kind] = may_be_obstructed(store, kind, options);
}

static bool has_attach_point_at(const struct attach_points *points, uint64_t index)
{
	vector_for_each(point, points)
		if (point->interface.index == index)
			return true;
	return false;
}

// What a rollback goes back to may have been let go since, and is then known by its index and name.
static int find_displaced(const json_t *entry, bool may_be_let_go, const struct store *store,
			  struct interface *interface, struct error *error)
{
	unsigned index = (unsigned)json_count_at(entry, "index");

	return may_be_let_go && index && if_nametoindex(json_text_at(entry, "name")) == index
		       ? interface_at(index, interface, error)
		       : find_if_held(entry, store, interface, error);
}

// A renamed interface whose name another has taken stays protected too, under its new one.
// `record` is the previous manifest, or what a rollback goes back to.
static int add_displaced(struct attach_points *points, const struct store *store,
			 const struct rules *rules, const json_t *record,
			 const struct install_options *options, struct error *error)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(record, "interfaces"), i, entry) {
		if (!(json_flag_at(entry, "displaced") ||
		      is_named(rules, json_text_at(entry, "name"))) ||
		    has_attach_point_at(points, json_count_at(entry, "index")) ||
		    points->count == MAX_INTERFACES)
			continue;

		struct attach_point point = { .before = entry, .is_displaced = true };
		int result = find_displaced(entry, record == options->rollback, store,
					    &point.interface, error);

		if (result < 0)
			return -1;
		if (result == INTERFACE_GONE)
			continue;
		text_make_printable(point.interface.name);
		*vector_append(points) = point;
	}
	return 0;
}

int attach_points_find(struct attach_points *points, const struct store *store,
		       const struct rules *rules, const json_t *previous,
		       const struct install_options *options, struct error *error)
{
	vector_for_each(name, &rules->interfaces) {
		struct attach_point *point = vector_append(points);

		point->before = running_interface_named(previous, *name);

		bool may_be_missing =
			options->allows_missing || (options->is_edit && point->before);
		const json_t *last_seen =
			json_count_at(point->before, "index")
				? point->before
				: running_interface_named(options->rollback, *name);

		if (may_be_missing && !if_nametoindex(*name) && errno == ENODEV
			    ? find_renamed(point, last_seen, store, rules, error)
			    : interface_find(*name, &point->interface, error))
			return -1;
		snprintf(point->interface.name, sizeof(point->interface.name), "%s", *name);
	}
	if ((options->is_edit || options->rollback) &&
	    (add_displaced(points, store, rules, previous, options, error) ||
	     add_displaced(points, store, rules, options->rollback, options, error)))
		return -1;

	// One that weir does not hold must not stand in the way of a ban or a rollback. An edit of
	// the interfaces themselves could leave nothing protected, so it has the terms of `up`.
	bool is_lenient =
		options->rollback || (options->is_edit && names_the_same(rules, previous));

	vector_for_each(point, points)
		choose_terms(point, store, options, is_lenient);
	return check_stacks(points, store, options, error);
}

void attach_points_free(struct attach_points *points)
{
	vector_for_each(point, points) {
		free(point->refusal);
		free(point->obstacle);
	}
	free(points->items);
}

static bool cannot_divert_on(const struct attach_point *point, const struct plan *plan)
{
	return plan->settings.has_diverts && point->interface.port.is_filtered;
}

void attach_points_want(const struct attach_points *points, const struct plan *plan,
			struct program_options *options)
{
	size_t port_count = 0;

	vector_for_each(point, points) {
		if (!attach_point_is_usable(point))
			continue;
		for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
			options->wanted[kind][point->interface.link] = plan_needs_hook(plan, kind);
		options->takes_single_buffers |= device_may_hide_headers(point->interface.index);
		if (point->interface.port.index)
			options->bridge_ports[port_count++] = point->interface.port;
	}
}

bool attach_points_are_as_before(const struct attach_points *points, const struct store *store,
				 const struct plan *plan, const json_t *previous)
{
	vector_for_each(point, points) {
		if (!attach_point_is_usable(point) ||
		    json_count_at(point->before, "index") != point->interface.index ||
		    !hooks_hold(store, point->interface.index) ||
		    running_bridge_has_changed(point->before))
			return false;
		for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
			if (plan_needs_hook(plan, kind) &&
			    !hook_is_sound(store, (struct hook){ kind, point->interface.index }))
				return false;
	}
	return points->count == json_array_size(json_object_get(previous, "interfaces"));
}

static int set_hook(struct attach_point *point, const struct store *store, enum hook_kind kind,
		    const struct program *program, struct error *error)
{
	struct error *obstacle = &point->attachment.obstacle;

	obstacle->text[0] = '\0';
	if (hook_set(store, kind, &point->interface,
		     program_fd(program, kind, point->interface.link), &point->attachment, error))
		return -1;
	if (!obstacle->text[0])
		return 0;
	if (!point->may_be_obstructed[kind])
		return fail(error, "%s", obstacle->text);
	if (!point->obstacle)
		point->obstacle = text_make_printable(format_text(
			"rules that need tc are not sure to hold, since %s", obstacle->text));
	return 0;
}

static bool any_has_ingress(const struct attach_points *points, const struct store *store)
{
	vector_for_each(point, points)
		if (attach_point_is_usable(point) &&
		    hook_is_live(store, (struct hook){ HOOK_KIND_INGRESS, point->interface.index }))
			return true;
	return false;
}

int attach_points_attach(struct attach_points *points, const struct store *store,
			 const struct plan *plan, const struct program *program,
			 struct error *error)
{
	if (hooks_remove_dead(store, error) ||
	    (plan->settings.has_diverts && hooks_attach_guard(store, error)))
		return -1;

	// A new hook is slow to attach, and would miss the handshakes that XDP admits meanwhile.
	bool ingress_leads = plan->settings.has_queues || !any_has_ingress(points, store);

	for (size_t turn = 0; turn < HOOK_KIND_COUNT; turn++) {
		enum hook_kind kind = hook_in_turn(turn, ingress_leads);

		vector_for_each(point, points) {
			if (!plan_needs_hook(plan, kind) || !attach_point_is_usable(point) ||
			    !set_hook(point, store, kind, program, error))
				continue;
			if (!point->may_refuse)
				return -1;
			point->refusal = text_make_printable(format_text("%s", error->text));
		}
	}
	return 0;
}

static const char *why_generic(const struct attach_point *point)
{
	bool is_same = json_count_at(point->before, "index") == point->interface.index;

	if (point->attachment.mode != XDP_MODE_GENERIC)
		return NULL;
	if (point->attachment.why_generic[0])
		return point->attachment.why_generic;
	return is_same && json_text_at(point->before, "why") ? json_text_at(point->before, "why")
							     : CHOSEN_GENERIC;
}

static json_t *describe(const struct attach_point *point, const struct plan *plan)
{
	const char *name = point->interface.name;

	if (!attach_point_is_usable(point))
		return json_pack("{ss si ss* ss*}", "name", name, "index", 0, "refusal",
				 point->refusal, "why", why_generic(point));

	json_t *bridge =
		plan->settings.has_diverts
			? json_integer((json_int_t)interface_bridge_facts(&point->interface))
			: NULL;

	return json_pack("{ss si ss ss* ss* sb so*}", "name", name, "index", point->interface.index,
			 "mode", point->attachment.mode == XDP_MODE_NATIVE ? "native" : "generic",
			 "why", why_generic(point), "refusal", point->obstacle, "cannot_divert",
			 cannot_divert_on(point, plan), "bridge_facts", bridge);
}

json_t *attach_points_describe(const struct attach_points *points, const struct plan *plan)
{
	json_t *interfaces = json_array();

	vector_for_each(point, points) {
		json_t *entry = describe(point, plan);

		if (point->is_displaced)
			json_object_set_new(entry, "displaced", json_true());
		json_array_append_new(interfaces, entry);
	}
	return interfaces;
}
