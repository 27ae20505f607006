#include "fleet/ledger.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "fleet/lifts.h"

// One ban's end reads a little differently after a trip to Redis's clock and back.
#define END_TOLERANCE_NS NS_PER_SECOND

enum { ROOM_WORTH_FILLING = 1000 };

void ledger_open(struct ledger *ledger)
{
	*ledger = (struct ledger){ .places = json_object(),
				   .voided = json_array(),
				   .soonest_end_ns = BAN_NEVER_ENDS };
}

void ledger_close(struct ledger *ledger)
{
	free(ledger->orders.items);
	free(ledger->displaced.items);
	json_decref(ledger->places);
	json_decref(ledger->voided);
	*ledger = (struct ledger){ 0 };
}

// It tells orders apart as order_key() does, and is much quicker to make.
struct place_key {
	char data[1 + sizeof(struct prefix) + ORDER_NAME_BYTES];
	size_t bytes;
};

static struct place_key key_of(const struct order *order)
{
	struct place_key key = { .data = { (char)order->kind } };
	char *end = mempcpy(key.data + 1, &order->prefix, sizeof(order->prefix));

	if (order_has_name_in_key(order))
		end = stpcpy(end, order->name);
	key.bytes = (size_t)(end - key.data);
	return key;
}

static struct order *find(const struct ledger *ledger, const struct order *like)
{
	struct place_key key = key_of(like);
	const json_t *place = json_object_getn(ledger->places, key.data, key.bytes);

	return place ? &ledger->orders.items[json_integer_value(place)] : NULL;
}

static void note_place(struct ledger *ledger, const struct order *order, size_t place)
{
	struct place_key key = key_of(order);

	json_object_setn_new_nocheck(ledger->places, key.data, key.bytes,
				     json_integer((json_int_t)place));
}

static bool has_room_for(const struct ledger *ledger, const struct order *order)
{
	static const size_t most[OP_KIND_COUNT] = {
		[OP_BAN] = MAX_ORDERS_FOR_BANS,
		[OP_LIFT] = MAX_ORDERS,
		[OP_SWITCH] = MAX_ORDERS,
		[OP_IMPOSED] = MAX_ORDERS_FOR_IMPOSED,
	};

	return ledger->orders.count < most[order->kind] || find(ledger, order);
}

bool ledger_has_room_again(const struct ledger *ledger)
{
	return ledger->orders.count <= MAX_ORDERS_FOR_BANS - ROOM_WORTH_FILLING;
}

static void note_if_displaced(struct ledger *ledger, const struct order *loser,
			      const struct order *winner)
{
	if (loser->kind == OP_BAN && loser->ends_ms > winner->ends_ms)
		*vector_append(&ledger->displaced) =
			(struct displaced_ban){ *loser, winner->stamp_ms };
}

// Returns the order that stands.
static struct order *merge(struct ledger *ledger, const struct order *order)
{
	struct order *held = find(ledger, order);
	int comparison = held ? order_compare_terms(order, held) : 1;

	if (held)
		note_if_displaced(ledger, comparison > 0 ? held : order,
				  comparison > 0 ? order : held);
	if (comparison == 0)
		held->is_unsent &= order->is_unsent;
	if (comparison <= 0)
		return held;
	if (!held) {
		note_place(ledger, order, ledger->orders.count);
		held = vector_append(&ledger->orders);
	}
	*held = *order;
	held->is_fresh = true;
	ledger->is_unsettled = true;
	ledger->may_have_unsent |= order->is_unsent;
	ledger->newest_stamp_ms = MAX(ledger->newest_stamp_ms, order->stamp_ms);
	if (order->kind == OP_LIFT) {
		ledger->newest_lift_stamp_ms = MAX(ledger->newest_lift_stamp_ms, order->stamp_ms);
		ledger->last_lift_ns = MAX(ledger->last_lift_ns, order->learned_ns);
	}
	return held;
}

