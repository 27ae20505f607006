#include "rules/prefix_set.h"

#include "base/memory.h"

static int compare_prefixes(const void *a, const void *b)
{
	return prefix_compare(a, b);
}

void prefix_set_sort(struct prefix_set *set)
{
	vector_sort(set, compare_prefixes);
}

void prefix_set_seal(struct prefix_set *set)
{
	size_t kept = 0;

	prefix_set_sort(set);
	vector_for_each(prefix, set)
		if (!kept || !prefix_contains(&set->items[kept - 1], prefix))
			set->items[kept++] = *prefix;
	set->count = kept;
}

size_t prefix_set_first_after(const struct prefix_set *set, const struct prefix *prefix)
{
	size_t after = 0, end = set->count;

	while (after < end) {
		size_t middle = after + (end - after) / 2;

		if (prefix_compare(&set->items[middle], prefix) <= 0)
			after = middle + 1;
		else
			end = middle;
	}
	return after;
}

const struct prefix *prefix_set_overlap(const struct prefix_set *set, const struct prefix *prefix)
{
	size_t after = prefix_set_first_after(set, prefix);

	if (after && prefix_contains(&set->items[after - 1], prefix))
		return &set->items[after - 1];
	return after < set->count && prefix_contains(prefix, &set->items[after])
		       ? &set->items[after]
		       : NULL;
}

bool prefix_set_covers(const struct prefix_set *set, const struct prefix *prefix)
{
	const struct prefix *member = prefix_set_overlap(set, prefix);

	return member && prefix_contains(member, prefix);
}
