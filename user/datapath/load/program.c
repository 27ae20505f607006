#include "datapath/load/program.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "datapath/load/kernel.h"
#include "datapath/load/skeleton.h"
#include "datapath/maps/budgets.h"
#include "datapath/maps/open_flows.h"
#include "datapath/maps/trust.h"
#include "datapath/store/store.h"
#include "weir/callers.h"
#include "weir/connections.h"
#include "weir/proof.h"

struct state_map {
	const char *name;
	uint32_t layout;  // as in struct carried_table
	uint32_t entries; // 0 if the rules have no use for it
};

struct state_maps {
	struct state_map of[41];
};

// Each is shared with the generation before, unless its size has changed.
static struct state_maps state_maps_of(const struct plan *plan)
{
	const struct settings *uses = &plan->settings;
	bool has_callers = uses->reply_transports & TRANSPORTS_WITH_CALLERS;

	return (struct state_maps){ {
		{ "buckets", 3, plan->bucket_sets },
		{ "shared_buckets", 3, LIMIT_ID_COUNT },
		{ "windows", 3,
		  uses->limit_features & FEATURE_SLIDING_WINDOW
			  ? plan_least_sets(plan->bucket_sets) * SET_SLOTS
			  : 0 },
		{ "warmths", 3, uses->limit_features & FEATURE_WARM_UP ? RECORD_SETS : 0 },
		{ "flows", 3, uses->tracks_replies ? FLOW_SETS : 0 },
		{ "callers", 4, has_callers ? CALLER_ROWS : 0 },
		{ "local_ports", 4, has_callers ? LOCAL_PORT_ROWS : 0 },
		{ "bans", 3, uses->has_bans ? RECORD_SETS : 0 },
		{ "offenders", 3, uses->has_bans ? RECORD_SETS : 0 },
		{ "handshakes", 3, uses->follows_handshakes ? RECORD_SETS : 0 },
		{ "struck", 4, uses->has_bans ? STRUCK_SETS : 0 },
		{ "grants", 4, uses->proof_uses & PROOF_FOR_GRANTS ? RECORD_SETS : 0 },
		{ "strains", 4, uses->proof_uses & PROOF_FOR_RESERVE ? STRAIN_SETS : 0 },
		{ "challenged_syns", 4, uses->proof_uses && uses->challenges ? RECORD_SETS : 0 },
		{ "open_flows", 4, uses->has_open_flows ? OPEN_FLOW_SETS : 0 },
		{ "connection_tags", 3, uses->connection_sets },
		{ "connections", 3, uses->connection_sets * CONNECTION_SET_SLOTS },
		{ "seat_sets", 3, uses->connection_sets * CONN_COUNT_SETS_PER_CONNECTION_SET },
		{ "grown_connections", 4, most_grown_sets(uses->connection_sets) },
		{ "grown_counts", 4, 2 * most_grown_sets(uses->connection_sets) },
		{ "growth", 4, uses->connection_sets },
		{ "diversions", 3, uses->has_diverts ? RECORD_SETS : 0 },
		{ "queued_syns", 3, uses->has_queues ? RECORD_SETS : 0 },
		{ "tickets", 3, uses->has_queues ? 2 * TICKETS_EACH_WAY : 0 },
		{ "calls", 3, uses->observes ? CALL_SETS : 0 },
		{ "busy_sets", 3, 1 },
		{ "call_events", 3,
		  uses->observes ? CALL_EVENT_RING_BYTES : (uint32_t)getpagesize() },
		{ "gates", 3, uses->observes ? LIMIT_ID_COUNT : 0 },
		{ "peer_gates", 3, uses->observes ? PEER_BREAKER_SETS : 0 },
		{ "new_work", 3, NEW_WORK_ROWS },
		{ "trust", 3, uses->trust_sets },
		{ "retries", 3, uses->trust_sets ? RETRY_WORDS : 0 },
		{ "dry_trust", 4, uses->has_dry_trust ? uses->trust_sets : 0 },
		{ "dry_retries", 4, uses->has_dry_trust ? RETRY_WORDS : 0 },
		{ "demands", 4, uses->trust_sets << uses->has_dry_trust },
		{ "key_contests", 4, uses->trust_sets ? 2 * KEY_CONTESTS : 0 },
		{ "manual", 5, 1 },
		{ "manual_tables", 5, MANUAL_ORDER_COUNT },
		{ "holder", 3, 1 },
		{ "agent", 3, 1 },
		{ "journal", 3, 1 },
	} };
}

