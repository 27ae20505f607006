// Streams of packets from clients and floods, mixed on the fixture's clock. The same mix can be
// sent outbound, where a limit is a plain bucket or window.
#pragma once

#include "fixture.h"

enum { STREAM_PORT = 53, MAX_STREAMS = 10 };

struct stream {
	unsigned per_second; // of calls, at random times
	unsigned from_ms;

	// Each call is from a random one of these: addresses or /64s, `stride` apart. With no
	// `sources`, each is from the next.
	enum family family;
	uint32_t first;
	uint32_t sources;
	uint32_t stride;
	bool is_translated;   // IPv4 addresses within one /64, as from a NAT64
	bool takes_turns;     // in place of the random choice
	uint16_t source_port; // 0 for a random one

	unsigned until_ms; // 0 for the end
	unsigned busy_ms;  // it sends only in the first so many of each second; 0 for all

	bool connects;		// a call is a SYN, whose handshake is finished if it passes
	bool resets_challenges; // and then sends its SYN again at once
	unsigned tries;		// after the first, until one passes
	unsigned try_gap_ms;
	bool changes_port; // for each try
	bool repeats;	   // it makes its tries even after one has passed

	unsigned begun;
	// Of the calls that began in the time that is measured.
	unsigned calls;
	unsigned served;
};

struct mix {
	const char *limits; // of the one service
	unsigned measured_from_ms;
	unsigned measured_until_ms; // calls that have begun then go on to their last try
	struct stream streams[MAX_STREAMS];
	const char *proxy; // or null
};

// Loads the limits and sends the streams, with an agent that looks for patterns if `has_agent`.
void mix_run(struct mix *mix, enum direction direction, bool has_agent);

double stream_share_served(const struct stream *stream);
