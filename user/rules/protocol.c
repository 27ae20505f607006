// A service's `protocol`, and which limits and refusals can work with it or without one.
#include <string.h>
#include <strings.h>

#include "rules/http_texts.h"

#define DEFAULT_CLIENT_HEADER "x-forwarded-for"

enum { FIRST_FAILURE_STATUS = 300, DNS_SERVER_PORT = 53 };

static const struct protocol {
	const char *name;
	unsigned transports; // a bit for each
	const char *example_match;
	bool is_asked; // weir cannot read it, so its server asks about each request
} protocols[] = {
	[APP_HTTP] = { "http", 1 << TRANSPORT_TCP, "tcp/80", false },
	[APP_HTTPS] = { "https", 1 << TRANSPORT_TCP, "tcp/443", true },
	[APP_DNS] = { "dns", 1 << TRANSPORT_TCP | 1 << TRANSPORT_UDP, "[udp/53, tcp/53]", false },
};

int read_protocol(struct reader *reader, struct node *value, void *target)
{
	struct word words[ARRAY_LENGTH(protocols)] = { 0 };

	if (names_transport(value->text))
		return fail_at(
			reader->error, &value->place,
			"'%s' belongs in the match, like 'match: tcp/80'; protocol says what "
			"the requests are, like http",
			value->text);
	for (unsigned protocol = APP_NONE + 1; protocol < ARRAY_LENGTH(protocols); protocol++)
		words[protocol - 1] = (struct word){ protocols[protocol].name, protocol };
	return read_word(reader, value, words, target);
}

int read_client_header(struct reader *reader, struct node *value, void *target)
{
	const char **name = target;

	if (read_header_name(reader, value, target))
		return -1;
	if (strcmp(*name, "forwarded") == 0 || header_other_role(*name))
		return fail_at(reader->error, &value->place,
			       "weir reads no client from %s; have the proxy send plain addresses, "
			       "in a header like X-Forwarded-For or X-Real-IP",
			       value->text);
	return 0;
}

static int fail_key(struct reader *reader, const struct node *map, const char *key, const char *why)
{
	return fail_at(reader->error, &node_get(map, key)->place, "%s", why);
}

static int check_dns_service(struct reader *reader, const struct service *service)
{
	if (service->direction == DIRECTION_OUT)
		return fail_key(reader, service->node, "protocol",
				"weir reads only the DNS queries that arrive; remove protocol, and "
				"limit packets");
	return service->client_header ? fail_key(reader, service->node, "client-header",
						 "a DNS query has no headers; remove client-header")
				      : 0;
}

// For a service that has none.
static const char *likely_protocol(const struct service *service)
{
	vector_for_each(match, &service->matches)
		if (match->first_target == target_of(TRANSPORT_TCP, DNS_SERVER_PORT))
			return protocols[APP_DNS].name;
	return protocols[service_matches_transport(service, TRANSPORT_TCP) ? APP_HTTP : APP_DNS]
		.name;
}

int settle_protocol(struct reader *reader, struct service *service)
{
	static const char *const keys[] = { "routes", "client-header" };
	const struct protocol *protocol = &protocols[service->protocol];

	for (size_t i = 0; !service->protocol && i < ARRAY_LENGTH(keys); i++)
		if (node_get(service->node, keys[i]))
			return fail_at(
				reader->error, &node_get(service->node, keys[i])->place,
				"%s is about requests, and service '%s' does not say what its "
				"requests are; add 'protocol: %s'",
				keys[i], service->name, likely_protocol(service));
	if (!service->protocol)
		return 0;
	vector_for_each(match, &service->matches)
		if (match->broad ||
		    !(protocol->transports & 1U << match->first_target / PORT_COUNT))
			return fail_at(
				reader->error, &node_get(service->node, "match")->place,
				"with protocol %s, each match names ports that carry it, like "
				"%s; give the rest a service of its own",
				protocol->name, protocol->example_match);
	if (service->protocol == APP_DNS)
		return check_dns_service(reader, service);
	if (service->direction == DIRECTION_IN) {
		if (!service->client_header)
			service->client_header = DEFAULT_CLIENT_HEADER;
		return 0;
	}
	if (protocol->is_asked)
		return fail_key(
			reader, service->node, "protocol",
			"weir cannot read TLS, and only a server on this host can ask about "
			"its requests; remove protocol, and limit connections");
	return service->client_header ? fail_key(reader, service->node, "client-header",
						 "the client of an outbound service is on this "
						 "host; remove client-header")
				      : 0;
}

