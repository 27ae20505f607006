#include "control/heavy.h"

#include <math.h>

#define FADING_S 4.0
// More than a browser has connections.
#define HEAVY_LATE_ANSWERS 8.0
// Shedding makes a source look light, which must not end it at once.
#define HEAVY_MEMORY_S 10.0

// A newcomer wears the lightest candidate down before it takes its place, so no count is too high.
void heavy_note_late(struct heavy_callers *sources, uint8_t family, uint64_t source, double weight)
{
	struct heavy_caller *lightest = NULL;

	sources->late += weight;
	for_each_heavy_candidate(candidate, sources) {
		if (candidate->source == source && candidate->family == family) {
			candidate->late += weight;
			return;
		}
		if (!(candidate->heavy_for_s > 0) &&
		    (!lightest || candidate->late < lightest->late))
			lightest = candidate;
	}
	if (lightest && lightest->late <= weight)
		*lightest = (struct heavy_caller){ source, family, .late = weight };
	else if (lightest)
		lightest->late -= weight;
}

void heavy_note_late_of_many(struct heavy_callers *sources, double weight)
{
	sources->late += weight;
}

void heavy_fade(struct heavy_callers *sources, double kept)
{
	sources->late *= kept;
	for_each_heavy_candidate(candidate, sources)
		candidate->late *= kept;
}

void heavy_step(struct heavy_callers *sources, double seconds)
{
	for_each_heavy_candidate(candidate, sources)
		candidate->heavy_for_s = candidate->late >= HEAVY_LATE_ANSWERS
						 ? HEAVY_MEMORY_S
						 : fmax(candidate->heavy_for_s - seconds, 0);
	heavy_fade(sources, exp(-seconds / FADING_S));
}

double heavy_late(const struct heavy_callers *sources)
{
	double late = 0;

	for_each_heavy_candidate(candidate, sources)
		late += candidate->heavy_for_s > 0 ? candidate->late : 0;
	return late;
}
