// A row of the limit table is too large to change in one store, so the table has a spare half. The
// new rows go there, their services are sent to them, and the rows' own places are rewritten once
// no packet can be reading them. The buckets are carried over in between.
#include "datapath/load/retune.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/load/loader.h"
#include "datapath/load/skeleton.h"
#include "datapath/maps/carry.h"
#include "datapath/maps/state.h"
#include "weir/state.h"

#define PUBLISH(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ROWS_OF(blob, type) ((blob).bytes / sizeof(type))
#define BYTES_OF(vector) ((vector).count * sizeof(*(vector).items))
#define SPAN_OF(vector, span) \
	{ (vector).items + (span).first, ((span).end - (span).first) * sizeof(*(vector).items) }
#define STARTS_PIN "tuned_starts"

_Static_assert(offsetof(struct weir_bpf__bss, lookup_tables.services) == 64,
	       "a later build may finish this one's retuning, so moving these takes a new layout");

enum part { PART_SERVICES, PART_LIMITS, PART_LIMIT_BY_ID, PART_REFUSALS, PART_COUNT };

static const struct {
	enum weir_map live;
	const char *record;
} pins[PART_COUNT] = {
	[PART_SERVICES] = { MAP_GLOBALS, "tuned_services" },
	[PART_LIMITS] = { MAP_LIMITS, "tuned_limits" },
	[PART_LIMIT_BY_ID] = { MAP_LIMIT_BY_ID, "tuned_by_id" },
	[PART_REFUSALS] = { MAP_REFUSALS, "tuned_refusals" },
};

// Of the two large tables, a record has only the span of rows that change. This says where those
// start. It is pinned as it is.
struct starts {
	size_t limit;
	size_t refusal;
};

struct span {
	size_t first;
	size_t end;
};

struct tuning {
	struct mapping live[PART_COUNT];
	struct blob wanted[PART_COUNT];
	struct starts starts;
};

// The kernel returns from a change to a map of maps only once every program that may have seen the
// old value has ended.
int await_packets_in_flight(struct error *error)
{
	const __u32 first = 0;
	AUTO_CLOSE int inner =
		bpf_map_create(BPF_MAP_TYPE_ARRAY, "fence", sizeof(first), sizeof(first), 1, NULL);
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = (__u32)inner);
	AUTO_CLOSE int outer = inner < 0
				       ? -1
				       : bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "fence",
							sizeof(first), sizeof(inner), 1, &options);

	if (outer < 0 || bpf_map_update_elem(outer, &first, &inner, BPF_ANY))
		return fail(error, "cannot wait for the packets in flight: %s", strerror(errno));
	return 0;
}

static int find_changes(const struct store *store, enum part part, const void *wanted, size_t count,
			size_t row_bytes, struct span *span, struct error *error)
{
	CLEANUP(mapping_close) struct mapping live = { 0 };

	if (state_map((struct state){ .dir = store->current }, pins[part].live, false, &live,
		      error))
		return -1;
	for (size_t i = 0; i < count; i++)
		if (memcmp((char *)live.data + i * row_bytes, (const char *)wanted + i * row_bytes,
			   row_bytes) != 0)
			*span = (struct span){ span->end ? span->first : i, i + 1 };
	return 0;
}

// A service's rows move together.
static void widen_to_services(struct span *span, const struct plan *plan)
{
	vector_for_each(service, &plan->services) {
		size_t first = service->enforced.first,
		       end = service->dry.first + service->dry.count;

		if (first < span->end && end > span->first)
			*span = (struct span){ MIN(span->first, first), MAX(span->end, end) };
	}
}

int retune_prepare(const struct store *store, const struct plan *plan, struct error *error)
{
	AUTO_CLOSE int buckets = pin_open(store->current, map_pin_name(MAP_SHARED_BUCKETS), error);
	struct span limits = { 0 }, refusals = { 0 };

	if (buckets < 0 || shared_buckets_start(buckets, plan, error) ||
	    carry_start((struct state){ .dir = store->current }, plan, error) ||
	    find_changes(store, PART_LIMITS, plan->limits.items, plan->limits.count,
			 sizeof(struct limit_plan), &limits, error) ||
	    find_changes(store, PART_REFUSALS, plan->refusals.items, plan->refusals.count,
			 sizeof(struct refusal), &refusals, error))
		return -1;
	widen_to_services(&limits, plan);

	const struct starts starts = { limits.first, refusals.first };
	const struct mapping parts[PART_COUNT] = {
		[PART_SERVICES] = { plan->services.items, BYTES_OF(plan->services) },
		[PART_LIMITS] = SPAN_OF(plan->limits, limits),
		[PART_LIMIT_BY_ID] = { plan->limit_by_id.items, BYTES_OF(plan->limit_by_id) },
		[PART_REFUSALS] = SPAN_OF(plan->refusals, refusals),
	};

	for (enum part i = 0; i < PART_COUNT; i++)
		if (pin_create_blob(store->next, pins[i].record, parts[i].data, parts[i].bytes,
				    error))
			return -1;
	return pin_create_blob(store->next, STARTS_PIN, &starts, sizeof(starts), error);
}

