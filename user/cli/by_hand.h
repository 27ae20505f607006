// What the commands ban, unban and switch share.
#pragma once

#include <stdio.h>

#include "datapath/store/manifest.h"
#include "report/events/changes.h"

// The running generation, held so that it is not replaced. It starts zeroed.
struct by_hand_target {
	struct store store;
	struct manifest *manifest;
	uint64_t generation;
	bool is_down;
	bool is_new; // it is not the one that was held before
};

// It may be opened again after it has been released. The rules are first loaded anew if they are
// of an earlier layout, or if a command that was interrupted may have left others in force.
int by_hand_open(struct by_hand_target *target, struct error *error);
// For a command that works on the stored bans while weir is down. It then leaves the manifest null,
// and keeps `up` waiting until the target is released.
int by_hand_open_even_if_down(struct by_hand_target *target, struct error *error);
void by_hand_release(struct by_hand_target *target);
void by_hand_close(struct by_hand_target *target);

// Warns of interfaces where the change has no effect, and releases the target.
void by_hand_warn(struct by_hand_target *target);

// Says whether a ban, lift or switch goes to other hosts. Prints nothing outside a fleet.
void fleet_reach_print(const struct overrides *overrides, FILE *out);

// Whether weir is down, and no command that was interrupted may have left rules in force.
bool is_cleanly_down(const struct store *store);

// Completes the error of a change that is in force but could not be stored. Returns -1.
int fail_unsaved(struct error *error);
