// Follows a TCP connection from its handshake to its end: a completed handshake is a proof for the
// limits that ban, uses a grant of those that lend them, and puts the connection in the counts of
// the `concurrent` ones.
#pragma once

#include "answers/divert.h"
#include "conntrack/forwarded.h"
#include "conntrack/open_flows.h"
#include "conntrack/sides.h"
#include "limits/bans.h"
#include "limits/grants.h"
#include "limits/queue.h"

// The kernel gives up on a handshake after 63 seconds.
#define HANDSHAKE_LIFETIME_NS (64 * NS_PER_SECOND)
// The last SYN-ACK that it sends again, which draws another ACK, leaves after this.
#define LAST_SYN_ACK_S 31

RECORD_TABLE(handshakes);

static __always_inline struct record *ct_find_handshake(const struct side *side)
{
	return records_find(&handshakes, side->tag, &side->clock);
}

static __always_inline void ct_forget_handshake(const struct side *side)
{
	struct record *record = ct_find_handshake(side);

	if (record)
		record->lapses_ns = 0;
}

// Counts the connection under one limit. Returns 0 unless it is one that counts this connection.
VERIFIED_ONCE __u32 ct_join_count(__u32 index, const struct packet *packet, bool may_refuse)
{
	const struct limit_plan *limit = settings.connection_sets ? limit_at(index) : NULL;

	if (!limit || !packet || limit->algorithm != ALGORITHM_CONCURRENT ||
	    (packet->traits & limit->exempt_traits & TRAIT_FROM_PROXY))
		return 0;
	limit = limit_for_key(limit, packet);
	if (!limit)
		return 0;

	__u32 place = conn_count_join(packet_tag(limit, features_of(limit), packet),
				      may_refuse ? limit->depth : CONN_COUNT_MASK);

	if (place == CONN_UNCOUNTED)
		count(COUNTER_UNTRACKED, 1, 0);
	return place;
}

// Returns the counter of a limit that has no room for the opening connection, or 0.
static __always_inline __u32 ct_join_counts(const struct packet *packet, struct connection *opening,
					    const struct service_plan *service, bool may_refuse)
{
	__u32 *counts = opening->counts;

	for (__u32 i = 0; i < 2 * settings.largest_group && i < limit_count_of(service); i++) {
		__u32 place = ct_join_count(service->enforced.first + i, packet,
					    may_refuse && i < service->enforced.count);

		if (place == CONN_REFUSED) {
			const struct limit_plan *limit = limit_at(service->enforced.first + i);

			connection_leave_counts(opening);
			return limit ? limit->refused_counter : 0;
		}
		for (int older = MAX_CONNLIMITS - 1; place && older >= 0; older--)
			counts[older] = older ? counts[older - 1] : place;
	}
	return 0;
}

static __always_inline void ct_describe_opening(struct __sk_buff *skb, struct side *side,
						const struct service_plan *service)
{
	const struct packet *packet = &side->packet;
	bool inbound = side->direction == DIRECTION_IN;

	side->opening = (struct connection){
		.connlimit_hash = service->connlimit_hash,
		.seen_s = side->clock.coarse_s,
		.service_id = service->id,
		.family = (__u8)packet->field[FIELD_FAMILY],
		.direction = side->direction,
		.has_socket = side->has_socket,
		.verified = side->verified,
	};
	side->opening.local = endpoint_of(packet, !inbound);
	side->opening.remote = endpoint_of(packet, inbound);
	connection_look_up(skb, &side->opening);
}

// Returns the connection's index. Only one whose handshake is just completing may be refused.
VERIFIED_ONCE __u32 ct_open(struct __sk_buff *skb, struct side *side,
			    const struct service_plan *service, bool may_refuse)
{
	if (!settings.connection_sets || !side || !service || !service->connlimit_hash)
		return NO_CONNECTION;

	ct_describe_opening(skb, side, service);
	side->has_socket = side->opening.has_socket;
	if (!(side->packet.traits & TRAIT_ALLOWED))
		side->verdict.refused_counter =
			ct_join_counts(&side->packet, &side->opening, service, may_refuse);
	return side->verdict.refused_counter ? NO_CONNECTION
					     : connections_add(side->tag, &side->opening);
}

static __always_inline bool service_lends(const struct service_plan *service)
{
	return settings.proof_uses & service->proof_uses & PROOF_FOR_GRANTS;
}

