// A host's copy of the revision that it runs, with the files that the rules name. It outlives `weir
// down` and a reboot, and is what an emptied Redis gets back. It is filed under the
// fleet_identity() that it came from. Writers hold the pin directory's lock.
#pragma once

#include "fleet/bundle.h"

#define REVISION_CACHE_FILE_PREFIX "pushed-"

int revision_cache_check_writable(struct error *error);

// Returns the path, for the caller to free, or null.
char *revision_cache_put_file(struct bytes content, const char *label, struct error *error);

// Keeps the bundle, and besides it only the files that the rules name.
int revision_cache_put_revision(const struct bundle *bundle, const struct rules *rules,
				struct error *error);
// Keeps one that the host cannot apply, so that trying again takes no download.
void revision_cache_put_refused(const struct bundle *bundle, const struct fleet_rule *fleet);

enum revision_cache_slot { REVISION_CACHE_APPLIED, REVISION_CACHE_REFUSED };

bool revision_cache_has(enum revision_cache_slot slot, const struct fleet_rule *fleet);
// As bundle_take().
int revision_cache_get(enum revision_cache_slot slot, const struct fleet_rule *fleet,
		       struct bundle *bundle, struct error *error);
// Gets the revision, if any, that a fleet of the same name gave from another server.
bool revision_cache_get_carried(const struct fleet_rule *fleet, struct bundle *bundle);
