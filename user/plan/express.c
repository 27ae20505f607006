// Finds the ports whose packets the express lane can settle, from the finished tables.
#include <arpa/inet.h>

#include "plan/stages.h"

static bool is_plain(const struct plan *plan, const struct limit_plan *limit, unsigned key_parts)
{
	return limit->key_parts == key_parts && limit->algorithm == ALGORITHM_TOKEN_BUCKET &&
	       limit->unit_cost && !limit->precise_clock && !limit->exceptions[FAMILY_V4] &&
	       !limit->exceptions[FAMILY_V6] &&
	       plan->refusals.items[limit->refused_counter].action == ACTION_DROP;
}

static bool has_gates(const struct service_plan *service)
{
	return service->switch_counter || service->enforced.ban_counter ||
	       service->dry.ban_counter || service->queues;
}

// The limits that a packet with some traits is held to, enforced ones first.
struct binding {
	const struct limit_plan *limits[MAX_PACKET_LIMITS];
	size_t enforced;
	size_t count;
};

static struct binding find_binding(const struct plan *plan, const struct service_plan *service,
				   unsigned traits)
{
	struct binding binding = { 0 };

	for (uint32_t i = 0; i < service->enforced.count + service->dry.count; i++) {
		const struct limit_plan *limit = &plan->limits.items[service->enforced.first + i];

		if (limit->exempt_traits & traits)
			continue;
		binding.limits[binding.count++] = limit;
		binding.enforced += i < service->enforced.count;
	}
	return binding;
}

// Returns 1 + the index of the binding limit at `place`, if it is a plain shared budget; otherwise
// 0.
static uint32_t budget_at(const struct plan *plan, const struct binding *binding, size_t place)
{
	const struct limit_plan *limit = binding->limits[place];

	if (place >= binding->enforced || !limit->contest || !is_plain(plan, limit, 0))
		return 0;
	return (uint32_t)(limit - plan->limits.items) + 1;
}

static enum express_action plan_action(const struct plan *plan, const struct service_plan *service,
				       enum transport transport, bool opens,
				       struct express_plan *express)
{
	struct binding binding = find_binding(plan, service, opens ? 0 : TRAIT_NO_NEW_CONNECTION);
	const struct limit_plan *first = binding.limits[0];
	// What the agent's verdicts bear on may be refused here, but not passed.
	bool is_gated = (service->breaker_counter || service->offers_work) &&
			(opens || transport == TRANSPORT_UDP);
	bool vouches = service->has_budget && transport == TRANSPORT_TCP;

	if (!binding.count && is_gated)
		return EXPRESS_ACTION_NONE;
	if (!binding.count)
		return vouches && !opens ? EXPRESS_ACTION_VOUCH : EXPRESS_ACTION_PASS;
	if (!binding.enforced || !is_plain(plan, first, KEY_SOURCE) ||
	    (express->limit.id && express->limit.id != first->id)) {
		express->budget = transport == TRANSPORT_UDP ? budget_at(plan, &binding, 0) : 0;
		return express->budget ? EXPRESS_ACTION_BUDGET : EXPRESS_ACTION_NONE;
	}
	express->limit = *first;
	express->settles_passes &= binding.count == 1 && !is_gated && !vouches;
	express->budget = transport == TRANSPORT_UDP ? budget_at(plan, &binding, 1) : 0;
	return EXPRESS_ACTION_LIMIT;
}

static struct express_plan plan_service(const struct plan *plan, const struct service_plan *service,
					enum transport transport)
{
	struct express_plan express = { .passed_counter = service->passed_counter,
					.settles_passes = true };

	for (int opens = transport == TRANSPORT_TCP; opens >= 0 && !has_gates(service); opens--)
		express.action[opens] =
			(uint8_t)plan_action(plan, service, transport, opens, &express);
	return express;
}

static bool is_dhcp(enum transport transport, uint32_t port)
{
	return transport == TRANSPORT_UDP &&
	       (port == DHCP_CLIENT_PORT || port == DHCPV6_CLIENT_PORT);
}

// Whether a packet to this port could be a reply.
static bool may_be_spared(const struct settings *settings, enum transport transport, uint32_t port)
{
	if (transport == TRANSPORT_TCP)
		return settings->tracks_replies;
	return settings->tracks_replies && port >= settings->first_ephemeral_port &&
	       port <= settings->last_ephemeral_port;
}

// Where only a broad rule's sparing splits a port, returns the service of the packets not spared.
static uint32_t skip_sparing(const struct forest *forest, uint32_t reference)
{
	if (!(reference & TREE_NODE))
		return reference;

	const struct tree_node *node = forest_node(forest, reference);

	return node->field == FIELD_SPARED ? forest_child(forest, node, 0) : reference;
}

struct builder {
	struct plan *plan;
	uint16_t used;
	uint16_t (*row_of_service)[4]; // by transport, and by whether a packet may be spared
};

static bool passes_unmatched(const struct express_plan *express, enum transport transport)
{
	return express->passed_counter == COUNTER_UNMATCHED &&
	       express->action[false] == EXPRESS_ACTION_PASS &&
	       (transport == TRANSPORT_UDP || express->action[true] == EXPRESS_ACTION_PASS);
}

static uint16_t row_of(struct builder *builder, enum transport transport, uint32_t port)
{
	struct plan *plan = builder->plan;
	uint32_t reference = plan->ports[target_of(transport, port)] & ~PORT_FLAGS;
	uint32_t index = skip_sparing(&plan->forest, reference);

	if ((index & TREE_NODE) || is_dhcp(transport, port))
		return EXPRESS_ROW_UNSETTLED;

	const struct service_plan *service = &plan->services.items[index];
	bool is_broad = index != reference || plan->has_top_limits;
	bool unsure = is_broad && may_be_spared(&plan->settings, transport, port);
	uint16_t *row = &builder->row_of_service[index][2 * transport + unsure];

	if (!*row && builder->used < EXPRESS_PLAN_COUNT) {
		*row = builder->used++;
		plan->express->plan[*row] = plan_service(plan, service, transport);
		// A SYN is never spared.
		if (unsure)
			plan->express->plan[*row].action[0] = EXPRESS_ACTION_NONE;
		if (passes_unmatched(&plan->express->plan[*row], transport))
			*row = EXPRESS_ROW_UNMATCHED;
	}
	return *row ? *row : EXPRESS_ROW_UNSETTLED;
}

void plan_express(struct plan *plan)
{
	AUTO_FREE uint16_t(*rows)[4] = allocate_zeroed(plan->services.count, sizeof(*rows));
	struct builder builder = { plan, EXPRESS_FIRST_SERVICE_ROW, rows };

	plan->express = allocate_zeroed(1, sizeof(*plan->express));
	plan->express->plan[EXPRESS_ROW_UNMATCHED] =
		(struct express_plan){ COUNTER_UNMATCHED,
				       .action = { EXPRESS_ACTION_PASS, EXPRESS_ACTION_PASS } };
	for (enum transport transport = TRANSPORT_TCP; transport <= TRANSPORT_UDP; transport++)
		for (uint32_t port = 0; port < PORT_COUNT; port++)
			plan->express->row[transport][htons((uint16_t)port)] =
				row_of(&builder, transport, port);
}
