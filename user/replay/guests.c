#include "replay/guests.h"

#include <linux/if_packet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum { ARRIVAL_SLOTS = 4096, MAX_GUESTS = 65536, PAYLOAD_BYTES = 16 };

struct arrival {
	uint64_t digest;      // of what neither NAT nor segmentation changes
	uint64_t source;      // by key_of()
	uint64_t destination; // likewise
	uint32_t interface;
	uint8_t hop_limit;
	bool is_ambiguous; // its like has arrived with other addresses
};

static uint64_t key_of(const struct prefix *address)
{
	return hash_bytes(0, address, sizeof(*address));
}

static struct arrival arrival_of(const struct ethernet_frame *frame,
				 const struct frame_summary *summary)
{
	union {
		struct ip v4;
		struct ip6_hdr v6;
		uint8_t all[sizeof(struct ip6_hdr) + sizeof(struct udphdr) + PAYLOAD_BYTES];
	} head = { .all = { 0 } };

	memcpy(head.all, frame->data + summary->network_offset,
	       MIN(frame->held_bytes - summary->network_offset, sizeof(head.all)));

	bool is_v4 = summary->family == FAMILY_V4;
	uint8_t protocol = is_v4 ? head.v4.ip_p : head.v6.ip6_nxt;
	const uint8_t *transport = head.all + (is_v4 ? sizeof(head.v4) : sizeof(head.v6));
	uint64_t seed = (uint64_t)(is_v4 ? head.v4.ip_id : head.v6.ip6_flow) << 8 | protocol;

	return (struct arrival){
		protocol == IPPROTO_TCP
			? hash_bytes(seed, transport + offsetof(struct tcphdr, seq),
				     2 * sizeof(tcp_seq))
			: hash_bytes(seed, transport + sizeof(struct udphdr), PAYLOAD_BYTES),
		key_of(&summary->source),
		key_of(&summary->destination),
		frame->interface,
		.hop_limit = is_v4 ? head.v4.ip_ttl : head.v6.ip6_hlim,
	};
}

static bool has_either(const struct guests *guests, uint64_t one, uint64_t other)
{
	return hash_index_get(&guests->addresses, one, &(uint32_t){ 0 }) ||
	       hash_index_get(&guests->addresses, other, &(uint32_t){ 0 });
}

static void add(struct guests *guests, uint64_t address)
{
	if (guests->addresses.count < MAX_GUESTS)
		hash_index_set(&guests->addresses, address, 0);
}

// NAT hides a guest's address as a source, and puts it in as a destination. Where it changes both,
// the host stands between the two as a proxy does.
static void compare(struct guests *guests, const struct arrival *came, const struct arrival *left,
		    bool is_copy)
{
	bool keeps_source = came->source == left->source;
	bool keeps_destination = came->destination == left->destination;

	if (!is_copy && left->hop_limit + 1 == came->hop_limit && keeps_source != keeps_destination)
		add(guests, keeps_source ? left->destination : came->source);
	// A guest's neighbours on its bridge may never cross the NAT themselves.
	if (left->hop_limit == came->hop_limit && keeps_source && keeps_destination &&
	    has_either(guests, came->source, came->destination)) {
		add(guests, came->source);
		add(guests, came->destination);
	}
}

void guests_learn(struct guests *guests, const struct ethernet_frame *frame, bool is_copy)
{
	struct frame_summary summary = frame_summarise(frame);

	if (!summary.has_source || summary.headers_cut || frame->packet_type == PACKET_BROADCAST ||
	    frame->packet_type == PACKET_MULTICAST)
		return;
	if (!guests->arrivals)
		guests->arrivals = allocate_zeroed(ARRIVAL_SLOTS, sizeof(*guests->arrivals));

	struct arrival now = arrival_of(frame, &summary);
	struct arrival *last = &guests->arrivals[(now.digest >> 32) % ARRIVAL_SLOTS];
	bool is_alike = last->digest == now.digest;

	if (frame->packet_type != PACKET_OUTGOING) {
		now.is_ambiguous = is_alike && (last->is_ambiguous || last->source != now.source ||
						last->destination != now.destination);
		*last = now;
	} else if (is_alike && !last->is_ambiguous &&
		   (!now.interface || now.interface != last->interface)) {
		compare(guests, last, &now, is_copy);
	}
}

bool guests_include(const struct guests *guests, const struct ethernet_frame *frame)
{
	struct frame_summary summary = frame_summarise(frame);

	return summary.has_source &&
	       has_either(guests, key_of(&summary.source), key_of(&summary.destination));
}

void guests_free(struct guests *guests)
{
	free(guests->arrivals);
	hash_index_free(&guests->addresses);
}
