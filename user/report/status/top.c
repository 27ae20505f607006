#include "report/status/top.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "control/breaker.h"
#include "plan/ops.h"
#include "report/status/json.h"
#include "report/status/text.h"

enum { MOST_SOURCES = 10, FEWEST_SOURCES = 3, TABLE_COUNT = 3 };

// The packets or the requests of a service or a route, or of all traffic.
struct row {
	const struct service_report *service; // null for all traffic
	bool is_of_requests;
	double per_second[MEASURE_COUNT];
};

NAMED_VECTOR(rows, struct row);

// Returns null if the snapshot lacks the row's service.
static const uint64_t *counts_in(const struct snapshot *snapshot, const struct row *row)
{
	if (!row->service)
		return row->is_of_requests ? snapshot->requests.of : snapshot->counts.of;

	const struct service_report *service = snapshot_service(snapshot, row->service->name);

	return service ? counts_of(service, row->is_of_requests)->of : NULL;
}

static struct row row_of(const struct top_frame *frame, const struct service_report *service,
			 bool is_of_requests)
{
	struct row row = { .service = service, .is_of_requests = is_of_requests };
	const uint64_t *first = counts_in(frame->before, &row);
	const uint64_t *second = counts_in(frame->after, &row);

	for (enum measure i = 0; second && i < MEASURE_COUNT; i++) {
		// Counts start again after `down` and `up`.
		uint64_t more = first && second[i] >= first[i] ? second[i] - first[i] : second[i];

		row.per_second[i] = round((double)more / frame->seconds * 10) / 10;
	}
	return row;
}

// The sources that are sending now are the first.
static struct source_reports sending_now(struct source_reports sources)
{
	while (sources.count && sources.items[sources.count - 1].per_second <= 0)
		sources.count--;
	return sources;
}

// So are the keys.
static struct key_reports in_use_now(struct key_reports keys)
{
	while (keys.count && keys.items[keys.count - 1].passed_per_second <= 0 &&
	       keys.items[keys.count - 1].refused_per_second <= 0)
		keys.count--;
	return keys;
}

static const char *breaker_of(const struct service_health *health)
{
	return health && health->has_breaker ? breaker_phase_name(health->breaker) : NULL;
}

static json_t *rates_to_json(struct row row)
{
	json_t *written = json_object();

	for (enum measure i = 0; i < MEASURE_COUNT; i++) {
		AUTO_FREE char *key = format_text("%s_per_second", measure_names[i]);

		json_object_set_new(written, key, json_real(row.per_second[i]));
	}
	return written;
}

// What is null or NAN is left out, but an observed service has a latency even if it is null.
static json_t *row_to_json(const struct top_frame *frame, const struct service_report *service)
{
	const struct service_health *health = service ? service->health : NULL;
	json_t *written = rates_to_json(row_of(frame, service, false));

	if (service ? service->protocol != NULL : frame->after->has_requests)
		json_object_set_new(written, "requests",
				    rates_to_json(row_of(frame, service, true)));
	if (!service)
		return written;
	json_object_set_new(written, "service", json_string(service->parent));
	if (service->protocol)
		json_object_set_new(json_object_get(written, "requests"), "in_flight",
				    json_if_known(requests_in_flight(service)));
	json_object_set_new(written, "breaker", json_string(breaker_of(health)));
	json_object_set_new(written, "switch",
			    json_string(switch_position_names[service->position]));
	if (health && health->is_observed)
		json_object_set_new(written, "latency_ms",
				    json_pack("o?", json_real(health->calls.mean_ms)));
	json_object_set_new(written, "shed",
			    json_real(agent_status_shed(&frame->after->agent_status, health)));
	return written;
}

json_t *top_to_json(const struct top_frame *frame)
{
	const struct snapshot *now = frame->after;
	struct source_reports refused = sending_now(now->refused_sources);
	struct source_reports admitted = sending_now(now->admitted_sources);
	struct key_reports keys = in_use_now(now->keys);
	json_t *written = row_to_json(frame, NULL), *services = json_object();

	if (now->has_requests)
		json_object_set_new(written, "keys", key_reports_to_json(&keys));
	vector_for_each(service, &now->services)
		json_object_set_new(services, service->name, row_to_json(frame, service));
	json_object_update_new(
		written, json_pack("{so s{so so} so so so* sI sb so*}", "services", services,
				   "sources", "refused", source_reports_to_json(&refused),
				   "admitted", source_reports_to_json(&admitted), "interfaces",
				   interfaces_to_json(&now->live->interfaces), "agent",
				   agent_to_json(now->live->agent), "system",
				   system_status_to_json(&now->agent_status.system), "bans",
				   (json_int_t)now->bans, "dry_run", now->dry_run,
				   "confirm_within_s", json_if_known(now->live->confirm_within_s)));
	return written;
}

