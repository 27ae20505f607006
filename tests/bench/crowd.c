#include "crowd.h"

#include <stdio.h>

#include "weir/state.h"

enum { NETWORK_SOURCES = 256, SMALL_CROWD = 1024 };

static struct prefix address_of(enum family family, uint64_t number)
{
	return family == FAMILY_V4
		       ? prefix_of_halves(family, (FLOOD_V4_NETWORK + number) << CROWD_V4_SHIFT, 0)
		       : prefix_of_halves(family, CROWD_V6_NETWORK + (number << CROWD_V6_SHIFT), 1);
}

struct prefix crowd_address(enum family family, uint32_t turn)
{
	return address_of(family, flood_scattered_source(turn, FLOOD_MAX_SOURCES));
}

// 2n² + n permutes the numbers under a power of two, and leaves 0 where it is.
struct prefix crowd_listed_address(enum family family, uint32_t entry)
{
	uint32_t n = entry + 1;

	return crowd_address(family, 2 * n * n + n);
}

struct prefix crowd_offender(enum family family, uint32_t entry)
{
	return crowd_address(family, entry < SMALL_CROWD ? entry : 4 * entry);
}

struct prefix crowd_outsider(enum family family, uint32_t entry)
{
	uint64_t random = hash_mix(entry + 1ULL);

	if (family == FAMILY_V6)
		return prefix_of_halves(family, 0x2400ULL << 48 | random >> 8, 1);
	if (random >> 54 == FLOOD_V4_NETWORK >> 22)
		random = ~random;
	return prefix_of_halves(family, random >> 32 << 32, 0);
}

struct prefix crowd_network(enum family family, uint32_t entry)
{
	struct prefix network = address_of(
		family, flood_source(entry, FLOOD_MAX_SOURCES / NETWORK_SOURCES) * NETWORK_SOURCES);

	prefix_shorten(&network, family == FAMILY_V4 ? 24 : 48);
	return network;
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
