#include "packets.h"

#include "../support/expect.h"
#include "../support/forest.h"

struct packet packet_of(const struct probe *probe)
{
	uint128 source = prefix_first(&probe->flow.source);
	uint128 destination = prefix_first(&probe->flow.destination);

	return (struct packet){
		.field = {
			[FIELD_SOURCE_HIGH] = (uint64_t)(source >> 64),
			[FIELD_SOURCE_LOW] = (uint64_t)source,
			[FIELD_DESTINATION_HIGH] = (uint64_t)(destination >> 64),
			[FIELD_DESTINATION_LOW] = (uint64_t)destination,
			[FIELD_SOURCE_PORT] = probe->flow.source_port,
			[FIELD_DESTINATION_PORT] = probe->flow.destination_port,
			[FIELD_FAMILY] = probe->flow.source.family,
			[FIELD_SPARED] = probe->spared,
		},
		.transport = (uint8_t)probe->transport,
	};
}

uint32_t look_up_within(const struct plan *plan, uint32_t reference, uint32_t depth,
			const struct packet *packet)
{
	for (uint32_t steps = 0; reference & TREE_NODE; steps++) {
		const struct tree_node *node = forest_node(&plan->forest, reference);

		if (steps == depth)
			cr_assert_fail("a tree is deeper than the %u steps planned", depth);
		reference = forest_child(&plan->forest, node, packet->field[node->field]);
	}
	return reference;
}
