// Hands a refused connection to a fallback server on this host, with its addresses and ports as
// they are: the refusal leaves a record, and tc gives the SYN to the fallback's listener.
//
// A packet can lose that listener on its way up, as every SYN does on a host that has NAT rules, or
// never have got it. It must then reach no other. divert_guard() keeps it from this host's, and
// divert_confine() from being routed to another host's.
//
// DNAT takes a packet from its listener too, and nothing says beforehand that it will. So a SYN is
// rejected instead if its port has lately answered from behind this host, or if it comes again
// and nothing has come of its first copy.
//
// An outbound connection is mirrored too. Each packet that leaves has its addresses swapped and
// arrives instead, so the fallback takes it for a connection from the dependency.
#pragma once

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include "answers/fallback_listeners.h"
#include "core/counters.h"
#include "core/frame.h"
#include "core/records.h"
#include "core/sockets.h"
#include "core/workspace.h"
#include "packet/classify.h"

// How long a record outlives its last packet: while the connection opens or closes, while no socket
// vouches for it, and once it is open. The shorter lives give way first.
#define DIVERT_BRIEF_NS (64 * NS_PER_SECOND)
#define DIVERT_UNPROVEN_NS (3600 * NS_PER_SECOND)
#define DIVERT_OPEN_NS (7ULL * 24 * 3600 * NS_PER_SECOND)
// One that has been silent for longer may have ended unseen.
#define DIVERT_SURELY_OPEN_NS (3600 * NS_PER_SECOND)

RECORD_TABLE(diversions);

// Ended by an index of 0.
const volatile struct bridge_port bridge_ports[MAX_INTERFACES];

static __always_inline bool is_for_bridge(struct __sk_buff *skb,
					  const volatile struct bridge_port *port)
{
	__u8 destination[ETH_ALEN], differences = 0;

	if (bpf_skb_load_bytes(skb, 0, destination, sizeof(destination)))
		return false;
	for (int i = 0; i < ETH_ALEN; i++)
		differences |= destination[i] ^ port->bridge_address[i];
	return !differences;
}

// Under br_netfilter no packet keeps its listener, and a frame that a bridge passes on goes to a
// machine that knows nothing of diversions. On other interfaces, a frame for another link address
// is for a device above, such as VRRP's.
static __always_inline bool divert_is_possible(struct __sk_buff *skb)
{
	for (__u32 i = 0; i < MAX_INTERFACES && bridge_ports[i].index; i++)
		if (bridge_ports[i].index == skb->ifindex)
			return !bridge_ports[i].is_filtered &&
			       (skb->pkt_type == PACKET_HOST ||
				is_for_bridge(skb, &bridge_ports[i]));
	return true;
}

// At the address that the connection was made to, or else on loopback. The agent's is only there.
static __always_inline struct bpf_sock *divert_find_listener(void *context, __u64 family,
							     struct endpoint local, __u16 port)
{
	const struct endpoint nobody = { 0 };

	local.port = port;

	struct bpf_sock *listener = sockets_find_tcp(context, family, &nobody, &local);

	if (listener)
		return listener;
	local.high = family == FAMILY_V4 ? 0x7f000001ULL << 32 : 0;
	local.low = family == FAMILY_V6;
	return sockets_find_tcp(context, family, &nobody, &local);
}

static __always_inline __u16 divert_port(const struct refusal *refusal, __u64 family,
					 const struct clock *clock)
{
	const struct agent_state *state =
		refusal->kind == REFUSE_BUSY ? agent_if_alive(clock) : NULL;

	return state ? state->busy_port[family & 1] : refusal->divert_port;
}

// Without its record, an open connection would break if it is mirrored, and else be counted as the
// service's if that is tracked. Only in those cases are both of its ends in sight.
static __always_inline bool divert_must_keep(const struct record *record, const struct clock *clock)
{
	return (record->diversion.mirrored || settings.has_conntrack) &&
	       record->lapses_ns > clock->coarse_ns + DIVERT_OPEN_NS - DIVERT_SURELY_OPEN_NS;
}

// Returns null if there is no room.
static __always_inline struct record *divert_record(__u64 tag, const struct diversion *diversion,
						    const struct clock *clock)
{
	struct record *record = records_place_for(&diversions, RECORD_SETS, tag, OWNER_NONE, clock);

	if (!record || (record->tag != tag && divert_must_keep(record, clock)))
		return NULL;
	*record = (struct record){ .tag = tag,
				   .lapses_ns = clock->coarse_ns + DIVERT_BRIEF_NS,
				   .diversion = *diversion };
	return record;
}

