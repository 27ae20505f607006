// Holds a packet to its service's rules: bans and the switch, then the agent's verdicts, then the
// limits. The first to refuse it sets the verdict.
#pragma once

#include "calls/connections.h"
#include "calls/gates.h"
#include "floods/defend.h"
#include "limits/bans.h"
#include "limits/queue.h"

// What shuts a packet out whatever its limits say.
VERIFIED_ONCE int judge_by_bans_and_switch(const struct packet *packet,
					   const struct service_plan *service,
					   struct verdict *verdict)
{
	if (!packet || !service || !verdict || (packet->traits & TRAIT_FOLLOWS_FIRST))
		return 0;
	if (settings.has_manual_bans)
		bans_check_manual(packet, service, verdict);
	if (!packet_is_new_work(packet))
		return 0;
	if (settings.has_switches)
		verdict_refuse(verdict, service->switch_counter);
	if (settings.has_bans) {
		bans_check_group(packet, &service->enforced, verdict);
		bans_check_group(packet, &service->dry, verdict);
	}
	return 0;
}

static __always_inline void
judge_by_limits(struct packet *packet, const struct service_plan *service, struct verdict *verdict)
{
	if (service->enforced.count && !verdict->refused_counter)
		verdict->refused_counter = limits_charge_group(packet, service->enforced.first,
							       service->enforced.count);
	if (!settings.has_dry_limits || !service->dry.count || verdict_objection(verdict))
		return;

	// A dry run delays nothing either.
	__u64 wait_ns = packet->wait_ns;
	__u16 traits = packet->traits;

	verdict->dry_refused_counter =
		limits_charge_group(packet, service->dry.first, service->dry.count);
	packet->wait_ns = wait_ns;
	packet->traits = traits | (packet->traits & TRAIT_IN_TURMOIL);
}

// New work, of a service on which the agent gives verdicts.
static __always_inline void judge_under_agent(struct packet *packet,
					      const struct service_plan *service,
					      struct verdict *verdict)
{
	bool is_probe = gates_consult_breaker(packet, service, verdict, false) == ADMISSION_PROBE;
	// A source that is over its limit is the limit's to refuse, and perhaps to ban.
	if (!verdict->refused_counter && gates_are_shedding(service))
		verdict->refused_counter = limits_check_group(packet, service->enforced.first,
							      service->enforced.count);

	bool is_counted =
		!verdict->refused_counter && gates_shed_or_count(packet, service, verdict);

	judge_by_limits(packet, service, verdict);
	if (is_probe && !verdict->refused_counter)
		gates_consult_breaker(packet, service, verdict, true);
	if (is_counted && !verdict->refused_counter)
		gates_count_admitted(packet, service);
}

static __always_inline __u32 first_counter_of(const struct service_plan *service)
{
	const struct limit_plan *limit = array_at(&limits, service->enforced.first);

	return limit ? limit->refused_counter : 0;
}

static __always_inline void judge_by_rules(const struct frame *frame, struct packet *packet,
					   enum direction direction,
					   const struct service_plan *service,
					   struct verdict *verdict)
{
	bool defends = settings.trust_sets && direction == DIRECTION_IN && service->has_budget;

	if (defends)
		IN_HOOK(frame, defend_assess, packet, false);
	if (unlikely(packet->traits & TRAIT_HIDES_HEADER))
		verdict_refuse(verdict, first_counter_of(service));
	if (settings.connection_sets && service->seating && packet_opens_connection(packet))
		IN_HOOK(frame, connections_tidy, clock_coarse_ns());
	if (settings.observes && service->gate_id && packet_is_new_work(packet) &&
	    !verdict->refused_counter && !(packet->traits & TRAIT_LATER_FRAGMENT))
		judge_under_agent(packet, service, verdict);
	else
		judge_by_limits(packet, service, verdict);
	if (defends && defend_reconsiders(frame, packet, verdict)) {
		verdict->refused_counter = 0;
		judge_by_limits(packet, service, verdict);
	}
	if (defends)
		defend_conclude(packet, verdict);
	if (settings.has_bans && verdict_objection(verdict))
		IN_HOOK(frame, bans_note_refusal, packet, verdict_objection(verdict), direction);
}

static __always_inline void judge(const struct frame *frame, struct packet *packet,
				  enum direction direction, const struct service_plan *service,
				  bool is_allowed, struct verdict *verdict)
{
	// A SYN that is sent again has had its slot in the queue, and is not charged twice.
	enum repeat repeat =
		frame->hook == HOOK_TC && service->queues ? queue_find_repeat(packet) : REPEAT_NONE;

	if (!is_allowed && (settings.has_manual_bans || settings.has_switches || settings.has_bans))
		judge_by_bans_and_switch(packet, service, verdict);
	if (!is_allowed && repeat == REPEAT_NONE)
		judge_by_rules(frame, packet, direction, service, verdict);
	if (repeat == REPEAT_OF_HELD && !verdict->refused_counter)
		verdict->refused_counter = COUNTER_REPEATED;
}
