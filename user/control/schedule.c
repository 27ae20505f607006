#include "control/schedule.h"

#include "weir/state.h"

enum { LATE_SAMPLES = 16 };

static bool is_before(const struct appointment *a, const struct appointment *b)
{
	return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->arrival < b->arrival;
}

// `place` is vacant, and has nothing below it.
static void rise_from(struct appointment *heap, size_t place, struct appointment rising)
{
	for (; place && is_before(&rising, &heap[(place - 1) / 2]); place = (place - 1) / 2)
		heap[place] = heap[(place - 1) / 2];
	heap[place] = rising;
}

void schedule_add(struct schedule *schedule, uint64_t due_ns, void *item)
{
	(void)vector_append(&schedule->heap);
	rise_from(schedule->heap.items, schedule->heap.count - 1,
		  (struct appointment){ due_ns, schedule->arrivals++, item });
}

uint64_t schedule_next_ns(const struct schedule *schedule)
{
	return schedule->heap.count ? schedule->heap.items[0].due_ns : UINT64_MAX;
}

void *schedule_take(struct schedule *schedule, uint64_t now_ns)
{
	struct appointment *heap = schedule->heap.items;

	if (!schedule->heap.count || heap[0].due_ns > now_ns)
		return NULL;

	void *taken = heap[0].item;
	size_t count = --schedule->heap.count, place = 0;

	for (size_t child = 1; child < count; place = child, child = 2 * child + 1) {
		child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
		if (!is_before(&heap[child], &heap[count]))
			break;
		heap[place] = heap[child];
	}
	heap[place] = heap[count];
	return taken;
}

// The latest is somewhere in the heap's second half, which is too long to search each time.
void *schedule_take_late(struct schedule *schedule)
{
	struct appointment *heap = schedule->heap.items;
	size_t count = schedule->heap.count--, latest = count - 1;

	for (uint64_t i = 0; i < LATE_SAMPLES; i++) {
		uint64_t draw = hash_mix(schedule->arrivals * LATE_SAMPLES + i) >> 32;
		size_t place = count / 2 + draw % (count - count / 2);

		if (is_before(&heap[latest], &heap[place]))
			latest = place;
	}

	void *taken = heap[latest].item;

	rise_from(heap, latest, heap[count - 1]);
	return taken;
}

void schedule_free(struct schedule *schedule)
{
	vector_for_each(appointment, &schedule->heap)
		free(appointment->item);
	free(schedule->heap.items);
	*schedule = (struct schedule){ 0 };
}
