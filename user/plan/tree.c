#include "plan/tree.h"

#include <sys/param.h>

// Fewer would let boundaries that crowd together geometrically make a tree deep.
enum { MIN_SLOTS = 16, MAX_SLOTS = 1 << 22 };

struct boundary {
	uint64_t start;
	uint32_t reference;
};

void steps_add(struct steps *steps, uint128 start, uint32_t reference)
{
	if (steps->count && steps->items[steps->count - 1].start == start)
		steps->count--;
	if (!steps->count || steps->items[steps->count - 1].reference != reference)
		*vector_append(steps) = (struct step){ start, reference };
}

uint32_t forest_depth(const struct forest *forest, uint32_t reference)
{
	if (!(reference & TREE_NODE))
		return 0;
	return forest->heights.items[(reference & ~TREE_NODE) - forest->inherited.nodes.count];
}

// Slots are as wide as the boundaries' alignment allows, and wider if there would be too many.
static unsigned choose_shift(const struct boundary *boundaries, size_t count)
{
	uint64_t base = boundaries[0].start, span = boundaries[count - 1].start - base, offsets = 0;
	uint64_t max_slots = MIN(MAX(MIN_SLOTS, 2 * count), MAX_SLOTS);

	for (size_t i = 0; i < count; i++)
		offsets |= boundaries[i].start - base;

	unsigned shift = offsets ? (unsigned)__builtin_ctzll(offsets) : 0;

	while (span >> shift >= max_slots)
		shift++;
	return shift;
}

// `below` holds up to the first boundary.
// NOLINTNEXTLINE(misc-no-recursion): each level takes at least three bits off a 64-bit span
static uint32_t add_node(struct forest *forest, enum field field, uint32_t below,
			 const struct boundary *boundaries, size_t count)
{
	if (!count)
		return below;

	uint64_t base = boundaries[0].start;
	unsigned shift = choose_shift(boundaries, count);
	uint32_t last_step = (uint32_t)((boundaries[count - 1].start - base) >> shift);
	uint32_t first_slot = (uint32_t)forest->slots.count, depth = forest_depth(forest, below);

	*vector_append(&forest->slots) = below;
	for (uint32_t step = 0; step <= last_step; step++)
		*vector_append(&forest->slots) = 0;
	// Without a slot of their own, the values above the span would walk down its whole last
	// side.
	*vector_append(&forest->slots) = boundaries[count - 1].reference;
	for (size_t step = 0, next = 0; step <= last_step; step++) {
		if (boundaries[next].start - base == (uint64_t)step << shift)
			below = boundaries[next++].reference;

		size_t first_inside = next;

		while (next < count && (boundaries[next].start - base) >> shift == step)
			next++;

		uint32_t child = add_node(forest, field, below, boundaries + first_inside,
					  next - first_inside);

		forest->slots.items[first_slot + 1 + step] = child;
		depth = MAX(depth, forest_depth(forest, child));
		below = boundaries[next - 1].reference;
	}
	*vector_append(&forest->heights) = (uint8_t)(depth + 1);
	*vector_append(&forest->nodes) = (struct tree_node){
		.base = base,
		.first_slot = (uint32_t)forest->inherited.slots.count + first_slot,
		.last_step = (last_step + 1) & 0x7fffff,
		.field = field & 7,
		.shift = shift & 63,
	};
	return TREE_NODE | (uint32_t)(forest->inherited.nodes.count + forest->nodes.count - 1);
}

uint32_t forest_add(struct forest *forest, const struct steps *steps, enum field field)
{
	AUTO_VECTOR(struct boundary) highs = { 0 };
	AUTO_VECTOR(struct boundary) lows = { 0 };
	const struct step *step = steps->items, *end = step + steps->count;
	uint32_t current = 0;

	while (step < end) {
		uint64_t high = (uint64_t)(step->start >> 64);

		if (!(uint64_t)step->start)
			current = step++->reference;
		for (lows.count = 0; step < end && step->start >> 64 == high; step++)
			*vector_append(&lows) =
				(struct boundary){ (uint64_t)step->start, step->reference };

		uint32_t reference = add_node(forest, field + 1, current, lows.items, lows.count);

		*vector_append(&highs) = (struct boundary){ high, reference };
		if (!lows.count)
			continue;
		current = lows.items[lows.count - 1].reference;
		if (high != UINT64_MAX && (step == end || step->start >> 64 != high + 1))
			*vector_append(&highs) = (struct boundary){ high + 1, current };
	}
	return highs.count ? add_node(forest, field, highs.items[0].reference, highs.items + 1,
				      highs.count - 1)
			   : 0;
}

const struct tree_node *forest_node(const struct forest *forest, uint32_t reference)
{
	size_t index = reference & ~TREE_NODE, inherited = forest->inherited.nodes.count;

	return index < inherited ? &forest->inherited.nodes.items[index]
				 : &forest->nodes.items[index - inherited];
}

uint32_t forest_slot(const struct forest *forest, size_t index)
{
	size_t inherited = forest->inherited.slots.count;

	return index < inherited ? forest->inherited.slots.items[index]
				 : forest->slots.items[index - inherited];
}

void forest_free(struct forest *forest)
{
	free(forest->nodes.items);
	free(forest->slots.items);
	free(forest->heights.items);
}

static uint32_t innermost(const struct prefix_sweep *sweep)
{
	return sweep->depth ? sweep->open[sweep->depth - 1].reference : 0;
}

static void close_before(struct prefix_sweep *sweep, uint128 address)
{
	if (!sweep->steps.count)
		steps_add(&sweep->steps, 0, 0);
	while (sweep->depth && sweep->open[sweep->depth - 1].last < address) {
		uint128 after = sweep->open[--sweep->depth].last + 1;

		steps_add(&sweep->steps, after, innermost(sweep));
	}
}

uint32_t prefix_sweep_reach(struct prefix_sweep *sweep, const struct prefix *prefix)
{
	close_before(sweep, prefix_first(prefix));
	return innermost(sweep);
}

void prefix_sweep_add(struct prefix_sweep *sweep, const struct prefix *prefix, uint32_t reference)
{
	sweep->open[sweep->depth].last = prefix_last(prefix);
	sweep->open[sweep->depth++].reference = reference;
	steps_add(&sweep->steps, prefix_first(prefix), reference);
}

uint32_t prefix_sweep_finish(struct prefix_sweep *sweep, struct forest *forest, enum field field)
{
	close_before(sweep, ~(uint128)0);

	uint32_t root = forest_add(forest, &sweep->steps, field);

	free(sweep->steps.items);
	*sweep = (struct prefix_sweep){ 0 };
	return root;
}