// The flow of a packet that leaves, once it has been turned back to arrive.
static __always_inline __u64 flow_of_mirrored(const struct packet *packet)
{
	struct packet mirrored = *packet;

	packet_swap_addresses(&mirrored);
	return flow_of(&mirrored, DIRECTION_IN);
}

static __always_inline __u64 endpoint_tag(struct endpoint local)
{
	return hash_mix(hash_mix(hash_mix(~settings.flow_salt ^ local.high) ^ local.low) ^
			local.port) |
	       1;
}

// Names the address and port at this host's end of a packet that travels in `direction`.
static __always_inline __u64 local_port_tag(const struct packet *packet, enum direction direction)
{
	return endpoint_tag(endpoint_of(packet, direction == DIRECTION_OUT));
}

// Names the listener that an arrival is diverted to.
static __always_inline __u64 fallback_tag(const struct packet *packet,
					  const struct diversion *diversion)
{
	struct endpoint local = endpoint_of(packet, false);

	local.port = diversion->port;
	return endpoint_tag(local);
}

// For a SYN-ACK that this host forwards.
VERIFIED_ONCE int divert_note_forwarded_port(const struct packet *packet, const struct clock *clock)
{
	if (!settings.has_diverts || !packet || !clock)
		return 0;

	__u64 tag = local_port_tag(packet, DIRECTION_OUT);
	struct record *record = records_find(&diversions, tag, clock);

	if (record)
		record_renew(record, DIVERT_BRIEF_NS, clock);
	else
		divert_record(tag, &(struct diversion){ 0 }, clock);
	return 0;
}

// Whether the packet is a SYN that has been given to the fallback before, to no effect. `state` is
// that of its socket.
static __always_inline bool divert_was_lost(const struct diversion *diversion,
					    const struct packet *packet, __u32 state)
{
	return diversion->was_steered && packet_opens_connection(packet) &&
	       diversion->initiator_sequence == packet->sequence &&
	       !socket_state_is_connection(state);
}

// For an inbound SYN: whether it would be lost on its way to a fallback. The record of its first
// copy stays, since that may yet be on its way.
static __always_inline bool
divert_is_in_vain(const struct frame *frame, const struct packet *packet, const struct clock *clock)
{
	const struct record *first =
		records_find(&diversions, flow_of(packet, DIRECTION_IN), clock);

	if (!first || !divert_was_lost(&first->diversion, packet,
				       sockets_state_of(frame->context, packet, DIRECTION_IN)))
		return records_find(&diversions, local_port_tag(packet, DIRECTION_IN), clock);
	// That copy was counted as answered.
	uncount(COUNTER_ANSWERED);
	return true;
}

// Returns false if nothing listens or can be reached, or there is no room for its records.
static __always_inline int divert_begin_frame(const struct frame *frame,
					      const struct workspace *work,
					      enum direction direction)
{
	const struct refusal *refusal = settings.has_diverts && work
						? row_at(&refusals, work->verdict.refused_counter)
						: NULL;

	if (!work || !refusal)
		return false;

	const struct packet *packet = &work->packet;
	const struct verdict *verdict = &work->verdict;
	const struct clock *clock = &work->clock;

	if (direction == DIRECTION_IN && divert_is_in_vain(frame, packet, clock))
		return false;

	__u16 port = divert_port(refusal, packet->field[FIELD_FAMILY], clock);
	// On loopback, what leaves arrives as it is.
	bool mirrored = frame->hook == HOOK_TC && direction == DIRECTION_OUT &&
			!skb_is_on_loopback(frame->context);
	struct bpf_sock *listener =
		port ? divert_find_listener(frame->context, packet->field[FIELD_FAMILY],
					    endpoint_of(packet, mirrored), port)
		     : NULL;

	if (!listener)
		return false;
	bpf_sk_release(listener);

	struct diversion diversion = {
		.initiator_sequence = packet->sequence,
		.retry_after_s = least_of(verdict->retry_after_s ? verdict->retry_after_s
								 : refusal->retry_after_s,
					  MAX_DIVERSION_RETRY_AFTER_S) &
				 MAX_DIVERSION_RETRY_AFTER_S,
		.status = refusal->status & ((1 << (32 - RETRY_AFTER_BITS)) - 1),
		.busy_body = refusal->busy_body,
		.is_rate = refusal->is_rate,
		.mirrored = mirrored,
	};
	struct record *callers = NULL;

