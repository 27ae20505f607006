#include "datapath/maps/carry.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "weir/records.h"

// The carries that a generation's table holds, as lists of the ids that succeed each previous one.
struct succession {
	size_t count;
	uint16_t first[LIMIT_ID_COUNT];
	uint16_t next[LIMIT_ID_COUNT];
	bool is_new[LIMIT_ID_COUNT];
	bool is_shared[LIMIT_ID_COUNT];
	bool has_keys;
	bool has_warmth;
};

struct courier {
	int program;
	int problem; // the first errno
	size_t count;
	struct __attribute__((packed)) {
		uint8_t header[ETH_HLEN];
		struct carry_batch batch;
	} frame;
};

static void succession_add(struct succession *succession, const struct carry *carry)
{
	uint16_t id = carry->limit.id;

	succession->count++;
	succession->next[id] = succession->first[carry->previous.id];
	succession->first[carry->previous.id] = id;
	succession->is_new[id] = true;
	succession->is_shared[id] = carry->limit.features & FEATURE_SHARED;
	succession->has_keys |= !succession->is_shared[id];
	succession->has_warmth |= !succession->is_shared[id] && carry->limit.warm_up.period;
}

// Returns null on failure.
static struct succession *succession_read(int table, struct error *error)
{
	struct succession *succession = allocate_zeroed(1, sizeof(*succession));
	struct carry carry;
	uint32_t id;

	for (const uint32_t *last = NULL; bpf_map_get_next_key(table, last, &id) == 0; last = &id) {
		if (bpf_map_lookup_elem(table, &id, &carry))
			break;
		if (carry.limit.id == id)
			succession_add(succession, &carry);
	}
	if (errno == ENOENT)
		return succession;
	fail(error, "cannot read which limits have changed: %s", strerror(errno));
	free(succession);
	return NULL;
}

static int clear_table(int table, struct error *error)
{
	uint32_t id, next;
	int result = bpf_map_get_next_key(table, NULL, &id);

	for (; !result; id = next) {
		result = bpf_map_get_next_key(table, &id, &next);
		if (bpf_map_delete_elem(table, &id))
			return fail(error, "cannot forget a limit's former numbers: %s",
				    strerror(errno));
	}
	return 0;
}

static void courier_flush(struct courier *courier)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &courier->frame,
		    .data_size_in = sizeof(courier->frame));

	if (courier->count < CARRY_BATCH_TAGS)
		courier->frame.batch.tags[courier->count] = 0;
	if (courier->count && bpf_prog_test_run_opts(courier->program, &run) && !courier->problem)
		courier->problem = errno;
	courier->count = 0;
}

static void courier_add(struct courier *courier, uint64_t tag)
{
	courier->frame.batch.tags[courier->count++] = tag;
	if (courier->count == CARRY_BATCH_TAGS)
		courier_flush(courier);
}

// Ahead of a change, this erases what has a new id. An id comes back with the same salt, so what an
// earlier owner or an undone change left under it would pass for carried. At last, it has what has
// a previous id carried.
static int visit_table(struct state state, enum weir_map map, size_t row_bytes,
		       const struct succession *succession, struct courier *courier,
		       struct error *error)
{
	CLEANUP(mapping_close) struct mapping table = { 0 };

	_Static_assert(!offsetof(struct slot, tag) && !offsetof(struct record, tag), "tags lead");
	if (state_map(state, map, true, &table, error))
		return -1;
	for (__u64 *tag = table.data; (char *)tag < (char *)table.data + table.bytes;
	     tag += row_bytes / sizeof(*tag)) {
		__u64 seen = __atomic_load_n(tag, __ATOMIC_RELAXED), id = seen & TAG_ID_MASK;

		if (courier->frame.batch.occasion == CARRY_AT_LAST)
			for (id = succession->first[id]; id; id = succession->next[id])
				courier_add(courier, (seen & ~TAG_ID_MASK) | id);
		else if (succession->is_new[id])
			__atomic_compare_exchange_n(tag, &seen, 0, false, __ATOMIC_RELAXED,
						    __ATOMIC_RELAXED);
	}
	return 0;
}

