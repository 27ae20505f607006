#include "fleet/oplog.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "fleet/lifts.h"

// One ban's end reads a little differently after a trip to Redis's clock and back.
#define END_TOLERANCE_NS NS_PER_SECOND

enum { ROOM_WORTH_FILLING = 1000 };

void oplog_open(struct oplog *oplog)
{
	*oplog = (struct oplog){ .places = json_object(),
				 .voided = json_array(),
				 .soonest_end_ns = BAN_NEVER_ENDS };
}

void oplog_close(struct oplog *oplog)
{
	free(oplog->fleet_ops.items);
	free(oplog->displaced.items);
	json_decref(oplog->places);
	json_decref(oplog->voided);
	*oplog = (struct oplog){ 0 };
}

// It tells ops apart as fleet_op_key() does, and is much quicker to make.
struct place_key {
	char data[1 + sizeof(struct prefix) + FLEET_OP_NAME_BYTES];
	size_t bytes;
};

static struct place_key key_of(const struct fleet_op *fleet_op)
{
	struct place_key key = { .data = { (char)fleet_op->kind } };
	char *end = mempcpy(key.data + 1, &fleet_op->prefix, sizeof(fleet_op->prefix));

	if (fleet_op_has_name_in_key(fleet_op))
		end = stpcpy(end, fleet_op->name);
	key.bytes = (size_t)(end - key.data);
	return key;
}

static struct fleet_op *find(const struct oplog *oplog, const struct fleet_op *like)
{
	struct place_key key = key_of(like);
	const json_t *place = json_object_getn(oplog->places, key.data, key.bytes);

	return place ? &oplog->fleet_ops.items[json_integer_value(place)] : NULL;
}

static void note_place(struct oplog *oplog, const struct fleet_op *fleet_op, size_t place)
{
	struct place_key key = key_of(fleet_op);

	json_object_setn_new_nocheck(oplog->places, key.data, key.bytes,
				     json_integer((json_int_t)place));
}

static bool has_room_for(const struct oplog *oplog, const struct fleet_op *fleet_op)
{
	static const size_t most[OP_KIND_COUNT] = {
		[OP_BAN] = MAX_FLEET_OPS_FOR_BANS,
		[OP_LIFT] = MAX_FLEET_OPS,
		[OP_SWITCH] = MAX_FLEET_OPS,
		[OP_IMPOSED] = MAX_FLEET_OPS_FOR_IMPOSED,
	};

	return oplog->fleet_ops.count < most[fleet_op->kind] || find(oplog, fleet_op);
}

bool oplog_has_room_again(const struct oplog *oplog)
{
	return oplog->fleet_ops.count <= MAX_FLEET_OPS_FOR_BANS - ROOM_WORTH_FILLING;
}

static void note_if_displaced(struct oplog *oplog, const struct fleet_op *loser,
			      const struct fleet_op *winner)
{
	if (loser->kind == OP_BAN && loser->ends_ms > winner->ends_ms)
		*vector_append(&oplog->displaced) =
			(struct displaced_ban){ *loser, winner->stamp_ms };
}

// Returns the op that stands.
static struct fleet_op *merge(struct oplog *oplog, const struct fleet_op *fleet_op)
{
	struct fleet_op *held = find(oplog, fleet_op);
	int comparison = held ? fleet_op_compare_terms(fleet_op, held) : 1;

	if (held)
		note_if_displaced(oplog, comparison > 0 ? held : fleet_op,
				  comparison > 0 ? fleet_op : held);
	if (comparison == 0)
		held->is_unsent &= fleet_op->is_unsent;
	if (comparison <= 0)
		return held;
	if (!held) {
		note_place(oplog, fleet_op, oplog->fleet_ops.count);
		held = vector_append(&oplog->fleet_ops);
	}
	*held = *fleet_op;
	held->is_fresh = true;
	oplog->is_unsettled = true;
	oplog->may_have_unsent |= fleet_op->is_unsent;
	oplog->newest_stamp_ms = MAX(oplog->newest_stamp_ms, fleet_op->stamp_ms);
	if (fleet_op->kind == OP_LIFT) {
		oplog->newest_lift_stamp_ms = MAX(oplog->newest_lift_stamp_ms, fleet_op->stamp_ms);
		oplog->last_lift_ns = MAX(oplog->last_lift_ns, fleet_op->learned_ns);
	}
	return held;
}

