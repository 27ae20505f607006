#include "supervisor/pattern_finder.h"

#include <string.h>
#include <sys/param.h>

#include "control/patterns.h"
#include "datapath/maps/budgets.h"

enum { KEPT_SAMPLES = 256 };

// A flood that changes its fingerprint is followed within about this long.
#define SAMPLE_LIFETIME_NS (4 * NS_PER_SECOND)
// Patterns outlast a flood by this, to be ready for its next pulse.
#define FLOOD_MEMORY_NS (10 * NS_PER_SECOND)

struct flood {
	size_t budget;
	struct source samples[KEPT_SAMPLES]; // a ring
	uint64_t sampled_ns[KEPT_SAMPLES];
	size_t sample_count;
	uint64_t last_sample_ns;
};

static struct budget *budget_at(const struct pattern_finder *finder, size_t index)
{
	return (struct budget *)finder->budgets.data + index;
}

static struct flood *flood_of(struct pattern_finder *finder, size_t budget)
{
	vector_for_each(flood, &finder->floods)
		if ((*flood)->budget == budget)
			return *flood;

	struct flood *begun = *vector_append(&finder->floods) = allocate_zeroed(1, sizeof(*begun));

	begun->budget = budget;

	return begun;
}

static void read_samples(struct pattern_finder *finder, uint64_t now_ns)
{
	const struct flood_samples *ring = finder->samples.data;
	uint64_t end = __atomic_load_n(&ring->next, __ATOMIC_ACQUIRE);

	for (uint64_t i = MAX(finder->samples_read, end - MIN(end, FLOOD_SAMPLES / 2)); i < end;
	     i++) {
		struct flood_sample sample = ring->sample[i % FLOOD_SAMPLES];

		if (sample.budget - 1 >= finder->contest_count ||
		    budget_at(finder, sample.budget - 1)->contested_until_ns <= now_ns)
			continue;

		struct flood *flood = flood_of(finder, sample.budget - 1);

		flood->samples[flood->sample_count % KEPT_SAMPLES] = sample.source;
		flood->sampled_ns[flood->sample_count++ % KEPT_SAMPLES] = flood->last_sample_ns =
			now_ns;
	}
	finder->samples_read = end;
}

// So far the flood has been counted with other strangers too, who need not wait for that to fade.
// Under a budget with `per` they do, for about a second.
static void forget_strangers_demands(struct contest *contest)
{
	for (size_t cohort = COHORT_RETRY_SOON; cohort <= COHORT_HEAVY; cohort++)
		contest->cohort_demand[cohort_index(cohort, false)] = 0;
}

static void write_patterns(struct budget *budget, const struct flood *flood, uint64_t now_ns)
{
	struct source recent[KEPT_SAMPLES];
	struct pattern patterns[MAX_PATTERNS];
	size_t count = 0;

	for (size_t i = 0; i < MIN(flood->sample_count, KEPT_SAMPLES); i++)
		if (now_ns - flood->sampled_ns[i] < SAMPLE_LIFETIME_NS)
			recent[count++] = flood->samples[i];

	size_t found = patterns_find(recent, count, patterns);

	if (found && !budget->pattern_count)
		forget_strangers_demands(&budget->contest);
	// A packet that meets a pattern half written is put in the wrong cohort, and no more.
	if (found != budget->pattern_count ||
	    memcmp(budget->patterns, patterns, found * sizeof(*patterns)) != 0) {
		memcpy(budget->patterns, patterns, found * sizeof(*patterns));
		__atomic_store_n(&budget->pattern_count, found, __ATOMIC_RELEASE);
	}
}

void pattern_finder_tick(struct pattern_finder *finder, uint64_t now_ns)
{
	size_t kept = 0;

	if (!finder->samples.data)
		return;
	read_samples(finder, now_ns);
	vector_for_each(entry, &finder->floods) {
		struct flood *flood = *entry;

		if (flood->last_sample_ns == now_ns)
			write_patterns(budget_at(finder, flood->budget), flood, now_ns);
		if (now_ns - flood->last_sample_ns < FLOOD_MEMORY_NS) {
			finder->floods.items[kept++] = flood;
			continue;
		}
		budget_at(finder, flood->budget)->pattern_count = 0;

		free(flood);
	}
	finder->floods.count = kept;
}

int pattern_finder_follow(struct pattern_finder *finder, struct state state, size_t contest_count,
			  struct error *error)
{
	pattern_finder_close(finder);
	if (!contest_count || !budgets_are_current(state))
		return 0;
	finder->contest_count = contest_count;
	if (state_map(state, MAP_BUDGETS, true, &finder->budgets, error))
		return -1;
	return state_map(state, MAP_FLOOD_SAMPLES, false, &finder->samples, error);
}

void pattern_finder_close(struct pattern_finder *finder)
{
	vector_for_each(flood, &finder->floods) {
		budget_at(finder, (*flood)->budget)->pattern_count = 0;
		free(*flood);
	}
	free((void *)finder->floods.items);
	mapping_close(&finder->budgets);
	mapping_close(&finder->samples);
	*finder = (struct pattern_finder){ 0 };
}