static void tuning_close(struct tuning *tuning)
{
	for (enum part i = 0; i < PART_COUNT; i++) {
		mapping_close(&tuning->live[i]);
		blob_close(&tuning->wanted[i]);
	}
}

static int tuning_open(struct tuning *tuning, const char *dir, struct error *error)
{
	CLEANUP(blob_close) struct blob starts = { 0 };

	if (pin_open_blob(dir, STARTS_PIN, &starts, error))
		return -1;
	tuning->starts = *(const struct starts *)starts.data;
	for (enum part i = 0; i < PART_COUNT; i++)
		if (pin_open_blob(dir, pins[i].record, &tuning->wanted[i], error) ||
		    state_map((struct state){ .dir = dir }, pins[i].live, true, &tuning->live[i],
			      error))
			return -1;
	return 0;
}

// For rows that are read meanwhile, where each word makes sense alone.
static void copy_words(void *to, const struct blob *from)
{
	for (size_t i = 0; i < ROWS_OF(*from, uint64_t); i++)
		PUBLISH(((uint64_t *)to)[i], ((const uint64_t *)from->data)[i]);
}

static uint32_t place_of(const struct tuning *tuning, uint32_t row, uint32_t half)
{
	bool changes = row - tuning->starts.limit <
		       ROWS_OF(tuning->wanted[PART_LIMITS], struct limit_plan);

	return changes ? half + row : row;
}

// `half` is the first row of the half in which those that change are to be read.
static void send_to_rows(const struct tuning *tuning, uint32_t half)
{
	const struct service_plan *wanted = tuning->wanted[PART_SERVICES].data;
	const uint32_t *wanted_by_id = tuning->wanted[PART_LIMIT_BY_ID].data;
	struct service_plan *services =
		((struct weir_bpf__bss *)tuning->live[PART_SERVICES].data)->lookup_tables.services;
	uint32_t *by_id = tuning->live[PART_LIMIT_BY_ID].data;

	for (size_t i = 0; i < ROWS_OF(tuning->wanted[PART_LIMIT_BY_ID], *by_id); i++)
		PUBLISH(by_id[i], place_of(tuning, wanted_by_id[i], half));
	for (size_t i = 0; i < ROWS_OF(tuning->wanted[PART_SERVICES], *services); i++) {
		PUBLISH(services[i].enforced.first,
			place_of(tuning, wanted[i].enforced.first, half));
		PUBLISH(services[i].dry.first, place_of(tuning, wanted[i].dry.first, half));
	}
}

int retune_apply(const struct store *store, struct error *error)
{
	CLEANUP(tuning_close) struct tuning tuning = { 0 };
	struct state state = { .dir = store->current };

	if (!pin_exists(store->current, pins[PART_LIMITS].record))
		return carry_finish(state, error);
	if (tuning_open(&tuning, store->current, error))
		return -1;

	struct limit_plan *limits =
		(struct limit_plan *)tuning.live[PART_LIMITS].data + tuning.starts.limit;
	struct refusal *refusals =
		(struct refusal *)tuning.live[PART_REFUSALS].data + tuning.starts.refusal;
	size_t count = ROWS_OF(tuning.wanted[PART_LIMITS], *limits);
	uint32_t spare =
		(uint32_t)(ROWS_OF(tuning.live[PART_LIMITS], *limits) - MAX_PACKET_LIMITS) / 2;

	// After an interruption packets may be in the spare rows, which must not lose their marks.
	AUTO_FREE struct limit_plan *marked = allocate_zeroed(count + 1, sizeof(*marked));

	memcpy(marked, tuning.wanted[PART_LIMITS].data, count * sizeof(*marked));
	if (carry_mark(state, marked, count, error))
		return -1;
	copy_words(limits + spare,
		   &(struct blob){ .data = marked, .bytes = count * sizeof(*marked) });
	send_to_rows(&tuning, spare);
	if (await_packets_in_flight(error) || carry_finish(state, error))
		return -1;
	copy_words(limits, &tuning.wanted[PART_LIMITS]);
	copy_words(refusals, &tuning.wanted[PART_REFUSALS]);
	send_to_rows(&tuning, 0);
	return 0;
}
