// The lines that applications report, and how calls, breakers and shedding are printed.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/scratch.h"
#include "../support/text_builder.h"
#include "report/status/protection.h"
#include "supervisor/supervisor.h"

enum { WEB, POOL, SERVICE_COUNT };

static struct rules rules;
static struct observed services[SERVICE_COUNT];
static struct observed *by_breaker_id[] = { &services[WEB], &services[POOL] };
static struct supervisor supervisor = { &rules, .by_breaker_id = by_breaker_id,
					.services = { by_breaker_id, .count = SERVICE_COUNT } };

// Reports reach no breaker here, since there are no breaker states to write.
static void start(void)
{
	rules = rules_of("system: {cpu: 80%, load: 10, latency: 200ms}\n"
			 "services:\n"
			 "  web: {match: tcp/80, breaker: {slow: 1s, slow-ratio: 50%}}\n"
			 "  pool: {match: tcp/81, direction: out, "
			 "breaker: {error-count: 10, per: destination}}\n");
	for (size_t i = 0; i < SERVICE_COUNT; i++)
		services[i] = (struct observed){
			&rules.services.items[i], .judge = &services[i], .breaker_id = (uint16_t)i,
			.circuits = { &rules.services.items[i].breaker, .inbound = i == WEB }
		};
}

static void stop(void)
{
	for_each_case(service, services)
		circuits_free(&service->circuits);
	json_decref(supervisor.breaker_ids);
	free(supervisor.proxies.items);
	rules_free(&rules);
}

TestSuite(reports, .init = start, .fini = stop);

// Returns the complaint, or "".
static const char *report(const char *line)
{
	static struct error error;
	AUTO_FREE char *copy = format_text("%s", line);

	return supervisor_report(&supervisor, copy, NS_PER_HOUR, &error) ? error.text : "";
}

// By way of the agent's answer, from which nothing may be lost in the reading.
static void expect_printed(const char *part)
{
	CLEANUP(agent_status_free)
	struct agent_status told = supervisor_describe(&supervisor, NS_PER_HOUR);
	json_auto_t *answer = agent_status_to_json(&told);
	CLEANUP(agent_status_free) struct agent_status heard = agent_status_from_json(answer);
	json_auto_t *repeated = agent_status_to_json(&heard);
	AUTO_FREE char *text = printed(protection_print, &heard);

	cr_expect(json_equal(answer, repeated));
	expect_text_has(text, part);
}

Test(reports, are_counted_with_their_latency)
{
	static const char *const lines[] = {
		"web ok",     "WEB Error 1.5s",		  "\tweb  ok 198.18.0.1 500ms\r",
		"web ok 0ms", "web error 2001:db8::1",	  "",
		" \r",	      "pool ok 12ms 2001:db8::7", "web ok 0s",
	};

	for_each_case(line, lines)
		expect_text(report(*line), "", "For '%s'.", *line);
	expect_printed(
		"SERVICE  IN THE LAST  CALLS  ERRORS  SLOW  IN FLIGHT  MEAN LATENCY\n"
		"web              10s      6       2     1          0      500.0 ms  as the "
		"application reports\n"
		"pool             10s      1       0     0          0       12.0 ms  as the");
}

Test(reports, take_a_latency_that_rounds_to_nothing)
{
	static const char *const lines[] = { "web ok 0.0ms", "web ok 0.000s", "web ok 00ms" };

	for_each_case(line, lines)
		expect_text(report(*line), "", "For '%s'.", *line);
	expect_number(services[WEB].totals.calls, ARRAY_LENGTH(lines));
	expect_printed(" 0.0 ms");
}

Test(reports, come_from_an_access_log_by_syslog)
{
	static const char *const lines[] = {
		"<190>Jan  2 15:04:05 edge1 nginx: web 200 0.100 198.18.0.1",
		"<190>Jan 12 15:04:05 nginx: web 404 0.000 2001:db8::1",
		"<190>Jan  2 15:04:05 nginx: web 499 - unix:",
		"<190>Jan  2 15:04:05 nginx: web 502 0.500, 0.250 : 0.750 198.18.0.1",
		"web 599 -, 0.400",
		"<190>Jan  2 15:04:05 nginx: - 503 0.000 198.18.0.1",
	};

	for_each_case(line, lines)
		expect_text(report(*line), "", "For '%s'.", *line);
	expect_printed("web              10s      5       2     1          0      500.0 ms");
}

Test(reports, that_are_wrong_count_for_nothing_and_say_why)
{
	static const char *const cases[][2] = {
		{ "nobody ok", "no service named 'nobody' is observed" },
		{ "web", "has no outcome; write SERVICE ok|error|STATUS [LATENCY] [ADDRESS]" },
		{ "web 50", "has no outcome" },
		{ "web 5000", "has no outcome" },
		{ "web 200 1.", "'1.' is neither" },
		{ "web 200 0,5", "'0,5' is neither" },
		{ "<190>web 500", "no service named '<190>web'" },
		{ "web error 12", "'12' is neither a latency like 12ms nor an address" },
		{ "web error 0", "'0' is neither" },
		{ "web error 0.0kg", "'0.0kg' is neither" },
		{ "web error \033[2J", "'?[2J' is neither" },
		{ "pool error 5ms", "end in the server's address" },
	};

	for_each_case(given, cases)
		expect_text_has(report((*given)[0]), (*given)[1]);
	expect_number(services[WEB].totals.calls + services[POOL].totals.calls, 0);
	expect_printed("0             -\n");
}

