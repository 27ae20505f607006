#include "control/window.h"

#include <stddef.h>

#include "base/clock.h"

const uint64_t latency_bounds_ns[LATENCY_BUCKETS - 1] = {
	NS_PER_MS / 4,	       NS_PER_MS / 2,	  NS_PER_MS,	      5 * NS_PER_MS / 2,
	5 * NS_PER_MS,	       10 * NS_PER_MS,	  25 * NS_PER_MS,     50 * NS_PER_MS,
	100 * NS_PER_MS,       250 * NS_PER_MS,	  500 * NS_PER_MS,    NS_PER_SECOND,
	5 * NS_PER_SECOND / 2, 5 * NS_PER_SECOND, 10 * NS_PER_SECOND,
};

void tally_add(struct tally *tally, const struct call_event *event)
{
	tally->calls += event->flags & EVENT_CALL ? event->weight : 0;
	tally->errors += event->flags & EVENT_ERROR ? event->weight : 0;
	tally->slow += event->flags & EVENT_SLOW ? event->weight : 0;
}

// Moves on by one slice towards the present. Returns false once it is there.
static bool step(struct window_clock *clock, uint64_t span_ns, uint64_t now_ns)
{
	uint64_t present = now_ns / (span_ns / WINDOW_SLICES);

	if (clock->newest >= present)
		return false;
	if (present - clock->newest > WINDOW_SLICES)
		clock->newest = present - WINDOW_SLICES;
	clock->newest++;
	return true;
}

void tally_window_add(struct tally_window *window, uint64_t span_ns, const struct call_event *event,
		      uint64_t now_ns)
{
	while (step(&window->clock, span_ns, now_ns)) {
		struct tally *old = &window->slices[window->clock.newest % WINDOW_SLICES];

		window->total.calls -= old->calls;
		window->total.errors -= old->errors;
		window->total.slow -= old->slow;
		*old = (struct tally){ 0 };
	}
	if (!event)
		return;
	tally_add(&window->slices[window->clock.newest % WINDOW_SLICES], event);
	tally_add(&window->total, event);
}

void latency_window_add(struct latency_window *window, uint64_t span_ns,
			const struct call_event *event, uint64_t now_ns)
{
	while (step(&window->clock, span_ns, now_ns))
		window->slices[window->clock.newest % WINDOW_SLICES] = (struct latencies){ 0 };
	if (!event || !(event->flags & EVENT_TIMED))
		return;

	struct latencies *slice = &window->slices[window->clock.newest % WINDOW_SLICES];
	size_t bucket = 0;

	while (bucket < LATENCY_BUCKETS - 1 && event->latency_ns > latency_bounds_ns[bucket])
		bucket++;
	slice->answers += event->weight;
	slice->sum_ns += event->weight * event->latency_ns;
	slice->buckets[bucket] += event->weight;
}

struct latencies latency_window_total(const struct latency_window *window)
{
	struct latencies total = { 0 };

	for (const struct latencies *slice = window->slices; slice < window->slices + WINDOW_SLICES;
	     slice++) {
		total.answers += slice->answers;
		total.sum_ns += slice->sum_ns;
		for (size_t i = 0; i < LATENCY_BUCKETS; i++)
			total.buckets[i] += slice->buckets[i];
	}
	return total;
}