void ledger_hear(struct ledger *ledger, struct order order, struct moment now)
{
	order.ends_ns = moment_local_ns(now, order.ends_ms);
	order.learned_ns = now.local_ns;
	// A ban that has ended may yet have taken a longer one's place in Redis.
	if (order.ends_ns <= now.local_ns && (order.kind != OP_BAN || !find(ledger, &order)))
		return;
	if (has_room_for(ledger, &order))
		merge(ledger, &order);
	else
		ledger->has_left_out |= order.kind != OP_IMPOSED;
}

// After Redis's clock has been set far back, other hosts would refuse these orders, and all that
// were stamped to follow them.
static void restamp_those_far_ahead(struct ledger *ledger, struct moment now)
{
	if (ledger->newest_stamp_ms <= now.redis_ms + MAX_STAMP_LEAD_MS)
		return;
	ledger->newest_stamp_ms = now.redis_ms;
	ledger->newest_lift_stamp_ms = MIN(ledger->newest_lift_stamp_ms, now.redis_ms);
	ledger->may_have_unsent = ledger->is_unsettled = true;
	vector_for_each(order, &ledger->orders) {
		if (order->stamp_ms <= now.redis_ms)
			continue;
		order->stamp_ms = now.redis_ms;
		order->ends_ms = moment_redis_ms(now, order->ends_ns);
		order->is_unsent = order->is_fresh = true;
	}
}

// An op by hand comes after every order that its host knew of, whatever the clocks say. Those of
// one command share a stamp.
void ledger_add_ops(struct ledger *ledger, const struct ops *ops, struct moment now)
{
	struct order last = { .kind = OP_KIND_COUNT };

	vector_for_each(op, ops) {
		struct order order = order_of_op(op, now);
		uint64_t fleet_ends_ns = moment_local_ns(now, order.ends_ms);

		if (op->origin != ORIGIN_FLEET)
			continue;
		// It was restored at a boot by a wall clock that was behind.
		if (order.ends_ns - MIN(fleet_ends_ns, order.ends_ns) > END_TOLERANCE_NS)
			order.ends_ns = fleet_ends_ns;
		merge(ledger, &order);
	}
	restamp_those_far_ahead(ledger, now);
	vector_for_each(op, ops) {
		struct order order = order_of_op(op, now);

		if (op->origin == ORIGIN_FLEET)
			continue;
		if (op->origin == ORIGIN_HAND) {
			order.stamp_ms =
				order.kind == last.kind && order.learned_ns == last.learned_ns
					? last.stamp_ms
					: MAX(moment_redis_ms(now, order.learned_ns),
					      ledger->newest_stamp_ms + 1);
			last = order;
		}
		// Where it has lost, the host must be told what stands.
		merge(ledger, &order)->is_fresh = ledger->is_unsettled = true;
	}
}

void ledger_add_imposed(struct ledger *ledger, const struct prefix *prefix, const char *limit_path,
			uint64_t began_ns, uint64_t ends_ns, struct moment now)
{
	struct order order = {
		.kind = OP_IMPOSED,
		.prefix = *prefix,
		.stamp_ms = moment_redis_ms(now, MIN(began_ns, now.local_ns)),
		.ends_ms = moment_redis_ms(now, ends_ns),
		.ends_ns = ends_ns,
		.learned_ns = now.local_ns,
		.is_unsent = true,
	};

	snprintf(order.name, sizeof(order.name), "%s", limit_path);

	const struct order *held = find(ledger, &order);

	if (held && held->ends_ns >= ends_ns - MIN(END_TOLERANCE_NS, (ends_ns - began_ns) / 2))
		return;
	if (began_ns > ledger->last_lift_ns)
		order.stamp_ms = MAX(order.stamp_ms, ledger->newest_lift_stamp_ms + 1);
	if (has_room_for(ledger, &order))
		merge(ledger, &order);
}

static void drop(struct ledger *ledger, struct order *order)
{
	const struct order *last = &ledger->orders.items[--ledger->orders.count];
	struct place_key key = key_of(order);

	json_object_deln(ledger->places, key.data, key.bytes);
	if (order != last) {
		*order = *last;
		note_place(ledger, order, (size_t)(order - ledger->orders.items));
	}
}

