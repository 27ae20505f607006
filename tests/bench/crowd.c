#include "crowd.h"

#include <stdio.h>

struct prefix crowd_address(enum family family, uint32_t turn)
{
	uint64_t number = flood_scattered_source(turn, FLOOD_MAX_SOURCES);

	return family == FAMILY_V4
		       ? prefix_of_halves(family, (FLOOD_V4_NETWORK + number) << CROWD_V4_SHIFT, 0)
		       : prefix_of_halves(family, CROWD_V6_NETWORK + (number << CROWD_V6_SHIFT), 1);
}

// 2n² + n permutes the numbers under a power of two, and leaves 0 where it is.
struct prefix crowd_listed_address(enum family family, uint32_t entry)
{
	uint32_t n = entry + 1;

	return crowd_address(family, 2 * n * n + n);
}

const char *crowd_name(uint32_t sources)
{
	static char name[16];

	if (sources >> 20)
		snprintf(name, sizeof(name), "%u Mi", sources >> 20);
	else if (sources >> 10)
		snprintf(name, sizeof(name), "%u Ki", sources >> 10);
	else
		snprintf(name, sizeof(name), "%u", sources);
	return name;
}