static const char *amount_key(const struct limit *limit)
{
	return limit->algorithm == ALGORITHM_CONCURRENT ? "concurrent" : "rate";
}

// What a refusal is given to.
enum { TO_CONNECTIONS = 1 << 0, TO_REQUESTS = 1 << 1 };

// Returns null if the refusal can work.
static const char *obstacle_to_refusal(const struct refusal_rule *refusal, unsigned given_to,
				       enum app_protocol protocol)
{
	bool are_queries = protocol == APP_DNS && (given_to & TO_REQUESTS);

	if (refusal->action == REFUSE_TRUNCATE && !are_queries)
		return "only a DNS query can get a truncated answer; count requests on a service "
		       "with 'protocol: dns', or write drop";
	if (are_queries && (refusal->action == REFUSE_BUSY || refusal->action == REFUSE_DIVERT))
		return "a DNS query cannot be diverted or told busy; write truncate, drop or "
		       "reject";
	if (refusal->action == REFUSE_DIVERT && given_to == TO_REQUESTS)
		return "a request's connection is already made, and cannot be diverted; write "
		       "busy, "
		       "or {busy: FILE}";
	if (!protocols[protocol].is_asked || !refusal->action)
		return NULL;
	if (refusal->action == REFUSE_BUSY && (given_to & TO_CONNECTIONS))
		return "here busy would answer a TLS connection in cleartext; write reject, and "
		       "put "
		       "busy on a route or a limit on requests";
	if (refusal->action != REFUSE_BUSY && given_to == TO_REQUESTS)
		return "the server that asks holds the connection, so weir can only answer; write "
		       "busy, or {busy: FILE}";
	if (refusal->status && refusal->status < FIRST_FAILURE_STATUS)
		return "the server that asks would take a 2xx status as leave to admit the "
		       "request; "
		       "write one like 503";
	return NULL;
}

static int settle_refusal(struct reader *reader, const struct refusal_rule *refusal,
			  unsigned given_to, enum app_protocol protocol)
{
	const char *obstacle = obstacle_to_refusal(refusal, given_to, protocol);

	if (obstacle)
		return fail_at(reader->error, &refusal->node->place, "%s", obstacle);
	if (refusal->busy_body && (given_to & TO_REQUESTS))
		*arena_append(&reader->rules->arena, &reader->rules->fallbacks) =
			refusal->busy_body;
	return 0;
}

static int check_packet_limit(struct reader *reader, const struct service *service,
			      const struct limit *limit)
{
	if (service && service->parent)
		return fail_at(
			reader->error, &node_get(limit->node, amount_key(limit))->place,
			"a route has requests, not %s; write it like '%s', or move the limit "
			"to service '%s'",
			unit_name(limit->rate.amount.unit),
			limit->algorithm == ALGORITHM_CONCURRENT ? "concurrent: 50 requests"
								 : "rate: 100 requests/s",
			service->parent->name);
	if (limit->per & PER_TEXT)
		return fail_key(
			reader, limit->node, "per",
			"only a request has such a value; count requests, in a service with "
			"a protocol, or count per source");
	return settle_refusal(reader, &limit->refusal, TO_CONNECTIONS,
			      service ? service->protocol : APP_NONE);
}

static int check_text_kinds(struct reader *reader, const struct limit *limit)
{
	vector_for_each(key, &limit->texts)
		if ((key->kind >= TEXT_NAME) != limit->counts_queries)
			return fail_key(
				reader, limit->node, "per",
				limit->counts_queries
					? "a DNS query has no such value; count per name or type"
					: "only a DNS query has a name and a type; count per "
					  "host or path");
	return 0;
}

static int check_query_limit(struct reader *reader, const struct limit *limit)
{
	if (limit->algorithm == ALGORITHM_CONCURRENT)
		return fail_key(
			reader, limit->node, "concurrent",
			"weir does not match DNS answers to their queries; write a rate, or "
			"count connections");
	return limit->queue_ns ? fail_key(reader, limit->node, "queue",
					  "DNS queries are decided where none can be held; remove "
					  "queue, or put it on a limit of packets")
			       : 0;
}

