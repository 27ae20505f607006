#include "suggest/load_tests.h"

#include <string.h>

#include "base/text.h"

struct assignment {
	const struct port_findings *findings;
	const struct peaks *peaks;
	const struct load_test **tests;
};

enum unit unit_of_service(const struct found_service *service)
{
	return service->transport == TRANSPORT_TCP ? UNIT_CONNECTIONS : UNIT_PACKETS;
}

static bool fits_unit(const struct load_test *test, const struct found_service *service)
{
	return test->unit == UNIT_REQUESTS || test->unit == unit_of_service(service);
}

static bool is_called(const struct found_service *service, const char *typed)
{
	AUTO_FREE char *names = format_text("%s, %s", service->name, service->match);
	char *rest;

	for (const char *name = strtok_r(names, ", ", &rest); name;
	     name = strtok_r(NULL, ", ", &rest))
		if (strcasecmp(name, typed) == 0)
			return true;
	return false;
}

static int assign_by_name(const struct assignment *assignment, const struct load_test *test,
			  struct error *error)
{
	struct choices choices = { .typed = test->service };

	vector_for_each(service, &assignment->findings->services) {
		const struct load_test **place =
			&assignment->tests[service - assignment->findings->services.items];

		choices_add(&choices, service->name);
		if (!is_called(service, test->service))
			continue;
		if (service->use == PORT_USE_LOGIN)
			return fail_invalid(error,
					    "--capacity: a total on %s would let a flood lock you "
					    "out; leave it out",
					    service->name);
		if (!fits_unit(test, service))
			return fail_invalid(error, "--capacity: %s is limited in %s; give those",
					    service->name, unit_name(unit_of_service(service)));
		if (*place)
			return fail_invalid(error, "--capacity is given twice for %s; keep one",
					    service->name);
		*place = test;
		return 0;
	}
	return fail_invalid(error, "--capacity: no service '%s' was seen; %s", test->service,
			    assignment->findings->services.count ? choices_advice(&choices)
								 : "capture while it is in use");
}

// Connections and packets are for every service that counts them. Requests could be either, so
// they are for the busiest service alone.
static int assign_by_unit(const struct assignment *assignment, const struct load_test *test,
			  struct error *error)
{
	const struct service_peaks *peaks = assignment->peaks->services;
	size_t count = assignment->findings->services.count, chosen = count;

	for (size_t i = 0; i < count; i++) {
		const struct found_service *service = &assignment->findings->services.items[i];

		if (assignment->tests[i] || !fits_unit(test, service) ||
		    service->use == PORT_USE_LOGIN || service->transport == TRANSPORT_ICMP)
			continue;
		if (test->unit != UNIT_REQUESTS)
			assignment->tests[i] = test;
		if (chosen == count || peaks[i].meter.peak > peaks[chosen].meter.peak)
			chosen = i;
	}
	if (chosen == count)
		return fail_invalid(
			error,
			"--capacity: no service that was seen is left for '%.60s'; give "
			"connections for TCP and packets for UDP, or write SERVICE=RATE",
			test->typed);
	assignment->tests[chosen] = test;
	return 0;
}

int load_tests_assign(const struct margins *margins, const struct port_findings *findings,
		      const struct peaks *peaks,
		      const struct load_test *assigned[MAX_SUGGESTED_SERVICES], struct error *error)
{
	struct assignment assignment = { findings, peaks, assigned };
	int result = 0;

	vector_for_each(test, &margins->load_tests)
		if (test->service[0] && assign_by_name(&assignment, test, error))
			result = -1;
	vector_for_each(test, &margins->load_tests)
		if (!test->service[0] && assign_by_unit(&assignment, test, error))
			result = -1;
	return result;
}
