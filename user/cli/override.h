// What the commands that change bans and switches share.
#pragma once

#include "datapath/install.h"

// The running generation, locked for a change to its overrides.
struct override_edit {
	struct store store;
	struct rules rules;
	json_t *manifest;
	json_t *overrides;
};

// The edit must be closed even after a failure.
int override_edit_open(struct override_edit *edit, struct error *error);
// Reloads the running rules with the changed overrides.
int override_edit_apply(struct override_edit *edit, install_guard *guard, struct error *error);
void override_edit_close(struct override_edit *edit);
