// The decision that both hooks make of a parsed packet.
#pragma once

#include "classify.h"
#include "flows.h"
#include "fragments.h"
#include "limits.h"

static __always_inline void count_packet(__u32 counter, const struct packet *packet)
{
	count(counter, packet->segments, packet->bytes);
}

static __always_inline bool decide_denied(const struct packet *packet)
{
	count_packet(COUNTER_DENIED, packet);
	if (settings.dry_deny)
		count_packet(COUNTER_UNMATCHED, packet);
	return settings.dry_deny;
}

static __always_inline void decide_limits(struct packet *packet, const struct service_plan *service,
					  struct verdict *verdict)
{
	if (service->enforced.count && !verdict->refused_counter)
		verdict->refused_counter = limits_charge_group(packet, service->enforced.first,
							       service->enforced.count);
	if (settings.has_dry_limits && service->dry.count && !verdict->refused_counter &&
	    !verdict->dry_refused_counter)
		verdict->dry_refused_counter =
			limits_charge_group(packet, service->dry.first, service->dry.count);
}

static __always_inline bool decide_count(const struct packet *packet,
					 const struct service_plan *service,
					 const struct verdict *verdict)
{
	__u32 refused_counter = verdict->refused_counter;

	if (settings.has_dry_limits && verdict->dry_refused_counter && !refused_counter)
		count_packet(verdict->dry_refused_counter, packet);
	count_packet(refused_counter ? refused_counter : service->passed_counter, packet);
	return !refused_counter;
}

// Returns whether the packet passes, having counted it.
static __always_inline bool decide(struct packet *packet, enum direction direction)
{
	struct verdict verdict = { 0 };
	enum listing listing = classify_listing(packet, direction);

	if (listing == LISTING_DENY && !is_essential(packet))
		return decide_denied(packet);
	if (listing == LISTING_PROXY)
		packet->traits |= TRAIT_FROM_PROXY;
	if (direction == DIRECTION_IN && settings.tracks_replies && flows_is_reply(packet))
		packet_spare(packet);
	if (likely(!(packet->traits & TRAIT_LATER_FRAGMENT)) || !fragments_recall(packet, &verdict))
		verdict.service = classify_service(packet, direction);

	const struct service_plan *service = array_at(&services, verdict.service);

	if (!service)
		return true;
	if (listing != LISTING_ALLOW)
		decide_limits(packet, service, &verdict);
	if (unlikely(packet->traits & TRAIT_FIRST_FRAGMENT))
		fragments_remember(packet, &verdict);
	return decide_count(packet, service, &verdict);
}
