// Measures the most that each service and source would be charged in a second.
// Memory is fixed, and no peak is ever too low.
#pragma once

#include "suggest/port_stats.h"

enum { TENTHS_KEPT = 11, HEAVIEST_KEPT = 5 };

// Counts in tenths of a second. A bucket that earns `peak` a second and holds `peak_burst` refuses
// none of what was counted.
struct meter {
	uint64_t total;
	uint64_t peak;	     // in any ten tenths running
	uint64_t peak_burst; // in any eleven, which cover a second wherever it starts
	uint64_t tenth;
	uint64_t kept_sum;
	uint64_t counts[TENTHS_KEPT];
};

// Its peak is of whole seconds, so a bucket that earns it must hold twice as much.
struct peak_of_source {
	struct prefix source;
	uint64_t peak;
};

struct service_peaks {
	struct meter meter;
	uint64_t sent_away; // how much of the total left a guessed host
	uint64_t from_host; // and how much the host sent to itself
	uint64_t aggregates;
	bool is_web;
	bool is_http;
	uint8_t udp_twin; // for DNS over TCP, 1 + the index of the service that counts its queries
	uint64_t peak_packets_per_source; // of a web service, in whole seconds
	uint64_t peak_sources;
	uint64_t second;
	uint64_t sources_this_second;
	struct peak_of_source heaviest[HEAVIEST_KEPT]; // in falling order; an unused one has peak 0
};

struct peaks {
	uint64_t packets;
	uint64_t cut_packets;
	uint64_t hidden_headers;
	uint64_t first_ns;
	uint64_t span_ns;
	struct service_peaks services[MAX_SUGGESTED_SERVICES]; // as in the findings
	struct service_peaks requests[MAX_SUGGESTED_SERVICES]; // of those that are HTTP
	const struct host *host;
	uint8_t service_of_target[TARGET_COUNT]; // 1 + its index, or 0
	struct tally_set *sources;
};

// The host must outlive the peaks.
struct peaks *peaks_new(const struct host *host, const struct port_findings *findings);
void peaks_free(struct peaks **peaks);
// Time must not run backwards.
void peaks_add(struct peaks *peaks, const struct packet_summary *summary);
