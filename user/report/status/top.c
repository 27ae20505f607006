#include "report/status/top.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "report/notices.h"

enum { MOST_SOURCES = 10, FEWEST_SOURCES = 3, TABLE_COUNT = 3 };

// Counts start again after `down` and `up`.
static double rate_of(const json_t *before, const json_t *after, const char *key, double seconds)
{
	uint64_t first = json_count_at(before, key), second = json_count_at(after, key);

	return round((double)(second >= first ? second - first : second) / seconds * 10) / 10;
}

static json_t *rates_of(const json_t *before, const json_t *after, double seconds)
{
	return json_pack(
		"{sf sf sf sf sf}", "passed_per_second", rate_of(before, after, "passed", seconds),
		"refused_per_second", rate_of(before, after, "refused", seconds),
		"would_refuse_per_second", rate_of(before, after, "would_refuse", seconds),
		"passed_bytes_per_second", rate_of(before, after, "passed_bytes", seconds),
		"refused_bytes_per_second", rate_of(before, after, "refused_bytes", seconds));
}

static json_t *service_frame(const json_t *before, const json_t *after, const json_t *system,
			     double seconds)
{
	const char *priority = json_text_at(after, "priority");
	json_t *frame = rates_of(before, after, seconds);

	json_object_update_new(
		frame,
		json_pack("{sO* sO* sO* sO*}", "breaker",
			  json_object_get(after, "has_breaker") ? json_object_get(after, "breaker")
								: NULL,
			  "switch", json_object_get(after, "switch"), "latency_ms",
			  json_object_get(
				  json_object_get(json_object_get(after, "observed"), "latency"),
				  "mean_ms"),
			  "shed",
			  priority ? json_object_get(json_object_get(system, "shed"), priority)
				   : NULL));
	return frame;
}

static json_t *sending_now(const json_t *sources)
{
	json_t *sending = json_array(), *source;
	size_t i;

	json_array_foreach(sources, i, source)
		if (json_real_at(source, "per_second") > 0)
			json_array_append(sending, source);
	return sending;
}