// These are not shared, but a later weir reads their values: to copy them, or as the agent.
static const struct carried_table read_maps[] = {
	{ "budgets", 4 },    { "flood_samples", 3 }, { "sources", 3 },
	{ "tree_nodes", 3 }, { "tree_slots", 3 },
};

struct carried_tables program_carried_tables(void)
{
	struct state_maps state = state_maps_of(&(struct plan){ 0 });
	struct carried_tables tables = { 0 };

	for (size_t i = 0; i < ARRAY_LENGTH(state.of); i++)
		*vector_append(&tables) =
			(struct carried_table){ state.of[i].name, state.of[i].layout };
	for (size_t i = 0; i < ARRAY_LENGTH(read_maps); i++)
		*vector_append(&tables) = read_maps[i];
	return tables;
}

// These belong to one generation, but other processes use them. The kernel would empty `stages`
// once no process or pin held it.
static const char *const own_maps[] = { "counters",   "budgets",     "flood_samples", "sources",
					"limits",     "limit_by_id", "refusals",      "tree_nodes",
					"tree_slots", "stages",	     "carries" };

struct table {
	struct bpf_map *map;
	const void *data;
	size_t bytes;
	const void *inherited; // rows that come before those
	size_t inherited_bytes;
};

struct tables {
	struct table of[6];
};

#define ROWS_OF(vector) (vector).items, (vector).count * sizeof(*(vector).items)
#define TABLE_OF(map, vector) { map, ROWS_OF(vector), NULL, 0 }
#define FOREST_TABLE_OF(map, forest, rows) \
	{ map, ROWS_OF((forest).rows), ROWS_OF((forest).inherited.rows) }

static struct tables tables_of(const struct weir_bpf *skeleton, const struct plan *plan)
{
	return (struct tables){ {
		FOREST_TABLE_OF(skeleton->maps.tree_nodes, plan->forest, nodes),
		FOREST_TABLE_OF(skeleton->maps.tree_slots, plan->forest, slots),
		TABLE_OF(skeleton->maps.limits, plan->limits),
		TABLE_OF(skeleton->maps.limit_by_id, plan->limit_by_id),
		TABLE_OF(skeleton->maps.refusals, plan->refusals),
		TABLE_OF(skeleton->maps.host_filter, plan->host_filter),
	} };
}

static const char *const stage_names[STAGE_COUNT] = {
	[STAGE_CONNTRACK] = "weir_conntrack",
	[STAGE_OBSERVE] = "weir_observe",
	[STAGE_RESET] = "weir_reset",
};

const char *program_name(enum hook_kind hook, enum link_kind link)
{
	static const char *const names[HOOK_KIND_COUNT][LINK_KIND_COUNT] = {
		[HOOK_KIND_EGRESS] = { "weir_out", "weir_out_ip" },
		[HOOK_KIND_INGRESS] = { "weir_in", "weir_in_ip" },
		[HOOK_KIND_XDP] = { "weir_xdp", "weir_xdp_ip" },
	};

	return names[hook][link];
}

int program_entry(const struct program *program, const char *name)
{
	vector_for_each(entry, &program->entries)
		if (strcmp(entry->name, name) == 0)
			return entry->fd;
	return -1;
}

int program_fd(const struct program *program, enum hook_kind hook, enum link_kind link)
{
	return program_entry(program, program_name(hook, link));
}

int program_map(const struct program *program, const char *name)
{
	return bpf_object__find_map_fd_by_name(program->skeleton->obj, name);
}

bool plan_needs_hook(const struct plan *plan, enum hook_kind hook)
{
	return hook == HOOK_KIND_XDP ||
	       (hook == HOOK_KIND_EGRESS ? plan->needs_egress : plan->needs_ingress);
}

