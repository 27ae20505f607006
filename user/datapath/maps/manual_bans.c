#include "datapath/maps/manual_bans.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

// The file is written anew when it has this many more lines than twice the table's entries.
enum { SPARE_RECORDS = 10000 };
// For so few, it pays to skip the lines of other stamps.
enum { FEW_OPS = 10000 };

struct completion {
	const struct manual_table *table;
	struct ops *ops;
	uint32_t *op_in_slot; // 1 + its index, or 0
};

static void complete_op(void *context, const struct op *stored)
{
	const struct completion *job = context;
	struct op held;
	size_t slot;

	if (stored->kind > OP_LIFT ||
	    !manual_table_find(job->table, stored->kind, &stored->prefix, 0, &held, &slot) ||
	    !job->op_in_slot[slot] || held.stamp != stored->stamp)
		return;

	struct op *op = &job->ops->items[job->op_in_slot[slot] - 1];

	op->text = stored->text && stored->text[0] ? arena_copy_text(&job->ops->texts, stored->text)
						   : NULL;
	op->made_ns = stored->made_ns;
	op->made_unix_ms = stored->made_unix_ms;
	op->fleet_ends_ms = stored->fleet_ends_ms;
}

static void complete_from_file(struct completion *job, const struct op_file_place *place)
{
	CLEANUP(hash_index_free) struct hash_index stamps = { 0 };
	struct op_reading reading = { complete_op, .context = job };

	if (job->ops->count <= FEW_OPS) {
		vector_for_each(op, job->ops)
			hash_index_set(&stamps, op_stamp_key(op->stamp), 0);
		reading.stamps = &stamps;
	}
	if (place)
		reading.place = *place;
	op_file_read(FILE_OF_BANS, &reading);
}

// `unsaved` come after the file, and may be null.
static void complete(const struct manual_table *table, const struct op_file_place *place,
		     const struct ops *unsaved, struct ops *ops)
{
	if (!ops->count)
		return;

	AUTO_FREE uint32_t *op_in_slot =
		allocate_zeroed(manual_table_slot_count(table), sizeof(*op_in_slot));
	struct completion job = { table, ops, op_in_slot };
	struct op held;
	size_t slot;

	vector_for_each(op, ops)
		if (manual_table_find(table, op->kind, &op->prefix, 0, &held, &slot))
			op_in_slot[slot] = (uint32_t)(op - ops->items) + 1;
	complete_from_file(&job, place);
	for (size_t i = 0; unsaved && i < unsaved->count; i++)
		complete_op(&job, &unsaved->items[i]);
}

void manual_bans_complete(const struct manual_table *table, struct ops *ops)
{
	complete(table, NULL, NULL, ops);
}

void manual_bans_list(const struct manual_bans *bans, bool only_pending,
		      const struct op_file_place *place, struct ops *ops)
{
	struct op op;

	for (size_t slot = 0; slot < manual_table_slot_count(&bans->table); slot++)
		if (manual_table_read(&bans->table, slot, bans->now_ns, &op) &&
		    (!only_pending || op.origin != ORIGIN_FLEET))
			ops_add(ops, &op);
	complete(&bans->table, place, &bans->changes, ops);
}

static struct manual_books *books_of(const struct manual_bans *bans)
{
	return &bans->table.index->books;
}

int manual_bans_put(struct manual_bans *bans, const struct op *op, struct error *error)
{
	// If this process is killed, the next writer finds it so.
	books_of(bans)->bans_are_unsaved = true;
	books_of(bans)->has_pending_bans |= op->origin != ORIGIN_FLEET;
	if (manual_table_write(&bans->table, op, bans->now_ns, error))
		return -1;
	ops_add(&bans->changes, op);
	if (op->kind == OP_BAN && op->ends_ns)
		bans->survey.is_complete = false;
	return 0;
}

static bool lifts_out_of_any(const struct manual_bans *bans, const struct op *lift)
{
	CLEANUP(ops_free) struct ops around = { 0 };

	manual_table_list_lifted_out_of(&bans->table, lift, bans->now_ns, &around);
	return around.count;
}

