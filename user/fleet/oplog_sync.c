#include "fleet/oplog_sync.h"

#include <netinet/in.h>
#include <sys/param.h>

#include "datapath/maps/manual_bans.h"
#include "datapath/maps/switches.h"
#include "datapath/resolvers.h"
#include "datapath/store/running.h"
#include "report/events/journal.h"

// Bounds the work of one turn under a flood of bans. The rest wait for the next.
enum { IMPOSED_PER_TURN = 8192 };

void oplog_sync_open(struct oplog_sync *sync)
{
	*sync = (struct oplog_sync){ 0 };
	oplog_open(&sync->oplog);
}

void oplog_sync_close(struct oplog_sync *sync)
{
	oplog_close(&sync->oplog);
	ban_table_close(&sync->table);
	mapping_close(&sync->index);
	ops_free(&sync->bans.unwritten);
	ops_free(&sync->switches.unwritten);
	shared_drop(sync->manifest);
	free(sync->voiding.items);
	*sync = (struct oplog_sync){ 0 };
}

static void on_settled(void *context, const struct fleet_op *settled, bool stands)
{
	struct oplog_sync *sync = context;
	struct op op = fleet_op_to_local(settled);

	if (!stands)
		op.ends_ns = 0;
	if (op.kind == OP_IMPOSED)
		ban_table_write(&sync->table, &(struct automatic_ban){ op.prefix, op.text,
								       .ends_ns = op.ends_ns });
	else
		ops_add(op.kind == OP_SWITCH ? &sync->switches.unwritten : &sync->bans.unwritten,
			&op);
}

static void settle(struct oplog_sync *sync, uint64_t now_ns)
{
	oplog_settle(&sync->oplog, now_ns, on_settled, sync);
}

int oplog_sync_follow(struct oplog_sync *sync, struct state state, const struct manifest *manifest,
		      struct error *error)
{
	int changed = ban_table_follow(&sync->table, state, manifest->identities, error);

	shared_drop(sync->manifest);
	sync->manifest = shared_hold(manifest);
	sync->generation = store_generation();
	mapping_close(&sync->index);
	if (changed > 0) {
		ban_table_forget_seen(&sync->table);
		oplog_tell_imposed_again(&sync->oplog);
	}
	if (changed < 0)
		return -1;
	return manifest_has_compiled_bans(manifest)
		       ? 0
		       : manual_index_open(state, false, &sync->index, error);
}

// What was made on this host has had its event, and so has what only gets another end. Another
// host's ban of a network is added to `networks`.
static int write_ban(struct oplog_sync *sync, struct manual_bans *bans, const struct op *op,
		     struct prefix_set *networks)
{
	CLEANUP(ops_free) struct ops around = { 0 };
	struct op held;
	bool is_held =
		manual_table_find(&bans->table, op->kind, &op->prefix, bans->now_ns, &held, NULL);
	bool is_own = is_held && op->ends_ns && held.origin != ORIGIN_FLEET;

	if (is_held ? !is_own && held.stamp == op->stamp && held.ends_ns == op->ends_ns
		    : op->ends_ns <= bans->now_ns)
		return 0;
	if (op->kind == OP_LIFT)
		manual_table_list_lifted_out_of(&bans->table, op, bans->now_ns, &around);

	bool is_retimed = is_held && op->ends_ns && held.stamp == op->stamp;
	bool is_network = op->prefix.length < family_bits(op->prefix.family);

	if (!is_own && !is_retimed && (op->kind == OP_BAN || around.count))
		changes_announce(&sync->throttles, op, bans->now_ns);
	if (!is_own && is_network && op->kind == OP_BAN && op->ends_ns)
		*vector_append(networks) = op->prefix;
	bans->must_tidy |= !op->ends_ns && is_network;
	return manual_bans_put(bans, op, &sync->bans.problem);
}