struct screen {
	int columns;
	int lines_used;
	text_writer *write;
	void *context;
};

static void write_line(struct screen *screen, enum style style, const char *text)
{
	AUTO_FREE char *cut = format_text("%.*s", screen->columns, text);

	screen->write(screen->context, cut, style);
	screen->write(screen->context, "\n", STYLE_PLAIN);
	screen->lines_used++;
}

static void write_table(struct screen *screen, struct table *table)
{
	write_line(screen, STYLE_PLAIN, "");
	table->max_width = screen->columns;
	table_write(table, screen->write, screen->context);
}

static void write_warnings(struct screen *screen, const struct snapshot *now)
{
	const struct system_status *system = &now->agent_status.system;
	AUTO_FREE char *trial = trial_describe(now->live->confirm_within_s);

	vector_for_each(interface, &now->live->interfaces) {
		AUTO_FREE char *line = format_text("%s is NOT PROTECTED.", interface->listed.name);

		if (!interface->is_attached)
			write_line(screen, STYLE_BAD, line);
	}
	if (now->live->agent.inactive)
		write_line(screen, STYLE_WARNING,
			   "Some rules are inactive without an agent; see `weir status`.");
	if (now->dry_run)
		write_line(screen, STYLE_WARNING, "This is a dry run, which refuses nothing.");
	if (trial)
		write_line(screen, STYLE_WARNING, trial);
	if (system->is_shedding)
		write_line(screen, STYLE_BAD,
			   system->dry_run ? "System protection would be shedding new work."
					   : "System protection is shedding new work.");
}

static void add_row(struct table *table, const struct snapshot *now, const struct row *row)
{
	const struct service_report *service = row->service;
	const struct service_health *health = service ? service->health : NULL;
	const char *breaker = breaker_of(health);
	double latency_ms = health && health->is_observed ? health->calls.mean_ms : NAN;
	double shed = agent_status_shed(&now->agent_status, health);

	table_add(table, "%s", service ? service->name : "all traffic");
	table_add_rate(table, row->per_second[MEASURE_PASSED], STYLE_PLAIN);
	table_add_rate(table, row->per_second[MEASURE_REFUSED], STYLE_BAD);
	if (service && service->position != SWITCH_AUTO)
		table_add(table, "switch %s", switch_position_names[service->position]);
	else
		table_add(table, "%s", breaker ? breaker : "-");
	table_style(table, breaker && health->breaker != BREAKER_CLOSED ? STYLE_BAD : STYLE_PLAIN);
	table_add(table, isnan(latency_ms) ? "-" : "%.1f ms", latency_ms);
	table_add(table, isnan(shed) ? "-" : "%.0f%%", 100 * shed);
	table_style(table, shed > 0 ? STYLE_BAD : STYLE_PLAIN);
	if (service && row->is_of_requests)
		table_add(table, requests_in_flight(service) < 0 ? "-" : "%" PRId64,
			  requests_in_flight(service));
	if (row->per_second[MEASURE_WOULD_REFUSE] > 0)
		table_add_rate(table, row->per_second[MEASURE_WOULD_REFUSE], STYLE_WARNING);
	table_end_row(table);
}

// The busiest first, and otherwise in the order of the rules.
static int compare_rows(const void *a, const void *b)
{
	const struct row *first = a, *second = b;
	enum measure by = first->per_second[MEASURE_REFUSED] != second->per_second[MEASURE_REFUSED]
				  ? MEASURE_REFUSED
				  : MEASURE_PASSED;

	return first->per_second[by] != second->per_second[by]
		       ? THREE_WAY(second->per_second[by], first->per_second[by])
		       : THREE_WAY(first->service, second->service);
}

// For the caller to free.
static struct rows rows_of(const struct top_frame *frame, bool are_of_requests)
{
	struct rows rows = { 0 };

	vector_for_each(service, &frame->after->services)
		if (service_counts(service, are_of_requests))
			*vector_append(&rows) = row_of(frame, service, are_of_requests);
	return rows;
}

// Rows keep their places, so that the eye can too, unless there is no room for them all.
static void add_rows(struct table *table, const struct snapshot *now, struct rows *rows,
		     size_t room)
{
	size_t shown = rows->count <= room ? rows->count : room - 1;

	if (shown < rows->count)
		vector_sort(rows, compare_rows);
	for (size_t i = 0; i < shown; i++)
		add_row(table, now, &rows->items[i]);
	if (shown < rows->count) {
		table_add(table, "(%zu quieter)", rows->count - shown);
		table_end_row(table);
	}
}

