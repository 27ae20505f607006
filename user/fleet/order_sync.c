#include "fleet/order_sync.h"

#include <sys/param.h>

// Bounds the work of one turn under a flood of bans. The rest wait for the next.
enum { IMPOSED_PER_TURN = 8192 };

void order_sync_open(struct order_sync *sync, const json_t *overrides)
{
	*sync = (struct order_sync){ .voiding = json_array() };
	ledger_open(&sync->ledger);
	ledger_restore(&sync->ledger, json_object_get(overrides_fleet(overrides), "ledger"));
}

void order_sync_close(struct order_sync *sync)
{
	ledger_close(&sync->ledger);
	ban_table_close(&sync->table);
	json_decref(sync->deeds);
	json_decref(sync->voiding);
	*sync = (struct order_sync){ 0 };
}

static void write_imposed(void *context, const struct order *order, bool stands)
{
	struct order_sync *sync = context;

	ban_table_write(&sync->table,
			&(struct automatic_ban){ .prefix = order->prefix,
						 .limit_path = order->name,
						 .ends_ns = stands ? order->ends_ns : 0 });
}

static void settle(struct order_sync *sync, uint64_t now_ns)
{
	ledger_settle(&sync->ledger, now_ns, write_imposed, sync);
}

int order_sync_follow(struct order_sync *sync, struct state state, const json_t *manifest,
		      struct error *error)
{
	const json_t *fleet = overrides_fleet(json_object_get(manifest, "overrides"));
	int changed = ban_table_follow(&sync->table, state, json_object_get(manifest, "identities"),
				       error);

	json_decref(sync->deeds);
	sync->deeds = json_incref(json_object_get(fleet, "deeds"));
	if (changed > 0) {
		ban_table_forget_seen(&sync->table);
		ledger_tell_imposed_again(&sync->ledger);
	}
	return changed < 0 ? -1 : 0;
}

void order_sync_gather(struct order_sync *sync, uint64_t now_ns)
{
	AUTO_FREE struct automatic_bans changes = { 0 };
	struct moment now = { moment_redis_ms(sync->last_heard, now_ns), now_ns };

	ledger_add_deeds(&sync->ledger, sync->deeds, now);
	// Until then, the table may hold what an earlier agent took from Redis.
	if (sync->is_caught_up)
		ban_table_list_changes(&sync->table, now_ns, IMPOSED_PER_TURN, &changes);
	vector_for_each(ban, &changes) {
		// A lift travels as the deed that made it.
		if (!ban->ends_ns || ban->dry_run)
			continue;

		uint64_t duration_ns = ban_table_duration_ns(&sync->table, ban->limit_path);

		ledger_add_imposed(&sync->ledger, &ban->prefix, ban->limit_path,
				   ban->ends_ns - MIN(duration_ns, ban->ends_ns), ban->ends_ns,
				   now);
	}
	settle(sync, now_ns);
}

void order_sync_add_to_request(struct order_sync *sync, json_t *request)
{
	json_t *voided = sync->ledger.voided;

	if (!sync->is_caught_up)
		return;
	json_object_set_new(request, "orders",
			    ledger_list_unsent(&sync->ledger, ORDERS_PER_EXCHANGE));
	for (size_t left = json_array_size(voided);
	     left && json_array_size(sync->voiding) < ORDERS_PER_EXCHANGE; left--) {
		json_array_append(sync->voiding, json_array_get(voided, left - 1));
		json_array_remove(voided, left - 1);
	}
	json_array_extend(json_object_get(request, "voided"), sync->voiding);
}

bool order_sync_accept(struct order_sync *sync, const json_t *request, const struct answer *answer,
		       uint64_t now_ns)
{
	struct ledger *ledger = &sync->ledger;
	size_t voided = json_array_size(json_object_get(request, "voided"));
	bool has_read_on = answer->starts_over || answer->place.cursor > sync->place.cursor;

	sync->last_heard = (struct moment){ answer->now_ms, now_ns };
	sync->place = answer->place;
	// What was done here while Redis was away must not seem to follow what is only now heard.
	ledger_add_deeds(ledger, sync->deeds, sync->last_heard);
	if (answer->starts_over) {
		sync->is_caught_up = false;
		ledger_mark_all_unsent(ledger);
	} else {
		ledger_mark_sent(ledger, json_object_get(request, "orders"));
		if (voided)
			json_array_clear(sync->voiding);
	}
	vector_for_each(order, &answer->orders)
		ledger_hear(ledger, *order, sync->last_heard);
	settle(sync, now_ns);

	sync->is_caught_up |= !answer->has_more;
	if (ledger->has_left_out && !answer->has_more && ledger_has_room_again(ledger)) {
		ledger->has_left_out = false;
		sync->place = (struct log_place){ 0 };
	}
	return (answer->has_more && has_read_on) || voided == ORDERS_PER_EXCHANGE ||
	       json_array_size(json_object_get(request, "orders")) == ORDERS_PER_EXCHANGE;
}
