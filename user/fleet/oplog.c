#include "fleet/oplog.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

// One ban's end reads a little differently after a trip to Redis's clock and back.
#define END_TOLERANCE_NS NS_PER_SECOND
// Keeps any end within the signed 64 bits of nanoseconds that a manifest holds.
#define LONGEST_MS (100 * 366 * NS_PER_DAY / NS_PER_MS)

enum { ROOM_WORTH_FILLING = 1000 };

_Static_assert((size_t)FLEET_OP_NAME_BYTES == OP_TEXT_BYTES, "each can hold the other's text");

bool fleet_op_has_name_in_key(const struct fleet_op *op)
{
	return op->kind == OP_SWITCH || op->kind == OP_IMPOSED;
}

uint64_t moment_redis_ms(struct moment moment, uint64_t local_ns)
{
	if (local_ns == BAN_NEVER_ENDS)
		return FLEET_OP_NEVER_ENDS_MS;
	if (local_ns < moment.local_ns)
		return moment.redis_ms -
		       MIN((moment.local_ns - local_ns) / NS_PER_MS, moment.redis_ms);
	return MIN(moment.redis_ms + (local_ns - moment.local_ns) / NS_PER_MS,
		   FLEET_OP_NEVER_ENDS_MS);
}

static uint64_t moment_local_ns(struct moment moment, uint64_t redis_ms)
{
	if (redis_ms == FLEET_OP_NEVER_ENDS_MS)
		return BAN_NEVER_ENDS;
	if (redis_ms <= moment.redis_ms)
		return moment.local_ns;
	return moment.local_ns + MIN(redis_ms - moment.redis_ms, LONGEST_MS) * NS_PER_MS;
}

struct op fleet_op_to_local(const struct fleet_op *op)
{
	return (struct op){
		.kind = op->kind,
		.origin = ORIGIN_FLEET,
		.position = op->position,
		.prefix = op->prefix,
		.text = op->name[0] ? op->name : NULL,
		.stamp = op->stamp_ms,
		.made_ns = op->learned_ns,
		.ends_ns = op->ends_ns,
		.fleet_ends_ms = op->ends_ms,
	};
}

// The result is yet to be sent. If the op has no end on the fleet's clock, it gets one by `now`.
static struct fleet_op fleet_op_from_local(const struct op *local, struct moment now)
{
	struct fleet_op op = {
		.kind = local->kind,
		.prefix = local->prefix,
		.position = local->position,
		.stamp_ms = local->stamp,
		.ends_ms = local->fleet_ends_ms ? local->fleet_ends_ms
						: moment_redis_ms(now, local->ends_ns),
		.ends_ns = local->ends_ns,
		.learned_ns = MIN(local->made_ns, now.local_ns),
		.is_unsent = true,
	};

	snprintf(op.name, sizeof(op.name), "%s", local->text ? local->text : "");
	return op;
}

// Of two ops with one key, the greater stands.
static int compare_terms(const struct fleet_op *a, const struct fleet_op *b)
{
	if (a->stamp_ms != b->stamp_ms)
		return THREE_WAY(a->stamp_ms, b->stamp_ms);
	return a->ends_ms != b->ends_ms ? THREE_WAY(a->ends_ms, b->ends_ms)
					: THREE_WAY(a->position, b->position);
}

struct lift {
	struct prefix prefix;
	uint64_t stamp_ms;
	bool is_unsent;
};

// An index of the lifts, to find the bans that they void. It holds copies, so the ops may change.
struct lifts {
	VECTOR(struct lift) sorted; // first, for AUTO_FREE
	bool has_length[MAX_PREFIX_LENGTH + 1];
	bool has_fresh;
};

static int compare_lifts(const void *a, const void *b)
{
	return prefix_compare(&((const struct lift *)a)->prefix, &((const struct lift *)b)->prefix);
}

static struct lifts lifts_among(const struct fleet_ops *ops)
{
	struct lifts lifts = { 0 };

	vector_for_each(op, ops) {
		if (op->kind != OP_LIFT)
			continue;
		*vector_append(&lifts.sorted) =
			(struct lift){ op->prefix, op->stamp_ms, op->is_unsent };
		lifts.has_length[op->prefix.length] = true;
		lifts.has_fresh |= op->is_fresh;
	}
	vector_sort(&lifts.sorted, compare_lifts);
	return lifts;
}