// Has the programs carry the shared buckets, and visits the tags of all others.
static int visit_all(struct state state, const struct succession *succession,
		     enum carry_occasion occasion, struct error *error)
{
	AUTO_CLOSE int program = state_open_program(state, CARRY_PROGRAM, error);
	struct courier courier = { .program = program, .frame.batch.occasion = occasion };

	if (program < 0)
		return -1;
	for (uint32_t id = 0; id < LIMIT_ID_COUNT; id++)
		if (succession->is_shared[id])
			courier_add(&courier, id);
	if ((succession->has_keys &&
	     visit_table(state, MAP_BUCKETS, sizeof(struct slot), succession, &courier, error)) ||
	    (succession->has_warmth &&
	     visit_table(state, MAP_WARMTHS, sizeof(struct record), succession, &courier, error)))
		return -1;
	courier_flush(&courier);
	return courier.problem ? fail(error, "cannot carry the buckets over to the new numbers: %s",
				      strerror(courier.problem))
			       : 0;
}

int carry_start(struct state state, const struct plan *plan, struct error *error)
{
	if (!plan->carries.count)
		return 0;

	AUTO_FREE struct succession *succession = allocate_zeroed(1, sizeof(*succession));
	AUTO_CLOSE int table = state_open(state, MAP_CARRIES, error);

	if (table < 0 || clear_table(table, error))
		return -1;
	vector_for_each(planned, &plan->carries)
		succession_add(succession, planned);
	vector_for_each(planned, &plan->carries) {
		struct carry carry = *planned;

		// A tier of exceptions may split.
		carry.is_sole_heir = !succession->next[succession->first[carry.previous.id]] &&
				     !plan_limit_of_id(plan, carry.previous.id);
		if (bpf_map_update_elem(table, &(uint32_t){ carry.limit.id }, &carry, BPF_ANY) ||
		    bpf_map_update_elem(table, &(uint32_t){ carry.previous.id }, &carry, BPF_ANY))
			return fail(error, "cannot note a limit's former numbers: %s",
				    strerror(errno));
	}
	// The budgets for answers and for essential packets are checked without carrying.
	return visit_all(state, succession, CARRY_AHEAD, error);
}

// Either store makes sense without the other.
static void set_carries(struct limit_plan *row, bool carries)
{
	uint16_t others = row->features & (uint16_t)~FEATURE_CARRIES;

	__atomic_store_n(&row->features, others | (carries ? FEATURE_CARRIES : 0),
			 __ATOMIC_RELEASE);
	__atomic_store_n(&row->detour_traits, limit_detour_traits(row), __ATOMIC_RELEASE);
}

int carry_mark(struct state state, struct limit_plan *rows, size_t count, struct error *error)
{
	AUTO_CLOSE int table = state_open(state, MAP_CARRIES, error);
	AUTO_FREE struct succession *succession = table < 0 ? NULL : succession_read(table, error);

	if (!succession)
		return -1;
	// A packet finds an exception by way of its limit.
	for (struct limit_plan *row = rows; succession->count && row < rows + count; row++)
		if (succession->is_new[row->id] || (row->features & FEATURE_EXCEPTIONS))
			set_carries(row, true);
	return 0;
}

int carry_start_loaded(const struct program *program, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping limits = { 0 };
	struct state state = { .program = program };

	if (!plan->carries.count)
		return 0;
	if (carry_start(state, plan, error) || state_map(state, MAP_LIMITS, true, &limits, error))
		return -1;
	return carry_mark(state, limits.data, plan->limits.count, error);
}

int carry_finish(struct state state, struct error *error)
{
	CLEANUP(mapping_close) struct mapping limits = { 0 };
	AUTO_CLOSE int table = state_open(state, MAP_CARRIES, error);
	AUTO_FREE struct succession *succession = table < 0 ? NULL : succession_read(table, error);

	if (!succession)
		return -1;
	if (!succession->count)
		return clear_table(table, error);
	if (visit_all(state, succession, CARRY_AT_LAST, error) ||
	    state_map(state, MAP_LIMITS, true, &limits, error))
		return -1;

	struct limit_plan *rows = limits.data;

	for (struct limit_plan *row = rows; row < rows + limits.bytes / sizeof(*row); row++)
		if (row->features & FEATURE_CARRIES)
			set_carries(row, false);
	return clear_table(table, error);
}
