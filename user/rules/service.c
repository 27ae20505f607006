// The keys of a service, and `refuse`, which its limits and its breaker have too.
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "rules/reader.h"

enum { SSH_PORT = 22, MIN_STATUS = 200, MAX_STATUS = 599 };

static int read_matches(struct reader *reader, struct node *value, void *target)
{
	struct service *service = target;

	service->matches.items = read_items(reader, value, read_match, sizeof(struct match),
					    &service->matches.count);
	return service->matches.items ? 0 : -1;
}

static int read_prefixes(struct reader *reader, struct node *value, void *target)
{
	struct prefixes *prefixes = target;

	prefixes->items =
		read_items(reader, value, read_prefix, sizeof(struct prefix), &prefixes->count);
	return prefixes->items ? 0 : -1;
}

static int read_paths(struct reader *reader, struct node *value, void *target)
{
	if (!node_item_count(value))
		return fail_at(reader->error, &value->place,
			       "this list is empty; fill it or remove its key");
	*(struct node **)target = value;
	return check_paths(reader, value, NULL);
}

static int read_from_ports(struct reader *reader, struct node *value, void *target)
{
	struct service *service = target;

	service->from_ports.items =
		read_items(reader, value, read_port_range, sizeof(struct port_range),
			   &service->from_ports.count);
	return service->from_ports.items ? 0 : -1;
}

static int read_direction(struct reader *reader, struct node *value, void *target)
{
	static const struct word words[] = { { "in", DIRECTION_IN },
					     { "out", DIRECTION_OUT },
					     { 0 } };

	return read_word(reader, value, words, target);
}

const struct key service_keys[] = {
	{ "match", read_matches, 0 },
	{ "from", read_prefixes, offsetof(struct service, from) },
	{ "to", read_prefixes, offsetof(struct service, to) },
	{ "from-files", read_paths, offsetof(struct service, from_files) },
	{ "to-files", read_paths, offsetof(struct service, to_files) },
	{ "from-port", read_from_ports, 0 },
	{ "interface", read_service_interfaces, offsetof(struct service, interfaces) },
	{ "cgroup", read_cgroups, offsetof(struct service, cgroups) },
	{ "replies", read_boolean, offsetof(struct service, takes_replies) },
	{ "direction", read_direction, offsetof(struct service, direction) },
	{ "protocol", read_protocol, offsetof(struct service, protocol) },
	{ "client-header", read_client_header, offsetof(struct service, client_header) },
	{ "routes", read_later, 0 },
	WORK_KEYS,
	{ 0 },
};

bool service_matches_transport(const struct service *service, enum transport transport)
{
	vector_for_each(match, &service->matches)
		if (match->first_target <= target_of(transport, PORT_COUNT - 1) &&
		    match->last_target >= target_of(transport, 0))
			return true;
	return false;
}

bool service_has_streams(const struct service *service)
{
	return service->protocol && service->protocol != APP_HTTPS &&
	       service_matches_transport(service_or_parent(service), TRANSPORT_TCP);
}

static int check_refusal_suits(struct reader *reader, const struct service *service,
			       const struct refusal_rule *refusal)
{
	uint32_t fallback = target_of(TRANSPORT_TCP, refusal->divert_port);

	vector_for_each(match, &service->matches)
		if (refusal->action == REFUSE_DIVERT && service->direction == DIRECTION_IN &&
		    match->first_target == fallback && match->last_target == fallback)
			return fail_at(reader->error, &refusal->node->place,
				       "port %u is the service's own, so it would serve what is "
				       "refused; divert to another",
				       refusal->divert_port);
	if ((refusal->action != REFUSE_DIVERT && refusal->action != REFUSE_BUSY) ||
	    service_matches_transport(service_or_parent(service), TRANSPORT_TCP))
		return 0;
	return fail_at(reader->error, &refusal->node->place,
		       "only a TCP connection can be diverted or told busy, and service '%s' "
		       "matches no TCP; write reject or drop",
		       service->name);
}

