#include "plan/lookup.h"

struct search {
	const struct forest *forest;
	const struct packet *packet;
	unsigned open_fields;
	bool *is_visited; // by node, since trees share their branches
	bool *may_own;
};

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree
static void visit(const struct search *search, uint32_t reference)
{
	if (!(reference & TREE_NODE)) {
		search->may_own[reference] = true;
		return;
	}
	if (search->is_visited[reference & ~TREE_NODE])
		return;
	search->is_visited[reference & ~TREE_NODE] = true;

	const struct tree_node *node = forest_node(search->forest, reference);
	bool is_origin = node->field == FIELD_ORIGIN;
	bool is_open = search->open_fields & (is_origin ? OPEN_CGROUP : 1U << node->field);
	uint64_t value = is_origin ? search->packet->origin : search->packet->field[node->field];
	uint64_t any = is_origin ? origin_of(0, UINT32_MAX) : UINT64_MAX;
	uint64_t open_bits = is_open ? any : 0;

	for (uint32_t slot = tree_slot(node, value & ~open_bits);
	     slot <= tree_slot(node, value | open_bits); slot++)
		visit(search, forest_slot(search->forest, slot));
}

void plan_find_owners(const struct plan *plan, const struct packet *packet,
		      enum direction direction, unsigned open_fields, bool *may_own)
{
	const struct forest *forest = &plan->forest;
	AUTO_FREE bool *is_visited =
		allocate_zeroed(forest->inherited.nodes.count + forest->nodes.count, sizeof(bool));
	struct search search = { forest, packet, open_fields, is_visited, may_own };
	const uint32_t *rows = plan->ports[direction];
	uint32_t port = (uint32_t)packet->field[FIELD_DESTINATION_PORT];
	bool is_any_port = open_fields >> FIELD_DESTINATION_PORT & 1;

	visit(&search, rows[target_of(TRANSPORT_TCP, port)] & ~PORT_FLAGS);
	visit(&search, rows[target_of(TRANSPORT_UDP, port)] & ~PORT_FLAGS);
	for (uint32_t target = 0; is_any_port && target < TARGET_COUNT; target++)
		if (!target || rows[target] != rows[target - 1])
			visit(&search, rows[target] & ~PORT_FLAGS);
}

static enum listing listing_of_peer(const struct plan *plan, const struct packet *packet,
				    enum direction direction)
{
	struct packet from_peer = *packet;

	if (direction == DIRECTION_OUT)
		packet_swap_addresses(&from_peer);
	return forest_look_up(&plan->forest, plan->settings.list_root[packet->field[FIELD_FAMILY]],
			      &from_peer);
}

static uint32_t service_of(const struct plan *plan, const struct packet *packet,
			   enum direction direction)
{
	uint32_t port = packet->transport == TRANSPORT_OTHER
				? packet->protocol
				: (uint32_t)packet->field[FIELD_DESTINATION_PORT];
	uint32_t row = plan->ports[direction][target_of(packet->transport, port)];
	struct packet with_origin = *packet;

	with_origin.field[FIELD_ORIGIN] = packet->origin;
	return forest_look_up(&plan->forest, row & ~PORT_FLAGS, &with_origin);
}

bool plan_demands_http(const struct plan *plan, const struct packet *packet)
{
	uint32_t service = service_of(plan, packet, DIRECTION_IN);

	if (service < BUILTIN_SERVICE_COUNT ||
	    listing_of_peer(plan, packet, DIRECTION_IN) == LISTING_ALLOW)
		return false;

	const struct service *rule = &plan->rules->services.items[service - BUILTIN_SERVICE_COUNT];

	return rule->protocol == APP_HTTP && !rule->dry_run && !plan->rules->dry_run;
}

bool plan_shuts_out(const struct plan *plan, const struct packet *packet, enum direction direction,
		    struct by_hand by_hand)
{
	const struct forest *forest = &plan->forest;
	enum listing listing = listing_of_peer(plan, packet, direction);

	if (listing == LISTING_ALLOW)
		return false;
	if (listing == LISTING_DENY && direction == DIRECTION_IN)
		return plan_refuses(plan, COUNTER_DENIED);

	uint32_t service = service_of(plan, packet, direction);
	const struct service_plan *owner =
		&plan->services.items[!service && direction == DIRECTION_OUT ? SERVICE_UNLIMITED
									     : service];
	unsigned traits =
		packet->traits |
		(listing == LISTING_PROXY && direction == DIRECTION_IN ? TRAIT_FROM_PROXY : 0);
	bool is_off = by_hand.is_off && by_hand.is_off[owner->id];

	if ((is_off && plan_refuses(plan, owner->switch_counter) && packet_is_new_work(packet)) ||
	    (by_hand.is_banned && plan_refuses(plan, owner->manual_ban_counter)))
		return true;
	for (uint32_t i = 0; i < owner->enforced.count; i++) {
		const struct limit_plan *limit = &plan->limits.items[owner->enforced.first + i];
		uint32_t exception = forest_look_up(
			forest, limit->exceptions[packet->field[FIELD_FAMILY]], packet);
		const struct limit_plan *applied =
			exception ? &plan->limits.items[exception - 1] : limit;

		if ((applied->features & FEATURE_ADMITS_NOTHING) &&
		    !(limit->exempt_traits & traits))
			return true;
	}
	return false;
}