	if (direction == DIRECTION_OUT) {
		callers = divert_record(flow_of(packet, DIRECTION_OUT), &diversion, clock);
		if (!callers)
			return false;
	}
	diversion.port = port;

	const struct record *fallbacks =
		divert_record(mirrored ? flow_of_mirrored(packet) : flow_of(packet, DIRECTION_IN),
			      &diversion, clock);

	// In a crowded set, the second record may have taken the first one's place.
	if (fallbacks && fallbacks != callers)
		return true;
	if (callers)
		callers->lapses_ns = 0;
	return false;
}

FOR_EACH_HOOK(divert_begin, (const struct workspace *work, enum direction direction),
	      (work, direction))

static __always_inline bool divert_knows(const struct packet *packet, enum direction direction,
					 const struct clock *clock)
{
	return settings.has_diverts && records_find(&diversions, flow_of(packet, direction), clock);
}

// A rule that diverts a connection must let the rest of it through, or the answer would never come.
static __always_inline bool divert_spares(const struct workspace *work, enum direction direction)
{
	const struct refusal *refusal = !packet_is_new_work(&work->packet)
						? row_at(&refusals, work->verdict.refused_counter)
						: NULL;

	return refusal && refusal->kind >= REFUSE_DIVERT &&
	       divert_knows(&work->packet, direction, &work->clock);
}

// A mirrored connection needs its records for as long as either side may send.
static __always_inline bool divert_is_closing(const struct diversion *diversion)
{
	const bool *has_ended = diversion->has_ended;

	return diversion->mirrored ? has_ended[DIRECTION_IN] && has_ended[DIRECTION_OUT]
				   : has_ended[DIRECTION_IN] || has_ended[DIRECTION_OUT];
}

// The record of the packet's connection. A SYN that reuses the ports ends it.
static __always_inline struct record *
divert_find(const struct packet *packet, enum direction direction, const struct clock *clock)
{
	struct record *record =
		packet->transport == TRANSPORT_TCP
			? records_find(&diversions, flow_of(packet, direction), clock)
			: NULL;

	if (record && packet_opens_connection(packet) &&
	    packet->sequence != record->diversion.initiator_sequence) {
		record->lapses_ns = 0;
		return NULL;
	}
	return record;
}

static __always_inline bool divert_is_inbound(const struct diversion *diversion)
{
	return diversion->port && !diversion->mirrored;
}

// A reset is not remembered, since the kernel may ignore it. After a true one, each packet draws
// another.
static __always_inline void divert_renew(struct record *record, __u8 tcp_bits,
					 enum direction direction, __u64 open_ns,
					 const struct clock *clock)
{
	bool *has_ended = record->diversion.has_ended;

	if (tcp_bits & TCP_BIT_SYN)
		has_ended[DIRECTION_IN] = has_ended[DIRECTION_OUT] = false;
	else if (tcp_bits & TCP_BIT_FIN)
		has_ended[direction & 1] = true;
	record_renew(record,
		     (tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST)) ||
				     divert_is_closing(&record->diversion)
			     ? DIVERT_BRIEF_NS
			     : open_ns,
		     clock);
}

// What comes from outside may be forged, so the `state` of its socket decides.
static __always_inline void divert_renew_on_arrival(struct record *record, __u8 tcp_bits,
						    __u32 state, const struct clock *clock)
{
	bool is_inbound = divert_is_inbound(&record->diversion);

	if (is_inbound && state == BPF_TCP_ESTABLISHED && record->diversion.has_ended[DIRECTION_IN])
		record->diversion.has_ended[DIRECTION_IN] = false;
	divert_renew(record, tcp_bits, DIRECTION_IN,
		     is_inbound && state != BPF_TCP_ESTABLISHED ? DIVERT_UNPROVEN_NS
								: DIVERT_OPEN_NS,
		     clock);
}

