// The clients that ask the most of a service whose requests are shed. One that is refused asks
// again at once, and is late no more often than others, so what counts is all that it offers.
#pragma once

#include "control/heavy.h"

// Ready for use when zeroed. Counts fade, and so are of about the last second.
struct demand {
	struct heavy_callers clients; // whose `late` are all their requests
	double answers;
	double most_answers; // lately
	bool light_fit;	     // what the other clients offer is less than the service can do
};

void demand_note_answer(struct demand *demand, double weight);
// Finds the heavy clients.
void demand_step(struct demand *demand, double seconds);