// Each hook's programs have a thread, and the others share the last.
static void choose_entries(struct entry_points *entries, const struct plan *plan,
			   const struct program_options *options)
{
	const struct settings *uses = &plan->settings;
	uint32_t xdp_flags = options->takes_single_buffers ? 0 : BPF_F_XDP_HAS_FRAGS;
	const struct {
		const char *name;
		bool is_needed;
	} others[] = {
		{ stage_names[STAGE_CONNTRACK], uses->has_conntrack },
		{ stage_names[STAGE_OBSERVE], uses->observes },
		{ stage_names[STAGE_RESET], uses->connection_sets || plan->has_breakers ||
						    (uses->proof_uses & PROOF_FOR_GRANTS) },
		{ RELEASE_PROGRAM, uses->has_queues && !options->simulated },
		{ GUARD_PROGRAM, uses->has_diverts && !options->simulated },
		{ SWEEP_PROGRAM, uses->connection_sets },
		{ ADOPT_PROGRAM,
		  (uses->connection_sets || uses->tracks_replies) && options->adopts },
		{ CARRY_PROGRAM, true },
		{ INSPECT_PROGRAM, !options->simulated },
	};

	_Static_assert(VERIFIER_THREADS == HOOK_KIND_COUNT + 1, "one more than there are hooks");
	for (enum hook_kind hook = 0; hook < HOOK_KIND_COUNT; hook++)
		for (enum link_kind link = 0; link < LINK_KIND_COUNT; link++)
			if (options->wanted[hook][link])
				*vector_append(entries) =
					(struct entry_point){ program_name(hook, link), hook,
							      hook == HOOK_KIND_XDP ? xdp_flags : 0,
							      -1 };
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		if (others[i].is_needed)
			*vector_append(entries) =
				(struct entry_point){ others[i].name, HOOK_KIND_COUNT, 0, -1 };
}

static void size_maps(struct weir_bpf *skeleton, const struct plan *plan)
{
	struct tables tables = tables_of(skeleton, plan);
	struct state_maps state = state_maps_of(plan);

	for (struct table *table = tables.of; table < tables.of + ARRAY_LENGTH(tables.of); table++)
		bpf_map__set_max_entries(table->map,
					 (__u32)((table->inherited_bytes + table->bytes) /
							 bpf_map__value_size(table->map) +
						 1));
	for (struct state_map *map = state.of; map < state.of + ARRAY_LENGTH(state.of); map++)
		bpf_map__set_max_entries(bpf_object__find_map_by_name(skeleton->obj, map->name),
					 map->entries ? map->entries : 1);
	bpf_map__set_max_entries(skeleton->maps.carries, 2 * (__u32)plan->limits.count);
	bpf_map__set_max_entries(skeleton->maps.limits, 1);
	bpf_map__set_value_size(skeleton->maps.limits,
				(plan->settings.limit_rows + MAX_PACKET_LIMITS) *
					(__u32)sizeof(struct limit_plan));
	bpf_map__set_max_entries(skeleton->maps.budgets,
				 (__u32)json_array_size(plan->contest_paths) + 1);
	bpf_map__set_max_entries(skeleton->maps.counters, (__u32)plan->refusals.count);
}

static int check_pin(const struct weir_bpf *skeleton, const struct carried_table *table,
		     const char *dir, uint64_t layout, struct error *error)
{
	const struct bpf_map *map = bpf_object__find_map_by_name(skeleton->obj, table->name);
	struct map_form wanted = { bpf_map__type(map), bpf_map__map_flags(map),
				   bpf_map__key_size(map), bpf_map__value_size(map) };
	AUTO_CLOSE int pinned = pin_open(dir, table->name, error);

	if (pinned < 0)
		return pin_exists(dir, table->name)
			       ? -1
			       : layout_check_table(table, &wanted, NULL, layout, error);

	struct map_form found = map_form(pinned);

	return layout_check_table(table, &wanted, &found, layout, error);
}

int program_check_pins(const char *dir, uint64_t layout, struct error *error)
{
	AUTO_FREE struct carried_tables tables = program_carried_tables();
	int result = 0;

	kernel_init();

	struct weir_bpf *skeleton = weir_bpf__open();

	if (!skeleton)
		return kernel_explain_load(errno, error);
	for (size_t i = 0; !result && i < tables.count; i++)
		result = check_pin(skeleton, &tables.items[i], dir, layout, error);
	weir_bpf__destroy(skeleton);
	return result;
}