static int check_request_limit(struct reader *reader, const struct service *service,
			       const struct limit *limit)
{
	if (!service)
		return fail_key(
			reader, limit->node, amount_key(limit),
			"a top-level limit cannot count requests; move it to a service with "
			"a protocol");
	if (!service->protocol)
		return fail_at(reader->error, &node_get(limit->node, amount_key(limit))->place,
			       "service '%s' does not say what its requests are; add 'protocol: "
			       "%s', or count connections or packets",
			       service->name, likely_protocol(service));

	bool is_asked = protocols[service->protocol].is_asked;

	if (check_text_kinds(reader, limit) ||
	    (limit->counts_queries && check_query_limit(reader, limit)))
		return -1;
	if (limit->per & (PER_PORT | PER_SOURCE_PORT))
		return fail_key(reader, limit->node, "per",
				"requests are not counted by port; count per source, or give each "
				"port a service of its own");
	if (is_asked && (limit->per & PER_DESTINATION))
		return fail_key(reader, limit->node, "per",
				"the server that asks does not name its address; count per host");
	if (is_asked && limit->algorithm == ALGORITHM_CONCURRENT)
		return fail_key(reader, limit->node, "concurrent",
				"the server that asks does not say when a request ends; write a "
				"rate, or put the limit on the cleartext port behind it");
	return settle_refusal(reader, &limit->refusal, TO_REQUESTS, service->protocol);
}

int check_limit_counts(struct reader *reader, const struct service *service,
		       const struct limit *limit)
{
	return limit_counts_requests(limit) ? check_request_limit(reader, service, limit)
					    : check_packet_limit(reader, service, limit);
}

// A request must fit its service's limits and its route's at once.
static int check_limit_count(struct reader *reader, const struct service *route)
{
	const struct limits *both[] = { &route->parent->limits, &route->limits };
	size_t all = 0, concurrent = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(both); i++) {
		vector_for_each(limit, both[i]) {
			if (!limit_counts_requests(limit))
				continue;
			concurrent += limit->algorithm == ALGORITHM_CONCURRENT;
			if (++all > MAX_PACKET_LIMITS || concurrent > MAX_CONNLIMITS)
				return fail_at(
					reader->error, &limit->node->place,
					"one limit too many; a route and its service have at "
					"most %d on requests, and %d of them concurrent",
					MAX_PACKET_LIMITS, MAX_CONNLIMITS);
		}
	}
	return 0;
}

// As is_reserved() in limit.c, for the reasons that only requests have.
static int check_limit_names(struct reader *reader, const struct service *service)
{
	static const char *const reasons[] = { "deny", MALFORMED_NAME, OVERSIZED_NAME };

	vector_for_each(limit, &service->limits)
		for (size_t i = 0; i < ARRAY_LENGTH(reasons); i++)
			if (strcasecmp(limit->name, reasons[i]) == 0)
				return fail_at(reader->error, &limit->node->place,
					       "reports on requests use '%s' for a reason of their "
					       "own; rename the limit",
					       limit->name);
	return 0;
}

static int check_asked_breaker(struct reader *reader, const struct breaker_rule *breaker)
{
	if (breaker->cuts)
		return fail_key(reader, breaker->node, "cut",
				"weir cannot tell which TLS connection carries a route's request; "
				"remove cut");
	return breaker->per ? fail_key(reader, breaker->node, "per",
				       "the server that asks does not name its address; remove per")
			    : 0;
}

static int check_route_keys(struct reader *reader, const struct service *route)
{
	static const char *const of_dns[] = { "zone", "type", NULL };
	static const char *const of_http[] = { "path", "method", "host", NULL };
	static const char *const of_calls[] = { "breaker", "observe", NULL };
	bool is_dns = route->protocol == APP_DNS;

	for (const char *const *key = is_dns ? of_http : of_dns; *key; key++)
		if (node_get(route->node, *key))
			return fail_key(
				reader, route->node, *key,
				is_dns ? "a DNS route matches by zone and type; remove this key"
				       : "an HTTP route matches by path, method and host; "
					 "remove this key, or write 'protocol: dns'");
	for (const char *const *key = of_calls; is_dns && *key; key++)
		if (node_get(route->node, *key))
			return fail_key(
				reader, route->node, *key,
				"weir does not match DNS answers to routes; move this key to "
				"the service");
	return 0;
}

int check_protocol_suits(struct reader *reader, const struct service *service)
{
	unsigned given_to =
		(service->parent ? 0 : TO_CONNECTIONS) | (service->protocol ? TO_REQUESTS : 0);

	if (settle_refusal(reader, &service->refusal, given_to, service->protocol) ||
	    settle_refusal(reader, &service->breaker.refusal, given_to, service->protocol) ||
	    (service->protocol && check_limit_names(reader, service)))
		return -1;
	if (!service->parent)
		return 0;
	if (protocols[service->protocol].is_asked && check_asked_breaker(reader, &service->breaker))
		return -1;
	return check_route_keys(reader, service) ? -1 : check_limit_count(reader, service);
}
