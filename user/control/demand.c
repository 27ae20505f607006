#include "control/demand.h"

#include <math.h>

#define FADING_S 1.0
#define CAPACITY_FADING_S 4.0
#define LEAST_HEAVY_REQUESTS 3.0
// Clients within this factor of a heavy one are heavy too.
#define PEER_FACTOR 3.0
#define FITTING_SHARE 0.8

void demand_note_answer(struct demand *demand, double weight)
{
	demand->answers += weight;
}

// Makes the heaviest of the light clients heavy, with its peers. Returns false if there is none.
static bool take_heaviest(struct heavy_callers *clients)
{
	double most = 0;

	for_each_heavy_candidate(client, clients)
		if (!(client->heavy_for_s > 0))
			most = fmax(most, client->late);
	for_each_heavy_candidate(client, clients)
		if (client->late >= fmax(most / PEER_FACTOR, LEAST_HEAVY_REQUESTS))
			client->heavy_for_s = FADING_S;
	return most >= LEAST_HEAVY_REQUESTS;
}

void demand_step(struct demand *demand, double seconds)
{
	struct heavy_callers *clients = &demand->clients;
	double kept = exp(-seconds / FADING_S);

	demand->most_answers =
		fmax(demand->answers, demand->most_answers * exp(-seconds / CAPACITY_FADING_S));
	for_each_heavy_candidate(client, clients)
		client->heavy_for_s = 0;
	demand->light_fit = false;
	while (!demand->light_fit && take_heaviest(clients))
		demand->light_fit =
			clients->late - heavy_late(clients) <= FITTING_SHARE * demand->most_answers;
	demand->answers *= kept;
	heavy_fade(clients, kept);
}
