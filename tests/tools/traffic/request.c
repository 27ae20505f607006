// Callers that time their calls. With more --callers than can be waiting, the load is open-loop.
// A line of --log is a call's start and duration, in microseconds since 1970, and its outcome.
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/memory.h"
#include "traffic.h"

#define SERVER_ERROR "HTTP/1.1 5"

enum outcome { OK, FAILED, REFUSED, BROKEN, LATE, OUTCOME_COUNT };

static const char *const outcome_names[] = { [OK] = "ok",
					     [FAILED] = "failed",
					     [REFUSED] = "refused",
					     [BROKEN] = "broken",
					     [LATE] = "late" };

struct callers {
	const struct options *options;
	pthread_mutex_t turn_lock, tally_lock;
	struct pacer pacer;
	FILE *log;
	uint64_t outcomes[OUTCOME_COUNT];
	uint64_t answer_ns; // from request to answer, over the calls that had one
};

static enum outcome outcome_of_errno(void)
{
	if (errno == EAGAIN || errno == EINPROGRESS)
		return LATE;
	return errno == ECONNRESET || errno == EPIPE ? BROKEN : REFUSED;
}

// Opens `client` if it is -1.
static enum outcome call(const struct options *options, uint64_t index, int *client,
			 uint64_t *answer_ns)
{
	union address target = address_of_target(options),
		      source = address_of_source(options, index);
	char answer[1024] = "";

	if (*client < 0) {
		*client = open_client(options, options->tcp ? SOCK_STREAM : SOCK_DGRAM, &source);
		if (connect(*client, &target.any, sizeof(target)))
			return outcome_of_errno();
	}

	uint64_t sent_ns = now_ns();
	ssize_t bytes = send(*client, options->say, strlen(options->say), MSG_NOSIGNAL);

	if (bytes > 0)
		bytes = recv(*client, answer, sizeof(answer), 0);
	if (bytes <= 0)
		return bytes ? outcome_of_errno() : BROKEN;
	*answer_ns = now_ns() - sent_ns;
	if (strstr(answer, "Connection: close"))
		close_pointed_to(client);
	return strncmp(answer, SERVER_ERROR, strlen(SERVER_ERROR)) == 0 ? FAILED : OK;
}

static void tally(struct callers *callers, enum outcome outcome, uint64_t taken_ns,
		  uint64_t answer_ns)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	pthread_mutex_lock(&callers->tally_lock);
	callers->outcomes[outcome]++;
	callers->answer_ns += outcome <= FAILED ? answer_ns : 0;
	if (callers->log)
		fprintf(callers->log, "%" PRIu64 " %" PRIu64 " %s\n",
			((uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec - taken_ns) /
				NS_PER_US,
			taken_ns / NS_PER_US, outcome_names[outcome]);
	pthread_mutex_unlock(&callers->tally_lock);
}

static bool take_turn(struct callers *callers, uint64_t *index)
{
	pthread_mutex_lock(&callers->turn_lock);
	*index = callers->pacer.turns;

	bool has_turn = pacer_await_turn(&callers->pacer);

	pthread_mutex_unlock(&callers->turn_lock);
	return has_turn;
}

static void *keep_calling(void *context)
{
	struct callers *callers = context;
	const struct options *options = callers->options;
	AUTO_CLOSE int client = -1;

	for (uint64_t index; take_turn(callers, &index);) {
		uint64_t start_ns = now_ns(), answer_ns = 0;
		enum outcome outcome = call(options, index, &client, &answer_ns);
		uint64_t taken_ns = now_ns() - start_ns;

		if (taken_ns > options->timeout_ms * NS_PER_MS)
			outcome = LATE;
		tally(callers, outcome, taken_ns, answer_ns);
		if (!options->keep_alive || outcome > FAILED)
			close_pointed_to(&client);
	}
	return NULL;
}

void run_request(const struct options *options)
{
	if (!options->say)
		errx(EXIT_FAILURE, "this command needs --say");

	AUTO_FREE pthread_t *threads = allocate_zeroed(options->callers, sizeof(*threads));
	struct callers callers = { .options = options,
				   .turn_lock = PTHREAD_MUTEX_INITIALIZER,
				   .tally_lock = PTHREAD_MUTEX_INITIALIZER,
				   .log = open_log(options) };

	pthread_mutex_lock(&callers.turn_lock);
	for (uint64_t i = 0; i < options->callers; i++)
		threads[i] = start_thread(keep_calling, &callers);
	callers.pacer = pacer_start(options);
	pthread_mutex_unlock(&callers.turn_lock);
	for (uint64_t i = 0; i < options->callers; i++)
		pthread_join(threads[i], NULL);
	if (callers.log)
		must(fclose(callers.log), "write the log");

	uint64_t answers = callers.outcomes[OK] + callers.outcomes[FAILED];

	for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		printf("%s=%" PRIu64 " ", outcome_names[outcome], callers.outcomes[outcome]);
	printf("calls=%" PRIu64 " mean_us=%" PRIu64 "\n", callers.pacer.turns,
	       answers ? callers.answer_ns / answers / NS_PER_US : 0);
}
