#include "suggest/port_stats.h"

#include <stdio.h>
#include <sys/param.h>

#include "weir/state.h"

enum {
	FLOW_SLOTS = 1 << 19,
	// No scanner sends so many on one flow.
	CONVERSATION_PACKETS = 8,
	// What a port needs where nothing else speaks for it; and where so many ports were tried
	// that it must be a sweep.
	MIN_REQUESTS = 5,
	MIN_REQUESTS_IN_SWEEP = 30,
	SWEEP_PORTS = 256,
	MAX_STEP_IN_RANGE = 8,
};

// The table is direct-mapped. A flow that loses its slot is judged afresh, by its ports.
struct flow_record {
	uint64_t tag;
	bool server_hashes_lower;
	bool was_opened; // by a SYN in the capture
	uint8_t packets_to_server;
	struct http_flow http;
};

struct port_evidence {
	uint64_t requests; // datagrams, SYNs or pings
	bool is_answered;
	bool has_conversation;
	bool is_closed;
	bool speaks_ssh;
	struct http_evidence http;
	struct dns_evidence dns;
};

struct port_stats {
	const struct host *host;
	uint64_t packets_for_others;
	bool shows_tcp_answers;
	struct port_evidence ports[TARGET_COUNT];
	struct flow_record flows[FLOW_SLOTS];
};

struct port_stats *port_stats_new(const struct host *host)
{
	struct port_stats *stats = allocate_zeroed(1, sizeof(*stats));

	stats->host = host;
	return stats;
}

// For the first packet that is seen of a flow, which may have begun before the capture.
static bool is_from_server(const struct packet_summary *summary, bool leaves)
{
	if (summary->tcp_bits & TCP_BIT_SYN)
		return !packet_summary_opens_connection(summary);

	enum port_rank from = port_rank_of(summary->transport, summary->source_port);
	enum port_rank to = port_rank_of(summary->transport, summary->destination_port);

	if (from == to)
		return summary->transport == TRANSPORT_TCP &&
		       summary->source_port < summary->destination_port;
	// NAT gives clients ports of any rank, so an arrival needs clearer signs of being a reply.
	return from < to && (leaves || from == PORT_RANK_KNOWN || to == PORT_RANK_EPHEMERAL);
}

static void note_request(struct port_evidence *port, struct flow_record *flow,
			 const struct packet_summary *summary)
{
	bool is_tcp = summary->transport == TRANSPORT_TCP;

	if (!is_tcp || packet_summary_opens_connection(summary))
		port->requests += summary->segments;
	if (is_tcp)
		http_evidence_add_from_client(&port->http, &flow->http, flow->was_opened,
					      summary->payload);
	dns_evidence_add_from_client(&port->dns, summary->payload);
	if (flow->packets_to_server < CONVERSATION_PACKETS)
		flow->packets_to_server++;
	if (is_tcp &&
	    (summary->tcp_bits & (TCP_BIT_SYN | TCP_BIT_RST | TCP_BIT_ACK)) != TCP_BIT_ACK)
		return;
	port->has_conversation |=
		flow->was_opened || flow->packets_to_server == CONVERSATION_PACKETS;
}

static void note_answer(struct port_stats *stats, struct port_evidence *port,
			struct flow_record *flow, const struct packet_summary *summary)
{
	stats->shows_tcp_answers |= summary->transport == TRANSPORT_TCP;
	port->is_answered |= !(summary->tcp_bits & TCP_BIT_RST);
	// A client's greeting would not do: scanners send one to every port.
	port->speaks_ssh |= summary->payload.kind == PAYLOAD_SSH_GREETING;
	if (summary->transport == TRANSPORT_TCP)
		http_evidence_add_from_server(&port->http, &flow->http, flow->was_opened,
					      summary->payload);
	dns_evidence_add_from_server(&port->dns, summary->payload);
}

// Returns the packet's flow, and says which way the packet goes on it.
static struct flow_record *follow_flow(struct port_stats *stats,
				       const struct packet_summary *summary, bool leaves,
				       bool *from_server)
{
	uint64_t from = hash_of_address(&summary->source,
					target_of(summary->transport, summary->source_port));
	uint64_t to = hash_of_address(&summary->destination,
				      target_of(summary->transport, summary->destination_port));
	uint64_t tag = hash_mix(from + to);
	struct flow_record *flow = &stats->flows[set_of_hash(tag, FLOW_SLOTS)];

	if (flow->tag != tag || packet_summary_opens_connection(summary))
		*flow = (struct flow_record){
			.tag = tag,
			.server_hashes_lower = is_from_server(summary, leaves) == (from < to),
			.was_opened = summary->tcp_bits & TCP_BIT_SYN,
		};
	*from_server = flow->server_hashes_lower == (from < to);
	return flow;
}

