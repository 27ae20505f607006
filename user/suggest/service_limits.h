// Chooses the limits of one service, and says why.
#pragma once

#include "base/json.h"
#include "suggest/margins.h"
#include "suggest/peaks.h"

// `load_test` may be null.
void proposal_add_service(json_t *proposal, const struct found_service *found,
			  const struct service_peaks *peaks, const struct load_test *load_test,
			  double headroom);