// Keeps other hosts' bans of `networks` from cutting this host off from its DNS resolvers, by
// lifting each resolver out of them. Returns how many it lifted, or -1.
static int spare_resolvers(struct manual_bans *bans, struct prefix_set *networks,
			   struct error *error)
{
	AUTO_FREE struct prefix_set resolvers = { 0 };
	char inner[PREFIX_TEXT_BYTES], outer[PREFIX_TEXT_BYTES];
	int count = 0;

	if (!networks->count)
		return 0;
	prefix_set_seal(networks);
	resolvers_list(&resolvers);
	vector_for_each(resolver, &resolvers) {
		CLEANUP(ops_free) struct ops covering = { 0 }, around = { 0 };

		manual_table_list_covering(&bans->table, resolver, bans->now_ns, &covering);
		if (!covering.count || prefix_is_loopback(resolver) ||
		    !prefix_set_overlap(networks, resolver))
			continue;
		if (manual_bans_lift(bans, resolver, &around, error))
			return -1;
		count++;
		vector_for_each(ban, &around)
			journal_add(event_of(EVENT_TYPE_FLEET, event_state("spared"),
					     "%s is this host's DNS resolver, so it is lifted out "
					     "of the fleet's ban of %s",
					     prefix_format(resolver, inner),
					     prefix_format(&ban->prefix, outer)));
	}
	return count;
}

// Nothing is pending when the oplog's ops are written, so they overwrite nothing newer.
static void trade_bans(struct oplog_sync *sync, const struct store *store, struct moment now)
{
	CLEANUP(manual_bans_close) struct manual_bans bans = { 0 };
	CLEANUP(ops_free) struct ops ours = { 0 };
	AUTO_FREE struct prefix_set networks = { 0 };
	struct synced_part *part = &sync->bans;
	int result = 0;

	if (manual_bans_open(&bans, store, sync->manifest, false, &part->problem))
		return;

	struct manual_books *books = &bans.table.index->books;

	if (!part->is_restored || books->has_pending_bans)
		manual_bans_list(&bans, part->is_restored, &sync->taken, &ours);
	ops_sort_by_stamp(&ours);
	oplog_add_ops(&sync->oplog, &ours, now);
	settle(sync, now.local_ns);
	part->is_restored = true;
	part->problem.text[0] = '\0';
	for (size_t i = 0; !result && i < part->unwritten.count; i++)
		result = write_ban(sync, &bans, &part->unwritten.items[i], &networks);

	int spared = spare_resolvers(&bans, &networks, &part->problem);

	if (manual_bans_save(&bans, OUTLASTS_KILL, &part->problem) < 0 || result || spared < 0)
		return;
	books->has_pending_bans = spared > 0;
	if (!spared)
		sync->taken = (struct op_file_place){ books->file_id, books->file_bytes };
	ops_free(&part->unwritten);
}

static void trade_switches(struct oplog_sync *sync, const struct store *store, struct moment now)
{
	CLEANUP(switches_close) struct switches switches = { 0 };
	CLEANUP(ops_free) struct ops ours = { 0 };
	struct synced_part *part = &sync->switches;

	if (switches_open(&switches, store, sync->manifest, false, &part->problem))
		return;
	vector_for_each(op, &switches.ops)
		if (!part->is_restored || op->origin != ORIGIN_FLEET)
			ops_add(&ours, op);
	oplog_add_ops(&sync->oplog, &ours, now);
	settle(sync, now.local_ns);
	part->is_restored = true;
	part->problem.text[0] = '\0';
	vector_for_each(op, &part->unwritten)
		if (switches_put(&switches, op))
			changes_announce(&sync->throttles, op, now.local_ns);
	switches_save(&switches, &part->problem);
	ops_free(&part->unwritten);
}

static bool has_work(const struct synced_part *part, bool has_pending)
{
	return has_pending || !part->is_restored || part->unwritten.count;
}

