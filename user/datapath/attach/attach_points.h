// The interfaces that an installation's rules name, and what becomes of each.
#pragma once

#include "datapath/attach/hooks.h"
#include "datapath/load/loader.h"
#include "datapath/store/manifest.h"

// As in struct install_options.
struct attach_options {
	enum attach_mode mode;
	bool allows_missing;
	bool is_edit;
	const struct rollback *rollback;
};

struct attach_point {
	struct interface interface; // under the rules' name for it; the index is 0 if it is missing
	const struct listed_interface *before; // its entry in the previous manifest, or null
	struct attachment attachment;
	bool is_displaced; // the rules do not name it, since another has taken its name
	bool was_in_tc_mode;
	bool skips_egress; // where it would only be watched
	bool may_refuse;
	bool may_be_obstructed[HOOK_KIND_COUNT];
	char *refusal;	// why it could not be attached, if so
	char *obstacle; // why a tc hook misses packets though the others work, if so
};

NAMED_VECTOR(attach_points, struct attach_point);

// `previous` is the running manifest, or null. The attach points must be freed even after a
// failure.
int attach_points_find(struct attach_points *points, const struct store *store,
		       const struct rules *rules, const struct manifest *previous,
		       const struct attach_options *options, struct error *error);
void attach_points_free(struct attach_points *points);

static inline bool attach_point_is_usable(const struct attach_point *point)
{
	return point->interface.index && !point->refusal;
}

// Asks for the programs that they need.
void attach_points_want(const struct attach_points *points, const struct plan *plan,
			struct program_options *options);

// Whether they are the previous manifest's, and each still has the hooks that the plan needs.
bool attach_points_are_as_before(const struct attach_points *points, const struct store *store,
				 const struct plan *plan, const struct manifest *previous);

// Switches each hook to the program, or attaches it.
int attach_points_attach(struct attach_points *points, const struct store *store,
			 const struct plan *plan, const struct program *program,
			 struct error *error);

// For the next boot.
void attach_points_keep_modes(const struct attach_points *points);

// For the manifest.
struct listed_interfaces attach_points_list(const struct attach_points *points,
					    const struct plan *plan, struct arena *arena);
