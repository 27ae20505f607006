// Which addresses are the captured host's, and a guess at them.
#pragma once

#include "replay/local.h"
#include "suggest/packet_summary.h"

struct host {
	struct prefixes addresses;
	bool is_guessed;
};

// False for a packet from the host to itself, which also arrives.
bool host_sends_away(const struct host *host, const struct packet_summary *summary);

struct host_votes;

// free() frees it.
struct host_votes *host_votes_new(void);
void host_votes_add(struct host_votes *votes, const struct packet_summary *summary);
// In each family, the receiving address that most packets are from or to; of two that talk only to
// each other, the server. Returns how many it wrote.
size_t host_votes_elect(const struct host_votes *votes, struct prefix elected[FAMILY_COUNT]);