static int check_limit_suits(struct reader *reader, const struct service *service,
			     const struct limit *limit)
{
	bool has_tcp = service_matches_transport(service_or_parent(service), TRANSPORT_TCP);

	if (check_limit_counts(reader, service, limit))
		return -1;
	if (limit->rate.amount.unit == UNIT_CONNECTIONS && !has_tcp)
		return fail_at(reader->error,
			       &node_get(limit->node, limit->algorithm == ALGORITHM_CONCURRENT
							      ? "concurrent"
							      : "rate")
					->place,
			       "only TCP has connections, and service '%s' matches no TCP; count "
			       "packets instead",
			       service->name);
	if ((limit->per & (PER_PORT | PER_SOURCE_PORT)) && !has_tcp &&
	    !service_matches_transport(service, TRANSPORT_UDP))
		return fail_at(reader->error, &node_get(limit->node, "per")->place,
			       "service '%s' matches nothing with ports; count per source instead",
			       service->name);
	if (limit->ban.everywhere && (service->direction == DIRECTION_OUT || !has_tcp))
		return fail_at(
			reader->error, &node_get(node_get(limit->node, "ban"), "everywhere")->place,
			"only a client that inbound TCP has proved can be banned everywhere, and "
			"service '%s' %s; remove everywhere",
			service->name,
			service->direction == DIRECTION_OUT ? "is outbound" : "matches no TCP");
	if (limit->ban.after && !limit->ban.unproven && !has_tcp)
		return fail_at(reader->error, &node_get(limit->node, "ban")->place,
			       "without TCP's handshake, forged packets could get anyone banned; "
			       "to accept that, add 'unproven: true' to the ban");
	return check_refusal_suits(reader, service, &limit->refusal);
}

static bool has_calls(const struct service *service)
{
	return service_matches_transport(service, TRANSPORT_TCP) ||
	       service_matches_transport(service, TRANSPORT_UDP);
}

bool service_is_observed(const struct rules *rules, const struct service *service)
{
	service = service_or_parent(service);
	return service->observe || service->breaker.node || service->has_observed_route ||
	       (rules->system.node && service->direction == DIRECTION_IN);
}

bool service_dry_runs_breaker(const struct rules *rules, const struct service *service)
{
	return rules->dry_run || service->dry_run || service->breaker.dry_run;
}

const struct service *service_with_breaker(const struct service *service)
{
	return service->parent && !service->breaker.node ? service->parent : service;
}

bool service_cuts_calls(const struct rules *rules, const struct service *service)
{
	const struct service *judge = service_with_breaker(service);

	return judge->breaker.cuts && judge->breaker.timeout_ns && !service->dry_run &&
	       !service_dry_runs_breaker(rules, judge);
}

static int settle_protection(struct reader *reader, struct service *service)
{
	const struct node *priority = node_get(service->node, "priority");
	const struct node *observe = node_get(service->node, "observe");
	const struct node *observing = service->observe ? observe : service->breaker.node;

	if (observing && !has_calls(service_or_parent(service)))
		return fail_at(reader->error, &observing->place,
			       "only TCP and UDP have calls, and service '%s' matches neither; "
			       "remove this key",
			       service->name);
	if (observe)
		service->ignores_calls = !service->observe;
	if (service->ignores_calls && service->breaker.node)
		return fail_at(reader->error, &(observe ? observe : service->breaker.node)->place,
			       "a breaker needs its service's calls observed; remove 'observe: "
			       "false', or the breaker");
	if (priority && service->direction == DIRECTION_OUT)
		return fail_at(reader->error, &priority->place,
			       "only inbound services are shed; remove priority, or give this one "
			       "a breaker");
	if (!priority && !service->parent) {
		service->priority = PRIORITY_NORMAL;
		vector_for_each(match, &service->matches)
			if (!match->broad &&
			    match->first_target <= target_of(TRANSPORT_TCP, SSH_PORT) &&
			    match->last_target >= target_of(TRANSPORT_TCP, SSH_PORT))
				service->priority = PRIORITY_CRITICAL;
	}
	return check_refusal_suits(reader, service, &service->breaker.refusal);
}

int settle_service(struct reader *reader, struct service *service)
{
	vector_for_each(limit, &service->limits) {
		limit->counts_queries =
			service->protocol == APP_DNS && limit_counts_requests(limit);
		if (check_limit_suits(reader, service, limit))
			return -1;
	}
	if (check_protocol_suits(reader, service) ||
	    check_refusal_suits(reader, service, &service->refusal))
		return -1;
	return settle_protection(reader, service);
}

