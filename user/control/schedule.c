#include "control/schedule.h"

static bool is_before(const struct appointment *a, const struct appointment *b)
{
	return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->arrival < b->arrival;
}

void schedule_add(struct schedule *schedule, uint64_t due_ns, void *item)
{
	struct appointment added = { due_ns, schedule->arrivals++, item };
	size_t place = schedule->heap.count;

	(void)vector_append(&schedule->heap);
	for (; place && is_before(&added, &schedule->heap.items[(place - 1) / 2]);
	     place = (place - 1) / 2)
		schedule->heap.items[place] = schedule->heap.items[(place - 1) / 2];
	schedule->heap.items[place] = added;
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

void schedule_free(struct schedule *schedule)
{
	vector_for_each(appointment, &schedule->heap)
		free(appointment->item);
	free(schedule->heap.items);
	*schedule = (struct schedule){ 0 };
}
