#include "random.h"

// Each test runs in a process of its own, and so starts from the seed.
uint64_t random_next(void)
{
	static struct drand48_data state;
	static bool seeded;
	long high, low;

	if (!seeded) {
		const char *seed = getenv("WEIR_SEED");

		srand48_r(seed ? strtol(seed, NULL, 0) : 1, &state);
		seeded = true;
	}
	mrand48_r(&state, &high);
	mrand48_r(&state, &low);
	return (uint64_t)high << 32 | (uint32_t)low;
}

uint64_t random_below(uint64_t bound)
{
	return (uint64_t)((unsigned __int128)random_next() * bound >> 64);
}

unsigned random_between(unsigned least, unsigned most)
{
	return least + (unsigned)random_below(most - least + 1ULL);
}

bool random_one_in(uint64_t odds)
{
	return random_below(odds) == 0;
}
