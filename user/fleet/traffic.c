#include "fleet/traffic.h"

#include <math.h>
#include <string.h>

static int read_packets(struct traffic *traffic, uint64_t now_ns, struct error *error)
{
	json_auto_t *counted = must_exist(json_copy(traffic->labels));

	if (counters_add_to(traffic->counters, counted, error))
		return -1;
	memset(traffic->packets, 0, sizeof(traffic->packets));
	for (size_t i = 0; i < counter_labels_count(counted); i++) {
		struct counter_label label = counter_label_at(counted, i);

		traffic->packets[label.kind] += label.packets;
	}
	traffic->read_ns = now_ns;
	return 0;
}

int traffic_follow(struct traffic *traffic, struct state state, json_t *labels, struct error *error)
{
	int counters = state_open(state, MAP_COUNTERS, error);

	traffic_close(traffic);
	if (counters < 0)
		return -1;
	*traffic = (struct traffic){ counters, .labels = json_incref(labels) };
	return read_packets(traffic, monotonic_ns(), error);
}

void traffic_close(struct traffic *traffic)
{
	if (traffic->labels)
		close_pointed_to(&traffic->counters);
	json_decref(traffic->labels);
	*traffic = (struct traffic){ 0 };
}

void traffic_measure(struct traffic *traffic, uint64_t now_ns, json_t *report)
{
	static const char *const keys[] = {
		[KIND_PASSED] = "passed_per_second", [KIND_REFUSED] = "refused_per_second"
	};
	struct traffic before = *traffic;
	double seconds = (double)(now_ns - traffic->read_ns) / NS_PER_SECOND;
	struct error ignored;

	if (!traffic->labels || now_ns < traffic->read_ns + NS_PER_SECOND / 2 ||
	    read_packets(traffic, now_ns, &ignored))
		return;
	for (size_t kind = 0; kind < ARRAY_LENGTH(keys); kind++) {
		int64_t packets = (int64_t)(traffic->packets[kind] - before.packets[kind]);

		json_object_set_new(report, keys[kind],
				    json_integer(llround((double)packets / seconds)));
	}
}
