// Clients that call an echo server at their own pace, whatever became of those before them. Each
// try has --timeout-ms, and a retry comes from the same socket.
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "traffic.h"

struct call {
	int socket; // -1 once it is over
	uint64_t tries, deadline_ns;
};

struct crowd {
	const struct options *options;
	int events;
	struct call *calls;
	// One entry for each try, and so in order of deadline.
	struct call **tries;
	uint64_t begun, tried, expired, answered, at_first_try;
};

static char payload[MAX_PAYLOAD_BYTES];

static void await(struct crowd *crowd, struct call *call, int operation, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = call };

	must(epoll_ctl(crowd->events, operation, call->socket, &event), "watch a socket");
}

static void end(struct call *call)
{
	close(call->socket);
	call->socket = -1;
}

// A failure to send shows as a call that is not answered.
static void say(const struct crowd *crowd, const struct call *call)
{
	send(call->socket, payload, crowd->options->bytes, MSG_NOSIGNAL);
}

static void try(struct crowd *crowd, struct call *call)
{
	call->tries++;
	call->deadline_ns = now_ns() + crowd->options->timeout_ms * NS_PER_MS;
	crowd->tries[crowd->tried++] = call;
	if (!crowd->options->tcp)
		say(crowd, call);
}

static void begin(struct crowd *crowd)
{
	const struct options *options = crowd->options;
	union address target = address_of_target(options),
		      source = address_of_source(options, crowd->begun);
	struct call *call = &crowd->calls[crowd->begun++];

	call->socket = open_client(
		options, (options->tcp ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, &source);
	if (connect(call->socket, &target.any, sizeof(target)) && errno != EINPROGRESS)
		err(EXIT_FAILURE, "cannot connect");
	await(crowd, call, EPOLL_CTL_ADD, options->tcp ? EPOLLOUT : EPOLLIN);
	try(crowd, call);
}

static void take_events(struct crowd *crowd)
{
	struct epoll_event event;

	while (epoll_wait(crowd->events, &event, 1, 0) == 1) {
		struct call *call = event.data.ptr;

		if (event.events == EPOLLOUT) {
			say(crowd, call);
			await(crowd, call, EPOLL_CTL_MOD, EPOLLIN);
			continue;
		}
		if (recv(call->socket, payload, sizeof(payload), 0) > 0) {
			crowd->answered++;
			crowd->at_first_try += call->tries == 1;
		}
		end(call);
	}
}

// Returns the next deadline, or UINT64_MAX if no call is waiting.
static uint64_t expire(struct crowd *crowd)
{
	for (; crowd->expired < crowd->tried; crowd->expired++) {
		struct call *call = crowd->tries[crowd->expired];

		if (call->socket < 0)
			continue;
		if (call->deadline_ns > now_ns())
			return call->deadline_ns;
		if (call->tries < crowd->options->tries)
			try(crowd, call);
		else
			end(call);
	}
	return UINT64_MAX;
}

static void sleep_until(const struct crowd *crowd, uint64_t wake_ns)
{
	uint64_t now = now_ns(), left_ns = wake_ns - MIN(wake_ns, now);

	ppoll(&(struct pollfd){ .fd = crowd->events, .events = POLLIN }, 1,
	      &(struct timespec){ (time_t)(left_ns / NS_PER_SECOND),
				  (long)(left_ns % NS_PER_SECOND) },
	      NULL);
}

static void allow_many_sockets(void)
{
	struct rlimit files;

	must(getrlimit(RLIMIT_NOFILE, &files), "read the limit on files");
	files.rlim_cur = files.rlim_max;
	must(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on files");
}

// At a random moment of its turn, so that calls do not keep step with the kernel's tick.
static uint64_t next_call_ns(const struct crowd *crowd, const struct pacer *pacer)
{
	if (crowd->begun == crowd->options->count)
		return UINT64_MAX;
	return pacer->start_ns +
	       (crowd->begun * NS_PER_SECOND + (uint64_t)random() % NS_PER_SECOND) /
		       crowd->options->rate;
}

void run_visit(const struct options *options)
{
	if (!options->rate || !options->tries)
		errx(EXIT_FAILURE, "visit needs --rate, and at least one try");

	struct crowd crowd = { .options = options,
			       .events = must(epoll_create1(EPOLL_CLOEXEC), "poll"),
			       .calls = allocate_zeroed(options->count, sizeof(struct call)),
			       .tries = (struct call **)allocate_zeroed(
				       options->count * options->tries, sizeof(struct call *)) };
	struct pacer pacer = pacer_start(options);
	uint64_t call_ns = next_call_ns(&crowd, &pacer);

	allow_many_sockets();
	while (pacer_has_time(&pacer)) {
		take_events(&crowd);
		if (call_ns <= now_ns()) {
			begin(&crowd);
			call_ns = next_call_ns(&crowd, &pacer);
		}

		uint64_t deadline_ns = expire(&crowd), wake_ns = MIN(call_ns, deadline_ns);

		if (wake_ns == UINT64_MAX)
			break;
		sleep_until(&crowd, wake_ns);
	}
	printf("calls=%" PRIu64 " answered=%" PRIu64 " at_first_try=%" PRIu64 "\n", crowd.begun,
	       crowd.answered, crowd.at_first_try);
	free(crowd.calls);
	free((void *)crowd.tries);
}