static void add_on_flow(struct port_stats *stats, const struct packet_summary *summary, bool leaves,
			bool arrives)
{
	bool from_server;
	struct flow_record *flow = follow_flow(stats, summary, leaves, &from_server);
	uint16_t number = from_server ? summary->source_port : summary->destination_port;
	struct port_evidence *port = &stats->ports[target_of(summary->transport, number)];

	// Between two ephemeral ports, only a handshake says which end listens.
	if (summary->transport == TRANSPORT_TCP && !flow->was_opened &&
	    port_rank_of(TRANSPORT_TCP, number) == PORT_RANK_EPHEMERAL)
		return;
	if (!from_server && arrives)
		note_request(port, flow, summary);
	else if (from_server && (flow->packets_to_server || (leaves && flow->was_opened)))
		note_answer(stats, port, flow, summary);
}

void port_stats_add(struct port_stats *stats, const struct packet_summary *summary)
{
	if (!packet_summary_is_telling(summary))
		return;

	const struct host *host = stats->host;
	bool leaves = host_sends_away(host, summary);
	// A guess may have missed some of the host's addresses.
	bool arrives =
		!leaves && (host->is_guessed || is_local(&host->addresses, &summary->destination));

	stats->packets_for_others += !leaves && !arrives;
	if (summary->unreachable_port && is_local(&host->addresses, &summary->source))
		stats->ports[target_of(TRANSPORT_UDP, summary->unreachable_port)].is_closed = true;
	if (summary->builtin != SERVICE_UNMATCHED)
		return;
	if (summary->transport == TRANSPORT_ICMP)
		stats->ports[TARGET_ICMP].requests += arrives && summary->is_echo_request;
	else
		add_on_flow(stats, summary, leaves, arrives);
}

static bool is_proven(const struct port_evidence *port)
{
	return port->is_answered || port->http.counts.requests ||
	       (port->has_conversation && !port->is_closed);
}

// How many requests make a service of a port that was not seen to answer. In a capture of a few
// packets, half of them are enough.
static uint64_t requests_needed(const struct port_stats *stats, enum transport transport)
{
	const struct port_evidence *ports = &stats->ports[target_of(transport, 0)];
	uint64_t requests = 0, unproven_ports = 0;

	if (transport == TRANSPORT_TCP && stats->shows_tcp_answers)
		return UINT64_MAX;
	for (const struct port_evidence *port = ports; port < ports + PORT_COUNT; port++) {
		requests += port->requests;
		unproven_ports += port->requests && !is_proven(port);
	}
	if (unproven_ports >= SWEEP_PORTS)
		return MIN_REQUESTS_IN_SWEEP;
	return requests < 2 * MIN_REQUESTS ? requests / 2 + 1 : MIN_REQUESTS;
}

static bool serves(const struct port_evidence *port, uint64_t needed)
{
	return is_proven(port) || (!port->is_closed && port->requests >= needed);
}

// A refused query is sent to TCP, so a name server has both transports, whichever was seen.
static bool serves_dns(const struct port_stats *stats, const uint64_t *needed, uint32_t number)
{
	static const enum transport transports[] = { TRANSPORT_TCP, TRANSPORT_UDP };
	enum dns_finding finding = DNS_UNTOLD;

	for (size_t i = 0; i < ARRAY_LENGTH(transports); i++) {
		const struct port_evidence *port = &stats->ports[target_of(transports[i], number)];
		const struct known_port *known = known_port_find(transports[i], (uint16_t)number);

		if (known && known->use != PORT_USE_ORDINARY)
			return false;
		if (serves(port, needed[transports[i]]))
			finding = MAX(finding, dns_evidence_finding(&port->dns, port->is_answered));
	}
	return finding == DNS_SERVED;
}

// A well-known port is a service of its own, and so is one that speaks SSH or DNS.
static bool joins(const struct found_service *range, const struct found_service *next,
		  uint16_t last_known)
{
	enum port_rank rank = port_rank_of(next->transport, next->ports.first);
	int max_step = rank == PORT_RANK_PRIVILEGED ? 1 : MAX_STEP_IN_RANGE;

	return range->transport == next->transport && range->use == next->use &&
	       range->is_http == next->is_http && !range->is_dns && !next->is_dns &&
	       last_known < range->ports.first && next->ports.first - range->ports.last <= max_step;
}

// Returns the service that `found` has become a part of, or null.
static struct found_service *extend_service(struct port_findings *findings,
					    const struct found_service *found, uint16_t last_known)
{
	size_t count = findings->services.count;

	if (count && joins(&findings->services.items[count - 1], found, last_known)) {
		findings->services.items[count - 1].ports.last = found->ports.last;
		return &findings->services.items[count - 1];
	}
	if (found->use != PORT_USE_WEB)
		return NULL;
	vector_for_each(service, &findings->services) {
		if (service->use == PORT_USE_WEB && service->is_http == found->is_http) {
			service->second_port = found->ports.first;
			return service;
		}
	}
	return NULL;
}

static void add_found(struct port_findings *findings, const struct found_service *found,
		      uint16_t last_known)
{
	struct found_service *whole = extend_service(findings, found, last_known);

	if (whole) {
		whole->requests += found->requests;
		whole->is_answered |= found->is_answered;
		whole->http.requests += found->http.requests;
		whole->http.forwarded_requests += found->http.forwarded_requests;
		whole->http.cut_requests += found->http.cut_requests;
	} else {
		*vector_append(&findings->services) = *found;
	}
}

