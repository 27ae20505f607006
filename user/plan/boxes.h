// A service's match as boxes, each a set of intervals in every dimension.
#pragma once

#include "rules/rules.h"

// Bounds the time and memory that narrowed services can take by multiplying one another.
enum { MAX_CLASSIFIER_WORK = 20000000 };

enum dimension {
	DIMENSION_TARGET,
	DIMENSION_ORIGIN,
	DIMENSION_SPARED,
	DIMENSION_FAMILY,
	DIMENSION_SOURCE_V4,
	DIMENSION_SOURCE_V6,
	DIMENSION_DESTINATION_V4,
	DIMENSION_DESTINATION_V6,
	DIMENSION_SOURCE_PORT,
	DIMENSION_COUNT,
};

// A number stands in the high half, as an address's first 64 bits do.
struct interval {
	uint128 first;
	uint128 last;
};

// A dimension without intervals is not narrowed.
struct box {
	uint32_t service;
	bool has_files;
	VECTOR(struct interval) intervals[DIMENSION_COUNT];
};

NAMED_VECTOR(boxes, struct box);

// In the order of the rules. Returns the work that it took, and is incomplete if that is too much.
size_t boxes_of_services(const struct rules *rules, struct boxes *boxes);
void boxes_free(struct boxes *boxes);
