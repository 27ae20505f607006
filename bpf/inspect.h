// Answers `weir why`: how a limit stands towards a packet. It changes nothing.
#pragma once

#include "floods/trust.h"
#include "limits/limits.h"
#include "weir/inquiry.h"

static __always_inline void
standing_set_room(struct standing *standing, const struct limit_plan *limit, __u64 used, __u64 cost)
{
	standing->size = limit->depth / cost;
	standing->room = used < limit->depth ? (limit->depth - used) / cost : 0;
}

VERIFIED_ONCE int inspect_bucket(const struct limit_plan *limit, struct packet *packet,
				 const __u64 *word, struct standing *standing)
{
	if (!limit || !packet || !standing)
		return 0;

	struct price price = bucket_price(limit, packet, table_tag(limit, packet), 0);
	__u64 debt = word ? bucket_debt(limit, packet, *word, &price.now) : 0;
	__u64 wait = debt + (limit->queues ? 0 : price.cost) - limit->depth;
	__u64 unit_cost = price.cost / (limit->counts_bytes ? packet->bytes : 1);

	if (is_fixed_window(limit)) {
		wait = price.now - clock_of_limit(limit, packet) + debt - debt % limit->window;
		debt %= limit->window;
		unit_cost = limit->unit_cost;
	}
	standing_set_room(standing, limit, debt, unit_cost);
	standing->fits = bucket_fits(limit, packet, debt, price.cost, 0);
	standing->wait_ns = standing->fits ? 0 : wait / limit->units_per_ns;
	return 0;
}

VERIFIED_ONCE int inspect_window(const struct limit_plan *limit, struct packet *packet,
				 const struct window *window, __u64 word, struct standing *standing)
{
	if (!settings.has_sliding_windows || !limit || !packet || !standing)
		return 0;

	__u64 now = clock_of_limit(limit, packet), newest = now / limit->window;
	__u64 tag = table_tag(limit, packet), cost = bucket_cost(limit, packet);
	__u64 used = 0, cells_to_wait = 0;

	for (__u64 age = 0; window && age < WINDOW_CELLS; age++) {
		used += cell_count(window->cell[(newest - age) % WINDOW_CELLS],
				   cell_check(tag, newest - age));
		cells_to_wait += negative_mask(limit->depth - used - cost) & 1;
	}

	__u64 owed = window ? sliding_time_owed(limit, word, now) : 0;
	__u64 wait = owed ? owed : cells_to_wait * limit->window - now % limit->window;

	standing_set_room(standing, limit, owed ? limit->depth : used, limit->unit_cost);
	standing->fits = !owed && bucket_fits(limit, packet, used, cost, 0);
	standing->wait_ns = standing->fits ? 0 : wait / limit->units_per_ns;
	return 0;
}

VERIFIED_ONCE int inspect_limit(const struct limit_plan *limit, struct packet *packet,
				struct standing *standing)
{
	if (!limit || !packet || !standing || !limit->unit_cost)
		return 0;

	__u64 tag = table_tag(limit, packet);

	if (settings.connection_sets && limit->algorithm == ALGORITHM_CONCURRENT) {
		standing_set_room(standing, limit, seats_taken(tag), 1);
		standing->fits = standing->room > 0;
		return 0;
	}

	bool slides = settings.has_sliding_windows && limit->algorithm == ALGORITHM_SLIDING_WINDOW;

	if (!limit->key_parts && !slides)
		return inspect_bucket(limit, packet, array_at(&shared_buckets, limit->id),
				      standing);

	struct slot_set *set = table_set(limit, tag);
	struct slot *slot = set ? table_find(set, tag) : NULL;

	if (slides)
		return inspect_window(limit, packet,
				      slot ? sliding_window_of(limit, tag, set, slot) : NULL,
				      slot ? slot->word : 0, standing);
	return inspect_bucket(limit, packet, PLACE_IN(slot, &slot->word), standing);
}

static __always_inline void inspect(struct inquiry *inquiry)
{
	struct packet *packet = &inquiry->packet;
	const struct service_plan *service = array_at(&services, inquiry->service);

	inquiry->listing = (__u8)classify_listing(packet, inquiry->direction);
	inquiry->is_known = settings.trust_sets &&
			    standing_is_known(trust_standing(trust_hash(visitor_of(packet))));

	if (!service || inquiry->limit >= service->enforced.count + service->dry.count)
		return;

	const struct limit_plan *limit =
		array_at(&limits, service->enforced.first + inquiry->limit);

	if (!limit)
		return;

	const struct limit_plan *applied = limit_for_key(limit, packet);

	inquiry->standing.refused_counter = limit->refused_counter;
	inquiry->standing.is_exempt = packet->traits & limit->exempt_traits;
	inquiry->standing.is_excepted =
		settings.has_exceptions && limit_find_exception(limit, packet);
	inspect_limit(applied, packet, &inquiry->standing);
}
