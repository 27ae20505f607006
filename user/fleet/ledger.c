#include "fleet/ledger.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "fleet/lifts.h"
#include "plan/deeds.h"

// One ban's end reads a little differently after a trip to Redis's clock and back.
#define END_TOLERANCE_NS NS_PER_SECOND

enum { SAVED_ENDS = 2, SAVED_LEARNED = 3, ROOM_WORTH_FILLING = 1000 };

void ledger_open(struct ledger *ledger)
{
	*ledger = (struct ledger){ .places = json_object(),
				   .voided = json_array(),
				   .soonest_end_ns = BAN_NEVER_ENDS };
}

void ledger_close(struct ledger *ledger)
{
	free(ledger->orders.items);
	json_decref(ledger->places);
	json_decref(ledger->voided);
	*ledger = (struct ledger){ 0 };
}

static struct order *find(const struct ledger *ledger, const struct order *like)
{
	char key[ORDER_KEY_BYTES];
	const json_t *place = json_object_get(ledger->places, order_key(like, key));

	return place ? &ledger->orders.items[json_integer_value(place)] : NULL;
}

static void note_place(struct ledger *ledger, const struct order *order)
{
	char key[ORDER_KEY_BYTES];

	json_object_set_new(ledger->places, order_key(order, key),
			    json_integer(order - ledger->orders.items));
}

static bool has_room_for(const struct ledger *ledger, const struct order *order)
{
	static const size_t most[ORDER_KIND_COUNT] = {
		[ORDER_BAN] = MAX_ORDERS_FOR_BANS,
		[ORDER_LIFT] = MAX_ORDERS,
		[ORDER_SWITCH] = MAX_ORDERS,
		[ORDER_IMPOSED] = MAX_ORDERS_FOR_IMPOSED,
	};

	return ledger->orders.count < most[order->kind] || find(ledger, order);
}

bool ledger_has_room_again(const struct ledger *ledger)
{
	return ledger->orders.count <= MAX_ORDERS_FOR_BANS - ROOM_WORTH_FILLING;
}

static void merge(struct ledger *ledger, const struct order *order)
{
	struct order *held = find(ledger, order);
	int comparison = held ? order_compare_terms(order, held) : 1;

	if (comparison == 0)
		held->is_unsent &= order->is_unsent;
	if (comparison <= 0)
		return;
	if (!held)
		held = vector_append(&ledger->orders);
	*held = *order;
	held->is_fresh = true;
	note_place(ledger, held);
	ledger->is_unsettled = true;
	ledger->may_have_unsent |= order->is_unsent;
	ledger->has_news_by_hand |= order->kind != ORDER_IMPOSED;
	ledger->newest_stamp_ms = MAX(ledger->newest_stamp_ms, order->stamp_ms);
	if (order->kind == ORDER_LIFT) {
		ledger->newest_lift_stamp_ms = MAX(ledger->newest_lift_stamp_ms, order->stamp_ms);
		ledger->last_lift_ns = MAX(ledger->last_lift_ns, order->learned_ns);
	}
}

void ledger_hear(struct ledger *ledger, struct order order, struct moment now)
{
	order.ends_ns = moment_local_ns(now, order.ends_ms);
	order.learned_ns = now.local_ns;
	if (order.ends_ns <= now.local_ns)
		return;
	if (has_room_for(ledger, &order))
		merge(ledger, &order);
	else
		ledger->has_left_out |= order.kind != ORDER_IMPOSED;
}

static struct order order_of_deed(const struct deed *deed)
{
	static const enum order_kind kinds[] = {
		[DEED_BAN] = ORDER_BAN, [DEED_UNBAN] = ORDER_LIFT, [DEED_SWITCH] = ORDER_SWITCH
	};
	struct order order = {
		.kind = kinds[deed->kind],
		.prefix = deed->prefix,
		.position = deed->position,
		.ends_ns =
			deed->kind == DEED_UNBAN ? deed->done_ns + LIFT_MEMORY_NS : deed->ends_ns,
		.learned_ns = deed->done_ns,
		.is_unsent = true,
	};

	if (deed->kind == DEED_SWITCH) {
		snprintf(order.name, sizeof(order.name), "%s", deed->service);
		order.ends_ns = BAN_NEVER_ENDS;
	}
	return order;
}

// After Redis's clock has been set far back, other hosts would refuse these orders, and all that
// were stamped to follow them.
static void restamp_those_far_ahead(struct ledger *ledger, struct moment now)
{
	if (ledger->newest_stamp_ms <= now.redis_ms + MAX_STAMP_LEAD_MS)
		return;
	ledger->newest_stamp_ms = now.redis_ms;
	ledger->newest_lift_stamp_ms = MIN(ledger->newest_lift_stamp_ms, now.redis_ms);
	ledger->may_have_unsent = ledger->has_news_by_hand = true;
	vector_for_each(order, &ledger->orders) {
		if (order->stamp_ms <= now.redis_ms)
			continue;
		order->stamp_ms = now.redis_ms;
		order->ends_ms = moment_redis_ms(now, order->ends_ns);
		order->is_unsent = true;
	}
}

