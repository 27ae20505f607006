// A packet at tc may be an initiator's, to a service of the direction in which it travels, or a
// responder's, of a service of the other direction. On loopback it can be both. Those are its two
// sides, which the stages after the first read in place of the packet.
#pragma once

#include "core/workspace.h"
#include "packet/classify.h"

// What an initiator's segment does to a call that has timed out.
enum cut { CUT_NONE, CUT_IS_DUE, CUT_IS_HEARD };

struct side {
	// Its fields run from the connection's initiator to its responder, whichever sent it.
	struct packet packet;
	// Refuses only the ACK that completes a handshake, or a next request.
	struct verdict verdict;
	struct clock clock;
	__u64 tag;
	__u8 direction; // of the service
	bool from_initiator;
	bool is_tracked;    // its port is; without that, only `is_observed` and `verdict` mean
			    // anything
	bool is_classified; // the packet has its traits, and the verdict its service
	bool is_observed;
	bool verified;
	bool has_socket;
	bool waits_in_vain; // its refused handshake will lapse before there is room for it
	__u8 cut;
	// The rest is for streams, and means something only where `protocol` is not 0.
	__u16 protocol;	 // as in struct service_plan
	bool is_passive; // nothing of it is held back, so it is read as far as it can be
	bool is_dns;
	bool was_queued;
	bool completes_handshake;
	bool ends_stream;
	__u32 first_sequence; // of the data that follows that handshake
	__u32 first_server_sequence;
	__u64 stream_key;
	struct connection opening; // here for want of room on the stack
	struct charge charge;	   // and so is this
};

struct sides {
	struct side initiators;
	struct side responders;
	bool is_icmp_error; // which stands as it is in `initiators`
};

// The hooks share theirs. One hook runs inside another only through bpf_clone_redirect(), which
// only the reset stage calls, and it reads no side afterwards. Userspace, which a hook can
// interrupt, has its own.
enum { SIDES_OF_HOOKS, SIDES_OF_USERSPACE, SIDES_COUNT };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SIDES_COUNT);
	__type(key, __u32);
	__type(value, struct sides);
} packet_sides SEC(".maps");

static __always_inline bool side_arrives(const struct side *side)
{
	return side->from_initiator == (side->direction == DIRECTION_IN);
}

// A SYN-ACK that arrives may be an initiator's, since Linux lets one end a handshake.
static __always_inline bool may_be_initiators(const struct packet *packet, enum direction direction)
{
	return (direction == DIRECTION_IN || packet_opens_connection(packet) ||
		!(packet->tcp_bits & TCP_BIT_SYN)) &&
	       (classify_port_row(direction, packet->transport,
				  packet->field[FIELD_DESTINATION_PORT]) &
		PORT_TRACKED);
}

static __always_inline bool may_be_responders(const struct packet *packet, enum direction direction)
{
	return !packet_opens_connection(packet) &&
	       (classify_port_row(!direction, packet->transport, packet->field[FIELD_SOURCE_PORT]) &
		PORT_TRACKED);
}

// `packet` travels in `direction`.
static __always_inline void side_start(struct side *side, const struct packet *packet,
				       const struct clock *clock, enum direction direction,
				       bool from_initiator, bool is_tracked)
{
	side->is_tracked = is_tracked;
	side->is_observed = false;
	side->protocol = 0;
	side->cut = CUT_NONE;
	side->verdict = (struct verdict){ 0 };
	if (!is_tracked)
		return;
	side->packet = *packet;
	side->clock = *clock;
	side->direction = (__u8)(from_initiator ? direction : !direction);
	side->from_initiator = from_initiator;
	side->is_classified = side->verified = side->has_socket = side->waits_in_vain = false;
	side->completes_handshake = side->ends_stream = false;
	side->packet.field[FIELD_SPARED] = 0;
	side->packet.traits &= (__u16) ~(TRAIT_SPARED | TRAIT_ALLOWED | TRAIT_FROM_PROXY);
	if (!from_initiator)
		packet_reverse(&side->packet);
}

// Spares conntrack the look-ups that decide() has just made.
static __always_inline void side_take_classification(struct side *side,
						     const struct workspace *work)
{
	if (work->packet.traits & TRAIT_SPARED)
		return;
	side->packet.traits = work->packet.traits;
	side->verdict.service = work->verdict.service;
	side->is_classified = true;
}

// `packet` travels in `direction`. Returns null if no later stage has a use for it.
static __always_inline struct sides *sides_start(__u32 owner, const struct packet *packet,
						 const struct clock *clock,
						 enum direction direction)
{
	bool is_icmp_error = unlikely(packet->builtin == SERVICE_ICMP_ERRORS) && settings.observes;
	bool has_ports = packet->transport <= (settings.observes ? TRANSPORT_UDP : TRANSPORT_TCP);
	bool is_initiators = has_ports && may_be_initiators(packet, direction);
	bool is_responders = has_ports && may_be_responders(packet, direction);
	struct sides *sides = is_icmp_error || is_initiators || is_responders
				      ? array_at(&packet_sides, owner)
				      : NULL;

	if (!sides)
		return NULL;
	sides->is_icmp_error = is_icmp_error;
	side_start(&sides->initiators, packet, clock, direction, true,
		   is_initiators || is_icmp_error);
	side_start(&sides->responders, packet, clock, direction, false, is_responders);
	return sides;
}