// It waits for no lock; the next turn tries again.
static void trade_with_host(struct oplog_sync *sync, struct moment now)
{
	CLEANUP(store_close) struct store store = { 0 };
	const struct manual_index *index = sync->index.data;

	settle(sync, now.local_ns);
	changes_sum_up(&sync->throttles, now.local_ns);
	if (!index)
		return;

	bool has_bans = has_work(&sync->bans, index->books.has_pending_bans);
	bool has_switches = has_work(&sync->switches, index->books.has_pending_switches);

	if ((!has_bans && !has_switches) ||
	    store_open(&store, STORE_TRY_READ, &(struct error){ 0 }) ||
	    store_generation() != sync->generation)
		return;
	if (has_switches)
		trade_switches(sync, &store, now);
	if (has_bans)
		trade_bans(sync, &store, now);
}

bool oplog_sync_needs_reload(const struct oplog_sync *sync)
{
	return sync->manifest && manifest_has_compiled_bans(sync->manifest);
}

const char *oplog_sync_problem(const struct oplog_sync *sync)
{
	if (sync->bans.problem.text[0])
		return sync->bans.problem.text;
	return sync->switches.problem.text[0] ? sync->switches.problem.text : NULL;
}

void oplog_sync_gather(struct oplog_sync *sync, uint64_t now_ns)
{
	AUTO_FREE struct automatic_bans changes = { 0 };
	struct moment now = { moment_redis_ms(sync->last_heard, now_ns), now_ns };

	trade_with_host(sync, now);
	// Until then, the table may hold what an earlier agent took from Redis.
	if (sync->is_caught_up)
		ban_table_list_changes(&sync->table, now_ns, IMPOSED_PER_TURN, &changes);
	vector_for_each(ban, &changes) {
		// A lift travels as the op that made it.
		if (!ban->ends_ns || ban->dry_run)
			continue;

		uint64_t duration_ns = ban_table_duration_ns(&sync->table, ban->limit_path);

		oplog_add_imposed(&sync->oplog, &ban->prefix, ban->limit_path,
				  ban->ends_ns - MIN(duration_ns, ban->ends_ns), ban->ends_ns, now);
	}
	settle(sync, now_ns);
}

void oplog_sync_add_to_request(struct oplog_sync *sync, struct request *request)
{
	struct fleet_ops *voided = &sync->oplog.voided;

	if (!sync->is_caught_up)
		return;
	request->ops = oplog_list_unsent(&sync->oplog, FLEET_OPS_PER_EXCHANGE);
	while (voided->count && sync->voiding.count < FLEET_OPS_PER_EXCHANGE)
		*vector_append(&sync->voiding) = voided->items[--voided->count];
	vector_for_each(op, &sync->voiding)
		*vector_append(&request->voided) = *op;
	// One lift can have voided every ban, and the room for them is no longer needed.
	if (!voided->count) {
		free(voided->items);
		*voided = (struct fleet_ops){ 0 };
	}
}

bool oplog_sync_accept(struct oplog_sync *sync, const struct request *request,
		       const struct answer *answer, uint64_t now_ns)
{
	struct oplog *oplog = &sync->oplog;
	bool has_read_on = answer->starts_over || answer->place.cursor > sync->place.cursor;

	sync->last_heard = (struct moment){ answer->now_ms, now_ns };
	sync->place = answer->place;
	// What was done here while Redis was away must not seem to follow what is only now heard.
	trade_with_host(sync, sync->last_heard);
	if (answer->starts_over) {
		sync->is_caught_up = false;
		oplog_mark_all_unsent(oplog);
	} else {
		oplog_mark_sent(oplog, &request->ops);
		if (request->voided.count)
			sync->voiding.count = 0;
	}
	oplog->has_more_to_hear = answer->has_more;
	vector_for_each(op, &answer->ops)
		oplog_hear(oplog, *op, sync->last_heard);
	trade_with_host(sync, sync->last_heard);

	sync->is_caught_up |= !answer->has_more;
	if (oplog->has_left_out && !answer->has_more && oplog_has_room_again(oplog)) {
		oplog->has_left_out = false;
		sync->place = (struct log_place){ 0 };
	}
	return (answer->has_more && has_read_on) ||
	       request->voided.count == FLEET_OPS_PER_EXCHANGE ||
	       request->ops.count == FLEET_OPS_PER_EXCHANGE;
}