// Stamps mean nothing outside their fleet. The new ones keep their order, and precede any fleet's.
static int change_fleet(struct manual_bans *bans, struct error *error)
{
	CLEANUP(ops_free) struct ops ops = { 0 };
	uint64_t stamp = 0, previous_stamp = 0;

	manual_bans_list(bans, false, NULL, &ops);
	ops_sort_by_stamp(&ops);
	vector_for_each(op, &ops) {
		if (op->kind == OP_LIFT && !lifts_out_of_any(bans, op))
			op->ends_ns = 0;
		stamp += op->stamp != previous_stamp;
		previous_stamp = op->stamp;
		op->stamp = stamp;
		op->origin = ORIGIN_BROUGHT;
		op->fleet_ends_ms = 0;
		if (manual_bans_put(bans, op, error))
			return -1;
	}
	books_of(bans)->fleet_id = bans->fleet_id;
	bans->must_rewrite = true;
	return 0;
}

int manual_bans_open(struct manual_bans *bans, const struct store *store,
		     const struct manifest *manifest, bool waits, struct error *error)
{
	int result = store_lock_part(store, STORE_PART_BANS, waits, &bans->lock, error);

	if (result)
		return result;
	if (manual_table_open(&bans->table, (struct state){ .dir = store->current }, true, error))
		return -1;

	const struct manual_books *books = books_of(bans);
	struct op_file_place end = op_file_end(FILE_OF_BANS);
	bool is_misdated = end.id && llabs((int64_t)(op_file_boot_ms() - books->file_boot_ms)) >
					     CLOCK_TOLERANCE_MS;

	bans->now_ns = monotonic_ns();
	bans->fleet_id = overrides_fleet_id(overrides_of(manifest));
	bans->must_rewrite = books->bans_are_unsaved || end.id != books->file_id ||
			     end.bytes != books->file_bytes || is_misdated;
	return bans->fleet_id == books->fleet_id ? 0 : change_fleet(bans, error);
}

void manual_bans_close(struct manual_bans *bans)
{
	manual_table_close(&bans->table);
	ops_free(&bans->changes);
	ops_free(&bans->freed);
	free(bans->survey.prefixes.items);
	free(bans->lift_survey.prefixes.items);
	store_unlock_part(&bans->lock);
}

int manual_bans_reserve(struct manual_bans *bans, size_t count, struct error *error)
{
	if (bans->room < count)
		bans->room = MAX_MANUAL_BANS - MIN(bans->table.used_slots, MAX_MANUAL_BANS);
	if (bans->room < count)
		bans->room = MAX_MANUAL_BANS -
			     MIN(manual_table_count(&bans->table, OP_BAN, bans->now_ns),
				 MAX_MANUAL_BANS);
	if (bans->room < count)
		return fail(error,
			    "that makes more than %d bans by hand; lift some, or put long lists in "
			    "deny-files",
			    MAX_MANUAL_BANS);
	bans->room -= count;
	return 0;
}

static struct op op_by_hand(const struct manual_bans *bans, enum op_kind kind,
			    const struct prefix *prefix)
{
	return (struct op){ kind, ORIGIN_HAND, .prefix = *prefix,
			    .stamp = books_of(bans)->last_stamp + 1, .made_ns = bans->now_ns };
}

static bool may_hold_longer(const struct manual_bans *bans, const struct prefix *prefix)
{
	return bans->table.index->shorter[prefix->family][MANUAL_PAST_LONGEST] >
	       prefix->length + 1U;
}

static const struct prefix_set *survey_lifts(struct manual_bans *bans)
{
	struct table_survey *survey = &bans->lift_survey;
	struct op op;

	if (survey->is_complete)
		return &survey->prefixes;
	survey->is_complete = true;
	survey->prefixes.count = 0;
	for (size_t slot = 0; slot < manual_table_slot_count(&bans->table); slot++)
		if (manual_table_read(&bans->table, slot, bans->now_ns, &op) && op.kind == OP_LIFT)
			*vector_append(&survey->prefixes) = op.prefix;
	prefix_set_sort(&survey->prefixes);
	return &survey->prefixes;
}