// A bucket table of another size is to be copied; its descriptor is left in `resized_buckets`.
static int share_state(struct weir_bpf *skeleton, const struct plan *plan, const char *dir,
		       int *resized_buckets, struct error *error)
{
	struct state_maps state = state_maps_of(plan);

	for (size_t i = 0; i < ARRAY_LENGTH(state.of); i++) {
		const char *name = state.of[i].name;
		struct bpf_map *map = bpf_object__find_map_by_name(skeleton->obj, name);
		AUTO_CLOSE int pinned = pin_open(dir, name, error);

		// It is newer than the running layout.
		if (pinned < 0 && !pin_exists(dir, name))
			continue;
		if (pinned < 0)
			return -1;
		if (map_entries(pinned) == bpf_map__max_entries(map)) {
			if (bpf_map__reuse_fd(map, pinned))
				return fail(error, "cannot share the running %s: %s", name,
					    strerror(errno));
		} else if (map == skeleton->maps.buckets) {
			*resized_buckets = take_fd(&pinned);
		}
	}
	return 0;
}

static int fill_table(const struct table *table, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };

	if (!table->inherited_bytes && !table->bytes)
		return 0;
	if (mapping_open(&mapping, bpf_map__fd(table->map), true, error))
		return -1;
	if (table->inherited_bytes)
		memcpy(mapping.data, table->inherited, table->inherited_bytes);
	if (table->bytes)
		memcpy((char *)mapping.data + table->inherited_bytes, table->data, table->bytes);
	return 0;
}

// The bans of a limit that is gone must not be listed under the next limit to get its id.
static int void_old_bans(struct weir_bpf *skeleton, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	AUTO_FREE bool *is_fresh = allocate_zeroed(LIMIT_ID_COUNT, sizeof(bool));

	if (!plan->fresh_ban_ids.count)
		return 0;
	if (mapping_open(&mapping, bpf_map__fd(skeleton->maps.bans), true, error))
		return -1;
	vector_for_each(id, &plan->fresh_ban_ids)
		is_fresh[*id] = true;
	for (struct record *ban = mapping.data; (char *)ban < (char *)mapping.data + mapping.bytes;
	     ban++) {
		uint64_t lapses_ns = __atomic_load_n(&ban->lapses_ns, __ATOMIC_ACQUIRE);

		if (is_fresh[ban->tag & TAG_ID_MASK])
			record_end(ban, lapses_ns);
	}
	return 0;
}

int shared_buckets_start(int map, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };

	if (mapping_open(&mapping, map, true, error))
		return -1;
	vector_for_each(id, &plan->fresh_ids)
		((struct shared_bucket *)mapping.data)[*id] = (struct shared_bucket){ 0 };
	return 0;
}

static int fill_maps(struct weir_bpf *skeleton, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	struct tables tables = tables_of(skeleton, plan);
	struct lookup_tables *lookup = &skeleton->bss->lookup_tables;

	memcpy(lookup->services, ROWS_OF(plan->services));
	memcpy(lookup->ports, plan->ports, sizeof(lookup->ports));
	vector_for_each(limit, &plan->limits)
		if (limit->ban.after && limit->is_dry_run)
			lookup->dry_ban_ids[limit->ban.id / 8] |= (uint8_t)(1 << limit->ban.id % 8);
	for (size_t i = 0; i < ARRAY_LENGTH(tables.of); i++)
		if (fill_table(&tables.of[i], error))
			return -1;
	if (shared_buckets_start(bpf_map__fd(skeleton->maps.shared_buckets), plan, error) ||
	    mapping_open(&mapping, bpf_map__fd(skeleton->maps.gates), true, error))
		return -1;
	vector_for_each(id, &plan->fresh_breaker_ids)
		((struct breaker_state *)mapping.data)[*id] = (struct breaker_state){ 0 };
	return 0;
}

// A dry run starts with the sources that are known already. When it ends, often in mid-flood, its
// own must be known before its budget refuses anything, so this does not wait for the commit.
static int start_defence(const struct weir_bpf *skeleton, const struct plan *plan,
			 const char *previous_dir, struct error *error)
{
	bool ends_dry_run = false;

	if (budgets_start(bpf_map__fd(skeleton->maps.budgets), plan, previous_dir, &ends_dry_run,
			  error))
		return -1;
	if (ends_dry_run &&
	    trust_merge(previous_dir, "dry_trust", bpf_map__fd(skeleton->maps.trust), error))
		return -1;
	return previous_dir && plan->settings.has_dry_trust
		       ? trust_merge(previous_dir, "trust", bpf_map__fd(skeleton->maps.dry_trust),
				     error)
		       : 0;
}