// The limits charge a SYN each time that it is sent, unless it has had a slot in a queue.
static __always_inline bool ct_is_free_repeat(const struct side *side,
					      const struct service_plan *service)
{
	const struct record *record =
		settings.has_queues && service->queues
			? records_find(&queued_syns, queued_syn_tag(&side->packet), &side->clock)
			: NULL;

	return record && record->queued_syn.retransmissions - 1 < MAX_FREE_RETRANSMISSIONS;
}

// For a SYN that has been admitted. Returns whether its handshake now holds grants. One that reuses
// the ports of a connection in the table holds none, since it would complete unseen.
VERIFIED_ONCE int ct_add_grants(struct side *side, const struct service_plan *service,
				struct handshake *handshake)
{
	if (!side || !service || !handshake || !service_lends(service) ||
	    (side->packet.traits & TRAIT_ALLOWED) ||
	    (settings.connection_sets && connections_search(side->tag, side->tag) != NO_CONNECTION))
		return false;
	if (ct_is_free_repeat(side, service)) {
		// Its first copy's record is gone, so its grant is as old as it could be.
		if (!handshake->granted_s)
			handshake->granted_s =
				side->clock.coarse_s - (__u32)(QUEUED_SYN_GRACE_NS / NS_PER_SECOND);
		return true;
	}
	handshake->granted_s = side->clock.coarse_s;
	for (__u32 i = 0; i < settings.largest_group && i < service->enforced.count; i++) {
		const struct limit_plan *limit = limit_at(service->enforced.first + i);
		__u64 tag = grants_tag(limit, &side->packet);

		if (tag)
			grants_add(tag,
				   grants_worth_keeping(limit, &side->packet, &side->clock,
							&side->charge),
				   &side->clock);
	}
	return true;
}

// Returns the counter of a limit that has lent the handshake's grant to another and has no room for
// it, or 0. The ACK will then come again, so no other limit's grant is used meanwhile.
VERIFIED_ONCE __u32 ct_use_grants(struct side *side, const struct service_plan *service,
				  struct handshake *handshake)
{
	if (!side || !service || !handshake || !handshake->holds_grants || !service_lends(service))
		return 0;

	const struct packet *packet = &side->packet;
	struct clock *clock = &side->clock;

	for (__u32 i = 0; i < settings.largest_group && i < service->enforced.count; i++) {
		const struct limit_plan *limit = limit_at(service->enforced.first + i);
		__u32 wait_s =
			grants_wait_s(limit, packet, handshake->granted_s, clock, &side->charge);

		if (!limit || !wait_s)
			continue;
		side->waits_in_vain =
			clock->coarse_s + wait_s > handshake->granted_s + LAST_SYN_ACK_S;
		return limit->refused_counter;
	}
	for (__u32 i = 0; i < settings.largest_group && i < service->enforced.count; i++) {
		const struct limit_plan *limit = limit_at(service->enforced.first + i);

		if (limit && !grants_use(limit, packet, handshake->granted_s, clock, &side->charge))
			return limit->refused_counter;
	}
	handshake->holds_grants = false;
	return 0;
}

static __always_inline void ct_note_syn(struct side *side, const struct service_plan *service)
{
	const struct packet *packet = &side->packet;
	struct record *record = ct_find_handshake(side);

	if (!side->from_initiator) {
		// A stream must start where the server says, and no SYN of one has data.
		if (record &&
		    packet->acknowledgement - record->handshake.initiator_sequence - 1 <
			    (side->protocol && !side->is_passive ? 1 : MAX_DATAGRAM_BYTES)) {
			record->handshake.expected_ack = packet->sequence + 1;
			record->handshake.answered = true;
			// Under Fast Open the server is at work already.
			if (packet->acknowledgement - record->handshake.initiator_sequence > 1)
				ct_use_grants(side, service, &record->handshake);
		}
		return;
	}

	bool is_repeat = record && record->handshake.initiator_sequence == packet->sequence;

	if (!is_repeat)
		record = records_take(&handshakes, side->tag, OWNER_NONE, 0, &side->clock);
	if (!record)
		return;
	record->lapses_ns = side->clock.coarse_ns + HANDSHAKE_LIFETIME_NS;
	record->handshake.initiator_sequence = packet->sequence;
	record->handshake.holds_grants =
		service_lends(service) && ct_add_grants(side, service, &record->handshake);
	// A source that is let in by a challenge has not itself used up its allowance.
	if (is_repeat || !service->imposes_bans || !settings.has_bans ||
	    (packet->traits & TRAIT_ALLOWED) ||
	    (settings.proof_uses && service->proof_uses && challenged_got_in(packet, &side->clock)))
		return;
	for (__u32 i = 0; i < MAX_PACKET_LIMITS && i < limit_count_of(service); i++) {
		const struct limit_plan *limit = limit_at(service->enforced.first + i);

		if (limit && limit->ban.after && bans_note_grant(limit, packet, &side->clock))
			record->handshake.unproven_limits |= (__u16)(1U << i);
	}
}

