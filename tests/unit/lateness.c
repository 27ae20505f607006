// Which late calls tell of a queue, and which sources they go to.
#include "control/lateness.h"

#include "../support/expect.h"
#include "../support/random.h"
#include "base/clock.h"
#include "control/heavy.h"

#define STEP_NS (100 * NS_PER_MS)

enum { SLOW_STEPS = 40 };

static struct lateness lateness = { .late_ns = NS_PER_SECOND };
static uint64_t now_ns = NS_PER_HOUR;

// Every other step begins a call of four seconds. Returns how many of their answers were late
// and told of a queue.
static unsigned run_slow_calls(unsigned steps, unsigned steps_per_prompt_call)
{
	unsigned telling = 0;

	for (unsigned step = 0; step < steps; step++) {
		now_ns += STEP_NS;
		if (steps_per_prompt_call && random_next() % steps_per_prompt_call == 0)
			lateness_note_answer(&lateness, now_ns - NS_PER_MS, NS_PER_MS, 1, false);
		pace_note_new_work(&lateness.pace);
		if (step >= SLOW_STEPS && step % 2 == 0)
			telling += lateness_note_answer(&lateness, now_ns - SLOW_STEPS * STEP_NS,
							SLOW_STEPS * STEP_NS, 1, false) &&
				   lateness_delay_ns(&lateness, SLOW_STEPS * STEP_NS) >
					   lateness.late_ns;
		for (unsigned age = step % 2; age < SLOW_STEPS && age <= step; age += 2)
			lateness_note_waiting(&lateness, now_ns - age * STEP_NS, age * STEP_NS,
					      false);
		lateness_step(&lateness, 0.1);
	}
	return telling;
}

static void run_prompt_calls(void)
{
	now_ns += STEP_NS;
	lateness_note_answer(&lateness, now_ns - NS_PER_MS, NS_PER_MS, 100, false);
	lateness_step(&lateness, 0.1);
}

Test(lateness, of_slow_calls_among_rare_prompt_ones_is_no_queue_even_after_a_calm)
{
	enum { ROUNDS = 100, STEPS = 600 };
	unsigned telling = 0;

	for (unsigned round = 0; round < ROUNDS; round++) {
		run_prompt_calls();
		telling += run_slow_calls(STEPS, 10);
	}
	expect_between(telling, 0, (double)(ROUNDS * STEPS) / 2 / 200);
}

Test(lateness, of_every_call_is_a_queue_until_one_is_prompt)
{
	run_prompt_calls();
	expect_between(run_slow_calls(SLOW_STEPS + 100, 0), 45, 50);
	run_prompt_calls();
	cr_expect(!lateness.is_queueing);
}

Test(lateness, that_climbs_in_turn_is_a_queue_after_a_few_calls)
{
	for (uint64_t turn = 1; turn <= 4; turn++) {
		cr_expect(!lateness.is_queueing);
		lateness_note_answer(&lateness, now_ns + turn * STEP_NS, turn * 5 * STEP_NS, 1,
				     false);
		lateness_step(&lateness, 0.6);
	}
	cr_expect(lateness.is_queueing);
}

Test(lateness, marks_a_heavy_source_among_many_light_ones_and_forgets_it)
{
	struct heavy_callers sources = { 0 };

	for (uint64_t light = 1; light <= 4000; light++) {
		heavy_note_late(&sources, 0, light, 1);
		if (light % 10 == 0)
			heavy_note_late(&sources, 1, 7, 1);
		if (light % 100 == 0)
			heavy_step(&sources, 0.1);
	}
	for_each_case(candidate, sources.of)
		expect_number(candidate->heavy_for_s > 0, candidate->family == 1);
	expect_between(heavy_late(&sources) / sources.late, 0.07, 0.1);
	for (unsigned second = 0; second < 30; second++)
		heavy_step(&sources, 1);
	expect_number(heavy_late(&sources), 0);
}
