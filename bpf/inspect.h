// Answers `weir why`: how a limit stands towards a packet. It makes the charge that the packet
// would, and checks it without committing it.
#pragma once

#include "floods/trust.h"
#include "limits/keys.h"
#include "limits/limit.h"
#include "weir/inquiry.h"

VERIFIED_ONCE int inspect_limit(const struct limit_plan *limit, const struct packet *packet,
				struct clock *clock, struct limit_status *status)
{
	struct charge charge = { 0 };

	if (!limit || !packet || !clock || !status || (limit->features & FEATURE_ADMITS_NOTHING))
		return 0;
	charge_packet(&charge, limit, features_of(limit), packet, false);
	text_key_place(&charge, limit, features_of(limit), packet, clock);
	status->fits = limit_check(limit, features_of(limit), clock, &charge);
	status->wait_ns = status->fits ? 0 : limit_retry_after_ns(limit, clock, &charge);

	// A cold or leased bucket holds as many fewer as each costs more.
	__u64 unit_cost = limit->algorithm == ALGORITHM_TOKEN_BUCKET ? charge.cost / charge.amount
								     : limit->unit_cost;
	bool owes = (limit->features & FEATURE_SLIDING_WINDOW) && charge.debt;

	if (!unit_cost)
		return 0;
	status->size = limit->depth / unit_cost;
	status->room =
		!owes && charge.used < limit->depth ? (limit->depth - charge.used) / unit_cost : 0;
	return 0;
}

// Returns the limit that it has inspected, or null past the last.
static __always_inline const struct limit_plan *inspect(struct inquiry *inquiry)
{
	struct packet *packet = &inquiry->packet;
	const struct rank rank = { 0 };
	struct clock clock = { 0 };
	const struct service_plan *service = service_at(inquiry->service);

	clock_set(&clock);
	inquiry->listing = (__u8)classify_listing(packet, inquiry->direction);
	inquiry->is_known =
		settings.trust_sets &&
		(trust_of(&rank, trust_hash(packet, source_is_translated(packet, service)),
			  &clock) &
		 TRUST_KNOWN);
	if (!service || inquiry->limit >= limit_count_of(service))
		return NULL;

	const struct limit_plan *limit = limit_at(service->enforced.first + inquiry->limit);

	if (!limit)
		return NULL;

	const struct limit_plan *applied = limit_for_key(limit, packet);

	inquiry->status.refused_counter = limit->refused_counter;
	inquiry->status.is_exempt = packet->traits & limit->exempt_traits;
	inquiry->status.is_excepted = applied != limit;
	inspect_limit(applied, packet, &clock, &inquiry->status);
	return limit;
}
