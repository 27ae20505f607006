// The history's rates: a ring of steps, and a series for each service that has had traffic in them.
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "report/history/history.h"

static uint32_t step_at(uint64_t time_ns)
{
	return history_second(time_ns) / HISTORY_STEP_S;
}

static void clear_step(struct history *history, uint32_t number)
{
	size_t place = number % HISTORY_STEPS;

	history->steps[place] = (struct history_step){ .number = number };
	memset(history->total.packets[place], 0, sizeof(history->total.packets[place]));
	// A series that was never used is not written, and so takes none of the agent's pages.
	for (size_t i = 0; i < HISTORY_SERVICES && history->services[i].service[0]; i++)
		memset(history->services[i].packets[place], 0,
		       sizeof(history->services[i].packets[place]));
}

static uint64_t key_of(const char *service)
{
	return hash_bytes(0, service, strnlen(service, SERVICE_TEXT_BYTES));
}

// A name that is too long for a series ends in a hash of the whole.
static const char *shorten(const char *name, char text[SERVICE_TEXT_BYTES])
{
	enum { HASH_DIGITS = 16, KEPT_BYTES = SERVICE_TEXT_BYTES - HASH_DIGITS - sizeof("~") };

	if (strlen(name) < SERVICE_TEXT_BYTES)
		return name;
	snprintf(text, SERVICE_TEXT_BYTES, "%.*s~%0*" PRIx64, KEPT_BYTES, name, HASH_DIGITS,
		 hash_text(0, name));
	return text;
}

static struct hash_index index_series(const struct history *history)
{
	struct hash_index index = { 0 };

	for (uint32_t i = 0; i < HISTORY_SERVICES && history->services[i].service[0]; i++)
		hash_index_set(&index, key_of(history->services[i].service), i);
	return index;
}

enum claim { CLAIM_NONE, CLAIM_OF_TRAFFIC, CLAIM_OF_REFUSALS };

static enum claim claim_of(const struct series *series, uint32_t number)
{
	enum claim claim = CLAIM_NONE;

	for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
		if (series->last_step[kind] && series->last_step[kind] + HISTORY_STEPS > number)
			claim = kind == KIND_PASSED ? CLAIM_OF_TRAFFIC : CLAIM_OF_REFUSALS;
	return claim;
}

// Finds series for the services of one interval.
struct finder {
	struct history *history;
	uint32_t number;
	struct hash_index by_service;
	size_t searched[CLAIM_OF_REFUSALS]; // before each, no series has so low a claim
};

static struct series *take_series(struct finder *finder, const struct traffic *traffic)
{
	enum claim own = traffic->packets[KIND_REFUSED] || traffic->packets[KIND_WOULD_REFUSE]
				 ? CLAIM_OF_REFUSALS
				 : CLAIM_OF_TRAFFIC;

	for (enum claim claim = CLAIM_NONE; claim < own; claim++) {
		while (finder->searched[claim] < HISTORY_SERVICES) {
			struct series *series =
				&finder->history->services[finder->searched[claim]++];

			if (claim_of(series, finder->number) > claim)
				continue;
			*series = (struct series){ 0 };
			snprintf(series->service, sizeof(series->service), "%s", traffic->service);
			return series;
		}
	}
	return NULL;
}

// Returns null if there is no room.
static struct series *series_for(struct finder *finder, const struct traffic *traffic)
{
	struct series *all = finder->history->services;
	uint32_t index;

	if (hash_index_get(&finder->by_service, key_of(traffic->service), &index) &&
	    strncmp(all[index].service, traffic->service, SERVICE_TEXT_BYTES) == 0)
		return &all[index];
	return take_series(finder, traffic);
}

static void add_to_series(struct series *series, const struct traffic *traffic, uint32_t number)
{
	for (int kind = 0; kind < TRAFFIC_KINDS; kind++) {
		series->packets[number % HISTORY_STEPS][kind] += (float)traffic->packets[kind];
		if (traffic->packets[kind])
			series->last_step[kind] = number;
	}
}

static void add_to_service(struct finder *finder, const struct traffic *traffic)
{
	bool has_any = traffic->packets[KIND_PASSED] || traffic->packets[KIND_REFUSED] ||
		       traffic->packets[KIND_WOULD_REFUSE];
	char name[SERVICE_TEXT_BYTES];
	struct traffic named = *traffic;

	named.service = shorten(traffic->service, name);

	struct series *series = has_any ? series_for(finder, &named) : NULL;

	if (series)
		add_to_series(series, traffic, finder->number);
}

void history_add_interval(struct history *history, const struct interval *interval)
{
	struct finder finder = { history, .number = step_at(interval->began_ns) };
	struct history_step *step = &history->steps[finder.number % HISTORY_STEPS];
	double seconds = (double)(interval->ended_ns - interval->began_ns) / NS_PER_SECOND;

	if (step->number != finder.number)
		clear_step(history, finder.number);
	finder.by_service = index_series(history);
	vector_for_each(traffic, &interval->traffic)
		if (traffic->service)
			add_to_service(&finder, traffic);
		else
			add_to_series(&history->total, traffic, finder.number);
	hash_index_free(&finder.by_service);
	step->cpu_s += (float)(interval->cpu * seconds);
	step->shed = MAX(step->shed, (float)interval->shed);
	step->watched_s += (float)seconds;
}

