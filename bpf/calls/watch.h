// Follows connections and calls at tc, in both directions, for the services that need it.
//
// Here a packet's fields always run from the connection's initiator to its responder, whichever
// of them sent it.
#pragma once

#include "calls/connections.h"
#include "calls/observe_tcp.h"
#include "calls/observe_udp.h"
#include "limits/bans.h"

// The kernel gives up on a handshake after 63 seconds.
#define HANDSHAKE_LIFETIME_NS (64 * NS_PER_SECOND)

RECORD_TABLE(handshakes);

struct watched {
	__u64 tag;
	// Refuses only the ACK that completes a handshake, or a next request.
	struct verdict verdict;
	__u32 direction; // of the service
	bool from_initiator;
	bool verified;
	bool has_socket;
};

static __always_inline bool watched_arrives(const struct watched *watched)
{
	return watched->from_initiator == (watched->direction == DIRECTION_IN);
}

// Takes a seat under one limit. Returns 0 unless it is one that counts this connection.
VERIFIED_ONCE __u32 watch_take_seat(__u32 index, const struct packet *packet, bool may_refuse)
{
	const struct limit_plan *limit = array_at(&limits, index);

	if (!limit || !packet || limit->algorithm != ALGORITHM_CONCURRENT ||
	    (packet->traits & limit->exempt_traits & TRAIT_FROM_PROXY))
		return 0;
	limit = limit_for_key(limit, packet);
	if (!limit)
		return 0;

	__u32 seat =
		seats_take(table_tag(limit, packet), may_refuse ? limit->depth : SEAT_COUNT_MASK);

	if (seat == SEAT_UNCOUNTED)
		count(COUNTER_UNTRACKED, 1, 0);
	return seat;
}

// Returns the counter of a limit that has no seat left, or 0.
static __always_inline __u32 watch_take_seats(const struct packet *packet,
					      const struct service_plan *service,
					      struct connection *connection, bool may_refuse)
{
	for (__u32 i = 0;
	     i < 2 * settings.largest_group && i < service->enforced.count + service->dry.count;
	     i++) {
		__u32 seat = watch_take_seat(service->enforced.first + i, packet,
					     may_refuse && i < service->enforced.count);
		const struct limit_plan *limit = array_at(&limits, service->enforced.first + i);

		if (seat == SEAT_REFUSED) {
			connection_give_back_seats(connection);
			return limit ? limit->refused_counter : 0;
		}
		for (int older = MAX_SEATS - 1; seat && older >= 0; older--)
			connection->seats[older] = older ? connection->seats[older - 1] : seat;
	}
	return 0;
}

// Only a connection whose handshake is just completing may be refused.
VERIFIED_ONCE __u32 watch_open(struct __sk_buff *skb, const struct packet *packet,
			       const struct service_plan *service, struct watched *watched,
			       bool may_refuse)
{
	if (!settings.connection_sets || !packet || !service || !watched || !service->seating)
		return NO_CONNECTION;

	bool inbound = watched->direction == DIRECTION_IN;
	struct connection connection = {
		.local = endpoint_of(packet, !inbound),
		.remote = endpoint_of(packet, inbound),
		.seating = service->seating,
		.seen_s = clock_seconds(),
		.service_id = service->id,
		.family = (__u8)packet->field[FIELD_FAMILY],
		.direction = (__u8)watched->direction,
		.has_socket = watched->has_socket,
		.verified = watched->verified,
	};

	connection_look_up(skb, &connection);
	watched->has_socket = connection.has_socket;
	if (!(packet->traits & TRAIT_ALLOWED))
		watched->verdict.refused_counter =
			watch_take_seats(packet, service, &connection, may_refuse);
	return watched->verdict.refused_counter ? NO_CONNECTION
						: connections_add(watched->tag, &connection);
}

VERIFIED_ONCE int watch_syn(const struct packet *packet, const struct service_plan *service,
			    const struct watched *watched)
{
	if (!packet || !service || !watched)
		return 0;

	struct record *record = records_find(&handshakes, watched->tag);

	if (!watched->from_initiator) {
		if (record && packet->acknowledgement - record->handshake.initiator_sequence - 1 <
				      MAX_DATAGRAM_BYTES) {
			record->handshake.expected_ack = packet->sequence + 1;
			record->handshake.answered = true;
		}
		return 0;
	}
	if (record && record->handshake.initiator_sequence == packet->sequence)
		return 0;
	record = records_take(&handshakes, watched->tag, HANDSHAKE_LIFETIME_NS);
	if (!record)
		return 0;
	record->handshake.initiator_sequence = packet->sequence;
	for (__u32 i = 0; settings.has_bans && !(packet->traits & TRAIT_ALLOWED) &&
			  i < MAX_PACKET_LIMITS && i < service->enforced.count + service->dry.count;
	     i++)
		record->handshake.unproven_limits |=
			(__u16)((bans_note_grant(array_at(&limits, service->enforced.first + i),
						 packet) &
				 1)
				<< i);
	return 0;
}