static void reissue_displaced(struct ledger *ledger, uint64_t now_ns)
{
	if (!ledger->displaced.count || ledger->has_more_to_hear)
		return;

	CLEANUP(lifts_free)
	struct lifts lifts = lifts_among(ledger->orders.items, ledger->orders.count);

	while (ledger->displaced.count) {
		struct displaced_ban displaced = ledger->displaced.items[--ledger->displaced.count];
		struct order *ban = &displaced.ban;

		if (ban->ends_ns <= now_ns || lifts_find_voiding(&lifts, ban))
			continue;
		ban->stamp_ms = displaced.by_stamp_ms;
		ban->is_unsent = true;
		merge(ledger, ban);
	}
}

void ledger_settle(struct ledger *ledger, uint64_t now_ns, order_handler *handler, void *context)
{
	reissue_displaced(ledger, now_ns);
	if (!ledger->is_unsettled && now_ns < ledger->soonest_end_ns)
		return;
	ledger->is_unsettled = false;
	ledger->soonest_end_ns = BAN_NEVER_ENDS;

	CLEANUP(lifts_free)
	struct lifts lifts = lifts_among(ledger->orders.items, ledger->orders.count);

	for (size_t i = ledger->orders.count; i-- > 0;) {
		struct order *order = &ledger->orders.items[i];
		bool is_ban = order->kind == OP_BAN || order->kind == OP_IMPOSED;
		const struct lift *lift = is_ban && (order->is_fresh || lifts.has_fresh)
						  ? lifts_find_voiding(&lifts, order)
						  : NULL;

		// The lift's own host clears Redis of the ban, and so does any that finds it left.
		if (lift && (lift->is_unsent || order->is_fresh))
			json_array_append_new(ledger->voided, order_encode(order));
		if (lift || order->is_fresh)
			handler(context, order, !lift);
		order->is_fresh = false;
		if (lift || order->ends_ns <= now_ns)
			drop(ledger, order);
		else
			ledger->soonest_end_ns = MIN(ledger->soonest_end_ns, order->ends_ns);
	}
}

void ledger_tell_imposed_again(struct ledger *ledger)
{
	vector_for_each(order, &ledger->orders)
		order->is_fresh |= order->kind == OP_IMPOSED;
	ledger->is_unsettled = true;
}

void ledger_mark_all_unsent(struct ledger *ledger)
{
	vector_for_each(order, &ledger->orders)
		order->is_unsent = true;
	ledger->may_have_unsent = ledger->orders.count > 0;
}

// It goes round from where it last found one, so as not to pass all that has been sent each time.
static void add_unsent(struct ledger *ledger, enum op_kind kind, size_t most, json_t *encoded)
{
	size_t count = ledger->orders.count, first = ledger->last_unsent;

	for (size_t i = first; i < first + count && json_array_size(encoded) < most; i++) {
		const struct order *order = &ledger->orders.items[i % count];

		if (!order->is_unsent || order->kind != kind)
			continue;
		json_array_append_new(encoded, order_encode(order));
		ledger->last_unsent = i % count;
	}
}

// Those by hand go first, so that no flood of imposed bans holds them up. A lift goes before a ban,
// or another host would issue again the longer ban that the lift has ended.
json_t *ledger_list_unsent(struct ledger *ledger, size_t most)
{
	static const enum op_kind kinds[] = { OP_SWITCH, OP_LIFT, OP_BAN, OP_IMPOSED };
	json_t *encoded = json_array();

	if (!ledger->may_have_unsent)
		return encoded;
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		add_unsent(ledger, kinds[i], most, encoded);
	ledger->may_have_unsent = json_array_size(encoded) > 0;
	return encoded;
}

void ledger_mark_sent(struct ledger *ledger, const json_t *encoded_orders)
{
	const json_t *pair;
	size_t i;

	json_array_foreach(encoded_orders, i, pair) {
		struct order sent;
		struct order *held = order_decode(pair, &sent) ? find(ledger, &sent) : NULL;

		if (held && order_compare_terms(held, &sent) == 0)
			held->is_unsent = false;
	}
}
