// Tells the ports that serve from those that are scanned, and from those that only get replies.
#pragma once

#include "suggest/dns_evidence.h"
#include "suggest/host.h"
#include "suggest/http_evidence.h"
#include "suggest/ports.h"

enum { MAX_SUGGESTED_SERVICES = 200 };

struct found_service {
	char name[sizeof("udp-65535-65535")];
	char match[sizeof("tcp/65535, tcp/65535")];
	enum transport transport;
	struct port_range ports;
	uint16_t second_port; // 443 where `ports` is 80 and both serve; otherwise 0
	enum port_use use;
	uint64_t requests;
	bool is_answered;
	bool is_http; // and nothing else
	struct http_counts http;
	// A name server's port is found over both UDP and TCP, and each is the other's twin.
	bool is_dns;
	size_t twin; // its index
};

struct port_findings {
	VECTOR(struct found_service) services; // by transport and port
	uint64_t services_left_out;	       // the quietest, past MAX_SUGGESTED_SERVICES
	uint64_t ports_not_serving;
	uint64_t packets_for_others;
};

struct port_stats;

// free() frees it. The host must outlive it.
struct port_stats *port_stats_new(const struct host *host);
void port_stats_add(struct port_stats *stats, const struct packet_summary *summary);
// The caller frees the services' items.
struct port_findings port_stats_conclude(const struct port_stats *stats);
