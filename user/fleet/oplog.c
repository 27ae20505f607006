#include "fleet/oplog.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

// Keeps any end within the signed 64 bits of nanoseconds that a manifest holds.
#define LONGEST_MS (100 * 366 * NS_PER_DAY / NS_PER_MS)

_Static_assert((size_t)FLEET_OP_NAME_BYTES == OP_TEXT_BYTES, "each can hold the other's text");

bool fleet_op_has_name_in_key(const struct fleet_op *fleet_op)
{
	return fleet_op->kind == OP_SWITCH || fleet_op->kind == OP_IMPOSED;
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

uint64_t moment_local_ns(struct moment moment, uint64_t redis_ms)
{
	if (redis_ms == FLEET_OP_NEVER_ENDS_MS)
		return BAN_NEVER_ENDS;
	if (redis_ms <= moment.redis_ms)
		return moment.local_ns;
	return moment.local_ns + MIN(redis_ms - moment.redis_ms, LONGEST_MS) * NS_PER_MS;
}

struct op fleet_op_to_local(const struct fleet_op *fleet_op)
{
	return (struct op){
		.kind = fleet_op->kind,
		.origin = ORIGIN_FLEET,
		.position = fleet_op->position,
		.prefix = fleet_op->prefix,
		.text = fleet_op->name[0] ? fleet_op->name : NULL,
		.stamp = fleet_op->stamp_ms,
		.made_ns = fleet_op->learned_ns,
		.ends_ns = fleet_op->ends_ns,
		.fleet_ends_ms = fleet_op->ends_ms,
	};
}

struct fleet_op fleet_op_from_local(const struct op *op, struct moment now)
{
	struct fleet_op fleet_op = {
		.kind = op->kind,
		.prefix = op->prefix,
		.position = op->position,
		.stamp_ms = op->stamp,
		.ends_ms =
			op->fleet_ends_ms ? op->fleet_ends_ms : moment_redis_ms(now, op->ends_ns),
		.ends_ns = op->ends_ns,
		.learned_ns = MIN(op->made_ns, now.local_ns),
		.is_unsent = true,
	};

	snprintf(fleet_op.name, sizeof(fleet_op.name), "%s", op->text ? op->text : "");
	return fleet_op;
}

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
// Leaves room for later stamps.
#define LAST_STAMP_MS (FLEET_OP_NEVER_ENDS_MS / 2)

static bool has_prefix(const struct fleet_op *fleet_op)
{
	return fleet_op->kind != OP_SWITCH;
}

const char *fleet_op_key(const struct fleet_op *fleet_op, char key[FLEET_OP_KEY_BYTES])
{
	char prefix[PREFIX_TEXT_BYTES];

	snprintf(key, FLEET_OP_KEY_BYTES, "%s %s%s%s", op_kind_names[fleet_op->kind],
		 has_prefix(fleet_op) ? prefix_format(&fleet_op->prefix, prefix) : "",
		 fleet_op->kind == OP_IMPOSED ? " " : "",
		 fleet_op_has_name_in_key(fleet_op) ? fleet_op->name : "");
	return key;
}

static const char *fleet_op_terms(const struct fleet_op *fleet_op, char terms[FLEET_OP_TERMS_BYTES])
{
	const char *reason = fleet_op->kind == OP_BAN ? fleet_op->name : "";
	char *end = terms + sprintf(terms, "%0*" PRIu64 " %0*" PRIu64 " %u%s", FLEET_OP_TIME_DIGITS,
				    fleet_op->stamp_ms, FLEET_OP_TIME_DIGITS, fleet_op->ends_ms,
				    fleet_op->position, reason[0] ? " " : "");

	for (size_t i = 0; i < MAX_REASON_BYTES && reason[i]; i++) {
		unsigned char c = (unsigned char)reason[i];

		end += sprintf(end, c > ' ' && c <= '~' && c != '%' ? "%c" : "%%%02X", c);
	}
	return terms;
}

json_t *fleet_op_encode(const struct fleet_op *fleet_op)
{
	char key[FLEET_OP_KEY_BYTES], terms[FLEET_OP_TERMS_BYTES];

	return json_pack("[ss]", fleet_op_key(fleet_op, key), fleet_op_terms(fleet_op, terms));
}

static bool read_key(char *words, struct fleet_op *fleet_op)
{
	const char *word = strsep(&words, " ");
	struct error ignored;

	while (fleet_op->kind < OP_KIND_COUNT && strcmp(word, op_kind_names[fleet_op->kind]) != 0)
		fleet_op->kind++;
	if (fleet_op->kind == OP_KIND_COUNT || !words ||
	    (has_prefix(fleet_op) &&
	     prefix_parse(strsep(&words, " "), &fleet_op->prefix, &ignored)))
		return false;
	return !fleet_op_has_name_in_key(fleet_op) ||
	       (words && words[0] && !words[strspn(words, NAME_CHARACTERS)] &&
		text_copy_trimmed(fleet_op->name, sizeof(fleet_op->name), words));
}

// Whatever is not as fleet_op_terms() writes it fails the comparison with that.
static void read_reason(const char *encoded, struct fleet_op *fleet_op)
{
	char reason[MAX_REASON_BYTES + 1] = "";

	for (size_t i = 0; i < MAX_REASON_BYTES && *encoded; i++) {
		bool is_escape = encoded[0] == '%' && encoded[1] && encoded[2];

		reason[i] =
			(char)(is_escape ? strtol((char[]){ encoded[1], encoded[2], 0 }, NULL, 16)
					 : encoded[0]);
		encoded += is_escape ? 3 : 1;
	}
	copy_printable(fleet_op->name, sizeof(fleet_op->name), reason);
}

static bool read_terms(char *words, struct fleet_op *fleet_op)
{
	static const unsigned long most[] = { LAST_STAMP_MS, FLEET_OP_NEVER_ENDS_MS,
					      SWITCH_POSITION_COUNT - 1 };
	unsigned long numbers[ARRAY_LENGTH(most)];

	for (size_t i = 0; i < ARRAY_LENGTH(most); i++)
		if (!words || !text_to_number(strsep(&words, " "), most[i], &numbers[i]))
			return false;
	fleet_op->stamp_ms = numbers[0];
	fleet_op->ends_ms = numbers[1];
	fleet_op->position = (enum switch_position)numbers[2];
	if (words && fleet_op->kind == OP_BAN)
		read_reason(words, fleet_op);
	return true;
}

bool fleet_op_decode(const json_t *pair, struct fleet_op *fleet_op)
{
	const char *given_key = json_string_value(json_array_get(pair, 0));
	const char *given_terms = json_string_value(json_array_get(pair, 1));
	char key[FLEET_OP_KEY_BYTES], terms[FLEET_OP_TERMS_BYTES];

	*fleet_op = (struct fleet_op){ 0 };
	return given_key && given_terms && text_copy_trimmed(key, sizeof(key), given_key) &&
	       text_copy_trimmed(terms, sizeof(terms), given_terms) && read_key(key, fleet_op) &&
	       read_terms(terms, fleet_op) && strcmp(fleet_op_key(fleet_op, key), given_key) == 0 &&
	       strcmp(fleet_op_terms(fleet_op, terms), given_terms) == 0;
}

int fleet_op_compare_terms(const struct fleet_op *a, const struct fleet_op *b)
{
	if (a->stamp_ms != b->stamp_ms)
		return THREE_WAY(a->stamp_ms, b->stamp_ms);
	return a->ends_ms != b->ends_ms ? THREE_WAY(a->ends_ms, b->ends_ms)
					: THREE_WAY(a->position, b->position);
}

enum { MAX_PREFIX_LENGTH = 128 };

struct lift {
	struct prefix prefix;
	uint64_t stamp_ms;
	bool is_unsent;
};

// An index of the lifts, to find the bans that they void. It holds copies, so the ops may change.
struct lifts {
	VECTOR(struct lift) sorted;
	bool has_length[MAX_PREFIX_LENGTH + 1];
	bool has_fresh;
};

static int compare_lifts(const void *a, const void *b)
{
	return prefix_compare(&((const struct lift *)a)->prefix, &((const struct lift *)b)->prefix);
}

static struct lifts lifts_among(const struct fleet_op *fleet_ops, size_t count)
{
	struct lifts lifts = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct fleet_op *fleet_op = &fleet_ops[i];

		if (fleet_op->kind != OP_LIFT)
			continue;
		*vector_append(&lifts.sorted) =
			(struct lift){ fleet_op->prefix, fleet_op->stamp_ms, fleet_op->is_unsent };
		lifts.has_length[fleet_op->prefix.length] = true;
		lifts.has_fresh |= fleet_op->is_fresh;
	}
	vector_sort(&lifts.sorted, compare_lifts);
	return lifts;
}

static void lifts_free(struct lifts *lifts)
{
	free(lifts->sorted.items);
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
