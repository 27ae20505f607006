#include "web/documents.h"

#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

#include "datapath/store/running.h"
#include "report/events/journal.h"
#include "report/history/history.h"
#include "report/live.h"
#include "report/status/metrics.h"

#define FRESH_NS (500 * NS_PER_MS)
// The use of the CPUs since a sample older than this would not be their use now.
#define RECENT_NS (15 * NS_PER_SECOND)

// A snapshot holds off writers and costs the agent an answer, so a slow one is kept for longer.
enum { REST_PER_WORK = 4 };
// Time spent waiting for a writer is no reason to show old figures for long.
#define MAX_FRESH_NS (5 * NS_PER_SECOND)

enum { LATEST_EVENTS = 100 };

uint64_t rest_ns_after(uint64_t work_ns)
{
	return MIN(REST_PER_WORK * work_ns, MAX_FRESH_NS);
}

void reading_open(struct reading *reading)
{
	*reading = (struct reading){ 0 };
	sensors_open(&reading->sensors, "");
}

static void refresh(struct reading *reading)
{
	uint64_t began_ns = monotonic_ns();
	struct timespec now;

	for (size_t i = 0; i < DOCUMENT_COUNT; i++) {
		json_decref(reading->documents[i]);
		reading->documents[i] = NULL;
	}
	json_decref(reading->snapshot);
	clock_gettime(CLOCK_REALTIME, &now);
	reading->unix_seconds = (double)now.tv_sec + (double)now.tv_nsec / NS_PER_SECOND;
	reading->taken_ns = began_ns;
	reading->snapshot = live_snapshot(&reading->problem);
	reading->generation = store_generation();

	uint64_t ended_ns = monotonic_ns();

	reading->stale_ns = ended_ns + MAX(rest_ns_after(ended_ns - began_ns), FRESH_NS);
}

static char *make_metrics(struct reading *reading, struct error *error)
{
	char *text = NULL;
	size_t bytes;

	if (!reading->snapshot && reading->generation) {
		*error = reading->problem;
		return NULL;
	}

	FILE *stream = must_exist(open_memstream(&text, &bytes));

	metrics_print(reading->snapshot, stream);
	fclose(stream);
	return text;
}

// A snapshot has the host's load only if a rule watches it.
static json_t *describe_host(struct sensors *sensors)
{
	static const struct system_rule cpu_and_load = {
		.thresholds = { [SIGNAL_CPU] = 1, [SIGNAL_LOAD] = 1 }
	};
	uint64_t now_ns = monotonic_ns();
	bool is_recent = sensors->sampled_ns && now_ns - sensors->sampled_ns < RECENT_NS;
	char name[HOST_NAME_MAX + 1] = "";
	struct host_sample sample;
	struct error ignored;
	bool is_read = sensors_sample(sensors, &cpu_and_load, now_ns, &sample, &ignored) == 0;

	gethostname(name, sizeof(name));
	return json_pack("{so* so* so*}", "name", json_string(name), "cpu",
			 is_read && is_recent ? json_real(sample.cpu) : NULL, "load",
			 is_read ? json_real(sample.load) : NULL);
}

// The latest events, and the earlier ones that the breakers' timeline needs.
static json_t *shown_events(void)
{
	json_auto_t *all = journal_recent();
	json_t *shown = json_array(), *event;
	size_t i;

	json_array_foreach(all, i, event)
		if (i + LATEST_EVENTS >= json_array_size(all) || json_object_get(event, "state"))
			json_array_append(shown, event);
	return shown;
}

static char *make_state(struct reading *reading, struct error *error)
{
	CLEANUP(history_close) struct history *history = history_read();
	json_auto_t *state =
		json_pack("{ss sI sI sI so sO* so* so* so}", "version", WEIR_VERSION, "time_ms",
			  (json_int_t)(reading->unix_seconds * 1000), "monotonic_ms",
			  (json_int_t)(reading->taken_ns / NS_PER_MS), "generation",
			  (json_int_t)reading->generation, "host", describe_host(&reading->sensors),
			  "status", reading->snapshot, "problem",
			  reading->snapshot ? NULL : json_string(reading->problem.text), "events",
			  reading->snapshot ? shown_events() : NULL, "floods",
			  history_list_floods(history, reading->taken_ns));

	(void)error;
	return must_exist(json_dumps(state, DOCUMENT_FORM));
}

static char *make_rules(struct reading *reading, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	json_auto_t *manifest = live_manifest(&store, error);

	(void)reading;
	return manifest ? running_rules_text(manifest) : NULL;
}

json_t *reading_document(struct reading *reading, enum document document, struct error *error)
{
	static char *(*const makers[DOCUMENT_COUNT])(struct reading *, struct error *) = {
		[DOCUMENT_METRICS] = make_metrics,
		[DOCUMENT_STATE] = make_state,
		[DOCUMENT_RULES] = make_rules,
	};

	if (monotonic_ns() >= reading->stale_ns)
		refresh(reading);
	if (!reading->documents[document]) {
		AUTO_FREE char *text = makers[document](reading, error);

		reading->documents[document] = text ? must_exist(json_string_nocheck(text)) : NULL;
	}
	return reading->documents[document];
}
