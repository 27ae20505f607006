// What the commands ban, unban and switch share.
#pragma once

#include "datapath/store.h"
#include "report/changes.h"

// The running generation, held so that it is not replaced. It starts zeroed.
struct by_hand_target {
	struct store store;
	json_t *manifest;
	uint64_t generation;
	bool is_new; // it is not the one that was held before
};

// It may be opened again after it has been released. A generation of an earlier layout is first
// replaced by one of this.
int by_hand_open(struct by_hand_target *target, struct error *error);
void by_hand_release(struct by_hand_target *target);
void by_hand_close(struct by_hand_target *target);

// Warns of interfaces where the change has no effect, and releases the target.
void by_hand_warn(struct by_hand_target *target);

// Completes the error of a change that is in force but could not be stored. Returns -1.
int fail_unsaved(struct error *error);
