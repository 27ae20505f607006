#include "datapath/attach/attach_points.h"

#include <errno.h>
#include <string.h>

#include "base/printable.h"
#include "base/text.h"
#include "datapath/attach/devices.h"
#include "datapath/attach/recover.h"
#include "datapath/store/running.h"
#include "datapath/store/tc_interfaces.h"
#include "rules/origins.h"

#define CHOSEN_WITH "chosen with --mode "

// Returns null if there is no manifest or no such interface in it.
static const struct listed_interface *listed_before(const struct manifest *previous,
						    const char *name)
{
	return previous ? listed_interface_named(&previous->interfaces, name) : NULL;
}

static const struct listed_interface *listed_in_rollback(const struct attach_options *options,
							 const char *name)
{
	return options->rollback ? listed_interface_named(&options->rollback->interfaces, name)
				 : NULL;
}

static unsigned index_of(const struct listed_interface *entry)
{
	return entry ? entry->index : 0;
}

static bool is_named(const struct rules *rules, const char *name)
{
	vector_for_each(named, &rules->interfaces)
		if (strcmp(*named, name) == 0)
			return true;
	return false;
}

// The interface of a manifest's entry, under whatever name. Returns INTERFACE_GONE unless weir is
// on it.
static int find_if_held(const struct listed_interface *entry, const struct store *store,
			struct interface *interface, struct error *error)
{
	unsigned index = index_of(entry);

	return hooks_hold(store, index) ? interface_at(index, interface, error) : INTERFACE_GONE;
}

// An interface that has been renamed stays protected, unless the rules have its new name too.
static int find_renamed(struct attach_point *point, const struct listed_interface *entry,
			const struct store *store, const struct rules *rules, struct error *error)
{
	int result = find_if_held(entry, store, &point->interface, error);

	if (result || is_named(rules, point->interface.name))
		point->interface.index = 0;
	return result < 0 ? -1 : 0;
}

static enum attach_mode listed_mode(const struct listed_interface *entry)
{
	enum attach_mode mode;

	attach_mode_parse(entry ? entry->mode : NULL, &mode, &(struct error){ 0 });
	return mode;
}

// Returns ATTACH_MODE_AUTO unless --mode chose generic or tc for it. One that is missing has only
// the reason.
static enum attach_mode chosen_mode(const struct listed_interface *entry)
{
	bool is_chosen = entry && entry->why && text_starts_with(entry->why, CHOSEN_WITH);
	enum attach_mode mode;

	attach_mode_parse(is_chosen ? entry->why + strlen(CHOSEN_WITH) : NULL, &mode,
			  &(struct error){ 0 });
	return mode;
}

static bool stays_in_place(const struct attach_point *point)
{
	return point->before && point->before->index == point->interface.index;
}

// An interface that is made anew gets the mode that was chosen for it, and a rollback gives each
// the mode that it had. hook_set() keeps the running one of XDP's modes.
static enum attach_mode mode_for(const struct attach_point *point,
				 const struct attach_options *options)
{
	const struct listed_interface *previous =
		listed_in_rollback(options, point->interface.name);
	enum attach_mode chosen = chosen_mode(point->before), had = listed_mode(previous);

	if (chosen_mode(previous))
		return chosen_mode(previous);
	if (options->is_edit && chosen)
		return chosen;
	if (chosen == ATTACH_MODE_GENERIC && had == ATTACH_MODE_NATIVE)
		return had;
	if (chosen == ATTACH_MODE_TC && had)
		return ATTACH_MODE_AUTO;
	return !options->mode && point->was_in_tc_mode ? ATTACH_MODE_TC : options->mode;
}

static bool is_in_tc_mode(const struct attach_point *point)
{
	return point->attachment.mode == ATTACH_MODE_TC;
}

static bool skips_egress(const struct attach_point *point, const struct plan *plan)
{
	return point->skips_egress && plan->settings.only_watches_egress;
}

static bool needs_hook(const struct attach_point *point, const struct plan *plan,
		       enum hook_kind kind)
{
	return plan_needs_hook(plan, kind, is_in_tc_mode(point)) &&
	       !(kind == HOOK_KIND_EGRESS && skips_egress(point, plan));
}

// At boot and in a rollback, rules that hold in part beat none.
static bool must_do_its_best(const struct attach_options *options)
{
	return options->allows_missing || options->rollback;
}

// Nor does an obstacle at tc stand in the way of an edit that asks nothing new of that hook.
static bool may_be_obstructed(const struct attach_point *point, const struct store *store,
			      enum hook_kind kind, const struct attach_options *options)
{
	const struct listed_interface unlisted = { 0 };

	return options->is_edit
		       ? running_needs_hook(store, point->before ? point->before : &unlisted, kind)
		       : must_do_its_best(options);
}

// For a pair that is running already, limits that are too strict beat a reload that fails. The
// kernel keeps XDP from the lower if the upper has it first, which must not cost a host the rest.
static int check_stacked(const struct attach_point *upper, struct attach_point *lower,
			 const struct store *store, const struct attach_options *options,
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
			const struct attach_options *options, struct error *error)
{
	vector_for_each(upper, points) {
		AUTO_FREE struct ifindexes below = { 0 };

		device_list_below(upper->interface.index, &below);
		vector_for_each(index, &below)
			vector_for_each(lower, points)
				if (lower->interface.index == *index &&
				    check_stacked(upper, lower, store, options, error))
					return -1;
	}
	return 0;
}

