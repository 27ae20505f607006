#include "suggest/host.h"

#include <string.h>

#include "suggest/ports.h"
#include "weir/state.h"

enum { SLOTS = 1 << 16 };

struct candidate {
	struct prefix address;
	uint64_t lead; // its packets, less those of other addresses that hash to its slot
	uint64_t received;
	uint64_t as_server;
};

// Each slot is a majority vote, which the host wins since it is one end of nearly every packet.
struct host_votes {
	struct candidate slots[FAMILY_COUNT][SLOTS];
};

bool host_sends_away(const struct host *host, const struct packet_summary *summary)
{
	return summary->has_addresses && is_local(&host->addresses, &summary->source) &&
	       !is_local(&host->addresses, &summary->destination);
}

struct host_votes *host_votes_new(void)
{
	return allocate_zeroed(1, sizeof(struct host_votes));
}

static void vote(struct host_votes *votes, const struct prefix *address, bool receives, bool serves)
{
	struct candidate *slot =
		&votes->slots[address->family][set_of_hash(hash_of_address(address, 1), SLOTS)];

	if (memcmp(slot->address.address, address->address, sizeof(address->address)) != 0 &&
	    slot->lead) {
		slot->lead--;
		return;
	}
	if (!slot->lead)
		*slot = (struct candidate){ .address = *address };
	slot->lead++;
	slot->received += receives;
	slot->as_server += serves;
}

static bool seems_a_request(const struct packet_summary *summary)
{
	if (summary->transport == TRANSPORT_ICMP)
		return summary->is_echo_request;
	if (summary->tcp_bits & TCP_BIT_SYN)
		return packet_summary_opens_connection(summary);

	enum port_rank from = port_rank_of(summary->transport, summary->source_port);
	enum port_rank to = port_rank_of(summary->transport, summary->destination_port);

	return to != from ? to < from : summary->destination_port <= summary->source_port;
}

void host_votes_add(struct host_votes *votes, const struct packet_summary *summary)
{
	if (!packet_summary_is_telling(summary))
		return;

	bool is_request = seems_a_request(summary);

	vote(votes, &summary->source, false, !is_request);
	vote(votes, &summary->destination, true, is_request);
}

static bool beats(const struct candidate *a, const struct candidate *b)
{
	return a->lead != b->lead ? a->lead > b->lead : a->as_server > b->as_server;
}

size_t host_votes_elect(const struct host_votes *votes, struct prefix elected[FAMILY_COUNT])
{
	size_t count = 0;

	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		const struct candidate *slots = votes->slots[family], *best = NULL;

		for (const struct candidate *slot = slots; slot < slots + SLOTS; slot++)
			if (slot->lead && slot->received && (!best || beats(slot, best)))
				best = slot;
		if (best)
			elected[count++] = best->address;
	}
	return count;
}