// It keeps its place among the other ops, and a fleet has yet to hear of its new end.
static struct op prolonged(struct op op, uint64_t ends_ns)
{
	op.ends_ns = ends_ns;
	if (op.origin == ORIGIN_FLEET)
		op.origin = ORIGIN_BROUGHT;
	return op;
}

// Has what is lifted out of the ban last until `ends_ns`. Returns 1 if there is any, or 0 or -1.
static int prolong_exceptions(struct manual_bans *bans, const struct op *ban, uint64_t ends_ns,
			      struct error *error)
{
	if (!may_hold_longer(bans, &ban->prefix))
		return 0;

	const struct prefix_set *lifts = survey_lifts(bans);
	bool has_any = false;
	struct op lift;

	for (size_t i = prefix_set_first_after(lifts, &ban->prefix);
	     i < lifts->count && prefix_contains(&ban->prefix, &lifts->items[i]); i++) {
		if (!manual_table_find(&bans->table, OP_LIFT, &lifts->items[i], bans->now_ns, &lift,
				       NULL) ||
		    lift.stamp <= ban->stamp)
			continue;
		has_any = true;
		if (lift.ends_ns >= ends_ns)
			continue;
		lift = prolonged(lift, ends_ns);
		if (manual_bans_put(bans, &lift, error))
			return -1;
	}
	return has_any;
}

int manual_bans_add(struct manual_bans *bans, const struct prefix *prefix, uint64_t ends_ns,
		    const char *reason, struct error *error)
{
	struct op ban = op_by_hand(bans, OP_BAN, prefix), held;

	if (manual_table_find(&bans->table, OP_BAN, prefix, bans->now_ns, &held, NULL)) {
		if (held.ends_ns > ends_ns)
			return 0;

		int has_exceptions = prolong_exceptions(bans, &held, ends_ns, error);

		if (has_exceptions < 0)
			return -1;
		if (has_exceptions)
			ban = prolonged(held, ends_ns);
	}
	ban.ends_ns = ends_ns;
	ban.text = reason;
	return manual_bans_put(bans, &ban, error) ? -1 : 1;
}

// One search needs only what is within its prefix. For more, it pays to sort the whole table.
static void survey_table(struct manual_bans *bans, const struct prefix *prefix)
{
	struct table_survey *survey = &bans->survey;
	struct op op;

	if (survey->is_complete)
		return;
	survey->is_complete = survey->was_taken;
	survey->was_taken = true;
	survey->prefixes.count = 0;
	for (size_t slot = 0; slot < manual_table_slot_count(&bans->table); slot++)
		if (manual_table_read(&bans->table, slot, bans->now_ns, &op) &&
		    (survey->is_complete || prefix_contains(prefix, &op.prefix)))
			*vector_append(&survey->prefixes) = op.prefix;
	prefix_set_sort(&survey->prefixes);
}

static void add_if_held(const struct manual_bans *bans, enum op_kind kind,
			const struct prefix *prefix, struct ops *ops)
{
	struct op op;

	if (manual_table_find(&bans->table, kind, prefix, bans->now_ns, &op, NULL))
		ops_add(ops, &op);
}

// Lists the prefix's own ban, and the bans and lifts of the longer ones within it. It may miss a
// lift of this turn.
static void list_within(struct manual_bans *bans, const struct prefix *prefix, struct ops *ops)
{
	const struct prefix_set *held = &bans->survey.prefixes;

	add_if_held(bans, OP_BAN, prefix, ops);
	if (!may_hold_longer(bans, prefix))
		return;
	survey_table(bans, prefix);
	for (size_t i = prefix_set_first_after(held, prefix);
	     i < held->count && prefix_contains(prefix, &held->items[i]); i++) {
		if (i && prefix_compare(&held->items[i - 1], &held->items[i]) == 0)
			continue;
		add_if_held(bans, OP_BAN, &held->items[i], ops);
		add_if_held(bans, OP_LIFT, &held->items[i], ops);
	}
}

