#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

#include "traffic.h"

static volatile sig_atomic_t told_to_stop;

static void on_signal(int number)
{
	told_to_stop = number;
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

struct pacer pacer_start(const struct options *options)
{
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	return (struct pacer){ .options = options, .start_ns = now_ns() };
}

bool pacer_has_time(const struct pacer *pacer)
{
	return !told_to_stop &&
	       now_ns() - pacer->start_ns < pacer->options->seconds * NS_PER_SECOND;
}

bool pacer_await_turn(struct pacer *pacer)
{
	const struct options *options = pacer->options;

	if (pacer->turns == options->count)
		return false;
	if (options->rate) {
		uint64_t due_ns = pacer->start_ns + pacer->turns * NS_PER_SECOND / options->rate;
		struct timespec due = { (time_t)(due_ns / NS_PER_SECOND),
					(long)(due_ns % NS_PER_SECOND) };

		if (now_ns() < due_ns)
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
	}
	if (!pacer_has_time(pacer))
		return false;
	pacer->turns++;
	return true;
}

// ECONNREFUSED is news of an earlier datagram, and this one was not sent.
bool pacer_should_retry(const struct pacer *pacer)
{
	return pacer->options->retry && (errno == ENOBUFS || errno == ECONNREFUSED) &&
	       pacer_has_time(pacer) && sched_yield() == 0;
}
