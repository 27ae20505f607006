// Has the agent hold a packet until its slot in a queue. The packet goes to the agent's tap with a
// ticket, and comes back through it to where it left off. Without an agent it goes on at once, so
// the limit polices.
#pragma once

#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include "core/records.h"
#include "core/sockets.h"
#include "core/workspace.h"
#include "packet/parse.h"

#define QUEUED_SYN_GRACE_NS (8 * NS_PER_SECOND)
#define MAX_FREE_RETRANSMISSIONS 3
#define LOOPBACK_BROADCAST 0x7fffffff

ARRAY(tickets, struct ticket, 0);
RECORD_TABLE(queued_syns);

// The tap of the agent's delay queue, pinned under this name. The kernel empties it the moment that
// the tap goes, as it does with the agent.
struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} delay_tap SEC(".maps");

static __always_inline __u64 queued_syn_tag(const struct packet *packet)
{
	return hash_mix(flow_of(packet, DIRECTION_IN) ^
			(packet->sequence - !packet_opens_connection(packet)));
}

enum repeat { REPEAT_NONE, REPEAT_OF_HELD, REPEAT_OF_RELEASED };

// A retransmitted SYN takes no second slot.
VERIFIED_ONCE enum repeat queue_find_repeat(const struct packet *packet, struct clock *clock)
{
	if (!settings.has_queues || !packet || !clock || packet->transport != TRANSPORT_TCP)
		return REPEAT_NONE;

	struct record *record = records_find(&queued_syns, queued_syn_tag(packet), clock);

	if (!record)
		return REPEAT_NONE;
	// The packet after the SYN has come, so another like it would be a new connection.
	if (!packet_opens_connection(packet)) {
		record->lapses_ns = 0;
		return REPEAT_NONE;
	}
	if (clock_precise_ns(clock) < record->queued_syn.release_ns &&
	    (env_holds_packets() || array_at(&delay_tap, 0)))
		return REPEAT_OF_HELD;
	return record->queued_syn.retransmissions++ < MAX_FREE_RETRANSMISSIONS ? REPEAT_OF_RELEASED
									       : REPEAT_NONE;
}

// Neither multicast nor broadcast, nor an IPv6 address that needs its link named.
static __always_inline bool has_route_by_loopback(const struct packet *packet)
{
	__u64 high = packet->field[FIELD_DESTINATION_HIGH];

	if (packet->field[FIELD_FAMILY] == FAMILY_V4)
		return high >> 56 < 224 && high >> 32 != LOOPBACK_BROADCAST;
	return high >> 56 < 0xfe;
}

// Whether a socket here would take the datagram, or else a reply to it. Only a sender that is
// connected shows where its datagram was meant to go, before any NAT.
VERIFIED_ONCE int queue_finds_socket(struct __sk_buff *skb, const struct packet *packet,
				     bool of_receiver)
{
	if (!env_has_sockets() || !packet)
		return true;

	struct endpoint remote = endpoint_of(packet, of_receiver),
			local = endpoint_of(packet, !of_receiver);
	struct bpf_sock *socket =
		sockets_find(skb, IPPROTO_UDP, packet->field[FIELD_FAMILY], &remote, &local);

	if (!socket)
		return false;

	const struct agent_state *state = only_value(&agent);
	bool is_connected = socket->state == BPF_TCP_ESTABLISHED;

	bpf_sk_release(socket);
	return of_receiver || is_connected || (state && !state->sees_nat);
}

// A packet on loopback loses its route in the tap, and what netfilter knows of it. Returns whether
// it would still be delivered. One of a connection that NAT has changed, or whose socket is bound
// to another interface, would not; and for those, one of the two sockets is not found from here.
static __always_inline bool queue_can_loop_back(struct __sk_buff *skb, const struct packet *packet)
{
	if ((packet->traits & TRAIT_NO_ADDRESSES) || packet->network_offset != ETH_HLEN ||
	    !has_route_by_loopback(packet))
		return false;
	if (packet->transport == TRANSPORT_UDP)
		return queue_finds_socket(skb, packet, false) &&
		       queue_finds_socket(skb, packet, true);
	return packet->transport != TRANSPORT_TCP ||
	       (socket_state_is_connection(sockets_ask_tc(skb, packet, DIRECTION_OUT)) &&
		sockets_ask_tc(skb, packet, DIRECTION_IN) != SOCKET_STATE_NONE);
}

