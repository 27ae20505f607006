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
