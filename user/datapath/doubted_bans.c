#include "datapath/doubted_bans.h"

#include "datapath/maps/ban_table.h"
#include "datapath/maps/manual_bans.h"

// The last op of a file on each ban or lift. It starts zeroed.
struct standing {
	struct ops ops;
	struct hash_index positions;
};

static void standing_free(struct standing *standing)
{
	ops_free(&standing->ops);
	hash_index_free(&standing->positions);
}

static uint64_t key_of(const struct op *op)
{
	return hash_bytes(hash_text(op->kind, op->kind == OP_IMPOSED ? op->text : NULL),
			  &op->prefix, sizeof(op->prefix));
}

// Returns null if there is none.
static struct op *find_like(const struct standing *standing, const struct op *op)
{
	uint32_t position;

	return hash_index_get(&standing->positions, key_of(op), &position)
		       ? &standing->ops.items[position]
		       : NULL;
}

static void add_op(void *context, const struct op *op)
{
	struct standing *standing = context;
	struct op *earlier = find_like(standing, op);

	if (earlier)
		earlier->ends_ns = 0;
	hash_index_set(&standing->positions, key_of(op), (uint32_t)standing->ops.count);
	ops_add(&standing->ops, op);
}

static void add_prefix(void *set, const struct op *op)
{
	*vector_append((struct prefix_set *)set) = op->prefix;
}

// Leaves an end only to those that the clock can have shortened, and that nobody has lifted since.
static void read_doubted(struct standing *doubted)
{
	AUTO_FREE struct prefix_set freed = { 0 };
	struct op_reading lifts = { add_prefix, .context = &freed };

	op_file_read(FILE_OF_FREED, &lifts);
	if (lifts.problem.text[0])
		return;
	prefix_set_seal(&freed);
	for (enum op_file_name name = FILE_OF_DOUBTED_BANS; name <= FILE_OF_DOUBTED_IMPOSED; name++)
		op_file_read(name, &(struct op_reading){ add_op, doubted, .is_from_before = true });
	vector_for_each(op, &doubted->ops)
		if (op->ends_ns == BAN_NEVER_ENDS || prefix_set_overlap(&freed, &op->prefix))
			op->ends_ns = 0;
}

static bool outlasts(const struct op *op, uint64_t ends_ns)
{
	return op->ends_ns > ends_ns && op->ends_ns - ends_ns > CLOCK_TOLERANCE_MS * NS_PER_MS;
}

static int settle_manual(const struct store *store, const struct manifest *manifest,
			 const struct standing *doubted, struct error *error)
{
	CLEANUP(manual_bans_close) struct manual_bans bans = { 0 };
	struct op held;

	if (manual_bans_open(&bans, store, manifest, true, error))
		return -1;
	vector_for_each(op, &doubted->ops) {
		if (op->kind > OP_LIFT || !op->ends_ns)
			continue;

		bool is_held = manual_table_find(&bans.table, op->kind, &op->prefix, bans.now_ns,
						 &held, NULL);

		if (outlasts(op, is_held ? held.ends_ns : bans.now_ns) &&
		    manual_bans_put(&bans, op, error))
			return -1;
	}
	return manual_bans_save(&bans, OUTLASTS_POWER_CUT, error) ? -1 : 0;
}

static int settle_imposed(const struct store *store, const struct manifest *manifest,
			  struct standing *doubted, struct error *error)
{
	CLEANUP(ban_table_close) struct ban_table table = { 0 };
	AUTO_FREE struct automatic_bans in_force = { 0 };
	struct state state = { .dir = store->current };

	if (automatic_bans_list(state, manifest->identities, monotonic_ns(), &in_force, error) ||
	    ban_table_follow(&table, state, manifest->identities, error) < 0)
		return -1;
	vector_for_each(ban, &in_force) {
		struct op *op = find_like(doubted, &(struct op){ OP_IMPOSED, .prefix = ban->prefix,
								 .text = ban->limit_path });

		if (op && !outlasts(op, ban->ends_ns))
			op->ends_ns = 0;
	}
	vector_for_each(op, &doubted->ops)
		if (op->kind == OP_IMPOSED && op->ends_ns && op->text)
			ban_table_write(&table, &(struct automatic_ban){ op->prefix, op->text,
									 .ends_ns = op->ends_ns });
	return 0;
}

bool doubted_bans_are_due(void)
{
	return op_file_end(FILE_OF_FREED).id && wall_clock_is_synchronised();
}

int doubted_bans_settle(const struct store *store, const struct manifest *manifest,
			struct error *error)
{
	CLEANUP(standing_free) struct standing doubted = { 0 };

	if (!doubted_bans_are_due())
		return 0;
	// A fleet's bans come back from Redis, which also knows what has been lifted.
	if (!overrides_fleet_id(overrides_of(manifest)) && !manifest_has_compiled_bans(manifest))
		read_doubted(&doubted);
	if (doubted.ops.count && (settle_manual(store, manifest, &doubted, error) ||
				  settle_imposed(store, manifest, &doubted, error)))
		return -1;
	return op_file_end_doubt(error);
}