static bool names_the_same(const struct rules *rules, const struct manifest *previous)
{
	size_t named = 0;

	vector_for_each(entry, &previous->interfaces) {
		if (entry->is_displaced)
			continue;
		if (!is_named(rules, entry->name))
			return false;
		named++;
	}
	return named == rules->interfaces.count;
}

static void choose_terms(struct attach_point *point, const struct store *store,
			 const struct rules *rules, const struct attach_options *options,
			 bool is_lenient)
{
	unsigned index = point->interface.index;
	bool is_held = hooks_hold(store, index);
	bool has_xdp = is_held && hook_first_on(store, index).kind == HOOK_KIND_XDP;

	point->was_in_tc_mode = is_held && !has_xdp;
	point->skips_egress =
		options->is_edit && stays_in_place(point) && point->before->skips_egress;
	point->attachment.mode = mode_for(point, options);
	if (index && !has_xdp)
		attachment_avoid_taken_xdp(&point->attachment, index);
	if (!is_held && !point->attachment.mode &&
	    rules_interface_number(rules, point->interface.name) && device_is_bridge(index))
		point->attachment = (struct attachment){
			ATTACH_MODE_TC,
			.why = "a bridge, where XDP would count merged packets as one"
		};
	if (!is_held && !point->attachment.mode && tc_interfaces_include(point->interface.name))
		point->attachment =
			(struct attachment){ ATTACH_MODE_TC, .why = "kept from before; `weir up "
								    "--mode native` leaves it" };
	point->may_refuse = is_lenient && !is_held;
	for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
		point->may_be_obstructed[kind] = may_be_obstructed(point, store, kind, options);
	// XDP, which works, is about to be given up for that hook.
	if (has_xdp && is_in_tc_mode(point))
		point->may_be_obstructed[HOOK_KIND_INGRESS] = false;
}

static bool has_attach_point_at(const struct attach_points *points, uint64_t index)
{
	vector_for_each(point, points)
		if (point->interface.index == index)
			return true;
	return false;
}

// What a rollback goes back to may have been let go since, and is then known by its index and name.
static int find_displaced(const struct listed_interface *entry, bool may_be_let_go,
			  const struct store *store, struct interface *interface,
			  struct error *error)
{
	unsigned index = index_of(entry);

	return may_be_let_go && index && if_nametoindex(entry->name) == index
		       ? interface_at(index, interface, error)
		       : find_if_held(entry, store, interface, error);
}