// A capture may hold only one direction.
static __always_inline bool watch_completes(const struct packet *packet,
					    const struct handshake *handshake)
{
	return handshake->answered
		       ? packet->acknowledgement - handshake->expected_ack < MAX_GREETING_BYTES
		       : settings.simulated;
}

static __always_inline void watch_prove(const struct packet *packet,
					const struct service_plan *service,
					struct handshake *handshake)
{
	__u16 unproven_limits = handshake->unproven_limits;

	handshake->unproven_limits = 0;
	for (__u32 i = 0; settings.has_bans && i < MAX_PACKET_LIMITS; i++)
		if (unproven_limits >> i & 1)
			bans_note_handshake(array_at(&limits, service->enforced.first + i), packet);
}

enum beginning { BEGINNING_NONE, BEGINNING_BY_HANDSHAKE, BEGINNING_BY_ADOPTION };

// For a packet of no known connection.
VERIFIED_ONCE enum beginning watch_find_beginning(struct __sk_buff *skb,
						  const struct packet *packet,
						  const struct service_plan *service,
						  struct watched *watched)
{
	if (!packet || !service || !watched ||
	    (packet->tcp_bits & (TCP_BIT_ACK | TCP_BIT_RST)) != TCP_BIT_ACK)
		return BEGINNING_NONE;

	struct record *record =
		watched->from_initiator ? records_find(&handshakes, watched->tag) : NULL;

	if (record && watch_completes(packet, &record->handshake)) {
		watched->verified = record->handshake.answered;
		watch_prove(packet, service, &record->handshake);
		return BEGINNING_BY_HANDSHAKE;
	}
	if (!record && !service->seating)
		return BEGINNING_NONE;

	__u32 state = sockets_state_of(skb, packet, watched->direction);

	// Where the SYN-ACK left by another interface, or the record was crowded out, the most that
	// can be known is that the kernel is waiting for an ACK.
	if (state == BPF_TCP_NEW_SYN_RECV && record)
		return record->handshake.answered ? BEGINNING_NONE : BEGINNING_BY_HANDSHAKE;
	if (divert_knows(packet, watched->direction))
		return BEGINNING_NONE;
	if (state == BPF_TCP_NEW_SYN_RECV)
		return watched->from_initiator ? BEGINNING_BY_HANDSHAKE : BEGINNING_NONE;
	// A connection older than weir or than its limit.
	return sockets_has_role(skb, packet, watched->direction, state) ? BEGINNING_BY_ADOPTION
									: BEGINNING_NONE;
}

// Returns the connection that the packet opens, if it does.
static __always_inline __u32 watch_stranger(struct __sk_buff *skb, const struct packet *packet,
					    const struct service_plan *service,
					    struct watched *watched)
{
	enum beginning beginning = watch_find_beginning(skb, packet, service, watched);

	if (beginning == BEGINNING_NONE)
		return NO_CONNECTION;

	__u32 index =
		watch_open(skb, packet, service, watched, beginning == BEGINNING_BY_HANDSHAKE);

	// After a refusal the record stays, so that the initiator's next packet is refused too.
	if (beginning == BEGINNING_BY_ADOPTION || watched->verdict.refused_counter)
		return index;

	struct record *record = records_find(&handshakes, watched->tag);

	if (record)
		record->lapses_ns = 0;
	if (!watched->verified && watched->has_socket && index != NO_CONNECTION)
		connections_doubt(skb, index);
	return index;
}

VERIFIED_ONCE int watch_connection(struct __sk_buff *skb, const struct packet *packet,
				   const struct watched *watched, __u32 index)
{
	struct connection *connection = array_at(&connections, index);

	if (!packet || !watched || !connection)
		return 0;
	if (!connection->has_socket)
		connection->seen_s = clock_seconds();
	if (!(packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)))
		return 0;

	// A handshake that reused a connection still in the table is left over, and would let the
	// ACK of this FIN open it again.
	struct record *handshake = records_find(&handshakes, watched->tag);

	if (handshake)
		handshake->lapses_ns = 0;
	// Under SYN cookies it had no socket yet when it opened.
	if (!connection->has_socket)
		connection_look_up(skb, connection);
	if (connection->has_socket && watched_arrives(watched))
		connections_doubt(skb, index);
	else if (!watched_arrives(watched) || !watched->from_initiator || !connection->verified ||
		 (packet->tcp_bits & TCP_BIT_RST))
		connections_close(index, watched->tag);
	return 0;
}

// Finds the packet's connection, unless it was seated under other limits than today's.
static __always_inline __u32 watch_find(struct __sk_buff *skb, const struct packet *packet,
					const struct service_plan *service, struct watched *watched)
{
	__u32 index = settings.connection_sets ? connections_search(watched->tag, watched->tag)
					       : NO_CONNECTION;
	const struct connection *connection = array_at(&connections, index);

	if (!connection || connection->seating == service->seating)
		return index;
	watched->has_socket = connection->has_socket;
	watched->verified = connection->verified;
	connections_close(index, watched->tag);
	return watch_open(skb, packet, service, watched, false);
}

