// What a group of limits with a shared inbound budget does around them, so that a flood from forged
// sources does not crowd out real clients.
#pragma once

#include "conntrack/open_flows.h"
#include "floods/challenge.h"
#include "floods/cutoff.h"

// A capture has no sockets to ask. There an admitted SYN leaves a second entry in the table, which
// only a segment that follows on from it can find.
static __always_inline __u64 socketless_handshake_hash(const struct rank *rank, __u32 sequence)
{
	return hash_mix(rank->hash + sequence);
}

// Any live host resets a stray challenge, so that alone makes nobody known. It leaves an entry of
// the least trust, for the SYN that a real client then sends again from the same port.
static __always_inline __u64 answered_challenge_hash(const struct workspace *work)
{
	return hash_mix(~work->rank.hash + work->packet.field[FIELD_SOURCE_PORT]);
}

// The kernel has it, so its source has finished a handshake.
static __always_inline bool is_of_open_connection(const struct frame *frame, struct workspace *work)
{
	const struct packet *packet = &work->packet;

	if (!env_has_sockets())
		return !(packet->tcp_bits & TCP_BIT_RST) &&
		       trust_of(&work->rank,
				socketless_handshake_hash(&work->rank, packet->sequence),
				&work->clock);

	return IN_HOOK(frame, open_flows_find, work, DIRECTION_IN, work->rank.is_dry_run) ==
	       FLOW_OPEN;
}

// Makes the source known if the packet is of an open connection, and returns whether it is.
static __always_inline int defend_seek_proof_frame(const struct frame *frame,
						   struct workspace *work)
{
	if (!settings.trust_sets || !work || !is_of_open_connection(frame, work))
		return false;
	trust_credit(&work->rank, work->rank.hash, CREDIT_PROOF, &work->clock);
	work->rank.is_known = true;
	return true;
}

FOR_EACH_HOOK(defend_seek_proof, (struct workspace * work), (work))

// Finds whether the packet's source is known, or has just become so.
static __always_inline void defend_assess(const struct frame *frame, struct workspace *work,
					  const struct service_plan *service, bool is_dry_run)
{
	const struct packet *packet = &work->packet;
	struct rank *rank = &work->rank;

	rank->findings = 0;
	rank->budget_findings = 0;
	rank->retry_entry = 0;
	rank->ranked[is_dry_run]++;
	rank->is_dry_run = is_dry_run;
	if (settings.has_translated)
		rank->is_translated = source_is_translated(packet, service);
	rank->hash = trust_hash(packet, rank_is_translated(rank));
	rank->trust = trust_find(rank, rank->hash);

	__u32 level = 0;

	if (rank->trust)
		level = trust_slot_is_known_now(rank->trust, &work->clock)
				? TRUST_KNOWN
				: trust_slot_level(rank->trust, &work->clock);
	if (unlikely(packet->traits & (TRAIT_NO_ADDRESSES | TRAIT_FROM_PROXY))) {
		rank->is_known = packet->traits & TRAIT_FROM_PROXY;
	} else if ((level & TRUST_KNOWN) ||
		   (frame->is_of_request && packet->transport == TRANSPORT_REQUEST)) {
		rank->is_known = true;
	} else if (frame->is_of_request || packet->transport != TRANSPORT_TCP) {
		return;
	} else if (packet_opens_connection(packet)) {
		rank->is_known = !is_dry_run && settings.challenges &&
				 trust_of(rank, answered_challenge_hash(work), &work->clock);
	} else if (!is_dry_run && challenge_is_answered_by(packet, &work->clock)) {
		count(COUNTER_PROVED, 1, 0);
		trust_credit(rank, answered_challenge_hash(work), CREDIT_SYN, &work->clock);
	} else if (level & TRUST_CONNECTING) {
		IN_HOOK(frame, defend_seek_proof, work);
	}
}

// For a packet that a budget has refused. Returns whether it is to be challenged.
static __always_inline bool defend_note_refusal(struct workspace *work,
						const struct limit_plan *limit)
{
	const struct packet *packet = &work->packet;

	if (unlikely(packet->traits & TRAIT_NO_ADDRESSES))
		return false;
	budget_note_refusal(work, limit);
	if (work->rank.is_known || !packet_opens_connection(packet))
		return false;
	if (likely(work->rank.is_flooded))
		return true;

	// Short of a flood, a challenge takes the place of no other answer.
	const struct refusal *refusal = row_at(&refusals, limit->refused_counter);

	return work->rank.is_contested && refusal && refusal->kind == REFUSE_DROP;
}

// For a packet that the group has admitted.
static __always_inline void defend_note_admission(const struct frame *frame, struct workspace *work,
						  const struct service_plan *service,
						  bool is_dry_run)
{
	const struct packet *packet = &work->packet;
	const struct rank *rank = &work->rank;

	if (unlikely(rank->tier_counter))
		budgets_note_admission(work);
	if (unlikely(packet->traits &
		     (TRAIT_NO_ADDRESSES | TRAIT_LATER_FRAGMENT | TRAIT_FROM_PROXY)))
		return;

	// Any segment can be forged, and TCP has a handshake by which to earn trust.
	bool is_calm = !rank->is_under_flood && packet->transport != TRANSPORT_TCP;

	// The budget that its query has yet to meet may be flooded.
	if (settings.ranks_names && !frame->is_of_request && service->protocol &&
	    queries_are_strained(&work->clock, is_dry_run))
		is_calm = false;
	trust_note_admission(rank,
			     (is_calm ? CREDIT_CALM : CREDIT_NONE) |
				     (packet_opens_connection(packet) ? CREDIT_SYN : CREDIT_NONE),
			     &work->clock);
	if (!env_has_sockets() && packet_opens_connection(packet))
		trust_credit(rank, socketless_handshake_hash(rank, packet->sequence + 1),
			     CREDIT_SYN, &work->clock);
}