void oplog_hear(struct oplog *oplog, struct fleet_op fleet_op, struct moment now)
{
	fleet_op.ends_ns = moment_local_ns(now, fleet_op.ends_ms);
	fleet_op.learned_ns = now.local_ns;
	// A ban that has ended may yet have taken a longer one's place in Redis.
	if (fleet_op.ends_ns <= now.local_ns &&
	    (fleet_op.kind != OP_BAN || !find(oplog, &fleet_op)))
		return;
	if (has_room_for(oplog, &fleet_op))
		merge(oplog, &fleet_op);
	else
		oplog->has_left_out |= fleet_op.kind != OP_IMPOSED;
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
	vector_for_each(fleet_op, &oplog->fleet_ops) {
		if (fleet_op->stamp_ms <= now.redis_ms)
			continue;
		fleet_op->stamp_ms = now.redis_ms;
		fleet_op->ends_ms = moment_redis_ms(now, fleet_op->ends_ns);
		fleet_op->is_unsent = fleet_op->is_fresh = true;
	}
}

// An op by hand comes after every op that its host knew of, whatever the clocks say. Those of
// one command share a stamp.
void oplog_add_ops(struct oplog *oplog, const struct ops *ops, struct moment now)
{
	struct fleet_op last = { .kind = OP_KIND_COUNT };

	vector_for_each(op, ops) {
		struct fleet_op fleet_op = fleet_op_from_local(op, now);
		uint64_t fleet_ends_ns = moment_local_ns(now, fleet_op.ends_ms);

		if (op->origin != ORIGIN_FLEET)
			continue;
		// It was restored at a boot by a wall clock that was behind.
		if (fleet_op.ends_ns - MIN(fleet_ends_ns, fleet_op.ends_ns) > END_TOLERANCE_NS)
			fleet_op.ends_ns = fleet_ends_ns;
		merge(oplog, &fleet_op);
	}
	restamp_those_far_ahead(oplog, now);
	vector_for_each(op, ops) {
		struct fleet_op fleet_op = fleet_op_from_local(op, now);

		if (op->origin == ORIGIN_FLEET)
			continue;
		if (op->origin == ORIGIN_HAND) {
			fleet_op.stamp_ms =
				fleet_op.kind == last.kind && fleet_op.learned_ns == last.learned_ns
					? last.stamp_ms
					: MAX(moment_redis_ms(now, fleet_op.learned_ns),
					      oplog->newest_stamp_ms + 1);
			last = fleet_op;
		}
		// Where it has lost, the host must be told what stands.
		merge(oplog, &fleet_op)->is_fresh = oplog->is_unsettled = true;
	}
}

void oplog_add_imposed(struct oplog *oplog, const struct prefix *prefix, const char *limit_path,
		       uint64_t began_ns, uint64_t ends_ns, struct moment now)
{
	struct fleet_op fleet_op = {
		.kind = OP_IMPOSED,
		.prefix = *prefix,
		.stamp_ms = moment_redis_ms(now, MIN(began_ns, now.local_ns)),
		.ends_ms = moment_redis_ms(now, ends_ns),
		.ends_ns = ends_ns,
		.learned_ns = now.local_ns,
		.is_unsent = true,
	};

	snprintf(fleet_op.name, sizeof(fleet_op.name), "%s", limit_path);

	const struct fleet_op *held = find(oplog, &fleet_op);

	if (held && held->ends_ns >= ends_ns - MIN(END_TOLERANCE_NS, (ends_ns - began_ns) / 2))
		return;
	if (began_ns > oplog->last_lift_ns)
		fleet_op.stamp_ms = MAX(fleet_op.stamp_ms, oplog->newest_lift_stamp_ms + 1);
	if (has_room_for(oplog, &fleet_op))
		merge(oplog, &fleet_op);
}