json_t *top_frame(const json_t *before, const json_t *after, double seconds)
{
	static const char *const copied[] = { "interfaces", "agent",   "system",
					      "bans",	    "dry_run", "confirm_within_s" };
	const json_t *sources = json_object_get(after, "sources");
	json_t *frame = rates_of(before, after, seconds), *service;
	json_t *services = json_object_at(frame, "services");
	const char *name;

	json_object_foreach(json_object_get(after, "services"), name, service)
		json_object_set_new(
			services, name,
			service_frame(json_object_get(json_object_get(before, "services"), name),
				      service, json_object_get(after, "system"), seconds));
	json_object_set_new(frame, "sources",
			    json_pack("{so so}", "refused",
				      sending_now(json_object_get(sources, "refused")), "admitted",
				      sending_now(json_object_get(sources, "admitted"))));
	for (size_t i = 0; i < ARRAY_LENGTH(copied); i++)
		json_object_set(frame, copied[i], json_object_get(after, copied[i]));
	return frame;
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

static void write_warnings(struct screen *screen, const json_t *frame)
{
	const json_t *system = json_object_get(frame, "system"), *interface;
	AUTO_FREE char *trial = trial_describe(frame);
	size_t i;

	json_array_foreach(json_object_get(frame, "interfaces"), i, interface) {
		AUTO_FREE char *line =
			format_text("%s is NOT PROTECTED.", json_text_at(interface, "name"));

		if (!json_flag_at(interface, "attached"))
			write_line(screen, STYLE_BAD, line);
	}
	if (json_array_size(json_object_get(json_object_get(frame, "agent"), "inactive")))
		write_line(screen, STYLE_WARNING,
			   "Some rules are inactive without an agent; see `weir status`.");
	if (json_flag_at(frame, "dry_run"))
		write_line(screen, STYLE_WARNING, "This is a dry run, which refuses nothing.");
	if (trial)
		write_line(screen, STYLE_WARNING, trial);
	if (json_flag_at(system, "shedding"))
		write_line(screen, STYLE_BAD,
			   json_flag_at(system, "dry_run")
				   ? "System protection would be shedding new work."
				   : "System protection is shedding new work.");
}

static void add_rate(struct table *table, double per_second, enum style style)
{
	if (per_second > 0 && per_second < 10)
		table_add(table, "%.1f", per_second);
	else
		table_add_count(table, (uint64_t)round(per_second));
	table_style(table, per_second > 0 ? style : STYLE_PLAIN);
}

static void add_service(struct table *table, const char *name, const json_t *service)
{
	const char *position = json_text_at(service, "switch"),
		   *breaker = json_text_at(service, "breaker");
	double would_refuse = json_real_at(service, "would_refuse_per_second");

	table_add(table, "%s", name);
	add_rate(table, json_real_at(service, "passed_per_second"), STYLE_PLAIN);
	add_rate(table, json_real_at(service, "refused_per_second"), STYLE_BAD);
	if (position && strcmp(position, "auto") != 0)
		table_add(table, "switch %s", position);
	else
		table_add(table, "%s", breaker ? breaker : "-");
	table_style(table, breaker && strcmp(breaker, "closed") != 0 ? STYLE_BAD : STYLE_PLAIN);
	table_add(table, json_is_number(json_object_get(service, "latency_ms")) ? "%.1f ms" : "-",
		  json_real_at(service, "latency_ms"));
	table_add(table, json_object_get(service, "shed") ? "%.0f%%" : "-",
		  100 * json_real_at(service, "shed"));
	table_style(table, json_real_at(service, "shed") > 0 ? STYLE_BAD : STYLE_PLAIN);
	if (would_refuse > 0)
		add_rate(table, would_refuse, STYLE_WARNING);
	table_end_row(table);
}

struct row {
	const char *name;
	const json_t *service;
	size_t place_in_rules;
};

static int compare_rows(const void *a, const void *b)
{
	static const char *const keys[] = { "refused_per_second", "passed_per_second" };
	const struct row *first = a, *second = b;

	for (size_t i = 0; i < ARRAY_LENGTH(keys); i++)
		if (json_real_at(first->service, keys[i]) != json_real_at(second->service, keys[i]))
			return THREE_WAY(json_real_at(second->service, keys[i]),
					 json_real_at(first->service, keys[i]));
	return THREE_WAY(first->place_in_rules, second->place_in_rules);
}

// Rows keep their places, so that the eye can too, unless there is no room for them all.
static void write_services(struct screen *screen, const json_t *frame, size_t room)
{
	static const char *const headings[] = { "SERVICE", "PASSED/s", "REFUSED/s", "BREAKER",
						"LATENCY", "SHED",     "DRY RUN/s" };
	struct table table = { .alignments = "lrrlrrr" };
	AUTO_VECTOR(struct row) rows = { 0 };
	const char *name;
	json_t *service;

	json_object_foreach(json_object_get(frame, "services"), name, service) {
		struct row row = { name, service, rows.count };

		*vector_append(&rows) = row;
	}

	size_t shown = rows.count <= room ? rows.count : room - 1;

	if (shown < rows.count)
		vector_sort(&rows, compare_rows);
	table_add_headings(&table, headings);
	for (size_t i = 0; i < shown; i++)
		add_service(&table, rows.items[i].name, rows.items[i].service);
	if (shown < rows.count) {
		table_add(&table, "(%zu quieter)", rows.count - shown);
		table_end_row(&table);
	}
	add_service(&table, "all traffic", frame);
	write_table(screen, &table);
}

static void write_sources(struct screen *screen, const json_t *sources, bool are_refused,
			  size_t room)
{
	static const char *const headings[][3] = { { "MOST ADMITTED", "SERVICE", "PACKETS/s" },
						   { "MOST REFUSED", "BY", "PACKETS/s" } };
	struct table table = { .alignments = "llr" };

	table_add_headings(&table, headings[are_refused]);
	for (size_t i = 0; i < MIN(json_array_size(sources), room); i++) {
		const json_t *source = json_array_get(sources, i);

		table_add(&table, "%s", json_text_at(source, "address"));
		table_add_rule_of_source(&table, source);
		add_rate(&table, json_real_at(source, "per_second"),
			 are_refused ? STYLE_BAD : STYLE_PLAIN);
	}
	if (!json_array_size(sources)) {
		table_add(&table, "nobody");
		table_end_row(&table);
	}
	write_table(screen, &table);
}

void top_write(const json_t *frame, int columns, int lines, text_writer *write, void *context)
{
	struct screen screen = { columns, 0, write, context };
	const json_t *sources = json_object_get(frame, "sources");
	int services = (int)json_object_size(json_object_get(frame, "services"));
	char bans[COUNT_TEXT_BYTES];
	AUTO_FREE char *title =
		format_text("weir: %.1f Mbit/s passed, %.1f Mbit/s refused, %s banned",
			    json_real_at(frame, "passed_bytes_per_second") * 8 / 1e6,
			    json_real_at(frame, "refused_bytes_per_second") * 8 / 1e6,
			    count_format(json_count_at(frame, "bans"), bans));

	write_line(&screen, STYLE_HEADING, title);
	write_warnings(&screen, frame);

	// Each table has a gap and headings, and that of services a last row for all traffic.
	int room = lines ? lines - screen.lines_used - 2 * TABLE_COUNT - 1 : INT16_MAX;
	int source_room = MAX(MIN((room - services) / 2, MOST_SOURCES), FEWEST_SOURCES);

	write_services(&screen, frame, (size_t)MAX(room - 2 * source_room, 2));
	write_sources(&screen, json_object_get(sources, "refused"), true, (size_t)source_room);
	write_sources(&screen, json_object_get(sources, "admitted"), false, (size_t)source_room);
}
