// The one way in which a host takes on a revision, whether it is new from Redis or kept from
// before.
#pragma once

#include "datapath/install.h"
#include "fleet/bundle.h"

// What to install.
struct adoption {
	struct rules rules;
	struct overrides overrides;
	struct install_options options; // the caller's, to which the revision adds
};

// With the store locked. `local_part` is from local_part_of(), and `overrides` are the running
// ones. The adoption must be freed even after a failure.
int adoption_prepare(struct adoption *adoption, const struct bundle *bundle, const char *local_part,
		     const struct overrides *overrides, struct error *error);
void adoption_free(struct adoption *adoption);