// Leaves the packet one hop, which is enough to be delivered and too few to be forwarded. Returns 0
// on success.
static __always_inline long divert_confine(struct __sk_buff *skb, const struct packet *packet)
{
	__u32 header = packet->network_offset;
	__u8 one = 1;

	if (packet->field[FIELD_FAMILY] == FAMILY_V6)
		return bpf_skb_store_bytes(skb, header + offsetof(struct ipv6hdr, hop_limit), &one,
					   sizeof(one), BPF_F_RECOMPUTE_CSUM);
	return bpf_l3_csum_replace(skb, header + offsetof(struct iphdr, check),
				   bpf_htons((__u16)(packet->hop_limit << 8)), bpf_htons(1 << 8),
				   sizeof(__u16)) ||
	       bpf_skb_store_bytes(skb, header + offsetof(struct iphdr, ttl), &one, sizeof(one), 0);
}

enum steering { STEERING_NONE, STEERING_DIVERTED, STEERING_FAILED };

VERIFIED_ONCE enum steering divert_steer_arrival(struct __sk_buff *skb, const struct packet *packet,
						 const struct clock *clock)
{
	struct record *record = settings.has_diverts && packet && clock
					? divert_find(packet, DIRECTION_IN, clock)
					: NULL;

	if (!record)
		return STEERING_NONE;

	const struct diversion *diversion = &record->diversion;
	__u32 state =
		diversion->port ? sockets_state_of(skb, packet, DIRECTION_IN) : SOCKET_STATE_NONE;

	divert_renew_on_arrival(record, packet->tcp_bits, state, clock);
	if (!diversion->port)
		return STEERING_DIVERTED;
	// After the SYN the kernel finds the connection itself, unless it answered with a cookie.
	if (!packet_opens_connection(packet) && socket_state_is_connection(state))
		return STEERING_DIVERTED;
	if (divert_was_lost(diversion, packet, state) || !divert_is_possible(skb) ||
	    divert_confine(skb, packet))
		return STEERING_FAILED;

	struct bpf_sock *listener = divert_find_listener(
		skb, packet->field[FIELD_FAMILY], endpoint_of(packet, false), diversion->port);

	if (!listener)
		return STEERING_FAILED;

	divert_remember_listener(fallback_tag(packet, diversion), listener);

	// Ports that are in TIME-WAIT must meet that state first, and are left to divert_guard().
	// Before Linux 6.6 the kernel refuses a listener with SO_REUSEPORT.
	long failed = state != BPF_TCP_TIME_WAIT && bpf_sk_assign(skb, listener, 0);

	bpf_sk_release(listener);
	record->diversion.was_steered = !diversion->mirrored && state != BPF_TCP_TIME_WAIT;
	return failed ? STEERING_FAILED : STEERING_DIVERTED;
}

static __always_inline bool ends_connection(const struct packet *packet)
{
	return packet->tcp_bits & (TCP_BIT_FIN | TCP_BIT_RST);
}

// For a packet that leaves. Of an inbound connection, only the end matters.
static __always_inline bool divert_follows(const struct packet *packet)
{
	return settings.has_diverts && (settings.has_outbound_diverts || ends_connection(packet));
}

// Returns whether the packet is to be mirrored.
VERIFIED_ONCE int divert_follow_departure(const struct packet *packet, const struct clock *clock)
{
	struct record *record = settings.has_diverts && packet && clock
					? divert_find(packet, DIRECTION_OUT, clock)
					: NULL;

	if (!record)
		return false;
	if (ends_connection(packet) || !divert_is_inbound(&record->diversion))
		divert_renew(record, packet->tcp_bits, DIRECTION_OUT, DIVERT_OPEN_NS, clock);
	return settings.has_outbound_diverts && record->diversion.mirrored;
}

// Swapping the addresses leaves every checksum as it was.
VERIFIED_ONCE int divert_mirror(struct __sk_buff *skb, const struct packet *packet)
{
	struct frame frame = { .context = skb, .hook = HOOK_TC };

	if (!settings.has_outbound_diverts || !packet ||
	    (packet->network_offset && frame_swap_link_addresses(&frame)))
		return TC_ACT_SHOT;
	if (packet->field[FIELD_FAMILY] == FAMILY_V4
		    ? frame_swap(&frame, packet->network_offset + offsetof(struct iphdr, saddr),
				 sizeof(__be32))
		    : frame_swap(&frame, packet->network_offset + offsetof(struct ipv6hdr, saddr),
				 sizeof(struct in6_addr)))
		return TC_ACT_SHOT;
	return (int)bpf_redirect(skb->ifindex, BPF_F_INGRESS);
}