static int join_stages(const struct program *program, struct error *error)
{
	for (__u32 stage = 0; stage < STAGE_COUNT; stage++) {
		int entry = program_entry(program, stage_names[stage]);

		if (entry >= 0 && bpf_map_update_elem(bpf_map__fd(program->skeleton->maps.stages),
						      &stage, &entry, BPF_ANY))
			return kernel_explain_load(errno, error);
	}
	return 0;
}

static int verify_and_fill(struct program *program, const struct plan *plan, struct error *error)
{
	struct verifier verifier;

	verifier_start(&verifier, program->skeleton->obj, &program->entries);

	int result = fill_maps(program->skeleton, plan, error);
	int problem = verifier_finish(&verifier);

	if (problem)
		return kernel_explain_load(problem, error);
	return result ? result : join_stages(program, error);
}

int program_load(struct program *program, const struct plan *plan,
		 const struct program_options *options, struct error *error)
{
	AUTO_CLOSE int resized_buckets = -1;

	kernel_init();

	struct weir_bpf *skeleton = program->skeleton = weir_bpf__open();

	if (!skeleton)
		return kernel_explain_load(errno, error);
	skeleton->rodata->settings = plan->settings;
	skeleton->rodata->settings.simulated = options->simulated;
	skeleton->rodata->ignores_sources = options->ignores_sources;
	memcpy(skeleton->rodata->bridge_ports, options->bridge_ports,
	       sizeof(options->bridge_ports));
	verifier_leave_out_all(skeleton->obj);
	choose_entries(&program->entries, plan, options);
	size_maps(skeleton, plan);
	if (options->previous_dir &&
	    share_state(skeleton, plan, options->previous_dir, &resized_buckets, error))
		return -1;

	int result = weir_bpf__load(skeleton);

	if (result)
		return kernel_explain_load(-result, error);
	// libbpf takes a probe that was refused memory to mean that arrays cannot be mapped.
	if (!skeleton->bss)
		return kernel_explain_load(ENOMEM, error);
	if (verify_and_fill(program, plan, error) || void_old_bans(skeleton, plan, error) ||
	    start_defence(skeleton, plan, options->previous_dir, error))
		return -1;
	if (options->adopts && plan->settings.has_open_flows &&
	    open_flows_add_established(bpf_map__fd(skeleton->maps.open_flows), plan, error))
		return -1;
	return resized_buckets < 0 ? 0
				   : buckets_copy(resized_buckets,
						  bpf_map__fd(skeleton->maps.buckets), plan, error);
}

void program_free(struct program *program)
{
	vector_for_each(entry, &program->entries)
		close_pointed_to(&entry->fd);
	free(program->entries.items);
	weir_bpf__destroy(program->skeleton);
	*program = (struct program){ 0 };
}

int program_pin(const struct program *program, const struct plan *plan, const char *dir,
		struct error *error)
{
	struct state_maps state = state_maps_of(plan);

	for (size_t i = 0; i < ARRAY_LENGTH(state.of); i++)
		if (pin_create(dir, state.of[i].name, program_map(program, state.of[i].name),
			       error))
			return -1;
	vector_for_each(entry, &program->entries)
		if (pin_create(dir, entry->name, entry->fd, error))
			return -1;
	for (size_t i = 0; i < ARRAY_LENGTH(own_maps); i++)
		if (pin_create(dir, own_maps[i], program_map(program, own_maps[i]), error))
			return -1;
	return pin_create(dir, GLOBALS_PIN, bpf_map__fd(program->skeleton->maps.bss), error);
}

uint64_t program_shape(const struct plan *plan)
{
	size_t bytes;
	const void *code = weir_bpf__elf_bytes(&bytes);

	return hash_bytes(plan_shape(plan), code, bytes);
}

int program_add_counters(const struct program *program, json_t *labels, struct error *error)
{
	return counters_add_to(bpf_map__fd(program->skeleton->maps.counters), labels, error);
}

size_t program_memory_bytes(const struct program *program)
{
	struct bpf_map *map;
	size_t bytes = 0;

	bpf_object__for_each_map(map, program->skeleton->obj)
		bytes += map_value_memory(bpf_map__fd(map));
	return bytes;
}