int manual_bans_lift(struct manual_bans *bans, const struct prefix *prefix, struct ops *around,
		     struct error *error)
{
	CLEANUP(ops_free) struct ops within = { 0 }, covering = { 0 };
	struct op lift = op_by_hand(bans, OP_LIFT, prefix), held;

	ops_add(&bans->freed, &lift);
	lift.ends_ns = bans->fleet_id ? bans->now_ns + LIFT_MEMORY_NS : 0;
	if (manual_table_find(&bans->table, OP_LIFT, prefix, bans->now_ns, &held, NULL))
		lift.ends_ns = MAX(lift.ends_ns, held.ends_ns);
	list_within(bans, prefix, &within);
	manual_table_list_covering(&bans->table, prefix, bans->now_ns, &covering);
	vector_for_each(ban, &covering) {
		if (ban->prefix.length == prefix->length)
			continue;
		lift.ends_ns = MAX(lift.ends_ns, ban->ends_ns);
		ops_add(around, ban);
	}
	bans->lift_survey.is_complete = false;
	if (lift.ends_ns && manual_bans_put(bans, &lift, error))
		return -1;
	vector_for_each(op, &within) {
		op->ends_ns = 0;
		if (manual_bans_put(bans, op, error))
			return -1;
	}
	bans->must_tidy |= within.count && prefix->length < family_bits(prefix->family);
	return 0;
}

int manual_bans_end(struct manual_bans *bans, const struct op *ban, struct error *error)
{
	CLEANUP(ops_free) struct ops overlapping = { 0 }, around = { 0 };
	struct op ended = *ban;
	bool is_alone = true;

	if (bans->fleet_id) {
		list_within(bans, &ban->prefix, &overlapping);
		manual_table_list_covering(&bans->table, &ban->prefix, bans->now_ns, &overlapping);
	}
	vector_for_each(op, &overlapping)
		is_alone &= op->kind != OP_BAN || op->prefix.length == ban->prefix.length;
	if (bans->fleet_id && is_alone)
		return manual_bans_lift(bans, &ban->prefix, &around, error) ? -1 : 1;
	ended.ends_ns = 0;
	ops_add(&bans->freed, &ended);
	return manual_bans_put(bans, &ended, error) ? -1 : is_alone;
}

static int rewrite_file(struct manual_bans *bans, struct error *error)
{
	CLEANUP(ops_free) struct ops ops = { 0 };

	manual_bans_list(bans, false, &bans->unread, &ops);
	books_of(bans)->file_records = ops.count;
	books_of(bans)->file_boot_ms = op_file_boot_ms();
	return ops.count ? op_file_replace(FILE_OF_BANS, bans->fleet_id, &ops, error)
			 : op_file_remove(FILE_OF_BANS, error);
}

int manual_bans_save(struct manual_bans *bans, enum durability durability, struct error *error)
{
	struct manual_books *books = books_of(bans);

	op_file_note_freed(&bans->freed, durability);
	if (!bans->changes.count && !bans->must_rewrite)
		return 0;
	// Without the memory for a smaller table, the large one serves.
	if (bans->must_tidy)
		manual_table_tidy(&bans->table, bans->now_ns, &(struct error){ 0 });
	if (manual_table_publish(&bans->table, error))
		return -1;
	books->file_records += bans->changes.count;

	bool rewrites = bans->must_rewrite || !books->file_id ||
			books->file_records > 2 * bans->table.used_slots + SPARE_RECORDS;

	if (rewrites ? rewrite_file(bans, error)
		     : op_file_append(FILE_OF_BANS, &bans->changes, durability, error)) {
		books->bans_are_unsaved = books->has_failed_to_save_bans = true;
		return BANS_UNSAVED;
	}

	struct op_file_place end = op_file_end(FILE_OF_BANS);

	books->file_id = end.id;
	books->file_bytes = end.bytes;
	books->bans_are_unsaved = books->has_failed_to_save_bans = bans->must_rewrite = false;
	return 0;
}