// A renamed interface whose name another has taken stays protected too, under its new one.
static int add_displaced(struct attach_points *points, const struct store *store,
			 const struct rules *rules, const struct listed_interfaces *listed,
			 bool may_be_let_go, struct error *error)
{
	vector_for_each(entry, listed) {
		if (!(entry->is_displaced || is_named(rules, entry->name)) ||
		    has_attach_point_at(points, index_of(entry)) || points->count == MAX_INTERFACES)
			continue;

		struct attach_point point = { .before = entry, .is_displaced = true };
		int result = find_displaced(entry, may_be_let_go, store, &point.interface, error);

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
		       const struct rules *rules, const struct manifest *previous,
		       const struct attach_options *options, struct error *error)
{
	vector_for_each(name, &rules->interfaces) {
		struct attach_point *point = vector_append(points);

		point->before = listed_before(previous, *name);

		bool may_be_missing =
			options->allows_missing || (options->is_edit && point->before);
		const struct listed_interface *last_seen =
			index_of(point->before) ? point->before
						: listed_in_rollback(options, *name);

		if (may_be_missing && !if_nametoindex(*name) && errno == ENODEV
			    ? find_renamed(point, last_seen, store, rules, error)
			    : interface_find(*name, &point->interface, error))
			return -1;
		snprintf(point->interface.name, sizeof(point->interface.name), "%s", *name);
	}
	if (previous && (options->is_edit || options->rollback) &&
	    add_displaced(points, store, rules, &previous->interfaces, false, error))
		return -1;
	if (options->rollback &&
	    add_displaced(points, store, rules, &options->rollback->interfaces, true, error))
		return -1;

	// One that weir does not hold must not stand in the way of a ban or a rollback. An edit of
	// the interfaces themselves could leave nothing protected, so it has the terms of `up`.
	bool is_lenient = options->rollback ||
			  (options->is_edit && previous && names_the_same(rules, previous));

	vector_for_each(point, points)
		choose_terms(point, store, rules, options, is_lenient);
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
	size_t port_count = 0, xdp_count = 0;

	vector_for_each(point, points) {
		if (!attach_point_is_usable(point))
			continue;
		for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
			options->wanted[kind][point->interface.link] |=
				needs_hook(point, plan, kind);
		if (point->interface.port.index)
			options->bridge_ports[port_count++] = point->interface.port;
		options->tc_mode.is_used |= is_in_tc_mode(point);
		if (is_in_tc_mode(point))
			continue;
		options->tc_mode.xdp_ifindexes[xdp_count++] = point->interface.index;
		options->takes_single_buffers |= device_may_hide_headers(point->interface.index);
	}
}

bool attach_points_are_as_before(const struct attach_points *points, const struct store *store,
				 const struct plan *plan, const struct manifest *previous)
{
	vector_for_each(point, points) {
		if (!attach_point_is_usable(point) ||
		    index_of(point->before) != point->interface.index ||
		    !hooks_hold(store, point->interface.index) ||
		    is_in_tc_mode(point) != listed_interface_is_in_tc_mode(point->before) ||
		    running_bridge_has_changed(point->before))
			return false;
		for (enum hook_kind kind = 0; kind < HOOK_KIND_COUNT; kind++)
			if (needs_hook(point, plan, kind) &&
			    !hook_is_sound(store, (struct hook){ kind, point->interface.index }))
				return false;
	}
	return previous && points->count == previous->interfaces.count;
}

static int set_hook(struct attach_point *point, const struct store *store, enum hook_kind kind,
		    const struct plan *plan, const struct program *program, struct error *error)
{
	struct error *obstacle = &point->attachment.obstacle;

	obstacle->text[0] = '\0';
	if (hook_set(store, kind, &point->interface,
		     program_fd(program, kind, point->interface.link), &point->attachment, error))
		return -1;
	if (!obstacle->text[0])
		return 0;
	// This host's own ports do not need that hook.
	if (kind == HOOK_KIND_EGRESS && plan->settings.only_watches_egress) {
		point->skips_egress = true;
		return hook_remove(store, (struct hook){ kind, point->interface.index }, error);
	}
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

// In a change to or from tc mode, the hook that takes over the decisions comes first, and the other
// gives them up at once. So no packet goes unchecked, and few are charged twice.
static int take_turn(struct attach_point *point, size_t turn, bool ingress_leads,
		     const struct store *store, const struct plan *plan,
		     const struct program *program, struct error *error)
{
	unsigned index = point->interface.index;
	enum hook_kind kind = hook_in_turn(turn, is_in_tc_mode(point) ||
							 (ingress_leads && !point->was_in_tc_mode));
	enum hook_kind deciding = point->was_in_tc_mode ? HOOK_KIND_INGRESS : HOOK_KIND_XDP;

	if (!turn && !hooks_hold(store, index) &&
	    hooks_check_no_other_weir(&point->interface, point->attachment.mode, error))
		return -1;
	if (needs_hook(point, plan, kind))
		return set_hook(point, store, kind, plan, program, error);
	return kind == deciding && hook_is_live(store, (struct hook){ kind, index })
		       ? hook_remove(store, (struct hook){ kind, index }, error)
		       : 0;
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
		vector_for_each(point, points) {
			if (!attach_point_is_usable(point) ||
			    !take_turn(point, turn, ingress_leads, store, plan, program, error))
				continue;
			if (!point->may_refuse)
				return -1;
			point->refusal = text_make_printable(format_text("%s", error->text));
		}
	}
	return 0;
}

void attach_points_keep_modes(const struct attach_points *points)
{
	AUTO_FREE struct texts names = { 0 };

	vector_for_each(point, points)
		if (is_in_tc_mode(point))
			*vector_append(&names) = point->interface.name;
	tc_interfaces_keep(&names);
}

// Returns null if the mode is native.
static const char *why_not_native(const struct attach_point *point, struct arena *arena)
{
	const struct attachment *attachment = &point->attachment;

	if (attachment->mode != ATTACH_MODE_GENERIC && !is_in_tc_mode(point))
		return NULL;
	if (attachment->why[0])
		return arena_copy_text(arena, attachment->why);
	if (stays_in_place(point) && point->before->why &&
	    listed_mode(point->before) == attachment->mode)
		return arena_copy_text(arena, point->before->why);
	return arena_format(arena, CHOSEN_WITH "%s", attach_mode_name(attachment->mode));
}

struct listed_interfaces attach_points_list(const struct attach_points *points,
					    const struct plan *plan, struct arena *arena)
{
	struct listed_interfaces interfaces = { 0 };

	vector_for_each(point, points) {
		struct listed_interface *entry = arena_append(arena, &interfaces);
		bool is_usable = attach_point_is_usable(point);

		entry->name = arena_copy_text(arena, point->interface.name);
		entry->why = why_not_native(point, arena);
		entry->refusal =
			arena_copy_text(arena, is_usable ? point->obstacle : point->refusal);
		entry->is_displaced = point->is_displaced;
		if (!is_usable)
			continue;
		entry->index = point->interface.index;
		entry->mode = attach_mode_name(point->attachment.mode);
		entry->skips_ingress = !needs_hook(point, plan, HOOK_KIND_INGRESS);
		entry->skips_egress = skips_egress(point, plan);
		entry->cannot_divert = cannot_divert_on(point, plan);
		entry->has_bridge_facts = plan->settings.has_diverts;
		entry->bridge_facts = interface_bridge_facts(&point->interface);
	}
	return interfaces;
}
