// Finds a request's route. Each of its values selects the set of patterns that it fits, and the
// first pattern in all of those sets wins. So the work grows with the depth of a path, and hardly
// with the number of routes.
#pragma once

#include "requests/words.h"

// It can be too large for a PLAN_TABLE.
ARRAY(pattern_blocks, struct pattern_block, 0);
PLAN_TABLE(route_patterns, struct route_pattern);

// Returns the first block of the set of patterns that the request fits in that dimension.
static __always_inline __u32 routes_find_set(struct reader *reader,
					     const struct protocol_plan *plan, __u64 dimension)
{
	struct request_head *request = &reader->request;
	__u64 depth = request->depth, segment = dimension - DIMENSION_FIRST_SEGMENT;

	barrier_var(dimension);
	if (dimension >= DIMENSION_DEPTH) {
		barrier_var(depth);
		return depth <= MAX_PATH_SEGMENTS ? plan->depth_patterns[depth]
						  : plan->depth_patterns[MAX_PATH_SEGMENTS + 1];
	}

	_Static_assert(DIMENSION_METHOD == (__u32)VALUE_METHOD &&
			       DIMENSION_HOST == (__u32)VALUE_HOST,
		       "one number finds both");
	__u32 open = plan->open_patterns[dimension];
	bool is_segment = dimension >= DIMENSION_FIRST_SEGMENT;

	if (is_segment ? segment >= depth : !request_has_value(request, (__u32)dimension))
		return open;

	__u32 found = words_find(
		(__u32)dimension, reader->protocol,
		is_segment ? request->segment[index_below(segment, MAX_PATH_SEGMENTS)].hash
			   : request_value(request, dimension)->hash);

	if (found)
		return found - 1;
	return dimension == DIMENSION_METHOD && request->may_lack_method ? plan->all_patterns
									 : open;
}

// Returns 1 + the first pattern of the block that is in all of the reader's sets, or 0.
VERIFIED_ONCE __u32 routes_match_block(const struct reader *reader, __u32 block, __u32 set_count)
{
	struct pattern_block all;

	if (!reader)
		return 0;
	__builtin_memset(&all, 0xff, sizeof(all));
	for (__u32 i = 0; i < ROUTE_DIMENSIONS && i < opaque(set_count); i++) {
		const struct pattern_block *set =
			array_at(&pattern_blocks, reader->pattern_sets[i] + block);

		if (!set)
			return 0;
#pragma unroll
		for (int word = 0; word < BLOCK_WORDS; word++)
			all.word[word] &= set->word[word];
	}
#pragma unroll
	for (__u32 word = 0; word < BLOCK_WORDS; word++)
		if (all.word[word])
			return 1 + 64 * word + lowest_bit(all.word[word]);
	return 0;
}

// Returns how many sets it has left in the reader.
VERIFIED_ONCE __u32 routes_find_sets(struct reader *reader, const struct protocol_plan *plan)
{
	if (!reader || !plan)
		return 0;

	__u32 dimensions = plan->dimensions, count = 0;

	for (; count < ROUTE_DIMENSIONS && dimensions; count++) {
		reader->pattern_sets[count] = routes_find_set(reader, plan, lowest_bit(dimensions));
		dimensions = (__u32)opaque(dimensions & (dimensions - 1));
	}
	return count;
}

static __always_inline __u32 routes_take_pattern(struct request_head *request, __u32 index)
{
	const struct route_pattern *pattern = row_at(&route_patterns, index);

	if (!pattern)
		return SERVICE_UNLIMITED;
#pragma unroll
	for (int i = 0; i < MAX_ROUTE_PARAMS && pattern->params[i].value; i++)
		request_set_value(request, pattern->params[i].value,
				  request->segment[index_below(pattern->params[i].segment,
							       MAX_PATH_SEGMENTS)]);
	return pattern->service;
}

// Returns the row of the service table that owns the request, and gives the request its params.
VERIFIED_ONCE __u32 routes_find(struct reader *reader, const struct protocol_plan *plan)
{
	if (!reader || !plan)
		return SERVICE_UNLIMITED;
	if (unlikely(reader->request.is_irregular))
		return plan->strictest_service;
	if (!plan->set_blocks)
		return plan->default_service;

	__u32 set_count = routes_find_sets(reader, plan);

	for (__u32 block = 0; block < MAX_PATTERN_BLOCKS && block < plan->set_blocks; block++) {
		__u32 found = routes_match_block(reader, block, set_count);

		if (found)
			return routes_take_pattern(&reader->request,
						   (__u32)opaque(plan->first_pattern +
								 block * BLOCK_PATTERNS + found -
								 1));
	}
	return plan->default_service;
}
