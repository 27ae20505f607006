// Remembers the flows that this host opened, so that broad rules can spare their replies.
// A slot's word is the time at which it lapses. Races cost at most one forgotten flow, which its
// next outbound packet restores.
#pragma once

#include "classify.h"
#include "clock.h"
#include "sockets.h"

#define FLOW_BRIEF_NS (120 * NS_PER_SECOND)
#define FLOW_ESTABLISHED_NS (24ULL * 3600 * NS_PER_SECOND)
#define FLOW_CLOSING 1ULL // in the word: this host has sent its FIN

// The same for both directions of a flow; never 0.
static __always_inline __u64 flow_tag(const struct packet *packet, enum direction direction)
{
	const __u64 *field = packet->field;
	bool in = direction == DIRECTION_IN;
	__u64 hash = settings.flow_salt;

	hash = hash_mix(hash ^ field[in ? FIELD_SOURCE_HIGH : FIELD_DESTINATION_HIGH]);
	hash = hash_mix(hash ^ field[in ? FIELD_DESTINATION_HIGH : FIELD_SOURCE_HIGH]);
	if (field[FIELD_FAMILY] == FAMILY_V6) {
		hash = hash_mix(hash ^ field[in ? FIELD_SOURCE_LOW : FIELD_DESTINATION_LOW]);
		hash = hash_mix(hash ^ field[in ? FIELD_DESTINATION_LOW : FIELD_SOURCE_LOW]);
	}
	hash ^= field[in ? FIELD_SOURCE_PORT : FIELD_DESTINATION_PORT] << 32 |
		field[in ? FIELD_DESTINATION_PORT : FIELD_SOURCE_PORT] << 16 | packet->transport;
	return hash_mix(hash) | 1;
}

static __always_inline struct slot *flow_find(struct slot_set *set, __u64 tag, __u64 now_ns)
{
	for (int i = 0; i < SET_SLOTS; i++)
		if (set->slot[i].tag == tag && set->slot[i].word > now_ns)
			return &set->slot[i];
	return NULL;
}

static __always_inline struct slot *flow_soonest_to_lapse(struct slot_set *set)
{
	struct slot *soonest = &set->slot[0];

	for (int i = 1; i < SET_SLOTS; i++)
		if (set->slot[i].word < soonest->word)
			soonest = &set->slot[i];
	return soonest;
}

static __always_inline bool is_ephemeral(__u64 port)
{
	return port >= settings.first_ephemeral_port && port <= settings.last_ephemeral_port;
}

VERIFIED_ONCE int flows_know_inbound(const struct packet *packet)
{
	if (!packet)
		return false;

	__u64 tag = flow_tag(packet, DIRECTION_IN);
	struct slot_set *set = array_at(&flows, set_of_hash(tag, FLOW_SETS));

	return set && flow_find(set, tag, clock_coarse_ns());
}

static __always_inline bool flows_is_reply(const struct packet *packet)
{
	if (packet->transport == TRANSPORT_UDP)
		return is_ephemeral(packet->field[FIELD_DESTINATION_PORT]) &&
		       flows_know_inbound(packet);
	return packet->transport == TRANSPORT_TCP && (packet->traits & TRAIT_NO_NEW_CONNECTION) &&
	       flows_know_inbound(packet);
}

static __always_inline bool flow_is_opened_by(struct __sk_buff *skb, const struct packet *packet)
{
	__u64 local_port = packet->field[FIELD_SOURCE_PORT];

	if (!(packet->traits & TRAIT_NO_NEW_CONNECTION))
		return true;
	if (!is_ephemeral(local_port) ||
	    (classify_port_row(DIRECTION_IN, packet->transport, local_port) & PORT_NAMED))
		return false;
	if (packet->transport == TRANSPORT_UDP)
		return true;
	// A connection older than weir, or one that was crowded out, is this host's own if nothing
	// listens on its port.
	return !settings.simulated && skb->sk &&
	       !(packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST | TCP_BIT_FIN)) &&
	       !sockets_listen_at_source(skb, packet);
}

static __always_inline __u64 flow_lapse(const struct packet *packet, __u64 word, __u64 now_ns)
{
	// Whole seconds, so that a busy flow rarely writes to its cache line.
	__u64 start_ns = now_ns - now_ns % NS_PER_SECOND;

	if (packet->tcp_bits & TCP_BIT_RST)
		return 0;
	if (packet->transport == TRANSPORT_UDP || (packet->tcp_bits & TCP_BIT_SYN))
		return start_ns + FLOW_BRIEF_NS;
	if ((packet->tcp_bits & TCP_BIT_FIN) || (word & FLOW_CLOSING))
		return (start_ns + FLOW_BRIEF_NS) | FLOW_CLOSING;
	return start_ns + FLOW_ESTABLISHED_NS;
}

VERIFIED_ONCE int flows_note_outbound(struct __sk_buff *skb, const struct packet *packet)
{
	if (!packet || packet->transport > TRANSPORT_UDP)
		return 0;

	__u64 tag = flow_tag(packet, DIRECTION_OUT), now_ns = clock_coarse_ns();
	struct slot_set *set = array_at(&flows, set_of_hash(tag, FLOW_SETS));

	if (!set)
		return 0;

	struct slot *slot = flow_find(set, tag, now_ns);
	__u64 lapse = flow_lapse(packet, slot ? slot->word : 0, now_ns);

	if (!slot) {
		if (!flow_is_opened_by(skb, packet))
			return 0;
		slot = flow_soonest_to_lapse(set);
		slot->tag = tag;
	}
	if (slot->word != lapse)
		slot->word = lapse;
	return 0;
}
