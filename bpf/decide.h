// A packet's way, from its parsed headers to its fate. Every hook takes it; read decide() first.
#pragma once

#include "answers/refuse.h"
#include "judge.h"
#include "limits/prepay.h"
#include "packet/flows.h"
#include "packet/fragments.h"
#include "sources.h"

// Only XDP counts and drops them, so tc sees one only in a dry run.
static __always_inline enum fate deny(const struct frame *frame, const struct packet *packet)
{
	if (frame->hook != HOOK_XDP)
		return FATE_PASS;
	count_verdict(COUNTER_DENIED, packet, true, DIRECTION_IN);
	if (!settings.dry_deny)
		return FATE_DROP;
	count_packet(COUNTER_UNMATCHED, packet);
	return FATE_PASS;
}

// A later fragment takes its service, and any refusal, from its first.
static __always_inline const struct service_plan *find_service(const struct frame *frame,
							       struct packet *packet,
							       enum direction direction,
							       struct verdict *verdict)
{
	if (direction == DIRECTION_IN && settings.tracks_replies && flows_know_reply(packet))
		packet_spare(packet);
	if (likely(!(packet->traits & TRAIT_LATER_FRAGMENT)) ||
	    !fragments_recall(packet, direction, verdict,
			      direction == DIRECTION_OUT || frame->hook == HOOK_XDP))
		verdict->service = classify_service(packet, direction);
	return array_at(&services, verdict->service);
}

// Only tc can have a packet held, so XDP leaves to it the arrivals of services that queue, and
// tc leaves alone the rest, which XDP has decided.
static __always_inline bool is_decided_elsewhere(const struct frame *frame,
						 enum direction direction,
						 const struct service_plan *service)
{
	return direction == DIRECTION_IN &&
	       (settings.has_queues && service->queues) != (frame->hook == HOOK_TC);
}

static __always_inline enum fate leave_to_other_hook(const struct frame *frame,
						     const struct packet *packet,
						     const struct verdict *verdict)
{
	if (frame->hook == HOOK_XDP && (packet->traits & TRAIT_FIRST_FRAGMENT))
		fragments_remember(packet, DIRECTION_IN, verdict);
	return FATE_PASS;
}

static __always_inline void record_fragment(const struct packet *packet, enum direction direction,
					    const struct verdict *verdict)
{
	if (packet->traits & TRAIT_FIRST_FRAGMENT)
		fragments_remember(packet, direction, verdict);
	if (verdict->refused_counter)
		return;
	if (packet->prepaid_bytes < 0)
		fragments_use_prepaid(packet, direction);
	prepay_note(packet);
}

static __always_inline void record_verdict(struct packet *packet, enum direction direction,
					   const struct service_plan *service,
					   const struct verdict *verdict)
{
	if (unlikely(packet->traits & (TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT)))
		record_fragment(packet, direction, verdict);
	if (verdict->dry_refused_counter && !verdict->refused_counter)
		count_verdict(verdict->dry_refused_counter, packet, true, direction);
	count_verdict(verdict->refused_counter ? verdict->refused_counter : service->passed_counter,
		      packet, verdict->refused_counter, direction);
	// A capture goes on with a connection that was refused.
	if (settings.simulated && settings.observes && verdict->refused_counter)
		calls_disregard(packet, direction);
}

// Makes the frame the answer, if there is to be one.
static __always_inline enum fate decide(const struct frame *frame, struct packet *packet,
					enum direction direction)
{
	struct verdict verdict = { 0 };
	enum listing listing = classify_listing(packet, direction);

	if (listing == LISTING_DENY && !is_essential(packet))
		return deny(frame, packet);

	const struct service_plan *service = find_service(frame, packet, direction, &verdict);

	if (!service || is_decided_elsewhere(frame, direction, service))
		return leave_to_other_hook(frame, packet, &verdict);
	if (unlikely(packet->prepaid_bytes > 0))
		prepay_check_claim(packet);
	judge(frame, packet, direction, service, listing == LISTING_ALLOW, &verdict);
	divert_spare_answers(packet, direction, &verdict);
	record_verdict(packet, direction, service, &verdict);
	return verdict.refused_counter ? refuse(frame, packet, &verdict, direction, false)
				       : FATE_PASS;
}