static void drop(struct oplog *oplog, struct fleet_op *fleet_op)
{
	const struct fleet_op *last = &oplog->fleet_ops.items[--oplog->fleet_ops.count];
	struct place_key key = key_of(fleet_op);

	json_object_deln(oplog->places, key.data, key.bytes);
	if (fleet_op != last) {
		*fleet_op = *last;
		note_place(oplog, fleet_op, (size_t)(fleet_op - oplog->fleet_ops.items));
	}
}

static void reissue_displaced(struct oplog *oplog, uint64_t now_ns)
{
	if (!oplog->displaced.count || oplog->has_more_to_hear)
		return;

	CLEANUP(lifts_free)
	struct lifts lifts = lifts_among(oplog->fleet_ops.items, oplog->fleet_ops.count);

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

	CLEANUP(lifts_free)
	struct lifts lifts = lifts_among(oplog->fleet_ops.items, oplog->fleet_ops.count);

	for (size_t i = oplog->fleet_ops.count; i-- > 0;) {
		struct fleet_op *fleet_op = &oplog->fleet_ops.items[i];
		bool is_ban = fleet_op->kind == OP_BAN || fleet_op->kind == OP_IMPOSED;
		const struct lift *lift = is_ban && (fleet_op->is_fresh || lifts.has_fresh)
						  ? lifts_find_voiding(&lifts, fleet_op)
						  : NULL;

		// The lift's own host clears Redis of the ban, and so does any that finds it left.
		if (lift && (lift->is_unsent || fleet_op->is_fresh))
			json_array_append_new(oplog->voided, fleet_op_encode(fleet_op));
		if (lift || fleet_op->is_fresh)
			handler(context, fleet_op, !lift);
		fleet_op->is_fresh = false;
		if (lift || fleet_op->ends_ns <= now_ns)
			drop(oplog, fleet_op);
		else
			oplog->soonest_end_ns = MIN(oplog->soonest_end_ns, fleet_op->ends_ns);
	}
}

void oplog_tell_imposed_again(struct oplog *oplog)
{
	vector_for_each(fleet_op, &oplog->fleet_ops)
		fleet_op->is_fresh |= fleet_op->kind == OP_IMPOSED;
	oplog->is_unsettled = true;
}

void oplog_mark_all_unsent(struct oplog *oplog)
{
	vector_for_each(fleet_op, &oplog->fleet_ops)
		fleet_op->is_unsent = true;
	oplog->may_have_unsent = oplog->fleet_ops.count > 0;
}

// It goes round from where it last found one, so as not to pass all that has been sent each time.
static void add_unsent(struct oplog *oplog, enum op_kind kind, size_t most, json_t *encoded)
{
	size_t count = oplog->fleet_ops.count, first = oplog->last_unsent;

	for (size_t i = first; i < first + count && json_array_size(encoded) < most; i++) {
		const struct fleet_op *fleet_op = &oplog->fleet_ops.items[i % count];

		if (!fleet_op->is_unsent || fleet_op->kind != kind)
			continue;
		json_array_append_new(encoded, fleet_op_encode(fleet_op));
		oplog->last_unsent = i % count;
	}
}

// Those by hand go first, so that no flood of imposed bans holds them up. A lift goes before a ban,
// or another host would issue again the longer ban that the lift has ended.
json_t *oplog_list_unsent(struct oplog *oplog, size_t most)
{
	static const enum op_kind kinds[] = { OP_SWITCH, OP_LIFT, OP_BAN, OP_IMPOSED };
	json_t *encoded = json_array();

	if (!oplog->may_have_unsent)
		return encoded;
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		add_unsent(oplog, kinds[i], most, encoded);
	oplog->may_have_unsent = json_array_size(encoded) > 0;
	return encoded;
}

void oplog_mark_sent(struct oplog *oplog, const json_t *encoded_fleet_ops)
{
	const json_t *pair;
	size_t i;

	json_array_foreach(encoded_fleet_ops, i, pair) {
		struct fleet_op sent;
		struct fleet_op *held = fleet_op_decode(pair, &sent) ? find(oplog, &sent) : NULL;

		if (held && fleet_op_compare_terms(held, &sent) == 0)
			held->is_unsent = false;
	}
}
