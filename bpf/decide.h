// A packet's way, from its parsed headers to what the hook is to do with it. Every packet of every
// hook takes it; read decide() first.
#pragma once

#include "answers/refuse.h"
#include "core/tc_mode.h"
#include "limits/prepay.h"
#include "packet/fragments.h"
#include "packet/origin.h"
#include "packet/sparing.h"
#include "police.h"
#include "sources.h"

// Only the first hook counts and drops them, so a later one sees one only in a dry run.
static __always_inline enum action deny(const struct frame *frame, const struct workspace *work,
					enum direction direction)
{
	if (!is_first_hook(frame, work, direction))
		return ACTION_PASS;
	count_verdict(COUNTER_DENIED, &work->packet, &work->clock, true, DIRECTION_IN);
	if (!settings.dry_deny)
		return ACTION_DROP;
	count_packet(COUNTER_UNMATCHED, &work->packet);
	return ACTION_PASS;
}

// Gives the packet the traits that come of who the other host is. Returns whether that is denied.
static __always_inline bool look_up_peer(struct workspace *work, enum direction direction)
{
	struct packet *packet = &work->packet;

	if (classify_listing(packet, direction) == LISTING_DENY && !is_essential(packet))
		return true;
	if (direction == DIRECTION_IN && settings.tracks_replies &&
	    flows_know_reply(packet, &work->clock)) {
		packet->traits |= TRAIT_REPLY;
		packet_spare(packet);
	}
	return false;
}

// Completes the packet, which only sparing_charge() changes after this. A later fragment takes its
// service, and any refusal, from its first.
static __always_inline const struct service_plan *
find_service(const struct frame *frame, struct workspace *work, enum direction direction)
{
	struct packet *packet = &work->packet;

	if (unlikely(packet_is_fragment(packet))) {
		if (packet->prepaid_bytes > 0)
			prepay_check_claim(packet, &work->clock);
		if ((packet->traits & TRAIT_LATER_FRAGMENT) &&
		    fragments_recall(work, direction,
				     direction == DIRECTION_OUT ||
					     is_first_hook(frame, work, direction)))
			return service_at(work->verdict.service);
	}
	work->verdict.service = classify_service(packet, direction);
	return service_at(work->verdict.service);
}

// Only tc can have a packet held, so XDP leaves to it the arrivals of services that queue, and
// tc leaves alone the rest, which XDP has decided.
static __always_inline bool is_decided_elsewhere(const struct frame *frame,
						 const struct workspace *work,
						 enum direction direction,
						 const struct service_plan *service)
{
	if (frame->hook == HOOK_XDP)
		return service->queues;
	return direction == DIRECTION_IN && !service->queues &&
	       !is_first_hook(frame, work, direction);
}

VERIFIED_ONCE int record_fragment(const struct workspace *work, enum direction direction,
				  bool is_decided)
{
	if (!work)
		return 0;
	if (work->packet.traits & TRAIT_FIRST_FRAGMENT)
		fragments_remember(work, direction);
	if (!is_decided || work->verdict.refused_counter)
		return 0;
	if (work->packet.prepaid_bytes < 0)
		fragments_use_prepaid(work, direction);
	prepay_note(work);
	return 0;
}

// Whether a packet that has passed is counted only once its query has too. No other protocol of
// requests is carried by UDP.
static __always_inline bool is_counted_with_query(const struct packet *packet,
						  const struct service_plan *service)
{
	return settings.has_dns && service->protocol && packet->protocol == IPPROTO_UDP &&
	       !service->queues;
}

static __always_inline void record_verdict(const struct workspace *work, enum direction direction,
					   const struct service_plan *service)
{
	const struct packet *packet = &work->packet;
	const struct verdict *verdict = &work->verdict;

	if (unlikely(packet_is_fragment(packet)))
		record_fragment(work, direction, true);
	if (likely(verdict->refused_counter)) {
		count_verdict(verdict->refused_counter, packet, &work->clock, true, direction);
		// A capture goes on with a connection that was refused.
		if (env_is_recording() && service->breaker_id)
			calls_disregard(packet, direction, &work->clock);
		return;
	}
	if (unlikely(verdict->dry_refused_counter))
		count_verdict(verdict->dry_refused_counter, packet, &work->clock, true, direction);
	if (direction == DIRECTION_OUT || !is_counted_with_query(packet, service))
		count_verdict(service->passed_counter, packet, &work->clock, false, direction);
	if (direction == DIRECTION_IN && tracks_callers())
		callers_note(packet, &work->clock);
}

// Makes the frame the answer, if there is to be one.
static __always_inline enum action decide(const struct frame *frame, struct workspace *work,
					  enum direction direction)
{
	work->verdict = (struct verdict){ 0 };
	if (settings.looks_up_peers && look_up_peer(work, direction))
		return deny(frame, work, direction);

	const struct service_plan *service = find_service(frame, work, direction);

	if (unlikely(!service || is_decided_elsewhere(frame, work, direction, service))) {
		if (frame->hook == HOOK_XDP && packet_is_fragment(&work->packet))
			record_fragment(work, direction, false);
		return ACTION_PASS;
	}
	if (direction == DIRECTION_IN && settings.looks_up_peers &&
	    unlikely(service_has_budget(work->verdict.service))) {
		sparing_charge(work);
		service = service_at(work->verdict.service);
		if (!service)
			return ACTION_PASS;
	}
	police(frame, work, direction, service);
	if (settings.has_diverts && work->verdict.refused_counter && divert_spares(work, direction))
		work->verdict.refused_counter = 0;
	record_verdict(work, direction, service);
	return work->verdict.refused_counter ? refuse(frame, work, direction) : ACTION_PASS;
}
