// The sources that many of a service's late answers have lately gone to.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HEAVY_CANDIDATES = 32 };

// Ready for use when zeroed.
struct heavy_callers {
	struct heavy_caller {
		uint64_t source;
		uint8_t family;
		double late;	    // answers, fading
		double heavy_for_s; // 0 unless it is heavy
	} of[HEAVY_CANDIDATES];
	double late; // of every source
};

#define for_each_heavy_candidate(candidate, sources) \
	for (typeof (&(sources)->of[0])(candidate) = (sources)->of; \
	     (candidate) < (sources)->of + HEAVY_CANDIDATES; (candidate)++)

void heavy_note_late(struct heavy_callers *sources, uint8_t family, uint64_t source, double weight);
// For a source that stands for many others, and so is never heavy.
void heavy_note_late_of_many(struct heavy_callers *sources, double weight);
void heavy_fade(struct heavy_callers *sources, double kept);
void heavy_step(struct heavy_callers *sources, double seconds);

// Of the late answers, those that went to heavy sources.
double heavy_late(const struct heavy_callers *sources);
