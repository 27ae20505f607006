#include "agent/recorder.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define STEP_NS (HISTORY_STEP_S * NS_PER_SECOND)
// An agent that was stopped for longer than this cannot tell when the traffic came.
#define LONGEST_INTERVAL_NS (2 * STEP_NS)

static double sample_cpu(struct recorder *recorder, uint64_t now_ns)
{
	static const struct system_rule cpu_alone = { .thresholds[SIGNAL_CPU] = 1 };
	struct host_sample sample;

	sensors_sample(&recorder->sensors, &cpu_alone, now_ns, &sample, &(struct error){ 0 });
	return sample.cpu;
}

static void add_to_series(struct interval *sums, struct hash_index *places, const char *name,
			  struct counter_label label)
{
	uint32_t place = (uint32_t)sums->traffic.count;

	if (!hash_index_get(places, hash_text(0, name), &place)) {
		hash_index_set(places, hash_text(0, name), place);
		vector_append(&sums->traffic)->service = name;
	}
	sums->traffic.items[place].packets[label.kind] += label.packets;
}

// A route's requests are also its service's.
static void add_requests(struct interval *sums, struct hash_index *places,
			 struct counter_label label, struct arena *names)
{
	int service_length = (int)strcspn(label.service, ".");

	add_to_series(sums, places, arena_format(names, "%s" REQUESTS_SUFFIX, label.service),
		      label);
	if (label.service[service_length])
		add_to_series(
			sums, places,
			arena_format(names, "%.*s" REQUESTS_SUFFIX, service_length, label.service),
			label);
}

// The first item is all packets, and `places` finds each series.
static void add_counts(struct interval *sums, struct hash_index *places,
		       const struct packed *counted, struct arena *names)
{
	*vector_append(&sums->traffic) = (struct traffic){ 0 };
	for (size_t i = 0, count = counter_labels_count(counted); i < count; i++) {
		struct counter_label label = counter_label_at(counted, i);

		if (!label.packets || (int)label.kind >= TRAFFIC_KINDS)
			continue;
		if (!label.is_of_requests)
			sums->traffic.items[0].packets[label.kind] += label.packets;
		if (label.service && label.is_of_requests)
			add_requests(sums, places, label, names);
		else if (label.service)
			add_to_series(sums, places, label.service, label);
	}
}

// By service and not by label, since a reload keeps a service's totals whatever its limits become.
static void add_differences(struct interval *interval, const struct packed *before,
			    const struct packed *after, struct arena *names)
{
	CLEANUP(hash_index_free) struct hash_index previous_places = { 0 };
	CLEANUP(hash_index_free) struct hash_index places = { 0 };
	struct interval previous = { 0 };

	add_counts(&previous, &previous_places, before, names);
	add_counts(interval, &places, after, names);
	vector_for_each(traffic, &interval->traffic) {
		uint32_t place = 0;

		if (traffic->service &&
		    !hash_index_get(&previous_places, hash_text(0, traffic->service), &place))
			continue;
		for (int kind = 0; kind < TRAFFIC_KINDS; kind++)
			traffic->packets[kind] -= MIN(traffic->packets[kind],
						      previous.traffic.items[place].packets[kind]);
	}
	free(previous.traffic.items);
}

static void record_traffic(struct recorder *recorder, uint64_t now_ns)
{
	AUTO_DROP struct packed *before = recorder->counted;
	CLEANUP(arena_free) struct arena names = { 0 };
	struct interval interval = { recorder->counted_ns, now_ns, sample_cpu(recorder, now_ns),
				     .shed = recorder->most_shed };

	recorder->counted = packed_copy(recorder->labels);
	recorder->counted_ns = now_ns;
	recorder->most_shed = 0;
	if (counters_add_to(recorder->counters, recorder->counted, &(struct error){ 0 })) {
		shared_drop(recorder->counted);
		recorder->counted = NULL;
	} else if (before && now_ns - interval.began_ns <= LONGEST_INTERVAL_NS) {
		add_differences(&interval, before, recorder->counted, &names);
		history_add_interval(recorder->history, &interval);
		free(interval.traffic.items);
	}
}

void recorder_tick(struct recorder *recorder, const struct shedder *shedder, uint64_t now_ns)
{
	if (!recorder->labels)
		return;
	for (int priority = 0; priority < PRIORITY_COUNT; priority++)
		recorder->most_shed = MAX(recorder->most_shed, shedder->shed[priority]);
	if (now_ns / STEP_NS != recorder->counted_ns / STEP_NS)
		record_traffic(recorder, now_ns);
}

static void leave_generation(struct recorder *recorder)
{
	if (recorder->labels)
		close(recorder->counters);
	shared_drop(recorder->labels);
}

int recorder_follow(struct recorder *recorder, struct state state, struct packed *labels,
		    struct error *error)
{
	AUTO_CLOSE int counters = state_open(state, MAP_COUNTERS, error);
	bool is_first = !recorder->labels;

	if (counters < 0)
		return -1;
	if (is_first) {
		recorder->history = history_keep(error);
		if (!recorder->history)
			return -1;
		sensors_open(&recorder->sensors, "");
	}
	leave_generation(recorder);
	recorder->labels = shared_hold(labels);
	recorder->counters = take_fd(&counters);
	if (is_first)
		record_traffic(recorder, monotonic_ns());
	return 0;
}

void recorder_close(struct recorder *recorder)
{
	if (!recorder->labels)
		return;
	record_traffic(recorder, monotonic_ns());
	leave_generation(recorder);
	shared_drop(recorder->counted);
	sensors_close(&recorder->sensors);
	history_close(&recorder->history);
	*recorder = (struct recorder){ 0 };
}
