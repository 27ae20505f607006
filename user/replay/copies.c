#include "replay/copies.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"

enum { RECENT_SLOTS = 16384, MAX_PLACES = 8, NOT_IP_BYTES = 28 };

// A copy may have waited in the queue of the lower interface.
#define MAX_DELAY_NS NS_PER_SECOND
#define DOUBTFUL_DELAY_NS (NS_PER_MS / 20)

// Of packets that look alike.
struct recent_packet {
	uint64_t digest;
	uint64_t last_ns;
	uint32_t packets;
	struct {
		uint32_t place;
		uint32_t records;
	} seen[MAX_PLACES];
};

// Of the headers, without what changes on the way through a host: VLAN tags, the hop limit and
// checksums.
static uint64_t digest_of(const struct ethernet_frame *frame)
{
	struct frame_summary summary = frame_summarise(frame);
	size_t bytes = NOT_IP_BYTES, held_bytes = frame->held_bytes - summary.network_offset;
	union {
		struct ip v4;
		struct ip6_hdr v6;
		uint8_t all[sizeof(struct ip6_hdr) + offsetof(struct tcphdr, check)];
	} head = { .all = { 0 } };

	memcpy(head.all, frame->data + summary.network_offset, MIN(held_bytes, sizeof(head.all)));
	if (summary.is_ip) {
		bool is_v4 = summary.family == FAMILY_V4;
		bool is_tcp = (is_v4 ? head.v4.ip_p : head.v6.ip6_nxt) == IPPROTO_TCP;

		bytes = (is_v4 ? sizeof(head.v4) : sizeof(head.v6)) +
			(is_tcp ? offsetof(struct tcphdr, check) : offsetof(struct udphdr, check));
		if (is_v4)
			head.v4.ip_sum = head.v4.ip_ttl = 0;
		else
			head.v6.ip6_hlim = 0;
	}
	return hash_bytes(0, head.all, bytes);
}

// Returns how many the place has seen. Past the most places, each sees its first.
static uint32_t count_at(struct recent_packet *packet, uint32_t place)
{
	for (size_t i = 0; i < MAX_PLACES; i++) {
		if (packet->seen[i].records && packet->seen[i].place != place)
			continue;
		packet->seen[i].place = place;
		return ++packet->seen[i].records;
	}
	return 1;
}

bool copies_include(struct copies *copies, const struct ethernet_frame *frame, uint64_t time_ns)
{
	if (!frame->place)
		return false;
	if (!copies->recent)
		copies->recent = allocate_zeroed(RECENT_SLOTS, sizeof(*copies->recent));

	uint64_t digest = digest_of(frame);
	struct recent_packet *packet = &copies->recent[(digest >> 32) % RECENT_SLOTS];
	// Records from several CPUs may be a little out of order.
	uint64_t delay_ns = MAX(time_ns, packet->last_ns) - MIN(time_ns, packet->last_ns);

	if (packet->digest != digest || delay_ns > MAX_DELAY_NS)
		*packet = (struct recent_packet){ .digest = digest };
	packet->last_ns = time_ns;
	if (count_at(packet, (uint32_t)frame->place) <= packet->packets) {
		copies->count++;
		return true;
	}
	copies->doubtful += packet->packets++ && delay_ns < DOUBTFUL_DELAY_NS;
	return false;
}

void copies_free(struct copies *copies)
{
	free(copies->recent);
}