static void find_services(const struct port_stats *stats, enum transport transport,
			  const uint64_t *needed, struct port_findings *findings)
{
	uint16_t last_known = 0;

	for (uint32_t number = 1; number < PORT_COUNT; number++) {
		const struct port_evidence *port = &stats->ports[target_of(transport, number)];
		const struct known_port *known = known_port_find(transport, (uint16_t)number);
		struct found_service found = { .transport = transport,
					       .ports = { (uint16_t)number, (uint16_t)number },
					       .use = known ? known->use : PORT_USE_ORDINARY,
					       .requests = port->requests,
					       .is_answered = port->is_answered,
					       .is_http = http_evidence_is_conclusive(&port->http),
					       .http = port->http.counts,
					       .is_dns = serves_dns(stats, needed, number) };

		if (known)
			last_known = known->port;
		if (port->speaks_ssh)
			found.use = PORT_USE_LOGIN;
		found.is_http &= found.use != PORT_USE_LOGIN && !found.is_dns;
		if (!found.is_dns && !serves(port, needed[transport]))
			findings->ports_not_serving += port->requests > 0;
		else
			add_found(findings, &found, last_known);
	}
}

static int compare_by_port(const void *a, const void *b)
{
	const struct found_service *x = a, *y = b;

	return THREE_WAY(target_of(x->transport, x->ports.first),
			 target_of(y->transport, y->ports.first));
}

static int compare_busiest_first(const void *a, const void *b)
{
	const struct found_service *x = a, *y = b;

	return x->requests != y->requests ? THREE_WAY(y->requests, x->requests)
					  : compare_by_port(a, b);
}

static void name_service(struct found_service *service)
{
	const char *transport = service->transport == TRANSPORT_TCP ? "tcp" : "udp";
	struct port_range ports = service->ports;
	const struct known_port *known = known_port_find(service->transport, ports.first);
	char numbers[sizeof("65535-65535")];

	snprintf(numbers, sizeof(numbers), "%u-%u", ports.first, ports.last);
	if (ports.first == ports.last)
		snprintf(numbers, sizeof(numbers), "%u", ports.first);
	snprintf(service->match, sizeof(service->match), "%s/%s", transport, numbers);
	if (service->second_port)
		snprintf(service->match, sizeof(service->match), "tcp/%u, tcp/%u", ports.first,
			 service->second_port);
	if (known && known->use == service->use)
		snprintf(service->name, sizeof(service->name), "%s", known->name);
	else if (service->is_dns && service->transport == TRANSPORT_UDP)
		snprintf(service->name, sizeof(service->name), "dns-%s", numbers);
	else
		snprintf(service->name, sizeof(service->name), "%s-%s",
			 service->use == PORT_USE_LOGIN ? "ssh" : transport, numbers);
}

// A service has one protocol, so the two ports of the web may be two services.
static void name_services(struct port_findings *findings)
{
	struct found_service *first_web = NULL;

	vector_for_each(service, &findings->services) {
		name_service(service);
		if (service->use == PORT_USE_WEB && first_web)
			snprintf(first_web->name, sizeof(first_web->name), "http");
		else if (service->use == PORT_USE_WEB)
			first_web = service;
	}
}

// One whose twin was left out is limited as any other port is.
static void find_twin(const struct port_findings *findings, struct found_service *service)
{
	vector_for_each(other, &findings->services) {
		if (other != service && other->is_dns &&
		    other->ports.first == service->ports.first) {
			service->twin = (size_t)(other - findings->services.items);
			return;
		}
	}
	service->is_dns = false;
}

struct port_findings port_stats_conclude(const struct port_stats *stats)
{
	struct port_findings findings = { .packets_for_others = stats->packets_for_others };
	uint64_t pings = stats->ports[TARGET_ICMP].requests;
	const uint64_t needed[] = { [TRANSPORT_TCP] = requests_needed(stats, TRANSPORT_TCP),
				    [TRANSPORT_UDP] = requests_needed(stats, TRANSPORT_UDP) };

	find_services(stats, TRANSPORT_TCP, needed, &findings);
	find_services(stats, TRANSPORT_UDP, needed, &findings);
	name_services(&findings);
	if (pings)
		*vector_append(&findings.services) =
			(struct found_service){ .name = "icmp",
						.match = "icmp",
						.transport = TRANSPORT_ICMP,
						.requests = pings };
	if (findings.services.count > MAX_SUGGESTED_SERVICES) {
		vector_sort(&findings.services, compare_busiest_first);
		findings.services_left_out = findings.services.count - MAX_SUGGESTED_SERVICES;
		findings.services.count = MAX_SUGGESTED_SERVICES;
		vector_sort(&findings.services, compare_by_port);
	}
	vector_for_each(service, &findings.services)
		if (service->is_dns)
			find_twin(&findings, service);
	return findings;
}