// A deed comes after every order that its host knew of, whatever the clocks say. The deeds of one
// command share a stamp.
void ledger_add_deeds(struct ledger *ledger, const json_t *deeds, struct moment now)
{
	uint64_t taken_ns = ledger->last_deed_ns, stamp_ms = 0;
	const json_t *entry;
	size_t i;

	restamp_those_far_ahead(ledger, now);
	json_array_foreach(deeds, i, entry) {
		struct deed deed;

		if (json_count_at(entry, "done_ns") <= taken_ns || !deed_read(entry, &deed))
			continue;
		if (deed.done_ns != ledger->last_deed_ns)
			stamp_ms = MAX(moment_redis_ms(now, deed.done_ns),
				       ledger->newest_stamp_ms + 1);
		ledger->last_deed_ns = deed.done_ns;

		struct order order = order_of_deed(&deed);

		order.stamp_ms = deed.is_brought ? 0 : stamp_ms;
		order.ends_ms = moment_redis_ms(now, order.ends_ns);
		merge(ledger, &order);
	}
}

void ledger_add_imposed(struct ledger *ledger, const struct prefix *prefix, const char *limit_path,
			uint64_t began_ns, uint64_t ends_ns, struct moment now)
{
	struct order order = {
		.kind = ORDER_IMPOSED,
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
	char key[ORDER_KEY_BYTES];

	json_object_del(ledger->places, order_key(order, key));
	if (order != last) {
		*order = *last;
		note_place(ledger, order);
	}
}

void ledger_settle(struct ledger *ledger, uint64_t now_ns, imposed_handler *handler, void *context)
{
	if (!ledger->is_unsettled && now_ns < ledger->soonest_end_ns)
		return;
	ledger->is_unsettled = false;
	ledger->soonest_end_ns = BAN_NEVER_ENDS;

	CLEANUP(lifts_free)
	struct lifts lifts = lifts_among(ledger->orders.items, ledger->orders.count);

	for (size_t i = ledger->orders.count; i-- > 0;) {
		struct order *order = &ledger->orders.items[i];
		bool is_ban = order->kind == ORDER_BAN || order->kind == ORDER_IMPOSED;
		const struct lift *lift = is_ban && (order->is_fresh || lifts.has_fresh)
						  ? lifts_find_voiding(&lifts, order)
						  : NULL;

		// The lift's own host clears Redis of the ban, and so does any that finds it left.
		if (lift && (lift->is_unsent || order->is_fresh))
			json_array_append_new(ledger->voided, order_encode(order));
		if (order->kind == ORDER_IMPOSED && (lift || order->is_fresh))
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
		order->is_fresh = true;
	ledger->is_unsettled = true;
}

void ledger_mark_all_unsent(struct ledger *ledger)
{
	vector_for_each(order, &ledger->orders)
		order->is_unsent = true;
	ledger->may_have_unsent = ledger->orders.count > 0;
}

// Those by hand go first, so that no flood of imposed bans holds them up.
json_t *ledger_list_unsent(struct ledger *ledger, size_t most)
{
	json_t *encoded = json_array();

	for (int imposed = 0; imposed <= 1 && ledger->may_have_unsent; imposed++)
		vector_for_each(order, &ledger->orders)
			if (order->is_unsent && (order->kind == ORDER_IMPOSED) == imposed &&
			    json_array_size(encoded) < most)
				json_array_append_new(encoded, order_encode(order));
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

json_t *ledger_save(const struct ledger *ledger)
{
	json_t *saved = json_array();

	vector_for_each(order, &ledger->orders) {
		if (order->kind == ORDER_IMPOSED)
			continue;

		json_t *entry = order_encode(order);

		json_array_append_new(entry, json_integer((json_int_t)order->ends_ns));
		json_array_append_new(entry, json_integer((json_int_t)order->learned_ns));
		json_array_append_new(saved, entry);
	}
	return json_pack("{so sI}", "orders", saved, "last_deed_ns",
			 (json_int_t)ledger->last_deed_ns);
}

static bool read_saved(const json_t *entry, struct order *order)
{
	if (!order_decode(entry, order))
		return false;
	order->ends_ns = (uint64_t)json_integer_value(json_array_get(entry, SAVED_ENDS));
	order->learned_ns = (uint64_t)json_integer_value(json_array_get(entry, SAVED_LEARNED));
	return true;
}

void ledger_restore(struct ledger *ledger, const json_t *saved)
{
	struct order order;
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(saved, "orders"), i, entry)
		if (read_saved(entry, &order))
			merge(ledger, &order);
	ledger->last_deed_ns = json_count_at(saved, "last_deed_ns");
	ledger->has_news_by_hand = false;
}

void ledger_enforce(json_t *saved, json_t *overrides)
{
	struct order order;
	const json_t *entry;
	size_t i;

	overrides_clear(overrides);
	json_array_foreach(json_object_get(saved, "orders"), i, entry) {
		if (!read_saved(entry, &order))
			continue;
		if (order.kind == ORDER_BAN)
			overrides_ban(overrides, &order.prefix, order.ends_ns);
		if (order.kind == ORDER_SWITCH) {
			overrides_set_switch(overrides, order.name, order.position);
			overrides_note_switched(overrides, order.name, order.learned_ns);
		}
	}
	overrides_redo_deeds_after(overrides, json_count_at(saved, "last_deed_ns"));
	json_object_set(overrides_fleet(overrides), "ledger", saved);
}