static __always_inline int watch_handshakes(struct __sk_buff *skb, const struct packet *packet,
					    const struct service_plan *service,
					    struct watched *watched)
{
	if (watched->from_initiator ? packet_opens_connection(packet)
				    : packet->tcp_bits & TCP_BIT_SYN)
		return watch_syn(packet, service, watched);

	__u32 index = watch_find(skb, packet, service, watched);

	if (index == NO_CONNECTION)
		index = watch_stranger(skb, packet, service, watched);
	return watch_connection(skb, packet, watched, index);
}

static __always_inline void watch_calls(struct __sk_buff *skb, struct packet *packet,
					const struct service_plan *service, struct watched *watched)
{
	if (packet->transport == TRANSPORT_UDP && watched->from_initiator)
		observe_datagram(skb, packet, service, watched->tag);
	else if (packet->transport == TRANSPORT_UDP)
		observe_reply(skb, packet, watched->tag);
	else if (!watched->from_initiator)
		observe_responder(skb, packet, watched->tag);
	else
		observe_initiator(skb, packet, service, watched->tag, &watched->verdict);
}

VERIFIED_ONCE int watch_side(struct __sk_buff *skb, struct packet *packet, struct watched *watched)
{
	if (!settings.watches || !packet || !watched)
		return 0;

	enum direction direction = watched->direction & 1;

	watched->verdict.service = classify_service(packet, direction);

	const struct service_plan *service = array_at(&services, watched->verdict.service);
	enum listing listing = classify_listing(packet, direction);

	if (!service || !service->watched)
		return 0;
	watched->tag = service_flow_of(packet, direction);
	packet->traits &= (__u16) ~(TRAIT_ALLOWED | TRAIT_FROM_PROXY);
	if (listing == LISTING_ALLOW)
		packet->traits |= TRAIT_ALLOWED;
	if (listing == LISTING_PROXY)
		packet->traits |= TRAIT_FROM_PROXY;
	if (settings.follows_handshakes && service->follows_handshakes &&
	    packet->transport == TRANSPORT_TCP)
		watch_handshakes(skb, packet, service, watched);
	// What ends a call is noted even while the agent stalls, or it would find that timed out.
	if (settings.observes && service->gate_id && !watched->verdict.refused_counter &&
	    (!watched->from_initiator || (packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST)) ||
	     agent_if_alive()))
		watch_calls(skb, packet, service, watched);
	if (watched->verdict.dry_refused_counter)
		count_packet(watched->verdict.dry_refused_counter, packet);
	return 0;
}

// The packet was counted as passed when it was decided.
static __always_inline void watch_recount(const struct packet *packet,
					  const struct verdict *verdict)
{
	const struct service_plan *service = array_at(&services, verdict->service);
	struct counter *passed = service ? array_at(&counters, service->passed_counter) : NULL;

	if (passed) {
		passed->packets -= packet->segments;
		passed->bytes -= packet->bytes;
	}
	count_packet(verdict->refused_counter, packet);
}

// `packet` travels in `direction`. Sets `verdict` only if it is refused after all.
static __always_inline int watch(struct __sk_buff *skb, struct packet *packet,
				 enum direction direction, struct verdict *verdict)
{
	if (!settings.watches)
		return 0;
	if (settings.observes && packet->builtin == SERVICE_ICMP_ERRORS)
		return observe_icmp_error(skb, packet, direction);
	if (packet->transport > (settings.observes ? TRANSPORT_UDP : TRANSPORT_TCP))
		return 0;

	// A SYN-ACK that arrives may be an initiator's, since Linux lets one end a handshake.
	bool may_be_initiators = direction == DIRECTION_IN || packet_opens_connection(packet) ||
				 !(packet->tcp_bits & TCP_BIT_SYN);
	struct watched watched = { .direction = direction, .from_initiator = true };

	packet->field[FIELD_SPARED] = 0;
	packet->traits &= (__u16)~TRAIT_SPARED;
	if (may_be_initiators && (classify_port_row(direction & 1, packet->transport,
						    packet->field[FIELD_DESTINATION_PORT]) &
				  PORT_WATCHED))
		watch_side(skb, packet, &watched);
	if (watched.verdict.refused_counter) {
		*verdict = watched.verdict;
		watch_recount(packet, verdict);
	} else if (!packet_opens_connection(packet) &&
		   (classify_port_row(!direction, packet->transport,
				      packet->field[FIELD_SOURCE_PORT]) &
		    PORT_WATCHED)) {
		watched = (struct watched){ .direction = !direction };
		packet_reverse(packet);
		watch_side(skb, packet, &watched);
		packet_reverse(packet);
	}
	return 0;
}
