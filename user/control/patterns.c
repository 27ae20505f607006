#include "control/patterns.h"

#include <stdio.h>

#include "base/memory.h"
#include "rules/address.h"

// A trait starts a pattern if a tenth of the unexplained samples share it. Other traits join the
// pattern if nearly all of those share them too; the odd one out is a real client that was refused.
enum {
	STARTING_SHARE_DIVISOR = 10,
	JOINING_PERCENT = 98,
	MIN_MEMBERS = 12,
	ODD_ONES_OUT = 1,
	SHORTEST_NETWORK_BITS = 8
};

#define NETWORK(bits) (~0ULL << (64 - (bits)))

// In order of how well each tells a flood from its bystanders.
static const struct source starting_traits[FAMILY_COUNT][6] = {
	[FAMILY_V4] = { { 0, FINGERPRINT_SOURCE_PORT },
			{ NETWORK(24), 0 },
			{ NETWORK(16), 0 },
			{ 0, FINGERPRINT_BYTES },
			{ NETWORK(8), 0 },
			{ 0, FINGERPRINT_HOP_LIMIT } },
	[FAMILY_V6] = { { 0, FINGERPRINT_SOURCE_PORT },
			{ NETWORK(48), 0 },
			{ NETWORK(40), 0 },
			{ 0, FINGERPRINT_BYTES },
			{ NETWORK(32), 0 },
			{ 0, FINGERPRINT_HOP_LIMIT } },
};

static int compare_under_mask(const void *a, const void *b, void *context)
{
	const struct source *first = a, *second = b, *mask = context;
	int order = THREE_WAY(first->fingerprint & mask->fingerprint,
			      second->fingerprint & mask->fingerprint);

	return order ? order
		     : THREE_WAY(first->address & mask->address, second->address & mask->address);
}

// Makes `pattern` the commonest value under its mask, and returns how many samples have it.
static size_t find_commonest(struct source *samples, size_t count, struct pattern *pattern)
{
	size_t most = 0;

	qsort_r(samples, count, sizeof(*samples), compare_under_mask, &pattern->mask);
	for (size_t first = 0, i = 0; i < count; i++) {
		if (compare_under_mask(&samples[first], &samples[i], &pattern->mask))
			first = i;
		if (i - first + 1 > most) {
			most = i - first + 1;
			pattern->value =
				(struct source){ samples[i].address & pattern->mask.address,
						 samples[i].fingerprint &
							 pattern->mask.fingerprint };
		}
	}
	return most;
}

// Moves the samples that fit to the front, and returns how many they are.
static size_t gather(struct source *samples, size_t count, const struct pattern *pattern)
{
	size_t fitting = 0;

	for (size_t i = 0; i < count; i++) {
		struct source sample = samples[i];

		if (pattern_fits(pattern, sample)) {
			samples[i] = samples[fitting];
			samples[fitting++] = sample;
		}
	}
	return fitting;
}

static bool try_to_narrow(struct source *members, size_t count, struct pattern *pattern,
			  struct source trait)
{
	struct pattern narrower = { .mask = { pattern->mask.address | trait.address,
					      pattern->mask.fingerprint | trait.fingerprint } };
	size_t fitting = find_commonest(members, count, &narrower);

	if (fitting * 100 < count * JOINING_PERCENT && fitting + ODD_ONES_OUT < count)
		return false;
	*pattern = narrower;
	return true;
}

static enum family family_of(struct source source)
{
	return source.fingerprint & FINGERPRINT_FAMILY ? FAMILY_V6 : FAMILY_V4;
}

static void narrow(struct source *members, size_t count, struct pattern *pattern)
{
	static const uint64_t fingerprint[] = { FINGERPRINT_SOURCE_PORT, FINGERPRINT_BYTES,
						FINGERPRINT_HOP_LIMIT };
	int longest = family_of(pattern->value) == FAMILY_V4 ? 32 : 64;

	for (size_t i = 0; i < ARRAY_LENGTH(fingerprint); i++)
		try_to_narrow(members, count, pattern, (struct source){ 0, fingerprint[i] });
	for (int bits = SHORTEST_NETWORK_BITS;
	     bits <= longest &&
	     try_to_narrow(members, count, pattern, (struct source){ NETWORK(bits), 0 });)
		bits++;
}

// Takes in the other half of each larger network for as long as that half is in the flood too, so
// that one network does not use up several patterns.
static void widen(struct source *samples, size_t count, struct pattern *pattern)
{
	while (pattern->mask.address << SHORTEST_NETWORK_BITS) {
		struct pattern wider = *pattern;
		size_t members = gather(samples, count, pattern);

		wider.mask.address <<= 1;
		wider.value.address &= wider.mask.address;
		if (gather(samples, count, &wider) < members + members / 2)
			return;
		*pattern = wider;
	}
}

// Among the samples of the commoner family.
static bool find_start(struct source *samples, size_t count, struct pattern *pattern)
{
	*pattern = (struct pattern){ .mask.fingerprint = FINGERPRINT_FAMILY };
	find_commonest(samples, count, pattern);
	count = gather(samples, count, pattern);

	const struct source *traits = starting_traits[family_of(pattern->value)];

	for (size_t i = 0; i < ARRAY_LENGTH(starting_traits[0]); i++) {
		pattern->mask = (struct source){ traits[i].address,
						 traits[i].fingerprint | FINGERPRINT_FAMILY };

		size_t members = find_commonest(samples, count, pattern);

		if (members >= MIN_MEMBERS && members * STARTING_SHARE_DIVISOR >= count)
			return true;
	}
	return false;
}

size_t patterns_find(struct source *samples, size_t count, struct pattern patterns[MAX_PATTERNS])
{
	size_t found = 0;

	if (count < MIN_PATTERN_SAMPLES)
		return 0;
	for (; found < MAX_PATTERNS && find_start(samples, count, &patterns[found]); found++) {
		widen(samples, count, &patterns[found]);
		narrow(samples, gather(samples, count, &patterns[found]), &patterns[found]);

		size_t explained = gather(samples, count, &patterns[found]);

		samples += explained;
		count -= explained;
	}
	return found;
}

static unsigned long long fingerprint_part(const struct pattern *pattern, uint64_t part)
{
	return (pattern->value.fingerprint & part) >> __builtin_ctzll(part);
}

char *pattern_describe(const struct pattern *pattern)
{
	enum family family = family_of(pattern->value);
	struct prefix network = prefix_of_halves(family, pattern->value.address, 0);
	char *text = NULL, address[PREFIX_TEXT_BYTES];
	size_t bytes;
	FILE *out = must_exist(open_memstream(&text, &bytes));

	prefix_shorten(&network, (unsigned)__builtin_popcountll(pattern->mask.address));
	if (network.length)
		fprintf(out, "from %s", prefix_format(&network, address));
	else
		fputs(family == FAMILY_V4 ? "IPv4" : "IPv6", out);
	if (pattern->mask.fingerprint & FINGERPRINT_SOURCE_PORT)
		fprintf(out, ", source port %llu",
			fingerprint_part(pattern, FINGERPRINT_SOURCE_PORT));
	if (pattern->mask.fingerprint & FINGERPRINT_BYTES)
		fprintf(out, ", %llu bytes", fingerprint_part(pattern, FINGERPRINT_BYTES));
	if (pattern->mask.fingerprint & FINGERPRINT_HOP_LIMIT)
		fprintf(out, ", TTL %llu", fingerprint_part(pattern, FINGERPRINT_HOP_LIMIT));
	fclose(out);
	return text;
}
