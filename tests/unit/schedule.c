// The order in which held things leave.
#include "control/schedule.h"

#include "../support/expect.h"
#include "../support/random.h"

struct item {
	uint64_t due_ns;
	unsigned number;
};

static void add_item(struct schedule *schedule, uint64_t due_ns, unsigned number)
{
	struct item *item = allocate_zeroed(1, sizeof(*item));

	*item = (struct item){ due_ns, number };
	schedule_add(schedule, due_ns, item);
}

Test(schedule, gives_nothing_before_its_time_and_frees_what_is_left)
{
	CLEANUP(schedule_free) struct schedule schedule = { 0 };

	expect_number(schedule_next_ns(&schedule), UINT64_MAX);
	cr_expect(!schedule_take(&schedule, UINT64_MAX));
	add_item(&schedule, 200, 0);
	add_item(&schedule, 100, 1);
	expect_number(schedule_next_ns(&schedule), 100);
	cr_expect(!schedule_take(&schedule, 99));

	AUTO_FREE struct item *taken = schedule_take(&schedule, 100);

	cr_expect(taken && taken->number == 1);
	expect_number(schedule_next_ns(&schedule), 200);
}

Test(schedule, orders_by_time_and_then_by_arrival)
{
	enum { ADDING_NS = 1000, MAX_WAIT_NS = 50 };
	CLEANUP(schedule_free) struct schedule schedule = { 0 };
	unsigned added = 0, taken = 0, misplaced = 0;
	struct item last = { 0 }, *item;

	for (uint64_t now_ns = 1; now_ns < ADDING_NS + MAX_WAIT_NS; now_ns++) {
		for (unsigned left = now_ns < ADDING_NS ? random_between(0, 20) : 0; left; left--)
			add_item(&schedule, now_ns + random_below(MAX_WAIT_NS), added++);
		while ((item = schedule_take(&schedule, now_ns))) {
			misplaced += item->due_ns != now_ns ||
				     (item->due_ns == last.due_ns && item->number < last.number);
			last = *item;
			taken++;
			free(item);
		}
	}
	expect_number(misplaced, 0);
	expect_number(taken, added);
}

Test(schedule, that_is_kept_to_a_size_keeps_what_is_due_soon)
{
	enum { ROOM = 1000, SOON = 200, LATE_NS = 1000000 };
	CLEANUP(schedule_free) struct schedule schedule = { 0 };
	unsigned soon_taken = 0;
	struct item *item;

	for (unsigned i = 0; i < ROOM; i++)
		add_item(&schedule, LATE_NS + i, i);
	for (unsigned i = 0; i < 10 * SOON; i++) {
		uint64_t due_ns = i % 10 ? LATE_NS + ROOM + i : i;

		add_item(&schedule, due_ns, i);
		item = schedule_take_late(&schedule);
		cr_assert(item->due_ns >= due_ns);
		free(item);
	}
	for (; (item = schedule_take(&schedule, LATE_NS - 1)); soon_taken++)
		free(item);
	expect_number(soon_taken, SOON);
}
