// A lookup tree maps packet fields to a small value: a listing, a service, an exception.
//
// Each node cuts the span between its lowest and highest boundary into equal slots, about as many
// as it has boundaries. The depth therefore follows how clustered the entries are rather than how
// many there are, and a step is two array reads.
#pragma once

#include <linux/types.h>

// A reference is either a value or, with this bit, the index of a node.
#define TREE_NODE 0x80000000U

struct tree_node {
	__u64 base;	  // values below it take the first slot
	__u32 first_slot; // index into the array of references
	__u32 last_step : 23;
	__u32 field : 3;
	__u32 shift : 6; // log2 of a slot's width
};

static inline __u32 tree_slot(const struct tree_node *node, __u64 value)
{
	if (value < node->base)
		return node->first_slot;
	__u64 step = (value - node->base) >> node->shift;
	return node->first_slot + 1 + (__u32)(step < node->last_step ? step : node->last_step);
}
