// Holds a packet to its service's rules: bans and the switch, then the breaker, the limits and the
// shedding of load. The first to refuse it sets the verdict.
#pragma once

#include "calls/shedding.h"
#include "conntrack/connections.h"
#include "limits/bans.h"
#include "limits/group.h"
#include "limits/queue.h"

// What shuts a packet out whatever its limits say.
static __always_inline void police_bans_and_switch(struct workspace *work,
						   const struct service_plan *service)
{
	if (unlikely(work->packet.traits & TRAIT_FOLLOWS_FIRST))
		return;
	if (settings.has_manual_bans)
		bans_check_manual(work, service);
	if (!packet_is_new_work(&work->packet))
		return;
	if (unlikely(service->switch_counter) && settings.has_switches)
		verdict_refuse(&work->verdict, service->switch_counter, 0);
	bans_check_group(work, &service->enforced);
	if (settings.has_dry_limits)
		bans_check_group(work, &service->dry);
}

// Whether the agent's verdicts bear on the packet.
static __always_inline bool is_under_agent(const struct packet *packet,
					   const struct service_plan *service)
{
	return unlikely(service->breaker_id) && settings.observes && packet_is_new_work(packet) &&
	       !(packet->traits & TRAIT_LATER_FRAGMENT);
}

static __always_inline bool defends(const struct limit_group *group, enum direction direction)
{
	return direction == DIRECTION_IN && group->has_budget && settings.trust_sets;
}

static __always_inline void police_note_refusal(struct workspace *work, enum direction direction,
						__u32 index, bool is_dry_run)
{
	const struct limit_plan *limit = array_at(&limits, index);
	struct verdict *verdict = &work->verdict;

	if (unlikely(!limit))
		return;
	if (is_dry_run)
		verdict->dry_refused_counter = limit->refused_counter;
	else
		verdict->refused_counter = limit->refused_counter;
	verdict->refusing_limit = index + 1;
	if (direction == DIRECTION_IN && limit->contest && settings.trust_sets &&
	    defend_note_refusal(work, limit) && !is_dry_run)
		verdict->is_challenged = true;
}

// Applies the service's enforced limits, or those in a dry run. Neither group sees what the other
// has done.
static __always_inline void police_limits(const struct frame *frame, struct workspace *work,
					  enum direction direction,
					  const struct service_plan *service, bool is_dry_run)
{
	const struct limit_group *group = is_dry_run ? &service->dry : &service->enforced;
	struct verdict *verdict = &work->verdict;

	if (defends(group, direction))
		defend_assess(frame, work, is_dry_run);

	// Read once, since an edit moves the group to and from the spare half of the table.
	__u32 first = READ_ONCE(group->first);
	__u64 refusing = group_check(frame, work, first, group_count(group));

	if (refusing == GROUP_FITS) {
		if (!is_dry_run && service->offers_work && is_under_agent(&work->packet, service)) {
			shedding_consult(work, service);
			if (verdict->refused_counter)
				return;
		}
		refusing = group_commit(work, group_count(group), is_dry_run);
	}
	if (refusing != GROUP_FITS) {
		police_note_refusal(work, direction, first + (__u32)refusing, is_dry_run);
		return;
	}
	if (!is_dry_run && unlikely(verdict->awaits_probe) && settings.observes) {
		breakers_enforce(&work->packet, &work->clock, service, verdict, true);
		if (verdict->refused_counter)
			return;
	}
	if (!is_dry_run && verdict->is_offered && settings.sheds)
		shedding_count_admitted(&work->packet, service);
	if (defends(group, direction))
		defend_note_admission(work);
}

static __always_inline __u32 first_counter_of(const struct service_plan *service)
{
	const struct limit_plan *limit = array_at(&limits, service->enforced.first);

	return limit ? limit->refused_counter : 0;
}

static __always_inline void police_by_rules(const struct frame *frame, struct workspace *work,
					    enum direction direction,
					    const struct service_plan *service)
{
	const struct packet *packet = &work->packet;
	struct verdict *verdict = &work->verdict;

	if (unlikely(packet->traits & TRAIT_HIDES_HEADER))
		verdict_refuse(verdict, first_counter_of(service), 0);
	if (service->connlimit_hash && settings.connection_sets && packet_opens_connection(packet))
		connections_tidy(frame, &work->clock);
	if (is_under_agent(packet, service) && !verdict->refused_counter)
		breakers_consult(packet, &work->clock, service, verdict, false);
	if (!verdict->refused_counter)
		police_limits(frame, work, direction, service, false);
	if (service->dry.count && settings.has_dry_limits && !verdict_drop_reason(verdict))
		police_limits(frame, work, direction, service, true);
	if (service->shuts_out && settings.has_bans && verdict->refusing_limit)
		bans_note_refusal(frame, work, direction,
				  array_at(&limits, verdict->refusing_limit - 1));
}

static __always_inline void police(const struct frame *frame, struct workspace *work,
				   enum direction direction, const struct service_plan *service)
{
	// A SYN that is sent again has had its slot in the queue, and is not charged twice.
	enum repeat repeat = frame->hook == HOOK_TC && service->queues
				     ? queue_find_repeat(&work->packet, &work->clock)
				     : REPEAT_NONE;
	bool is_allowed = work->packet.traits & TRAIT_ALLOWED;

	if (service->shuts_out && !is_allowed)
		police_bans_and_switch(work, service);
	if (repeat == REPEAT_NONE && likely(!is_allowed))
		police_by_rules(frame, work, direction, service);
	else if (repeat == REPEAT_OF_HELD && !work->verdict.refused_counter)
		work->verdict.refused_counter = COUNTER_REPEATED;
}
