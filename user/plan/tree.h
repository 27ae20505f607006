// Builds the lookup trees of weir/tree.h.
#pragma once

#include "base/memory.h"
#include "rules/address.h"
#include "weir/tree.h"

struct forest {
	// The first rows of each table may be another forest's. Their trees' depths are not known.
	struct {
		struct {
			const struct tree_node *items;
			size_t count;
		} nodes;
		struct {
			const uint32_t *items;
			size_t count;
		} slots;
	} inherited;
	VECTOR(struct tree_node) nodes;
	VECTOR(uint32_t) slots;
	VECTOR(uint8_t) heights; // of each node
};

// A function of a 128-bit value: each step holds from its start up to the next one's.
struct step {
	uint128 start;
	uint32_t reference;
} __attribute__((packed, aligned(4)));

NAMED_VECTOR(steps, struct step);

// Starts must not decrease, and the first must be 0. A later step at the same start wins.
void steps_add(struct steps *steps, uint128 start, uint32_t reference);

// Returns a tree that takes the value's high half from `field`, and its low half from the next.
uint32_t forest_add(struct forest *forest, const struct steps *steps, enum field field);

// The most nodes that a look-up from `reference` visits.
uint32_t forest_depth(const struct forest *forest, uint32_t reference);
const struct tree_node *forest_node(const struct forest *forest, uint32_t reference);
uint32_t forest_slot(const struct forest *forest, size_t index);
void forest_free(struct forest *forest);

// Turns prefixes of one family, given in prefix_compare() order, into a tree in which the longest
// decides and an address in none yields 0.
struct prefix_sweep {
	struct steps steps;
	size_t depth;
	struct {
		uint128 last;
		uint32_t reference;
	} open[129];
};

// Returns the value of the innermost earlier prefix around this one, or 0.
uint32_t prefix_sweep_reach(struct prefix_sweep *sweep, const struct prefix *prefix);
// Follows prefix_sweep_reach() for the same prefix, which must differ from the last one added.
void prefix_sweep_add(struct prefix_sweep *sweep, const struct prefix *prefix, uint32_t reference);
// Returns the tree, and leaves the sweep empty.
uint32_t prefix_sweep_finish(struct prefix_sweep *sweep, struct forest *forest, enum field field);
