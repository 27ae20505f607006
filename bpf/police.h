// Holds a packet to its service's rules: bans and the switch, then the breaker, the limits and the
// shedding of load. The first to refuse it sets the verdict.
#pragma once

#include "calls/shedding.h"
#include "conntrack/connections.h"
#include "limits/bans.h"
#include "limits/commit.h"
#include "limits/everywhere.h"
#include "limits/grants.h"
#include "limits/queue.h"
#include "limits/strain.h"

static __always_inline void police_imposed_bans(struct workspace *work,
						const struct service_plan *service)
{
	if (unlikely(work->packet.traits & TRAIT_FOLLOWS_FIRST) ||
	    !packet_is_new_work(&work->packet))
		return;
	bans_check_group(work, &service->enforced);
	if (settings.has_dry_limits)
		bans_check_group(work, &service->dry);
}

// Whether the agent's verdicts bear on the packet.
static __always_inline bool is_under_agent(const struct packet *packet)
{
	return settings.observes && packet_is_new_work(packet) &&
	       !(packet->traits & TRAIT_LATER_FRAGMENT);
}

// The direction is a constant but for a request on a stream. There the verifier must not learn it
// from a test, or it would go through the limits once for each.
static __always_inline bool is_inbound(enum direction direction)
{
	return (__builtin_constant_p(direction) ? direction : opaque(direction)) == DIRECTION_IN;
}

static __always_inline bool defends(const struct limit_group *group, enum direction direction)
{
	return is_inbound(direction) && unlikely(group->has_budget) && settings.trust_sets;
}

static __always_inline void police_note_refusal(struct workspace *work, enum direction direction,
						const struct limit_plan *limit, bool is_dry_run)
{
	struct verdict *verdict = &work->verdict;

	if (is_dry_run)
		verdict->dry_refused_counter = limit->refused_counter;
	else
		verdict->refused_counter = limit->refused_counter;
	verdict->banning_limit = limit->banning_limit;
	if (is_inbound(direction) && unlikely(limit->contest) && settings.trust_sets &&
	    defend_note_refusal(work, limit) && !is_dry_run)
		verdict->is_challenged = true;
}

// For a packet that a limit has refused, which may be because others forge its address. Returns the
// limit that refuses it in the end.
static __always_inline const struct limit_plan *
police_reconsider(const struct frame *frame, struct workspace *work,
		  const struct service_plan *service, const struct limit_plan *refusing,
		  bool takes_proofs)
{
	__u32 use = takes_proofs && settings.proof_uses && work->packet.transport == TRANSPORT_TCP
			    ? limit_proof_use(refusing) & service->proof_uses
			    : 0;

	if (use == PROOF_FOR_GRANTS && ration_is_left(&work->rations[RATIONED_LOAN], &work->clock))
		return limit_at(grants_reconsider(work, refusing->place, service->enforced.count) -
				1ULL);
	if (use == PROOF_FOR_RESERVE &&
	    ration_is_left(&work->rations[RATIONED_STRAIN], &work->clock))
		IN_HOOK(frame, strain_note, work, refusing);
	if (settings.trust_sets)
		cutoff_note_refusal(work, refusing);
	return refusing;
}

// What comes before the limits that keep a source's proven TCP from what is forged in its name.
// Returns whether they are to be applied.
static __always_inline bool police_proofs(const struct frame *frame, struct workspace *work,
					  const struct service_plan *service)
{
	if (frame->is_of_request || work->packet.transport != TRANSPORT_TCP ||
	    !(settings.proof_uses & service->proof_uses))
		return true;
	if (challenge_may_be_answered_by(&work->packet, &work->clock) &&
	    ration_is_left(&work->rations[RATIONED_RESET], &work->clock))
		challenged_note_reset(work);
	if (settings.proof_uses & service->proof_uses & PROOF_FOR_RESERVE)
		strain_police(frame, work, &service->enforced);
	return !work->verdict.refused_counter;
}

// For a packet that fits the enforced limits, before they are charged.
static __always_inline bool police_sheds(struct workspace *work, const struct service_plan *service)
{
	if (!service->offers_work || !is_under_agent(&work->packet))
		return false;
	shedding_consult(work, service);
	return work->verdict.refused_counter;
}

// For a packet that the enforced limits have been charged for. Another CPU may yet have taken the
// probe that it awaits.
static __always_inline bool police_admits(struct workspace *work,
					  const struct service_plan *service)
{
	struct verdict *verdict = &work->verdict;

	if (!service->breaker_id || !settings.observes)
		return true;
	if (unlikely(verdict->awaits_probe)) {
		breakers_enforce(&work->packet, &work->clock, service, verdict, true);
		if (verdict->refused_counter)
			return false;
	}
	if (verdict->offered_row)
		shedding_count_admitted(work);
	return true;
}

