#include "supervisor/floods.h"

#include <string.h>
#include <sys/param.h>

#include "control/patterns.h"
#include "datapath/budgets.h"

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

static struct budget *budget_at(const struct flood_watch *watch, size_t index)
{
	return (struct budget *)watch->budgets.data + index;
}

static struct flood *flood_of(struct flood_watch *watch, size_t budget)
{
	vector_for_each(flood, &watch->floods)
		if ((*flood)->budget == budget)
			return *flood;

	struct flood *begun = *vector_append(&watch->floods) = allocate_zeroed(1, sizeof(*begun));

	begun->budget = budget;

	return begun;
}

static void read_samples(struct flood_watch *watch, uint64_t now_ns)
{
	const struct flood_samples *ring = watch->samples.data;
	uint64_t end = __atomic_load_n(&ring->next, __ATOMIC_ACQUIRE);

	for (uint64_t i = MAX(watch->samples_read, end - MIN(end, FLOOD_SAMPLES / 2)); i < end;
	     i++) {
		struct flood_sample sample = ring->sample[i % FLOOD_SAMPLES];

		if (sample.budget - 1 >= json_array_size(watch->paths) ||
		    budget_at(watch, sample.budget - 1)->contested_until_ns <= now_ns)
			continue;

		struct flood *flood = flood_of(watch, sample.budget - 1);

		flood->samples[flood->sample_count % KEPT_SAMPLES] = sample.source;
		flood->sampled_ns[flood->sample_count++ % KEPT_SAMPLES] = flood->last_sample_ns =
			now_ns;
	}
	watch->samples_read = end;
}

// So far the flood has been counted with other strangers. They need not wait for that to fade, and
// it does not start afresh.
static void hand_demands_to_suspects(struct contest *contest)
{
	for (size_t cohort = COHORT_RETRY_SOON; cohort <= COHORT_HEAVY; cohort++) {
		uint32_t *demand = &contest->cohort_demand[cohort_index(cohort, false)];

		contest->cohort_demand[cohort_index(cohort, true)] = *demand;
		*demand = 0;
	}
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
		hand_demands_to_suspects(&budget->contest);
	// A packet that meets a pattern half written is put in the wrong cohort, and no more.
	if (found != budget->pattern_count ||
	    memcmp(budget->patterns, patterns, found * sizeof(*patterns)) != 0) {
		memcpy(budget->patterns, patterns, found * sizeof(*patterns));
		__atomic_store_n(&budget->pattern_count, found, __ATOMIC_RELEASE);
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
			write_patterns(budget_at(watch, flood->budget), flood, now_ns);
		if (now_ns - flood->last_sample_ns < FLOOD_MEMORY_NS) {
			watch->floods.items[kept++] = flood;
			continue;
		}
		budget_at(watch, flood->budget)->pattern_count = 0;

		free(flood);
	}
	watch->floods.count = kept;
}

int flood_watch_follow(struct flood_watch *watch, struct state state, json_t *paths,
		       struct error *error)
{
	flood_watch_close(watch);
	if (!json_array_size(paths) || !budgets_are_current(state))
		return 0;
	watch->paths = json_incref(paths);
	if (state_map(state, BUDGETS_PIN, true, &watch->budgets, error))
		return -1;
	return state_map(state, "flood_samples", false, &watch->samples, error);
}

void flood_watch_close(struct flood_watch *watch)
{
	vector_for_each(flood, &watch->floods) {
		budget_at(watch, (*flood)->budget)->pattern_count = 0;
		free(*flood);
	}
	free((void *)watch->floods.items);
	json_decref(watch->paths);
	mapping_close(&watch->budgets);
	mapping_close(&watch->samples);
	*watch = (struct flood_watch){ 0 };
}