// The steps from the first that was watched to the last, as they were at one moment.
struct stretch {
	VECTOR(struct history_step) steps;
};

static struct stretch watched_stretch(const struct history *history, uint64_t now_ns)
{
	uint32_t last = step_at(now_ns);
	struct stretch stretch = { 0 };
	size_t watched_count = 0;

	for (uint32_t number = last - MIN(last, HISTORY_STEPS - 1); number <= last; number++) {
		struct history_step step = history->steps[number % HISTORY_STEPS];
		bool is_watched = step.number == number && step.watched_s > 0;

		if (is_watched || stretch.steps.count)
			*vector_append(&stretch.steps) =
				is_watched ? step : (struct history_step){ .number = number };
		if (is_watched)
			watched_count = stretch.steps.count;
	}
	stretch.steps.count = watched_count;
	return stretch;
}

uint32_t history_watched_s(const struct history *history, uint64_t now_ns)
{
	struct stretch stretch = watched_stretch(history, now_ns);
	double seconds = 0;

	vector_for_each(step, &stretch.steps)
		seconds += step->watched_s;
	free(stretch.steps.items);
	return (uint32_t)MIN(seconds, HISTORY_S);
}

static double rate_in(const struct series *series, const struct history_step *step, int kind)
{
	return series && step->watched_s > 0
		       ? series->packets[step->number % HISTORY_STEPS][kind] / step->watched_s
		       : 0;
}

static void add_point(json_t *columns, const char *name, const struct history_step *step,
		      double value)
{
	json_t *point = step->watched_s > 0 ? json_real(round(value * 100) / 100) : NULL;

	json_array_append_new(json_object_get(columns, name), point ? point : json_null());
}

// A null series is of a service that has had no traffic.
static json_t *describe_series(const struct series *series, const struct stretch *stretch)
{
	json_t *columns = json_object();

	for (int kind = 0; kind < TRAFFIC_KINDS; kind++) {
		json_object_set_new(columns, counter_kind_names[kind], json_array());
		vector_for_each(step, &stretch->steps)
			add_point(columns, counter_kind_names[kind], step,
				  rate_in(series, step, kind));
	}
	return columns;
}

static json_t *describe_peaks(const struct series *series, const struct stretch *stretch)
{
	json_t *peaks = json_object();

	for (int kind = 0; kind < TRAFFIC_KINDS; kind++) {
		double peak = 0;

		vector_for_each(step, &stretch->steps)
			peak = MAX(peak, rate_in(series, step, kind));
		json_object_set_new(peaks, counter_kind_names[kind], json_real(peak));
	}
	return peaks;
}

static void add_services(json_t *described, const struct history *history, const json_t *wanted,
			 const struct stretch *stretch, uint32_t number)
{
	json_t *services = json_object_at(described, "services");
	json_t *peaks = json_object_at(described, "peaks"), *value;
	CLEANUP(hash_index_free) struct hash_index places = index_series(history);
	size_t claimed_count = 0;
	const char *name;

	for (size_t i = 0; i < HISTORY_SERVICES && history->services[i].service[0]; i++) {
		const struct series *series = &history->services[i];
		json_auto_t *text = history_text(series->service);

		name = json_string_value(text);
		claimed_count += claim_of(series, number) != CLAIM_NONE;
		json_object_set_new(peaks, name, describe_peaks(series, stretch));
	}
	json_object_foreach((json_t *)wanted, name, value) {
		char text[SERVICE_TEXT_BYTES];
		uint32_t i;

		// While there is room, a service without a series has been idle. After that, nobody
		// knows.
		if (hash_index_get(&places, key_of(shorten(name, text)), &i))
			json_object_set_new(services, name,
					    describe_series(&history->services[i], stretch));
		else if (claimed_count < HISTORY_SERVICES)
			json_object_set_new(services, name, describe_series(NULL, stretch));
	}
}

json_t *history_describe_traffic(const struct history *history, const json_t *wanted,
				 uint64_t now_ns)
{
	struct stretch stretch = watched_stretch(history, now_ns);
	json_t *described = json_pack("{s[] s[] s[] so}", "monotonic_ms", "cpu", "shed", "total",
				      describe_series(&history->total, &stretch));

	vector_for_each(step, &stretch.steps) {
		json_array_append_new(json_object_get(described, "monotonic_ms"),
				      json_integer((2 * (json_int_t)step->number + 1) *
						   HISTORY_STEP_S * 1000 / 2));
		add_point(described, "cpu", step,
			  step->watched_s > 0 ? step->cpu_s / step->watched_s : 0);
		add_point(described, "shed", step, step->shed);
	}
	add_services(described, history, wanted, &stretch, step_at(now_ns));
	free(stretch.steps.items);
	return described;
}