// Applies the service's enforced limits, or those in a dry run. Neither group sees what the other
// has done.
static __always_inline void police_limits(const struct frame *frame, struct workspace *work,
					  enum direction direction,
					  const struct service_plan *service, bool is_dry_run)
{
	const struct limit_group *group = is_dry_run ? &service->dry : &service->enforced;

	if (defends(group, direction))
		defend_assess(frame, work, service, is_dry_run);

	// Read once, since an edit moves the group to and from the spare half of the table.
	__u32 first_index = work->first_limit_index = READ_ONCE(group->first);
	const struct limit_plan *first_limit = limit_at(first_index);

	if (unlikely(!first_limit))
		return;

	const struct limit_plan *refusing =
		defends(group, direction) ? cutoff_check(work, group, is_dry_run) : NULL;

	if (!refusing) {
		refusing = group_check(frame, work, first_limit, group_pending_bytes(group));
		if (refusing) {
			group_note_refusal(work, refusing);
			refusing = police_reconsider(frame, work, service, refusing,
						     is_inbound(direction) && !is_dry_run &&
							     !frame->is_of_request);
		}
	}
	if (!refusing && !is_dry_run && police_sheds(work, service))
		return;
	if (!refusing)
		refusing = group_commit(work, first_limit, group);
	if (refusing) {
		police_note_refusal(work, direction, refusing, is_dry_run);
		return;
	}
	if (!is_dry_run && !police_admits(work, service))
		return;
	if (defends(group, direction))
		defend_note_admission(frame, work, service, is_dry_run);
	if (is_inbound(direction) && !is_dry_run && settings.has_open_flows &&
	    !frame->is_of_request && packet_opens_connection(&work->packet) &&
	    (group->has_budget || (service->proof_uses & PROOF_FOR_RESERVE)))
		open_flows_note_syn(&work->packet);
}

static __always_inline __u32 first_counter_of(const struct service_plan *service)
{
	const struct limit_plan *limit = limit_at(service->enforced.first);

	return limit ? limit->refused_counter : 0;
}

// What comes before the proofs and the limits. Returns whether those are to be applied. It runs
// only for the packets that service_detour_traits() picks out.
static __always_inline bool police_preliminaries(const struct frame *frame, struct workspace *work,
						 const struct service_plan *service)
{
	const struct packet *packet = &work->packet;
	struct verdict *verdict = &work->verdict;
	// A SYN that is sent again has had its slot in the queue, and is not charged twice.
	enum repeat repeat = frame->hook == HOOK_TC && !frame->is_of_request && service->queues
				     ? queue_find_repeat(packet, &work->clock)
				     : REPEAT_NONE;

	if (service->imposes_bans && likely(!(packet->traits & TRAIT_ALLOWED)))
		police_imposed_bans(work, service);
	if (repeat == REPEAT_OF_HELD && !verdict->refused_counter)
		verdict->refused_counter = COUNTER_REPEATED;
	if (repeat != REPEAT_NONE || unlikely(packet->traits & TRAIT_ALLOWED))
		return false;
	if (unlikely(packet->traits & TRAIT_HIDES_HEADER))
		verdict_refuse(verdict, first_counter_of(service), 0);
	if (service->connlimit_hash && settings.connection_sets &&
	    (packet_opens_connection(packet) || frame->is_of_request))
		connections_tidy(frame, &work->clock);
	if (unlikely(service->breaker_counter) && is_under_agent(packet) &&
	    !verdict->refused_counter)
		breakers_consult(packet, &work->clock, service, verdict, false);
	return !verdict->refused_counter;
}

static __always_inline void police(const struct frame *frame, struct workspace *work,
				   enum direction direction, const struct service_plan *service)
{
	const struct verdict *verdict = &work->verdict;

	if (is_inbound(direction) && everywhere_police(work, service))
		return;
	if (manual_police(work, direction, service))
		return;
	if (settings.has_dns && !frame->is_of_request && service->ignores_udp &&
	    work->packet.transport == TRANSPORT_UDP)
		return;
	if ((!(work->packet.traits & service->detour_traits) ||
	     police_preliminaries(frame, work, service)) &&
	    police_proofs(frame, work, service)) {
		if (service->enforced.count)
			police_limits(frame, work, direction, service, false);
		else if (service->breaker_id && !police_sheds(work, service))
			police_admits(work, service);
		if (unlikely(service->dry.count) && settings.has_dry_limits &&
		    !verdict_drop_reason(verdict))
			police_limits(frame, work, direction, service, true);
	}
	if (unlikely(verdict->banning_limit) && settings.has_bans)
		bans_note_refusal(frame, work, direction, limit_at(verdict->banning_limit - 1));
}
