#include "datapath/load/loader.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/load/http_answers.h"
#include "datapath/load/kernel.h"
#include "datapath/load/skeleton.h"
#include "datapath/maps/budgets.h"
#include "datapath/maps/connections.h"
#include "datapath/store/store.h"
#include "weir/proof.h"
#include "weir/streams.h"

static const char *const stage_names[STAGE_COUNT] = {
	[STAGE_CONNTRACK] = "weir_conntrack", [STAGE_OBSERVE] = "weir_observe",
	[STAGE_RESET] = "weir_reset",	      [STAGE_STREAMS] = "weir_streams",
	[STAGE_DNS] = "weir_dns_tc",
};

static const char *const xdp_stage_names[XDP_STAGE_COUNT] = { [XDP_STAGE_DNS] = "weir_dns" };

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
		{ stage_names[STAGE_STREAMS], uses->has_streams },
		{ stage_names[STAGE_DNS], uses->has_dns && options->tc_mode.is_used },
		{ stage_names[STAGE_OBSERVE], uses->observes },
		{ stage_names[STAGE_RESET], uses->connection_sets || plan->has_breakers ||
						    (uses->proof_uses & PROOF_FOR_GRANTS) },
		{ RELEASE_PROGRAM, uses->has_queues && !options->simulated },
		{ GUARD_PROGRAM, uses->has_diverts && !options->simulated },
		{ SWEEP_PROGRAM, uses->connection_sets },
		{ ADOPT_PROGRAM,
		  (uses->connection_sets || uses->tracks_replies) && options->adopts },
		{ ASK_PROGRAM, uses->has_requests },
		{ CUT_PROGRAM, uses->cuts_calls },
		{ CARRY_PROGRAM, true },
		{ INSPECT_PROGRAM, true },
	};

	_Static_assert(VERIFIER_THREADS == HOOK_KIND_COUNT + 1, "one more than there are hooks");
	for (enum hook_kind hook = 0; hook < HOOK_KIND_COUNT; hook++)
		for (enum link_kind link = 0; link < LINK_KIND_COUNT; link++)
			if (options->wanted[hook][link])
				*vector_append(entries) =
					(struct entry_point){ program_name(hook, link), hook,
							      hook == HOOK_KIND_XDP ? xdp_flags : 0,
							      -1 };
	// A jump is allowed only between programs that agree on frames of several buffers.
	if (uses->has_dns && (options->wanted[HOOK_KIND_XDP][LINK_KIND_ETHERNET] ||
			      options->wanted[HOOK_KIND_XDP][LINK_KIND_RAW_IP]))
		*vector_append(entries) = (struct entry_point){ xdp_stage_names[XDP_STAGE_DNS],
								HOOK_KIND_XDP, xdp_flags, -1 };
	for (size_t i = 0; i < ARRAY_LENGTH(others); i++)
		if (others[i].is_needed)
			*vector_append(entries) =
				(struct entry_point){ others[i].name, HOOK_KIND_COUNT, 0, -1 };
}

static void size_maps(struct weir_bpf *skeleton, const struct plan *plan)
{
	for (enum weir_map id = 0; id < WEIR_MAP_COUNT; id++) {
		struct bpf_map *map = map_in(skeleton, id);
		struct map_contents contents = map_contents_of(id, plan);
		size_t bytes = contents.inherited_rows.bytes + contents.rows.bytes;
		uint32_t entries = contents.entries;

		if (!entries && contents.has_rows)
			entries = (uint32_t)(bytes / bpf_map__value_size(map) + 1);
		if (map_is_plan_table(map))
			bpf_map__set_value_size(map, entries * bpf_map__value_size(map));
		else if (entries)
			bpf_map__set_max_entries(map, entries);
	}
}

