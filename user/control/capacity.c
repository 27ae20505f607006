#include "control/capacity.h"

#include <sys/param.h>

#include "base/clock.h"

static uint64_t least_known(uint64_t a, uint64_t b)
{
	return a && b ? MIN(a, b) : MAX(a, b);
}

void capacity_note(struct capacity *capacity, uint64_t answers, uint64_t latency_sum_ns,
		   uint64_t now_ns)
{
	uint64_t now_s = now_ns / NS_PER_SECOND;

	for (uint64_t s = MAX(capacity->newest_s, now_s - MIN(now_s, CAPACITY_MEMORY_S)) + 1;
	     s <= now_s; s++)
		capacity->seconds[s % CAPACITY_MEMORY_S] = (struct capacity_second){ 0 };
	capacity->newest_s = now_s;
	if (!answers)
		return;

	struct capacity_second *second = &capacity->seconds[now_s % CAPACITY_MEMORY_S];

	second->answers += answers;
	second->least_latency_ns = least_known(second->least_latency_ns, latency_sum_ns / answers);
}

double capacity_in_flight(const struct capacity *capacity)
{
	uint64_t best_answers = 0, least_latency_ns = 0;

	for (int i = 0; i < CAPACITY_MEMORY_S; i++) {
		best_answers = MAX(best_answers, capacity->seconds[i].answers);
		least_latency_ns =
			least_known(least_latency_ns, capacity->seconds[i].least_latency_ns);
	}
	return (double)best_answers * (double)least_latency_ns / NS_PER_SECOND;
}
