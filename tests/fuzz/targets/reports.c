// A datagram to the agent's report socket. Reports reach no breaker, as there are no breaker states
// to write.
#include "../fuzz.h"
#include "supervisor/supervisor.h"

enum { SERVICE_COUNT = 2 };

static const char yaml[] =
	"services:\n"
	"  web: {match: tcp/80, breaker: {slow: 1s, slow-ratio: 50%}}\n"
	"  pool: {match: tcp/81, direction: out, breaker: {error-count: 10, per: destination}}\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	static struct rules rules;
	struct observed services[SERVICE_COUNT], *by_breaker_id[] = { &services[0], &services[1] };
	struct supervisor supervisor = { &rules, .by_breaker_id = by_breaker_id,
					 .services = { by_breaker_id, .count = SERVICE_COUNT } };
	AUTO_FREE char *text = fuzz_text(data, bytes);
	uint64_t now_ns = NS_PER_HOUR;
	struct error error;

	REQUIRE(rules.document ||
		!(rules_parse_text(&rules, "rules", yaml, &error) || rules_read(&rules, &error)));
	for (size_t i = 0; i < SERVICE_COUNT; i++)
		services[i] =
			(struct observed){ &rules.services.items[i], .judge = &services[i],
					   .breaker_id = (uint16_t)i,
					   .circuits.rule = &rules.services.items[i].breaker };
	for (char *lines = text; lines; now_ns += NS_PER_SECOND) {
		char *line = strsep(&lines, "\n");
		uint64_t calls = services[0].totals.calls + services[1].totals.calls;
		int result = supervisor_report(&supervisor, line, now_ns, &error);

		if (result)
			require_clear(&error);
		REQUIRE(services[0].totals.calls + services[1].totals.calls - calls <= !result);
	}

	CLEANUP(agent_status_free)
	struct agent_status status = supervisor_describe(&supervisor, now_ns);
	json_auto_t *described = agent_status_to_json(&status);

	REQUIRE(json_object_size(json_object_get(described, "services")) == SERVICE_COUNT);
	json_decref(supervisor.breaker_ids);
	free(supervisor.proxies.items);
	return 0;
}