static void write_services(struct screen *screen, const struct snapshot *now, struct rows *rows,
			   const struct row *all_traffic, size_t room)
{
	static const char *const headings[] = { "SERVICE", "PASSED/s", "REFUSED/s", "BREAKER",
						"LATENCY", "SHED",     "DRY RUN/s" };
	struct table table = { .alignments = "lrrlrrr" };

	table_add_headings(&table, headings);
	add_rows(&table, now, rows, room);
	add_row(&table, now, all_traffic);
	write_table(screen, &table);
}

static void write_requests(struct screen *screen, const struct snapshot *now, struct rows *rows,
			   size_t room)
{
	static const char *const headings[] = { "REQUESTS", "PASSED/s", "REFUSED/s", "BREAKER",
						"LATENCY",  "SHED",	"IN FLIGHT", "DRY RUN/s" };
	struct table table = { .alignments = "lrrlrrrr" };

	table_add_headings(&table, headings);
	add_rows(&table, now, rows, room);
	write_table(screen, &table);
}

static void write_keys(struct screen *screen, struct key_reports keys, size_t count)
{
	static const char *const headings[] = { "HOTTEST KEYS", "LIMIT", "PASSED/s", "REFUSED/s" };
	struct table table = { .alignments = "llrr" };

	table_add_headings(&table, headings);
	for (size_t i = 0; i < count; i++)
		table_add_key(&table, &keys.items[i]);
	write_table(screen, &table);
}

static void write_sources(struct screen *screen, struct source_reports sources, bool are_refused,
			  size_t room)
{
	const char *headings[] = { are_refused ? "MOST REFUSED" : "MOST ADMITTED",
				   are_refused ? "BY" : "SERVICE", "PACKETS/s" };
	struct table table = { .alignments = "llr" };

	vector_for_each(source, &sources)
		if (source->is_of_requests)
			headings[2] = "PER SECOND";
	table_add_headings(&table, headings);
	for (size_t i = 0; i < MIN(sources.count, room); i++) {
		table_add_source(&table, &sources.items[i]);
		table_add_rate(&table, sources.items[i].per_second,
			       are_refused ? STYLE_BAD : STYLE_PLAIN);
	}
	if (!sources.count) {
		table_add(&table, "nobody");
		table_end_row(&table);
	}
	write_table(screen, &table);
}

// The caller frees it.
static char *describe_bandwidth(double bytes_per_second)
{
	static const char *const units[] = { "kbit/s", "Mbit/s", "Gbit/s" };
	double amount = bytes_per_second * 8 / 1000;
	size_t unit = 0;

	for (; amount >= 1000 && unit + 1 < ARRAY_LENGTH(units); unit++)
		amount /= 1000;
	return format_text("%.1f %s", amount, units[unit]);
}

void top_write(const struct top_frame *frame, int columns, int lines, text_writer *write,
	       void *context)
{
	const struct snapshot *now = frame->after;
	struct screen screen = { columns, 0, write, context };
	struct row all = row_of(frame, NULL, false);
	AUTO_FREE struct rows services = rows_of(frame, false);
	AUTO_FREE struct rows requests = rows_of(frame, true);
	struct key_reports keys = in_use_now(now->keys);
	char bans[COUNT_TEXT_BYTES];
	AUTO_FREE char *passed = describe_bandwidth(all.per_second[MEASURE_PASSED_BYTES]);
	AUTO_FREE char *refused = describe_bandwidth(all.per_second[MEASURE_REFUSED_BYTES]);
	AUTO_FREE char *title = format_text("weir: %s passed, %s refused, %s banned", passed,
					    refused, count_format(now->bans, bans));

	write_line(&screen, STYLE_HEADING, title);
	write_warnings(&screen, now);

	// Each table has a gap and headings, and that of services a last row for all traffic.
	int room = lines ? lines - screen.lines_used - 2 * TABLE_COUNT - 1 : INT16_MAX;
	int request_room = MIN((int)requests.count, MAX(room / 3, 2));
	int key_room = MIN((int)keys.count, MIN(room / 6, MOST_SOURCES));

	room -= (request_room ? 2 + request_room : 0) + (key_room > 0 ? 2 + key_room : 0);

	int source_room = MAX(MIN((room - (int)services.count) / 2, MOST_SOURCES),
			      request_room ? 1 : FEWEST_SOURCES);

	write_services(&screen, now, &services, &all, (size_t)MAX(room - 2 * source_room, 2));
	if (request_room)
		write_requests(&screen, now, &requests, (size_t)request_room);
	if (key_room > 0)
		write_keys(&screen, keys, (size_t)key_room);
	write_sources(&screen, sending_now(now->refused_sources), true, (size_t)source_room);
	write_sources(&screen, sending_now(now->admitted_sources), false, (size_t)source_room);
}
