#include "supervisor/floods.h"

#include <string.h>
#include <sys/param.h>

#include "control/patterns.h"

enum { KEPT_SAMPLES = 256 };

// A flood that changes its fingerprint is followed within about this long.
#define SAMPLE_LIFETIME_NS (4 * NS_PER_SECOND)
// Patterns outlast a flood by this, to be ready for its next pulse.
#define FLOOD_MEMORY_NS (10 * NS_PER_SECOND)

struct flood {
	size_t contest;
	struct source samples[KEPT_SAMPLES]; // a ring
	uint64_t sampled_ns[KEPT_SAMPLES];
	size_t sample_count;
	uint64_t last_sample_ns;
};

static struct contest *contest_at(const struct flood_watch *watch, size_t index)
{
	return (struct contest *)watch->contests.data + index;
}

static struct flood *flood_of(struct flood_watch *watch, size_t contest)
{
	vector_for_each(flood, &watch->floods)
		if ((*flood)->contest == contest)
			return *flood;

	struct flood *begun = *vector_append(&watch->floods) = allocate_zeroed(1, sizeof(*begun));

	begun->contest = contest;

	return begun;
}

static void read_samples(struct flood_watch *watch, uint64_t now_ns)
{
	const struct flood_samples *ring = watch->samples.data;
	uint64_t end = __atomic_load_n(&ring->next, __ATOMIC_ACQUIRE);

	for (uint64_t i = MAX(watch->samples_read, end - MIN(end, FLOOD_SAMPLES / 2)); i < end;
	     i++) {
		struct flood_sample sample = ring->sample[i % FLOOD_SAMPLES];

		if (sample.contest - 1 >= json_array_size(watch->budgets) ||
		    contest_at(watch, sample.contest - 1)->flooded_until_ns <= now_ns)
			continue;

		struct flood *flood = flood_of(watch, sample.contest - 1);

		flood->samples[flood->sample_count % KEPT_SAMPLES] = sample.source;
		flood->sampled_ns[flood->sample_count++ % KEPT_SAMPLES] = flood->last_sample_ns =
			now_ns;
	}
	watch->samples_read = end;
}

static void write_patterns(struct contest *contest, const struct flood *flood, uint64_t now_ns)
{
	struct source recent[KEPT_SAMPLES];
	struct pattern patterns[MAX_PATTERNS];
	size_t count = 0;

	for (size_t i = 0; i < MIN(flood->sample_count, KEPT_SAMPLES); i++)
		if (now_ns - flood->sampled_ns[i] < SAMPLE_LIFETIME_NS)
			recent[count++] = flood->samples[i];

	size_t found = patterns_find(recent, count, patterns);

	// A packet that meets a pattern half written is put in the wrong tier, and no more.
	if (found != contest->pattern_count ||
	    memcmp(contest->patterns, patterns, found * sizeof(*patterns)) != 0) {
		memcpy(contest->patterns, patterns, found * sizeof(*patterns));
		__atomic_store_n(&contest->pattern_count, found, __ATOMIC_RELEASE);
	}
}

void flood_watch_tick(struct flood_watch *watch, uint64_t now_ns)
{
	size_t kept = 0;

	if (!watch->samples.data)
		return;
	read_samples(watch, now_ns);
	vector_for_each(entry, &watch->floods) {
		struct flood *flood = *entry;

		if (flood->last_sample_ns == now_ns)
			write_patterns(contest_at(watch, flood->contest), flood, now_ns);
		if (now_ns - flood->last_sample_ns < FLOOD_MEMORY_NS) {
			watch->floods.items[kept++] = flood;
			continue;
		}
		contest_at(watch, flood->contest)->pattern_count = 0;

		free(flood);
	}
	watch->floods.count = kept;
}

int flood_watch_follow(struct flood_watch *watch, struct state state, json_t *budgets,
		       struct error *error)
{
	flood_watch_close(watch);
	if (!json_array_size(budgets))
		return 0;
	watch->budgets = json_incref(budgets);
	if (state_map(state, "contests", true, &watch->contests, error))
		return -1;
	return state_map(state, "flood_samples", false, &watch->samples, error);
}

void flood_watch_close(struct flood_watch *watch)
{
	vector_for_each(flood, &watch->floods) {
		contest_at(watch, (*flood)->contest)->pattern_count = 0;
		free(*flood);
	}
	free((void *)watch->floods.items);
	json_decref(watch->budgets);
	mapping_close(&watch->contests);
	mapping_close(&watch->samples);
	*watch = (struct flood_watch){ 0 };
}
