#include "fleet/lifts.h"

static int compare_lifts(const void *a, const void *b)
{
	return prefix_compare(&((const struct lift *)a)->prefix, &((const struct lift *)b)->prefix);
}

struct lifts lifts_among(const struct fleet_op *fleet_ops, size_t count)
{
	struct lifts lifts = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct fleet_op *fleet_op = &fleet_ops[i];

		if (fleet_op->kind != OP_LIFT)
			continue;
		*vector_append(&lifts.sorted) =
			(struct lift){ fleet_op->prefix, fleet_op->stamp_ms, fleet_op->is_unsent };
		lifts.has_length[fleet_op->prefix.length] = true;
		lifts.has_fresh |= fleet_op->is_fresh;
	}
	vector_sort(&lifts.sorted, compare_lifts);
	return lifts;
}

void lifts_free(struct lifts *lifts)
{
	free(lifts->sorted.items);
}

static size_t first_lift_from(const struct lifts *lifts, const struct prefix *prefix)
{
	size_t low = 0, high = lifts->sorted.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (prefix_compare(&lifts->sorted.items[middle].prefix, prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct lift *lifts_find_voiding(const struct lifts *lifts, const struct fleet_op *ban)
{
	const struct lift *items = lifts->sorted.items;
	size_t count = lifts->sorted.count;

	for (unsigned length = 0; length <= ban->prefix.length; length++) {
		struct prefix around = ban->prefix;

		if (!lifts->has_length[length])
			continue;
		prefix_shorten(&around, length);

		size_t i = first_lift_from(lifts, &around);

		if (i < count && prefix_compare(&items[i].prefix, &around) == 0 &&
		    items[i].stamp_ms > ban->stamp_ms)
			return &items[i];
	}
	for (size_t i = ban->kind == OP_IMPOSED ? first_lift_from(lifts, &ban->prefix) : count;
	     i < count && prefix_contains(&ban->prefix, &items[i].prefix); i++)
		if (items[i].stamp_ms > ban->stamp_ms)
			return &items[i];
	return NULL;
}