static size_t first_lift_from(const struct lifts *lifts, const struct prefix *prefix)
{
	size_t low = 0, high = lifts->sorted.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (prefix_compare(&lifts->sorted.items[middle].prefix, prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// Returns null if the ban stands. As with `weir unban` on one host, a lift also ends an imposed ban
// that lies around it.
static const struct lift *lifts_find_voiding(const struct lifts *lifts, const struct fleet_op *ban)
{
	const struct lift *items = lifts->sorted.items;
	size_t count = lifts->sorted.count;

	for (unsigned length = 0; length <= ban->prefix.length; length++) {
		struct prefix around = ban->prefix;

		if (!lifts->has_length[length])
			continue;
		prefix_shorten(&around, length);

		size_t i = first_lift_from(lifts, &around);

		if (i < count && prefix_compare(&items[i].prefix, &around) == 0 &&
		    items[i].stamp_ms > ban->stamp_ms)
			return &items[i];
	}
	for (size_t i = ban->kind == OP_IMPOSED ? first_lift_from(lifts, &ban->prefix) : count;
	     i < count && prefix_contains(&ban->prefix, &items[i].prefix); i++)
		if (items[i].stamp_ms > ban->stamp_ms)
			return &items[i];
	return NULL;
}

void oplog_open(struct oplog *oplog)
{
	*oplog = (struct oplog){ .places = json_object(), .soonest_end_ns = BAN_NEVER_ENDS };
}

void oplog_close(struct oplog *oplog)
{
	free(oplog->ops.items);
	free(oplog->displaced.items);
	json_decref(oplog->places);
	free(oplog->voided.items);
	*oplog = (struct oplog){ 0 };
}

// Tells ops apart as their keys in Redis do, and is much quicker to make.
struct place_key {
	char data[1 + sizeof(struct prefix) + FLEET_OP_NAME_BYTES];
	size_t bytes;
};

static struct place_key key_of(const struct fleet_op *op)
{
	struct place_key key = { .data = { (char)op->kind } };
	char *end = mempcpy(key.data + 1, &op->prefix, sizeof(op->prefix));

	if (fleet_op_has_name_in_key(op))
		end = stpcpy(end, op->name);
	key.bytes = (size_t)(end - key.data);
	return key;
}

static struct fleet_op *find(const struct oplog *oplog, const struct fleet_op *like)
{
	struct place_key key = key_of(like);
	const json_t *place = json_object_getn(oplog->places, key.data, key.bytes);

	return place ? &oplog->ops.items[json_integer_value(place)] : NULL;
}

static void note_place(struct oplog *oplog, const struct fleet_op *op, size_t place)
{
	struct place_key key = key_of(op);

	json_object_setn_new_nocheck(oplog->places, key.data, key.bytes,
				     json_integer((json_int_t)place));
}

static bool has_room_for(const struct oplog *oplog, const struct fleet_op *op)
{
	static const size_t most[OP_KIND_COUNT] = {
		[OP_BAN] = MAX_FLEET_OPS_FOR_BANS,
		[OP_LIFT] = MAX_FLEET_OPS,
		[OP_SWITCH] = MAX_FLEET_OPS,
		[OP_IMPOSED] = MAX_FLEET_OPS_FOR_IMPOSED,
	};

	return oplog->ops.count < most[op->kind] || find(oplog, op);
}

bool oplog_has_room_again(const struct oplog *oplog)
{
	return oplog->ops.count <= MAX_FLEET_OPS_FOR_BANS - ROOM_WORTH_FILLING;
}

static void note_if_displaced(struct oplog *oplog, const struct fleet_op *loser,
			      const struct fleet_op *winner)
{
	if (loser->kind == OP_BAN && loser->ends_ms > winner->ends_ms)
		*vector_append(&oplog->displaced) =
			(struct displaced_ban){ *loser, winner->stamp_ms };
}

// Returns the op that stands.
static struct fleet_op *merge(struct oplog *oplog, const struct fleet_op *op)
{
	struct fleet_op *held = find(oplog, op);
	int comparison = held ? compare_terms(op, held) : 1;

	if (held)
		note_if_displaced(oplog, comparison > 0 ? held : op, comparison > 0 ? op : held);
	if (comparison == 0)
		held->is_unsent &= op->is_unsent;
	if (comparison <= 0)
		return held;
	if (!held) {
		note_place(oplog, op, oplog->ops.count);
		held = vector_append(&oplog->ops);
	}
	*held = *op;
	held->is_fresh = true;
	oplog->is_unsettled = true;
	oplog->may_have_unsent |= op->is_unsent;
	oplog->newest_stamp_ms = MAX(oplog->newest_stamp_ms, op->stamp_ms);
	if (op->kind == OP_LIFT) {
		oplog->newest_lift_stamp_ms = MAX(oplog->newest_lift_stamp_ms, op->stamp_ms);
		oplog->last_lift_ns = MAX(oplog->last_lift_ns, op->learned_ns);
	}
	return held;
}

void oplog_hear(struct oplog *oplog, struct fleet_op op, struct moment now)
{
	op.ends_ns = moment_local_ns(now, op.ends_ms);
	op.learned_ns = now.local_ns;
	// A ban that has ended may yet have taken a longer one's place in Redis.
	if (op.ends_ns <= now.local_ns && (op.kind != OP_BAN || !find(oplog, &op)))
		return;
	if (has_room_for(oplog, &op))
		merge(oplog, &op);
	else
		oplog->has_left_out |= op.kind != OP_IMPOSED;
}

// After Redis's clock has been set far back, other hosts would refuse these ops, and all that
// were stamped to follow them.
static void restamp_those_far_ahead(struct oplog *oplog, struct moment now)
{
	if (oplog->newest_stamp_ms <= now.redis_ms + MAX_STAMP_LEAD_MS)
		return;
	oplog->newest_stamp_ms = now.redis_ms;
	oplog->newest_lift_stamp_ms = MIN(oplog->newest_lift_stamp_ms, now.redis_ms);
	oplog->may_have_unsent = oplog->is_unsettled = true;
	vector_for_each(op, &oplog->ops) {
		if (op->stamp_ms <= now.redis_ms)
			continue;
		op->stamp_ms = now.redis_ms;
		op->ends_ms = moment_redis_ms(now, op->ends_ns);
		op->is_unsent = op->is_fresh = true;
	}
}

// An op by hand comes after every op that its host knew of, whatever the clocks say. Those of
// one command share a stamp.
void oplog_add_ops(struct oplog *oplog, const struct ops *ops, struct moment now)
{
	struct fleet_op last = { .kind = OP_KIND_COUNT };

	vector_for_each(local, ops) {
		struct fleet_op op = fleet_op_from_local(local, now);
		uint64_t fleet_ends_ns = moment_local_ns(now, op.ends_ms);

		if (local->origin != ORIGIN_FLEET)
			continue;
		// It was restored at a boot by a wall clock that was behind.
		if (op.ends_ns - MIN(fleet_ends_ns, op.ends_ns) > END_TOLERANCE_NS)
			op.ends_ns = fleet_ends_ns;
		merge(oplog, &op);
	}
	restamp_those_far_ahead(oplog, now);
	vector_for_each(local, ops) {
		struct fleet_op op = fleet_op_from_local(local, now);

		if (local->origin == ORIGIN_FLEET)
			continue;
		if (local->origin == ORIGIN_HAND) {
			op.stamp_ms = op.kind == last.kind && op.learned_ns == last.learned_ns
					      ? last.stamp_ms
					      : MAX(moment_redis_ms(now, op.learned_ns),
						    oplog->newest_stamp_ms + 1);
			last = op;
		}
		// Even if it loses, the host must be told which op has won.
		merge(oplog, &op)->is_fresh = oplog->is_unsettled = true;
	}
}

void oplog_add_imposed(struct oplog *oplog, const struct prefix *prefix, const char *limit_path,
		       uint64_t began_ns, uint64_t ends_ns, struct moment now)
{
	struct fleet_op op = {
		.kind = OP_IMPOSED,
		.prefix = *prefix,
		.stamp_ms = moment_redis_ms(now, MIN(began_ns, now.local_ns)),
		.ends_ms = moment_redis_ms(now, ends_ns),
		.ends_ns = ends_ns,
		.learned_ns = now.local_ns,
		.is_unsent = true,
	};

	snprintf(op.name, sizeof(op.name), "%s", limit_path);

	const struct fleet_op *held = find(oplog, &op);

	if (held && held->ends_ns >= ends_ns - MIN(END_TOLERANCE_NS, (ends_ns - began_ns) / 2))
		return;
	if (began_ns > oplog->last_lift_ns)
		op.stamp_ms = MAX(op.stamp_ms, oplog->newest_lift_stamp_ms + 1);
	if (has_room_for(oplog, &op))
		merge(oplog, &op);
}

static void drop(struct oplog *oplog, struct fleet_op *op)
{
	const struct fleet_op *last = &oplog->ops.items[--oplog->ops.count];
	struct place_key key = key_of(op);

	json_object_deln(oplog->places, key.data, key.bytes);
	if (op != last) {
		*op = *last;
		note_place(oplog, op, (size_t)(op - oplog->ops.items));
	}
}

static void reissue_displaced(struct oplog *oplog, uint64_t now_ns)
{
	if (!oplog->displaced.count || oplog->has_more_to_hear)
		return;

	AUTO_FREE struct lifts lifts = lifts_among(&oplog->ops);

	while (oplog->displaced.count) {
		struct displaced_ban displaced = oplog->displaced.items[--oplog->displaced.count];
		struct fleet_op *ban = &displaced.ban;

		if (ban->ends_ns <= now_ns || lifts_find_voiding(&lifts, ban))
			continue;
		ban->stamp_ms = displaced.by_stamp_ms;
		ban->is_unsent = true;
		merge(oplog, ban);
	}
}

void oplog_settle(struct oplog *oplog, uint64_t now_ns, fleet_op_handler *handler, void *context)
{
	reissue_displaced(oplog, now_ns);
	if (!oplog->is_unsettled && now_ns < oplog->soonest_end_ns)
		return;
	oplog->is_unsettled = false;
	oplog->soonest_end_ns = BAN_NEVER_ENDS;

	AUTO_FREE struct lifts lifts = lifts_among(&oplog->ops);

	for (size_t i = oplog->ops.count; i-- > 0;) {
		struct fleet_op *op = &oplog->ops.items[i];
		bool is_ban = op->kind == OP_BAN || op->kind == OP_IMPOSED;
		const struct lift *lift = is_ban && (op->is_fresh || lifts.has_fresh)
						  ? lifts_find_voiding(&lifts, op)
						  : NULL;

		// The host that made the lift, and any that hears of the ban later, deletes it in
		// Redis.
		if (lift && (lift->is_unsent || op->is_fresh))
			*vector_append(&oplog->voided) = *op;
		if (lift || op->is_fresh)
			handler(context, op, !lift);
		op->is_fresh = false;
		if (lift || op->ends_ns <= now_ns)
			drop(oplog, op);
		else
			oplog->soonest_end_ns = MIN(oplog->soonest_end_ns, op->ends_ns);
	}
}

void oplog_tell_imposed_again(struct oplog *oplog)
{
	vector_for_each(op, &oplog->ops)
		op->is_fresh |= op->kind == OP_IMPOSED;
	oplog->is_unsettled = true;
}

void oplog_mark_all_unsent(struct oplog *oplog)
{
	vector_for_each(op, &oplog->ops)
		op->is_unsent = true;
	oplog->may_have_unsent = oplog->ops.count > 0;
}

// The search starts where it last found one, so that it need not pass the sent ops each time.
static void add_unsent(struct oplog *oplog, enum op_kind kind, size_t most,
		       struct fleet_ops *unsent)
{
	size_t count = oplog->ops.count, first = oplog->last_unsent;

	for (size_t i = first; i < first + count && unsent->count < most; i++) {
		const struct fleet_op *op = &oplog->ops.items[i % count];

		if (!op->is_unsent || op->kind != kind)
			continue;
		*vector_append(unsent) = *op;
		oplog->last_unsent = i % count;
	}
}

// Those by hand go first, so that no flood of imposed bans holds them up. A lift goes before a ban,
// or another host would issue again the longer ban that the lift has ended.
struct fleet_ops oplog_list_unsent(struct oplog *oplog, size_t most)
{
	static const enum op_kind kinds[] = { OP_SWITCH, OP_LIFT, OP_BAN, OP_IMPOSED };
	struct fleet_ops unsent = { 0 };

	for (size_t i = 0; oplog->may_have_unsent && i < ARRAY_LENGTH(kinds); i++)
		add_unsent(oplog, kinds[i], most, &unsent);
	oplog->may_have_unsent = unsent.count > 0;
	return unsent;
}

void oplog_mark_sent(struct oplog *oplog, const struct fleet_ops *sent)
{
	vector_for_each(op, sent) {
		struct fleet_op *held = find(oplog, op);

		if (held && compare_terms(held, op) == 0)
			held->is_unsent = false;
	}
}