// Returns the tap's interface index, or 0 if the packet cannot be held.
static __always_inline __u32 queue_tap(struct __sk_buff *skb, const struct workspace *work)
{
	const __u32 *tap = array_at(&delay_tap, 0);

	if (!tap || !agent_if_alive(&work->clock))
		return 0;
	return !skb_is_on_loopback(skb) || queue_can_loop_back(skb, &work->packet) ? *tap : 0;
}

static __always_inline bool queue_attach_ticket(struct __sk_buff *skb, const struct packet *packet,
						enum direction direction, __u64 release_ns)
{
	struct agent_state *state = only_value(&agent);
	__u32 number = state ? (__u32)__sync_fetch_and_add(&state->next_ticket, 1) : 0;
	struct ticket *ticket = array_at(&tickets, number % TICKETS_EACH_WAY);
	__be16 type = ethernet_type_of(packet);

	if (!ticket)
		return false;
	*ticket = (struct ticket){
		.release_ns = release_ns,
		.number = number,
		.ifindex = skb->ifindex,
		.mark = skb->mark,
		.priority = skb->priority,
		.direction = direction,
	};
	// A redirect back to a link without Ethernet takes this header off again.
	if (!packet->network_offset &&
	    (bpf_skb_change_head(skb, ETH_HLEN, 0) ||
	     bpf_skb_store_bytes(skb, 2 * ETH_ALEN, &type, sizeof(type), 0)))
		return false;
	return !bpf_skb_load_bytes(skb, TICKET_NUMBER_OFFSET, &ticket->replaced_bytes,
				   sizeof(number)) &&
	       !bpf_skb_store_bytes(skb, TICKET_NUMBER_OFFSET, &number, sizeof(number), 0);
}

// For a packet that has passed.
VERIFIED_ONCE enum action queue_hold(struct __sk_buff *skb, struct workspace *work,
				     enum direction direction)
{
	if (!settings.has_queues || !work)
		return ACTION_PASS;

	const struct packet *packet = &work->packet;
	__u32 tap = queue_tap(skb, work);
	__u64 wait_ns = tap || env_holds_packets() ? work->verdict.wait_ns : 0,
	      now_ns = clock_precise_ns(&work->clock);
	struct record *syn =
		packet_opens_connection(packet)
			? records_take(&queued_syns, queued_syn_tag(packet), OWNER_NONE,
				       wait_ns + QUEUED_SYN_GRACE_NS, &work->clock)
			: NULL;

	if (syn)
		syn->queued_syn.release_ns = now_ns + wait_ns;
	if (work->verdict.wait_ns)
		count(tap || env_holds_packets() ? COUNTER_HELD : COUNTER_UNHELD, packet->segments,
		      0);
	env_hold_packet(wait_ns);
	// Even a packet that need not wait goes by way of the agent, or it could overtake the one
	// before it. A SYN has none before it.
	if (!tap || (syn && !wait_ns))
		return ACTION_PASS;
	if (!queue_attach_ticket(skb, packet, direction, now_ns + wait_ns))
		return ACTION_DROP;
	bpf_redirect(tap, 0);
	return ACTION_HOLD;
}

// For a frame that the agent has written to its tap.
static __always_inline int queue_release(struct __sk_buff *skb)
{
	__u32 number = 0;

	bpf_skb_load_bytes(skb, TICKET_NUMBER_OFFSET, &number, sizeof(number));

	struct ticket *ticket = array_at(&tickets, TICKETS_EACH_WAY + number % TICKETS_EACH_WAY);

	if (!ticket || ticket->number != number ||
	    bpf_skb_store_bytes(skb, TICKET_NUMBER_OFFSET, &ticket->replaced_bytes, sizeof(number),
				0))
		return TC_ACT_SHOT;
	skb->mark = ticket->mark;
	skb->priority = ticket->priority;
	if (ticket->ifindex == LOOPBACK_IFINDEX)
		return skb_loop_back(skb, ticket->direction == DIRECTION_IN ? LOOPED_BACK_INDEX
									    : RELEASED_INDEX);
	skb->tc_index = ticket->ifindex & TICKET_REFUSED ? OVERFLOWED_INDEX : RELEASED_INDEX;
	return (int)bpf_redirect(ticket->ifindex & ~TICKET_REFUSED,
				 ticket->direction == DIRECTION_IN ? BPF_F_INGRESS : 0);
}