// A capture may hold only one direction.
static __always_inline bool handshake_is_completed_by(const struct handshake *handshake,
						      const struct packet *packet)
{
	return handshake->answered
		       ? packet->acknowledgement - handshake->expected_ack < MAX_GREETING_BYTES
		       : env_is_recording();
}

// `places` has a bit for each of the service's enforced limits that awaits the proof.
VERIFIED_ONCE int ct_prove_to_bans(const struct side *side, const struct service_plan *service,
				   __u64 places)
{
	for (__u32 i = 0; side && service && i < MAX_PACKET_LIMITS; i++)
		if (opaque(places) >> i & 1)
			bans_note_handshake(limit_at(service->enforced.first + i), &side->packet,
					    &side->clock);
	return 0;
}

static __always_inline void ct_prove(const struct side *side, const struct service_plan *service,
				     struct handshake *handshake)
{
	__u16 unproven_limits = handshake->unproven_limits;

	handshake->unproven_limits = 0;
	if (settings.has_bans && unproven_limits)
		ct_prove_to_bans(side, service, unproven_limits);
}

enum beginning { BEGINNING_NONE, BEGINNING_BY_HANDSHAKE, BEGINNING_BY_ADOPTION };

// For a packet whose socket is in `state`.
static __always_inline enum beginning ct_beginning_in(struct __sk_buff *skb,
						      const struct side *side, __u32 state)
{
	const struct packet *packet = &side->packet;

	if (state == BPF_TCP_NEW_SYN_RECV)
		return side->from_initiator ? BEGINNING_BY_HANDSHAKE : BEGINNING_NONE;
	// A connection older than weir or than its limit. A forwarded one must show data, since a
	// handshake that was refused at its last ACK looks open too.
	if (!socket_state_is_connection(state) && !side->from_initiator && packet->payload_bytes &&
	    is_forwarded_inbound(packet, side->direction, &side->clock))
		return BEGINNING_BY_ADOPTION;
	return sockets_has_role(skb, packet, side->direction, state) ? BEGINNING_BY_ADOPTION
								     : BEGINNING_NONE;
}

// For a packet of no known connection, whose handshake weir has not seen complete. `handshake` is
// null unless it saw one begin.
VERIFIED_ONCE enum beginning ct_ask_kernel(struct __sk_buff *skb, const struct side *side,
					   const struct handshake *handshake)
{
	if (!settings.follows_handshakes || !side)
		return BEGINNING_NONE;

	const struct packet *packet = &side->packet;
	__u32 state = sockets_state_of(skb, packet, side->direction);

	// Where the SYN-ACK left by another interface, or the record was crowded out, the most that
	// can be known is that the kernel is waiting for an ACK.
	if (state == BPF_TCP_NEW_SYN_RECV && handshake)
		return handshake->answered ? BEGINNING_NONE : BEGINNING_BY_HANDSHAKE;

	enum beginning beginning = ct_beginning_in(skb, side, state);

	return beginning != BEGINNING_NONE && divert_knows(packet, side->direction, &side->clock)
		       ? BEGINNING_NONE
		       : beginning;
}

// For an ACK that is not the one that weir expects. A grant that goes unused is lent again, so it
// is kept only where weir saw the SYN-ACK and the kernel shows that no connection has come of it.
// A listener alone shows nothing, since Docker keeps one on each port that it forwards.
VERIFIED_ONCE int ct_may_have_completed(struct __sk_buff *skb, const struct side *side,
					bool is_answered)
{
	if (!(settings.proof_uses & PROOF_FOR_GRANTS) || !side)
		return false;
	if (!is_answered)
		return true;

	__u32 state = sockets_state_of(skb, &side->packet, side->direction);

	return socket_state_is_connection(state) && state != BPF_TCP_NEW_SYN_RECV;
}