struct restoration {
	struct manual_bans *bans;
	struct error *error;
	int result;
};

static void restore_op(void *context, const struct op *op)
{
	struct restoration *job = context;

	if (!job->result && op->kind <= OP_LIFT)
		job->result = manual_bans_put(job->bans, op, job->error);
}

// Fills an empty table, from `ops` if those are given and otherwise from the file.
static int fill(struct manual_bans *bans, const struct ops *ops, bool sets_aside,
		struct error *problem, struct error *error)
{
	struct restoration job = { bans, error, 0 };
	struct op_reading reading = { restore_op, &job, .is_from_before = true };

	bans->now_ns = monotonic_ns();
	if (getrandom(&bans->table.index->salt, sizeof(bans->table.index->salt), 0) < 0)
		return fail(error, "cannot read a random seed: %s", strerror(errno));
	for (size_t i = 0; ops && i < ops->count; i++)
		restore_op(&job, &ops->items[i]);
	if (!ops)
		op_file_read(FILE_OF_BANS, &reading);
	if (job.result)
		return -1;
	if (!ops && sets_aside && !reading.fleet_id)
		op_file_doubt(FILE_OF_BANS);
	if (reading.problem.text[0] && sets_aside)
		op_file_set_aside(FILE_OF_BANS, &reading);
	if (reading.problem.text[0])
		*problem = reading.problem;
	// The first writer sees to it if that is not the fleet of the new rules.
	if (!ops)
		bans->fleet_id = reading.fleet_id;
	books_of(bans)->fleet_id = bans->fleet_id;
	bans->unread = ops ? op_file_end(FILE_OF_BANS) : reading.place;
	bans->must_rewrite = ops || reading.place.id;
	return 0;
}

int manual_bans_open_stored(struct manual_bans *bans, bool sets_aside, struct error *problem,
			    struct error *error)
{
	manual_table_open_private(&bans->table);
	return fill(bans, NULL, sets_aside, problem, error);
}

int manual_bans_restore(const struct program *program, const struct store *store,
			const struct ops *ops, uint32_t fleet_id, struct error *problem,
			struct error *error)
{
	CLEANUP(manual_bans_close) struct manual_bans bans = { .fleet_id = fleet_id };

	if (manual_table_open(&bans.table, (struct state){ .program = program }, true, error) ||
	    fill(&bans, ops, true, problem, error))
		return -1;
	bans.must_tidy = bans.table.sets.data;

	int result = manual_bans_save(&bans, OUTLASTS_POWER_CUT, error);

	if (result == BANS_UNSAVED && !problem->text[0])
		*problem = *error;
	if (result < 0)
		return -1;
	return bans.table.sets.data
		       ? pin_create(store->next, MANUAL_TABLE_PIN, bans.table.map, error)
		       : 0;
}

// The last record of each length stands.
struct stored_cover {
	const struct prefix *address;
	uint64_t ranks[OP_LIFT + 1][MANUAL_PAST_LONGEST]; // 1 + the stamp, or 0 if it has ended
};

static void note_cover(void *context, const struct op *op)
{
	struct stored_cover *cover = context;

	if (op->kind <= OP_LIFT && prefix_contains(&op->prefix, cover->address))
		cover->ranks[op->kind][op->prefix.length] = op->ends_ns ? op->stamp + 1 : 0;
}

bool manual_bans_stored_cover(const struct prefix *address)
{
	struct stored_cover cover = { .address = address };
	uint64_t ban_rank = 0, lift_rank = 0;

	op_file_read(FILE_OF_BANS,
		     &(struct op_reading){ note_cover, &cover, .is_from_before = true });
	for (size_t length = 0; length < MANUAL_PAST_LONGEST; length++) {
		ban_rank = MAX(ban_rank, cover.ranks[OP_BAN][length]);
		lift_rank = MAX(lift_rank, cover.ranks[OP_LIFT][length]);
	}
	return ban_rank && ban_rank >= lift_rank;
}
