// Decides which of a request's values reports may show. The programs copy no others.
#pragma once

#include "rules/model.h"

// Whether a header, query member or param of that name plainly holds no secret.
bool name_is_harmless(const char *name);

// Returns a bit for each of the limit's texts that may be shown. `owner` is the service or the
// route whose requests they are.
uint8_t plan_shown_values(const struct limit *limit, const struct service *owner);
