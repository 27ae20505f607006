// A host's copy of the revision that it runs, with the files that the rules name. It outlives `weir
// down` and a reboot, and is what an emptied Redis gets back. It is filed under the
// fleet_identity() that it came from. Writers hold the pin directory's lock.
#pragma once

#include "fleet/bundle.h"

#define SHELF_FILE_PREFIX "pushed-"

int shelf_check_writable(struct error *error);

// Returns the path, for the caller to free, or null.
char *shelf_put_file(struct bytes content, const char *label, struct error *error);

// Keeps the bundle, and besides it only the files that the rules name.
int shelf_put_revision(const struct bundle *bundle, const struct rules *rules, struct error *error);
// Keeps one that the host cannot apply, so that trying again takes no download.
void shelf_put_refused(const struct bundle *bundle, const struct fleet_rule *fleet);

enum shelf_slot { SHELF_APPLIED, SHELF_REFUSED };

bool shelf_has(enum shelf_slot slot, const struct fleet_rule *fleet);
// As bundle_take().
int shelf_get(enum shelf_slot slot, const struct fleet_rule *fleet, struct bundle *bundle,
	      struct error *error);
// Gets the revision, if any, that a fleet of the same name gave from another server.
bool shelf_get_carried(const struct fleet_rule *fleet, struct bundle *bundle);