// For a packet of no known connection.
static __always_inline enum beginning ct_find_beginning(struct __sk_buff *skb, struct side *side,
							const struct service_plan *service)
{
	if ((side->packet.tcp_bits & (TCP_BIT_ACK | TCP_BIT_RST)) != TCP_BIT_ACK)
		return BEGINNING_NONE;

	struct record *record = side->from_initiator ? ct_find_handshake(side) : NULL;

	if (!record)
		return service->connlimit_hash ? ct_ask_kernel(skb, side, NULL) : BEGINNING_NONE;

	bool is_completed = handshake_is_completed_by(&record->handshake, &side->packet);

	if (record->handshake.holds_grants &&
	    (is_completed || ct_may_have_completed(skb, side, record->handshake.answered)))
		side->verdict.refused_counter = ct_use_grants(side, service, &record->handshake);
	if (side->verdict.refused_counter)
		return BEGINNING_NONE;
	if (!is_completed)
		return ct_ask_kernel(skb, side, &record->handshake);
	side->verified = record->handshake.answered;
	side->completes_handshake = true;
	side->first_sequence = record->handshake.initiator_sequence + 1;
	side->first_server_sequence =
		side->verified ? record->handshake.expected_ack : side->packet.acknowledgement;
	ct_prove(side, service, &record->handshake);
	return BEGINNING_BY_HANDSHAKE;
}

// Returns the connection that the packet opens, if it does.
static __always_inline __u32 ct_note_stranger(struct __sk_buff *skb, struct side *side,
					      const struct service_plan *service)
{
	enum beginning beginning = ct_find_beginning(skb, side, service);

	if (beginning == BEGINNING_NONE)
		return NO_CONNECTION;

	__u32 index = ct_open(skb, side, service, beginning == BEGINNING_BY_HANDSHAKE);

	// After a refusal the record stays, so that the initiator's next packet is refused too.
	if (beginning == BEGINNING_BY_ADOPTION || side->verdict.refused_counter)
		return index;
	ct_forget_handshake(side);
	if (!side->verified && side->has_socket && index != NO_CONNECTION)
		connections_queue_check(skb, index);
	return index;
}

// For a FIN or a reset.
VERIFIED_ONCE int ct_note_end(struct __sk_buff *skb, const struct side *side, __u32 index)
{
	struct connection *connection = settings.connection_sets ? connection_at(index) : NULL;

	if (!side || !connection)
		return 0;
	// A handshake that reused a connection still in the table is left over, and would let the
	// ACK of this FIN open it again.
	ct_forget_handshake(side);
	// Under SYN cookies it had no socket yet when it opened.
	if (!connection->has_socket)
		connection_look_up(skb, connection);
	if (connection->has_socket && side_arrives(side)) {
		connections_queue_check(skb, index);
	} else if (!side_arrives(side) || !side->from_initiator || !connection->verified ||
		   (side->packet.tcp_bits & TCP_BIT_RST)) {
		// Or data that is still on its way out would have it adopted.
		if (!connection->has_socket)
			open_flows_has_forwarded(&side->packet, side->direction, &side->clock,
						 true);
		connections_close(index, side->tag);
	}
	return 0;
}

// A server that turns a SYN down has heard it out, so its grant is not lent again.
static __always_inline void ct_note_rejection(struct side *side, const struct service_plan *service)
{
	struct record *record = service_lends(service) ? ct_find_handshake(side) : NULL;

	if (record && !record->handshake.answered &&
	    side->packet.acknowledgement == record->handshake.initiator_sequence + 1)
		ct_use_grants(side, service, &record->handshake);
}

// Finds the packet's connection, and counts it afresh if it was counted under other limits.
static __always_inline __u32 ct_find(struct __sk_buff *skb, struct side *side,
				     const struct service_plan *service)
{
	__u32 index =
		settings.connection_sets ? connections_search(side->tag, side->tag) : NO_CONNECTION;
	const struct connection *connection = connection_at(index);

	if (!connection || connection->connlimit_hash == service->connlimit_hash)
		return index;
	side->has_socket = connection->has_socket;
	side->verified = connection->verified;
	connections_close(index, side->tag);
	return ct_open(skb, side, service, false);
}

static __always_inline void ct_follow(struct __sk_buff *skb, struct side *side,
				      const struct service_plan *service)
{
	if (side->from_initiator ? packet_opens_connection(&side->packet)
				 : side->packet.tcp_bits & TCP_BIT_SYN) {
		ct_note_syn(side, service);
		return;
	}
	if (!side->from_initiator && (side->packet.tcp_bits & TCP_BIT_RST))
		ct_note_rejection(side, service);

	__u32 index = ct_find(skb, side, service);

	if (index == NO_CONNECTION)
		index = ct_note_stranger(skb, side, service);

	struct connection *connection = connection_at(index);

	if (connection && !connection->has_socket) {
		connection->seen_s = side->clock.coarse_s;
		forwarded_note(skb, side, index, side->tag);
	}
	if (connection && (side->packet.tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)))
		ct_note_end(skb, side, index);
}
