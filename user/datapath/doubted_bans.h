// Stored bans are restored by the wall clock, which at boot may be ahead. Once it is synchronised,
// this gives them back the time that they lost.
#pragma once

#include "datapath/store/manifest.h"

bool doubted_bans_are_due(void);
// Does nothing unless they are due. `store` is open for writing.
int doubted_bans_settle(const struct store *store, const struct manifest *manifest,
			struct error *error);
