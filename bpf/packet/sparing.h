// Essential and stray packets are spared from the broad rules as far as their budget goes. Past it
// they are held to those rules like any other packet, so where there are none they pass.
#pragma once

#include "limits/limit.h"
#include "packet/flows.h"

static __always_inline bool service_has_budget(__u32 service)
{
	return service >= SERVICE_STRAY && service < BUILTIN_SERVICE_COUNT;
}

static __always_inline bool sparing_can_afford(struct workspace *work)
{
	const struct service_plan *service = service_at(work->verdict.service);
	const struct limit_plan *budget = service ? limit_at(service->enforced.first) : NULL;
	struct charge *charge = &work->pending[0].charge;

	// One that the rules set is a limit, which police() applies.
	if (!budget || !(budget->exempt_traits & TRAIT_ALWAYS))
		return true;

	__u32 features = FEATURE_SHARED | (budget->features & FEATURE_PRECISE_CLOCK);

	charge->amount = work->packet.segments;
	charge->reserve = 0;
	charge->may_overdraw = false;
	return limit_check(budget, features, &work->clock, charge) &&
	       limit_take(budget, features, &work->clock, charge);
}

// No match that names a port can own a stray packet.
static __always_inline __u32 sparing_row_of_stray(const struct packet *packet)
{
	const __u32 *rows = lookup_tables.ports[DIRECTION_IN];

	if (packet->protocol == IPPROTO_TCP)
		return rows[TARGET_PORTLESS + TRANSPORT_TCP];
	if (packet->protocol == IPPROTO_UDP)
		return rows[TARGET_PORTLESS + TRANSPORT_UDP];
	if (packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6)
		return rows[TARGET_ICMP];
	return rows[TARGET_OTHER + (settings.names_protocols ? packet->protocol : 0)];
}

static __always_inline bool sparing_is_denied(const struct packet *packet)
{
	return (packet->traits & TRAIT_MAY_BE_LISTED) &&
	       tree_walk_on(packet, ROOT_FOR(packet, settings.list_root), SUBJECT_AS_BUILT) ==
		       LISTING_DENY;
}

// For an arrival whose service has a budget. Past that, the packet gets the service that it would
// have had, in the hook that it is in.
VERIFIED_ONCE int sparing_charge(struct workspace *work)
{
	if (!settings.looks_up_peers || !work ||
	    (work->packet.traits & (TRAIT_ALLOWED | TRAIT_FOLLOWS_FIRST | TRAIT_HIDES_HEADER)) ||
	    sparing_can_afford(work))
		return 0;

	struct packet *packet = &work->packet;

	if (sparing_is_denied(packet)) {
		verdict_refuse(&work->verdict, COUNTER_DENIED, 0);
		work->verdict.service = SERVICE_UNLIMITED;
		return 0;
	}
	if (packet->traits & TRAIT_REPLY)
		return 0;
	packet->traits &= (__u16)~TRAIT_SPARED;
	packet->field[FIELD_SPARED] = 0;

	bool is_stray = packet->builtin == SERVICE_STRAY;
	__u32 row = is_stray ? sparing_row_of_stray(packet) & ~PORT_FLAGS
			     : classify_row(packet, DIRECTION_IN);
	__u32 service = tree_walk_on(packet, classify_origin(packet, row), SUBJECT_AS_BUILT);

	// The strays' own service has the top-level limits too.
	if (service != SERVICE_UNMATCHED || !is_stray)
		work->verdict.service = service;
	return 0;
}