static int read_service(struct reader *reader, const struct node *name, struct node *value,
			struct service *service)
{
	*service = (struct service){ .name = name->text, .node = value, .place = name->place };
	if (read_section(reader, value, "a service", service_keys, service))
		return -1;
	if (!service->matches.count)
		return fail_at(reader->error, &name->place,
			       "service '%s' has no match; add one like 'match: tcp/80'",
			       service->name);
	if (settle_protocol(reader, service) || settle_service(reader, service) ||
	    read_routes(reader, service))
		return -1;
	return settle_text_keys(reader, service);
}

// Counts the services and their routes. One with a protocol takes a further row of the service
// table, for the requests that no route takes.
static int count_services(struct reader *reader, const struct node *map, size_t *count)
{
	size_t request_rows = 0;

	for (size_t i = 0; i < map->count; i += 2) {
		const struct node *routes = node_get(map->children[i + 1], "routes");

		*count += 1 + (routes ? routes->count / 2 : 0);
		request_rows += node_get(map->children[i + 1], "protocol") != NULL;
		if (*count + request_rows > MAX_SERVICES)
			return fail_at(
				reader->error, &map->children[i]->place,
				"too many services and routes; the most is %d, and a service "
				"with a protocol counts twice",
				MAX_SERVICES);
	}
	return 0;
}

int read_services(struct reader *reader, struct node *value, void *target)
{
	struct rules *rules = target;

	if (check_names(reader, value, "service", MAX_SERVICES) ||
	    count_services(reader, value, &rules->services.count))
		return -1;
	rules->services.items =
		arena_allocate(&rules->arena, rules->services.count, sizeof(struct service));

	struct service *service = rules->services.items;

	for (size_t i = 0; i < value->count; i += 2, service += 1 + service->route_count)
		if (read_service(reader, value->children[i], value->children[i + 1], service))
			return -1;
	return 0;
}

static int read_divert(struct reader *reader, struct node *value, void *target)
{
	struct refusal_rule *refusal = target;
	unsigned long port = 0;

	if (read_number(reader, value, 1, UINT16_MAX, &port))
		return -1;
	refusal->action = REFUSE_DIVERT;
	refusal->divert_port = (uint16_t)port;
	return 0;
}

static int read_busy(struct reader *reader, struct node *value, void *target)
{
	struct refusal_rule *refusal = target;

	if (!read_text(reader, value, "busy.html"))
		return -1;
	refusal->action = REFUSE_BUSY;
	refusal->busy_body = value;
	*vector_append(&reader->rules->busy_bodies) = value;
	return 0;
}

static int read_status(struct reader *reader, struct node *value, void *target)
{
	struct refusal_rule *refusal = target;
	unsigned long status = 0;

	if (read_number(reader, value, MIN_STATUS, MAX_STATUS, &status))
		return -1;
	if (status == 204 || status == 205 || status == 304)
		return fail_at(reader->error, &value->place,
			       "an answer with status %lu has no body; write one like 200 or 503",
			       status);
	refusal->action = REFUSE_BUSY;
	refusal->status = (uint16_t)status;
	return 0;
}

int read_refusal(struct reader *reader, struct node *value, void *target)
{
	static const struct word words[] = {
		{ "drop", REFUSE_DROP },
		{ "reject", REFUSE_REJECT },
		{ "busy", REFUSE_BUSY },
		{ "truncate", REFUSE_TRUNCATE },
		{ 0 },
	};
	static const struct key keys[] = { { "divert", read_divert, 0 },
					   { "busy", read_busy, 0 },
					   { "status", read_status, 0 },
					   { 0 } };
	struct refusal_rule *refusal = target;

	refusal->node = value;
	if (value->kind == NODE_MAP && value->count &&
	    (value->count == 2 || !node_get(value, "divert")))
		return read_section(reader, value, "refuse", keys, refusal);
	if (value->kind != NODE_SCALAR || strncasecmp(value->text, "divert", strlen("divert")) == 0)
		return fail_at(
			reader->error, &value->place,
			"write one of drop, reject, truncate, busy, {busy: FILE}, {busy: FILE, "
			"status: N} or {divert: PORT}");
	return read_word(reader, value, words, &refusal->action);
}