static int check_pin(const struct weir_bpf *skeleton, enum weir_map id, const char *dir,
		     uint64_t layout, struct error *error)
{
	const struct bpf_map *map = map_in(skeleton, id);
	struct map_form wanted = { bpf_map__type(map), bpf_map__map_flags(map),
				   bpf_map__key_size(map), bpf_map__value_size(map) };
	struct carried_table table = { map_pin_name(id), map_specs[id].layout };

	if (!pin_exists(dir, table.name))
		return layout_check_table(&table, &wanted, NULL, layout, error);

	AUTO_CLOSE int pinned = pin_open(dir, table.name, error);

	if (pinned < 0)
		return -1;

	struct map_form found = map_form(pinned);

	// Such a table is read as a run of rows, however many of them make a value.
	if (map_is_plan_table(map) && found.value_bytes % wanted.value_bytes == 0)
		found.value_bytes = wanted.value_bytes;
	return layout_check_table(&table, &wanted, &found, layout, error);
}

int program_check_pins(const char *dir, uint64_t layout, struct error *error)
{
	int result = 0;

	kernel_init();

	struct weir_bpf *skeleton = weir_bpf__open();

	if (!skeleton)
		return kernel_explain_load(errno, error);
	for (enum weir_map id = 0; !result && id < WEIR_MAP_COUNT; id++)
		if (map_specs[id].layout)
			result = check_pin(skeleton, id, dir, layout, error);
	weir_bpf__destroy(skeleton);
	return result;
}

// A bucket table of another size is to be copied; its descriptor is left in `resized_buckets`.
static int share_state(struct weir_bpf *skeleton, const char *dir, int *resized_buckets,
		       struct error *error)
{
	for (enum weir_map id = 0; id < WEIR_MAP_COUNT; id++) {
		const char *name = map_pin_name(id);
		struct bpf_map *map = map_in(skeleton, id);

		// One that has no pin is newer than the running layout.
		if (map_specs[id].scope != MAP_IS_SHARED || !pin_exists(dir, name))
			continue;

		AUTO_CLOSE int pinned = pin_open(dir, name, error);

		if (pinned < 0)
			return -1;
		if (map_entries(pinned) == bpf_map__max_entries(map)) {
			if (bpf_map__reuse_fd(map, pinned))
				return fail(error, "cannot share the running %s: %s", name,
					    strerror(errno));
		} else if (id == MAP_BUCKETS) {
			*resized_buckets = take_fd(&pinned);
		}
	}
	return 0;
}

static int fill_rows(const struct bpf_map *map, struct map_contents contents, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	struct span_of_bytes first = contents.inherited_rows, rest = contents.rows;

	if (!first.bytes && !rest.bytes)
		return 0;
	if (mapping_open(&mapping, bpf_map__fd(map), true, error))
		return -1;
	if (first.bytes)
		memcpy(mapping.data, first.data, first.bytes);
	if (rest.bytes)
		memcpy((char *)mapping.data + first.bytes, rest.data, rest.bytes);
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

static int fill_answers(const struct bpf_map *map, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };

	if (plan->answers.count && mapping_open(&mapping, bpf_map__fd(map), true, error))
		return -1;
	for (size_t i = 0; i < plan->answers.count; i++)
		http_answer_render(&plan->answers.items[i], (struct http_answer *)mapping.data + i);
	return 0;
}

// See side_older_connections() in bpf/requests/streams.h. A table of another size starts empty, and
// every connection is older than that.
static int mark_fresh_streams(const struct bpf_map *map, const struct plan *plan,
			      struct error *error)
{
	static const struct stream blank;
	uint64_t key;
	bool is_empty = bpf_map_get_next_key(bpf_map__fd(map), NULL, &key);

	vector_for_each(streams, &plan->http_streams)
		if ((streams->is_fresh || is_empty) &&
		    bpf_map_update_elem(bpf_map__fd(map), &streams->salt, &blank, BPF_ANY))
			return kernel_explain_load(errno, error);
	return 0;
}

