// From a snapshot to Prometheus's text format.
#include "report/status/metrics.h"

#include "../support/expect.h"
#include "../support/text_builder.h"

static char *metrics_of(const char *snapshot_text)
{
	json_auto_t *snapshot =
		snapshot_text ? must_exist(json_loads(snapshot_text, 0, NULL)) : NULL;

	return printed(metrics_print, snapshot);
}

Test(metrics, give_each_kind_of_value_exactly)
{
	static const char *const lines[] = {
		"\nweir_up 1\n",
		("# TYPE weir_passed_bytes_total counter\nweir_passed_bytes_total "
		 "9007199254740993\n"),
		"# TYPE weir_dry_run gauge\nweir_dry_run 0\n",
		"\nweir_service_reason_refused_packets_total{service=\"web\",reason=\"ban\"} 7\n",
		"\nweir_service_reason_refused_packets_total{service=\"web\",reason=\"idle\"} 0\n",
		"\nweir_service_breaker_state{service=\"web\",state=\"open\"} 0\n",
		"\nweir_service_breaker_state{service=\"web\",state=\"half-open\"} 1\n",
		"\nweir_service_breakers_refusing{service=\"web\"} 2\n",
		"\nweir_service_mean_latency_seconds{service=\"web\"} 0.0125\n",
		"\nweir_interface_attached{interface=\"a\\\"b\\\\c\\n\"} 1\n",
	};
	AUTO_FREE char *text = metrics_of(
		"{\"passed_bytes\": 9007199254740993, \"dry_run\": false,"
		" \"interfaces\": [{\"name\": \"a\\\"b\\\\c\\n\", \"attached\": true}],"
		" \"services\": {\"web\": {\"reasons\": {\"ban\": 7}, \"limits\": {\"idle\": {}},"
		"  \"breaker\": \"half-open\", \"breakers\": [{}, {}],"
		"  \"observed\": {\"latency\": {\"mean_ms\": 12.5}}}}}");

	for_each_case(line, lines)
		expect_text_has(text, *line);
}

Test(metrics, leave_out_what_is_not_known)
{
	AUTO_FREE char *down = metrics_of(NULL);
	AUTO_FREE char *unanswered = metrics_of(
		"{\"services\": {\"web\": {\"observed\": {\"latency\": {\"mean_ms\": null}}}}}");

	expect_text(strstr(down, "\nweir_up "), "\nweir_up 0\n");
	expect_text(strstr(unanswered, "\nweir_up "), "\nweir_up 1\n");
}
