// Walks the trees of a plan, to check how they were built.
#pragma once

#include "plan/tree.h"

static inline uint32_t forest_child(const struct forest *forest, const struct tree_node *node,
				    uint64_t value)
{
	return forest_slot(forest, tree_slot(node, value));
}

static inline uint32_t forest_look_up(const struct forest *forest, uint32_t reference,
				      const struct packet *packet)
{
	while (reference & TREE_NODE) {
		const struct tree_node *node = forest_node(forest, reference);

		reference = forest_child(forest, node, packet->field[node->field]);
	}
	return reference;
}