static void fail_ten_calls(struct observed *service, enum family family, uint64_t address_high)
{
	struct call_event event = { NS_PER_HOUR, .parties = { address_high, address_high, 7 },
				    .flags = EVENT_CALL | EVENT_ERROR | EVENT_SLOW, .weight = 10,
				    .family = (uint8_t)family };

	circuits_note(&service->circuits, &event, NS_PER_HOUR);
}

Test(reports, name_each_breaker_that_refuses_and_what_is_hidden)
{
	fail_ten_calls(&services[WEB], FAMILY_V4, 0xc612000100000000);
	fail_ten_calls(&services[WEB], FAMILY_V6, 0x20010db800010002);
	fail_ten_calls(&services[POOL], FAMILY_V6, 0x20010db800000000);
	services[POOL].hidden_ns = NS_PER_HOUR;
	expect_printed(
		"HTTP/2 or QUIC hides some calls\n"
		"The breaker of web is open for calls from 198.18.0.1, with probes in 10s.\n"
		"The breaker of web is open for calls from 2001:db8:1:2::/64, with probes in 10s.\n"
		"The breaker of pool is open for calls to 2001:db8::7, with probes in 10s.\n");
}

Test(reports, show_each_signal_and_what_is_shed)
{
	supervisor.shedder = (struct shedder){
		.has_samples = true,
		.signals = { [SIGNAL_CPU] = { 0.97, .is_excused = true },
			     [SIGNAL_LOAD] = { .value = 3.5 },
			     [SIGNAL_LATENCY] = { .value = 0.25 } },
	};
	expect_printed("System protection is not shedding.\n"
		       "  cpu: 97%, threshold 80%; shedding did not lower it, so the cause is "
		       "elsewhere\n"
		       "  load: 3.5, threshold 10.0\n"
		       "  latency: 250.0 ms, threshold 200.0 ms; there is too little new work for "
		       "shedding to help\n");
	supervisor.shedder.shed[PRIORITY_LOW] = 1;
	supervisor.shedder.shed[PRIORITY_NORMAL] = 0.4;
	expect_printed("is shedding new work: low 100% normal 40%\n");
	supervisor.shedder.heavy_shed[services[WEB].rule->priority] = 1;
	services[WEB].load.heavy.of[0] =
		(struct heavy_caller){ 0xc612000100000000, .heavy_for_s = 1 };
	expect_printed("  198.18.0.1 is shed first, for its many late calls to web\n");
}

// Returns the late answers that are held against single sources.
static double blamed_under(const char *proxies, const char *line)
{
	AUTO_FREE char *text = format_text("system: {latency: 200ms}\n%s\n"
					   "services: {web: {match: tcp/443, protocol: https}}\n",
					   proxies);
	CLEANUP(rules_free) struct rules asked = rules_of(text);
	struct observed web = { asked.services.items, .judge = &web,
				.load.lateness.is_queueing = true };
	struct observed *only = &web;
	struct supervisor own = { &asked, .by_breaker_id = &only,
				  .services = { &only, .count = 1 } };
	AUTO_FREE char *copy = format_text("%s", line);
	struct error error;
	double blamed = 0;

	assert_succeeds(supervisor_report(&own, copy, NS_PER_HOUR, &error), error);
	expect_number(web.load.heavy.late, 1, "For '%s'.", line);
	for_each_heavy_candidate(candidate, &web.load.heavy)
		blamed += candidate->late;
	json_decref(own.breaker_ids);
	free(own.proxies.items);
	return blamed;
}

Test(reports, of_asked_requests_blame_a_client_but_never_a_proxy)
{
	expect_number(blamed_under("proxies: [198.18.9.0/24]", "web 200 0.600 198.18.0.1"), 1);
	expect_number(blamed_under("proxies: [198.18.9.0/24]", "web 200 0.600 198.18.9.9"), 0);
	expect_number(blamed_under("proxies: [198.18.9.0/24]", "web 200 0.600"), 0);
	scratch_enter();
	scratch_write("cdn.txt", "198.18.9.0/24\n");
	expect_number(blamed_under("proxies-files: [cdn.txt]", "web 200 0.600 198.18.0.1"), 0);
	scratch_remove();
}

Test(reports, say_why_a_slow_service_is_not_shed)
{
	supervisor.shedder.has_samples = true;
	report("web ok 600ms");
	expect_printed("  web has been slow, but shows no queue for shedding to shorten\n");
	services[WEB].load.lateness.pace.own_s = 0.6;
	expect_printed("  web takes 600 ms with no queue, so only the time beyond that counts\n");
}

Test(reports, of_the_fleet_are_read_as_they_were_written)
{
	struct budget_status budget = { "dns.all", "packets", 0.25, true, 1, 2, 3, 4 };
	struct agent_status told = { .fleet = {
					     true, true, 3, 7, "slow", { &budget, .count = 1 } } };
	json_auto_t *answer = agent_status_to_json(&told);
	CLEANUP(agent_status_free) struct agent_status heard = agent_status_from_json(answer);
	json_auto_t *repeated = agent_status_to_json(&heard);

	cr_expect(json_equal(answer, repeated));
	expect_number(count_at_path(answer, "fleet.fleet_revision"), 7);
}