static int fill_maps(struct weir_bpf *skeleton, const struct plan *plan, struct error *error)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	struct lookup_tables *lookup = &skeleton->bss->lookup_tables;

	memcpy(lookup->services, plan->services.items,
	       plan->services.count * sizeof(*lookup->services));
	memcpy(lookup->ports, plan->ports, sizeof(lookup->ports));
	vector_for_each(limit, &plan->limits)
		if (limit->ban.after && limit->is_dry_run)
			lookup->dry_ban_ids[limit->ban.id / 8] |= (uint8_t)(1 << limit->ban.id % 8);
	for (enum weir_map id = 0; id < WEIR_MAP_COUNT; id++)
		if (fill_rows(map_in(skeleton, id), map_contents_of(id, plan), error))
			return -1;
	if (fill_answers(skeleton->maps.http_answers, plan, error) ||
	    mark_fresh_streams(skeleton->maps.streams, plan, error) ||
	    shared_buckets_start(bpf_map__fd(skeleton->maps.shared_buckets), plan, error) ||
	    mapping_open(&mapping, bpf_map__fd(skeleton->maps.breakers), true, error))
		return -1;
	vector_for_each(id, &plan->fresh_breaker_ids)
		((struct breaker_state *)mapping.data)[*id] = (struct breaker_state){ 0 };
	return 0;
}

static int join_stages(const struct program *program, const struct bpf_map *map,
		       const char *const *names, struct error *error)
{
	for (__u32 stage = 0; stage < bpf_map__max_entries(map); stage++) {
		int entry = program_entry(program, names[stage]);

		if (entry >= 0 && bpf_map_update_elem(bpf_map__fd(map), &stage, &entry, BPF_ANY))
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
	if (result || join_stages(program, program->skeleton->maps.stages, stage_names, error))
		return -1;
	return join_stages(program, program->skeleton->maps.xdp_stages, xdp_stage_names, error);
}

static void number_interfaces(struct weir_bpf *skeleton, const struct program_options *options)
{
	struct interface_number *slots = skeleton->bss->lookup_tables.interfaces;

	skeleton->rodata->new_interface_number = options->new_interface_number;
	vector_for_each(interface, &options->interface_numbers) {
		uint32_t probe = 0;

		while (slots[(interface->index + probe) % INTERFACE_SLOTS].index)
			probe++;
		slots[(interface->index + probe) % INTERFACE_SLOTS] = *interface;
		skeleton->rodata->interface_probes =
			MAX(skeleton->rodata->interface_probes, probe + 1);
	}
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
	skeleton->rodata->tc_mode = options->tc_mode;
	memcpy(skeleton->rodata->bridge_ports, options->bridge_ports,
	       sizeof(options->bridge_ports));
	number_interfaces(skeleton, options);
	verifier_leave_out_all(skeleton->obj);
	choose_entries(&program->entries, plan, options);
	size_maps(skeleton, plan);
	if (options->previous_dir &&
	    share_state(skeleton, options->previous_dir, &resized_buckets, error))
		return -1;

	int result = weir_bpf__load(skeleton);

	if (result)
		return kernel_explain_load(-result, error);
	// libbpf takes a probe that was refused memory to mean that arrays cannot be mapped.
	if (!skeleton->bss)
		return kernel_explain_load(ENOMEM, error);
	if (verify_and_fill(program, plan, error) || void_old_bans(skeleton, plan, error) ||
	    budgets_start(program, plan, options->previous_dir, error))
		return -1;
	if (options->adopts && plan->settings.has_open_flows &&
	    connections_add_open_flows(bpf_map__fd(skeleton->maps.open_flows), plan, error))
		return -1;
	return resized_buckets < 0 ? 0
				   : buckets_copy(resized_buckets,
						  bpf_map__fd(skeleton->maps.buckets), plan, error);
}

uint64_t program_shape(const struct plan *plan)
{
	size_t bytes;
	const void *code = weir_bpf__elf_bytes(&bytes);

	return hash_bytes(plan_shape(plan), code, bytes);
}
