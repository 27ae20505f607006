#include "datapath/carry_bans.h"

#include <string.h>

#include "datapath/doubted_bans.h"
#include "datapath/maps/ban_table.h"
#include "datapath/maps/manual_bans.h"
#include "datapath/maps/switches.h"
#include "datapath/store/op_file.h"
#include "datapath/store/running.h"

// Writes what a generation of layout 3 or 4 has of one file.
static int store_compiled(const struct manifest *manifest, enum op_file_name name,
			  struct error *error)
{
	CLEANUP(ops_free) struct ops ops = { 0 };

	vector_for_each(op, &manifest->compiled_ops)
		if ((op->kind == OP_SWITCH) == (name == FILE_OF_SWITCHES))
			ops_add(&ops, op);
	return ops.count ? op_file_replace(name, overrides_fleet_id(overrides_of(manifest)), &ops,
					   error)
			 : op_file_remove(name, error);
}

static void restore_imposed_ban(void *table, const struct op *op)
{
	if (op->kind == OP_IMPOSED && op->ends_ns)
		ban_table_write(table, &(struct automatic_ban){ op->prefix, op->text,
								.ends_ns = op->ends_ns });
}

static int restore_imposed_bans(const struct program *program, const struct plan *plan,
				struct error *problem, struct error *error)
{
	CLEANUP(ban_table_close) struct ban_table table = { 0 };
	struct op_reading reading = { restore_imposed_ban, &table, .is_from_before = true };

	if (!op_file_end(FILE_OF_IMPOSED).id)
		return 0;
	if (ban_table_follow(&table, (struct state){ .program = program }, plan->identities,
			     error) < 0)
		return -1;
	op_file_doubt(FILE_OF_IMPOSED);
	op_file_read(FILE_OF_IMPOSED, &reading);
	if (reading.problem.text[0]) {
		op_file_set_aside(FILE_OF_IMPOSED, &reading);
		*problem = reading.problem;
	}
	return 0;
}

int manual_carry(const struct store *store, const struct program *program, const struct plan *plan,
		 const struct manifest *previous, const struct rollback *rollback,
		 struct error *problem, struct error *error)
{
	CLEANUP(ops_free) struct ops ops = { 0 };
	bool migrates = manifest_has_compiled_bans(previous);

	// They matter for services that it brings back.
	if (rollback)
		ops_add_all(&ops, &rollback->switches);
	if (migrates) {
		ops_add_all(&ops, &previous->compiled_ops);
		store_compiled(previous, FILE_OF_SWITCHES, problem);
	}
	if (switches_restore(program, plan, previous, &ops, problem, error))
		return -1;
	if (previous && !migrates)
		return store_carry_pin(store, MANUAL_TABLE_PIN, MANUAL_TABLE_PIN, error);
	if (!previous && restore_imposed_bans(program, plan, problem, error))
		return -1;
	return manual_bans_restore(program, store, migrates ? &ops : NULL,
				   overrides_fleet_id(overrides_of(previous)), problem, error);
}

static int save_switches(const struct store *store, const struct manifest *manifest,
			 struct error *error)
{
	CLEANUP(switches_close) struct switches switches = { 0 };

	if (switches_open(&switches, store, manifest, true, error))
		return -1;
	return switches_save(&switches, error);
}

static int save_bans(const struct store *store, const struct manifest *manifest,
		     struct error *error)
{
	CLEANUP(manual_bans_close) struct manual_bans bans = { 0 };

	if (manual_bans_open(&bans, store, manifest, true, error))
		return -1;
	return manual_bans_save(&bans, OUTLASTS_POWER_CUT, error) ? -1 : 0;
}

// What fails here shows as unsaved, and is tried again by the next writer.
void manual_finish(const struct store *store, const struct manifest *manifest,
		   const struct manifest *previous)
{
	struct error ignored;

	// After a crash, these would bring back what has been lifted since.
	if (!previous)
		op_file_remove(FILE_OF_IMPOSED, &ignored);
	save_switches(store, manifest, &ignored);
	save_bans(store, manifest, &ignored);
	doubted_bans_settle(store, manifest, &ignored);
}

static int save_imposed_bans(const struct store *store, const struct manifest *manifest,
			     struct error *error)
{
	AUTO_FREE struct automatic_bans bans = { 0 };
	CLEANUP(ops_free) struct ops ops = { 0 };
	uint64_t now_ns = monotonic_ns();

	if (automatic_bans_list((struct state){ .dir = store->current }, manifest->identities,
				now_ns, &bans, error))
		return -1;
	vector_for_each(ban, &bans)
		if (!ban->dry_run)
			ops_add(&ops, &(struct op){ OP_IMPOSED, .prefix = ban->prefix,
						    .text = ban->limit_path, .made_ns = now_ns,
						    .ends_ns = ban->ends_ns });
	return ops.count ? op_file_replace(FILE_OF_IMPOSED, 0, &ops, error)
			 : op_file_remove(FILE_OF_IMPOSED, error);
}

int manual_keep(const struct store *store, const struct manifest *manifest, struct error *error)
{
	doubted_bans_settle(store, manifest, &(struct error){ 0 });

	int result = save_imposed_bans(store, manifest, error);

	if (manifest_has_compiled_bans(manifest))
		return result | store_compiled(manifest, FILE_OF_SWITCHES, error) |
		       store_compiled(manifest, FILE_OF_BANS, error);
	return result | save_switches(store, manifest, error) | save_bans(store, manifest, error);
}

int manual_forget(struct error *error)
{
	int result = 0;

	for (enum op_file_name name = 0; name < OP_FILE_COUNT; name++)
		result |= op_file_remove(name, error);
	return result;
}

bool manual_is_unsaved(struct state state)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };

	if (manual_index_open(state, false, &mapping, &(struct error){ 0 }))
		return false;

	const struct manual_books *books = &((const struct manual_index *)mapping.data)->books;

	return books->has_failed_to_save_bans || books->switches_are_unsaved;
}

static void add_ban(void *bans, const struct op *op)
{
	if (op->kind == OP_IMPOSED && op->ends_ns)
		ops_add(bans, op);
}

void stored_imposed_list(struct ops *bans, struct error *problem)
{
	struct op_reading reading = { add_ban, bans, .is_from_before = true };

	op_file_read(FILE_OF_IMPOSED, &reading);
	if (reading.problem.text[0])
		*problem = reading.problem;
}

int stored_imposed_lift(const struct prefix_set *lifted, size_t *count, struct error *problem,
			struct error *error)
{
	CLEANUP(ops_free) struct ops bans = { 0 };
	struct op_reading reading = { add_ban, &bans, .is_from_before = true };
	size_t kept = 0;

	op_file_read(FILE_OF_IMPOSED, &reading);
	vector_for_each(ban, &bans)
		if (!prefix_set_overlap(lifted, &ban->prefix))
			bans.items[kept++] = *ban;
	if (kept == bans.count)
		return 0;
	op_file_doubt(FILE_OF_IMPOSED);
	if (reading.problem.text[0]) {
		op_file_set_aside(FILE_OF_IMPOSED, &reading);
		*problem = reading.problem;
	}
	*count += bans.count - kept;
	bans.count = kept;
	return kept ? op_file_replace(FILE_OF_IMPOSED, 0, &bans, error)
		    : op_file_remove(FILE_OF_IMPOSED, error);
}
