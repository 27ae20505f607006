#include "web/documents.h"

#include <limits.h>
#include <sys/param.h>
#include <unistd.h>

#include "agent/sensors.h"
#include "base/file.h"
#include "datapath/store/running.h"
#include "report/events/journal.h"
#include "report/history/history.h"
#include "report/live.h"
#include "report/status/json.h"
#include "report/status/metrics.h"

#define DOCUMENT_FORM (JSON_COMPACT | JSON_REAL_PRECISION(6))
#define FRESH_NS (500 * NS_PER_MS)
// The use of the CPUs since a sample older than this would not be their use now.
#define RECENT_NS (15 * NS_PER_SECOND)

// A snapshot holds off writers and costs the agent an answer, so a slow one is kept for longer.
enum { REST_PER_WORK = 4 };
// Time spent waiting for a writer is no reason to show old figures for long.
#define MAX_FRESH_NS (5 * NS_PER_SECOND)

// Quick answers to queries may come in a row, until they have earned this much rest.
#define CREDIT_NS NS_PER_SECOND

enum { LATEST_EVENTS = 100, LISTED_BANS = 100 };

// The state of weir as it was last read. However many ask, it is read at most twice a second.
struct reading {
	struct snapshot *snapshot; // null if weir is not up, or cannot be read
	struct error problem;
	uint64_t generation; // 0 if weir is not up
	uint64_t taken_ns;
	uint64_t stale_ns;
	double unix_seconds;
	struct sensors sensors;
};

// How long to leave weir alone after reading it for so long.
static uint64_t rest_ns_after(uint64_t work_ns)
{
	return MIN(REST_PER_WORK * work_ns, MAX_FRESH_NS);
}

static void refresh(struct reading *reading)
{
	uint64_t began_ns = monotonic_ns();
	struct timespec now;

	snapshot_free(&reading->snapshot);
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

static char *make_state(struct reading *reading)
{
	CLEANUP(history_close) struct history *history = history_read();
	AUTO_FREE struct spells floods = { 0 };

	history_list_floods(history, reading->taken_ns, &floods);

	json_auto_t *state = json_pack(
		"{ss sI sI sI so so* so* so* so}", "version", WEIR_VERSION, "time_ms",
		(json_int_t)(reading->unix_seconds * 1000), "monotonic_ms",
		(json_int_t)(reading->taken_ns / NS_PER_MS), "generation",
		(json_int_t)reading->generation, "host", describe_host(&reading->sensors), "status",
		reading->snapshot ? snapshot_to_json(reading->snapshot) : NULL, "problem",
		reading->snapshot ? NULL : json_string(reading->problem.text), "events",
		reading->snapshot ? shown_events() : NULL, "floods", spells_to_json(&floods));

	return must_exist(json_dumps(state, DOCUMENT_FORM));
}

static char *make_rules(struct error *error)
{
	AUTO_DROP struct manifest *manifest = live_manifest_alone(error);

	return manifest ? running_rules_text(manifest) : NULL;
}

static char *make_shared(struct reading *reading, enum document document, uint64_t *stale_ns,
			 struct error *error)
{
	char *text;

	if (monotonic_ns() >= reading->stale_ns)
		refresh(reading);
	if (document == DOCUMENT_METRICS)
		text = make_metrics(reading, error);
	else
		text = document == DOCUMENT_STATE ? make_state(reading) : make_rules(error);
	*stale_ns = text ? reading->stale_ns : 0;
	return text;
}

static json_t *search_bans(struct document_request *request, struct error *error)
{
	CLEANUP(ban_list_free) struct ban_list list = { 0 };
	struct ban_query query = { .max_rows = LISTED_BANS };
	bool is_interrupted;

	request->substring[MAX_SEARCH_BYTES - 1] = '\0';
	if (request->has_prefix)
		query.prefix = &request->prefix;
	else
		query.substring = request->substring;
	return live_bans(&query, &list, &is_interrupted, error) ? NULL : bans_to_json(&list);
}

static json_t *recall_traffic(struct document_request *request)
{
	CLEANUP(history_close) struct history *history = history_read();
	json_auto_t *wanted = json_object();

	for (size_t i = 0; i < MAX_CHARTED_SERVICES; i++) {
		request->services[i][SERIES_NAME_BYTES - 1] = '\0';
		if (request->services[i][0])
			json_object_set_new(wanted, request->services[i], json_true());
	}
	return history_describe_traffic(history, wanted, monotonic_ns());
}

// Clients cannot share these answers. Each kind may take a fifth of the time, so that no client can
// keep the others, or a writer that waits for the store, from their turn. `rested_ns` is when the
// work so far will have been made up for.
static char *answer_query(struct document_request *request, uint64_t *rested_ns,
			  struct error *error)
{
	uint64_t began_ns = monotonic_ns();
	json_auto_t *answer = request->document == DOCUMENT_BANS ? search_bans(request, error)
								 : recall_traffic(request);
	char *text = answer ? must_exist(json_dumps(answer, DOCUMENT_FORM)) : NULL;
	uint64_t work_ns = monotonic_ns() - began_ns;

	*rested_ns = MAX(*rested_ns, began_ns) + work_ns + rest_ns_after(work_ns);
	return text;
}

// The server may be in an attacker's hands.
static bool is_well_formed(const struct document_request *request)
{
	return (unsigned)request->document < DOCUMENT_COUNT &&
	       (!request->has_prefix ||
		(request->prefix.family < FAMILY_COUNT &&
		 request->prefix.length <= family_bits(request->prefix.family)));
}

void documents_serve(int channel)
{
	FILE *requests = must_exist(fdopen(channel, "r"));
	struct document_request request;
	struct reading reading = { 0 };
	uint64_t rested_ns[DOCUMENT_COUNT] = { 0 };

	sensors_open(&reading.sensors, "");
	while (fread(&request, sizeof(request), 1, requests) == 1 && is_well_formed(&request)) {
		struct document_header header = { .outcome = DOCUMENT_FAILED };
		struct error error = {
			.text = "this has been asked for too often; try again in a second"
		};
		AUTO_FREE char *text = NULL;

		if (rested_ns[request.document] > monotonic_ns() + CREDIT_NS)
			header.outcome = DOCUMENT_RATIONED;
		else if (request.document == DOCUMENT_BANS || request.document == DOCUMENT_HISTORY)
			text = answer_query(&request, &rested_ns[request.document], &error);
		else
			text = make_shared(&reading, request.document, &header.stale_ns, &error);
		if (text)
			header.outcome = DOCUMENT_MADE;

		struct bytes body = bytes_of_text(text ? text : error.text);

		header.bytes = body.count;
		file_write_all(channel, (struct bytes){ (const char *)&header, sizeof(header) });
		file_write_all(channel, body);
	}
	_exit(EXIT_FAILURE);
}
