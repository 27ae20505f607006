// Decides which service each load test speaks for.
#pragma once

#include "suggest/margins.h"
#include "suggest/peaks.h"

enum unit unit_of_service(const struct found_service *service);

// Fills in `assigned`, which is indexed like the services. A test that names a service beats one
// that does not. On failure, the tests that fit are still assigned.
int load_tests_assign(const struct margins *margins, const struct port_findings *findings,
		      const struct peaks *peaks,
		      const struct load_test *assigned[MAX_SUGGESTED_SERVICES],
		      struct error *error);
