#include "agent/subprocess.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/printable.h"
#include "base/spawn.h"
#include "base/text.h"

// The pause after a success, so that even a stream of changes leaves the lock free for others.
#define REST_NS (100 * NS_PER_MS)
#define FIRST_PAUSE_NS NS_PER_SECOND
#define LONGEST_PAUSE_NS (30 * NS_PER_SECOND)

struct subprocess_run {
	struct subprocess *subprocess; // null once it is abandoned
	pid_t process;
	int stderr_fd;
	struct event *ended;
};

bool subprocess_is_ready(const struct subprocess *subprocess, uint64_t now_ns)
{
	return !subprocess->run && now_ns >= subprocess->ready_ns;
}

static void note_success(struct subprocess *subprocess)
{
	subprocess_forget_failure(subprocess);
	subprocess->ready_ns = monotonic_ns() + REST_NS;
}

static void note_failure(struct subprocess *subprocess, const char *why)
{
	struct error failure;

	fail(&failure, "%s", why[0] ? why : "it failed without a word");
	text_make_printable(failure.text);

	bool is_new = strcmp(failure.text, subprocess->failure.text) != 0;

	subprocess->failure = failure;
	subprocess->pause_ns = MIN(MAX(2 * subprocess->pause_ns, FIRST_PAUSE_NS), LONGEST_PAUSE_NS);
	subprocess->ready_ns = monotonic_ns() + subprocess->pause_ns;
	if (is_new)
		subprocess->on_new_failure(subprocess->context, failure.text);
}

static const char *last_line(int file, char *text, size_t text_bytes)
{
	off_t start = MAX(lseek(file, 0, SEEK_END) - (off_t)text_bytes + 1, 0);
	ssize_t bytes = pread(file, text, text_bytes - 1, start);

	text[MAX(bytes, 0)] = '\0';
	text = text_trim(text);
	text = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
	return text_starts_with(text, "weir: ") ? text + strlen("weir: ") : text;
}

static void on_ended(evutil_socket_t fd, short what, void *context)
{
	AUTO_FREE struct subprocess_run *run = context;
	AUTO_CLOSE int stderr_fd = run->stderr_fd;
	struct subprocess *subprocess = run->subprocess;
	char text[sizeof(subprocess->failure.text)];
	int status = -1;

	(void)fd, (void)what;
	waitpid(run->process, &status, 0);
	event_close(run->ended);
	if (!subprocess)
		return;
	subprocess->run = NULL;
	if (status == 0)
		note_success(subprocess);
	else if (WIFSIGNALED(status))
		note_failure(subprocess, "its process was killed");
	else
		note_failure(subprocess, last_line(stderr_fd, text, sizeof(text)));
}

// Returns 0 or an errno.
static int start_run(struct subprocess *subprocess, const char *const *words, const json_t *input)
{
	AUTO_CLOSE int file = input ? memfd_create("input", MFD_CLOEXEC) : -1;
	AUTO_FREE char *text = input ? must_exist(json_dumps(input, JSON_COMPACT)) : NULL;

	if (text && (file < 0 || pwrite(file, text, strlen(text), 0) != (ssize_t)strlen(text)))
		return errno ? errno : ENOSPC;

	AUTO_CLOSE int stderr_fd = memfd_create("stderr", MFD_CLOEXEC);
	pid_t process = stderr_fd < 0 ? -1 : spawn_weir(words, file, stderr_fd);
	int ended = process < 0 ? -1 : pidfd_open(process, 0), cause = errno;

	if (ended < 0) {
		if (process > 0 && kill(process, SIGKILL) == 0)
			waitpid(process, NULL, 0);
		return cause;
	}
	setpriority(PRIO_PROCESS, (id_t)process, 0);
	subprocess->run = allocate_zeroed(1, sizeof(*subprocess->run));
	*subprocess->run = (struct subprocess_run){
		subprocess, process, take_fd(&stderr_fd),
		must_exist(event_new(subprocess->loop, ended, EV_READ, on_ended, subprocess->run))
	};
	event_add(subprocess->run->ended, NULL);
	return 0;
}

void subprocess_start(struct subprocess *subprocess, const char *const *words, const json_t *input)
{
	int cause = start_run(subprocess, words, input);

	if (cause) {
		AUTO_FREE char *why =
			format_text("cannot run `weir %s`: %s", words[0], strerror(cause));

		note_failure(subprocess, why);
	}
}

void subprocess_run_soon(struct subprocess *subprocess)
{
	if (subprocess->pause_ns > FIRST_PAUSE_NS) {
		subprocess->ready_ns -= subprocess->pause_ns - FIRST_PAUSE_NS;
		subprocess->pause_ns = FIRST_PAUSE_NS;
	}
}

void subprocess_forget_failure(struct subprocess *subprocess)
{
	subprocess->ready_ns -= subprocess->pause_ns;
	subprocess->pause_ns = 0;
	subprocess->failure.text[0] = '\0';
}

void subprocess_abandon(struct subprocess *subprocess)
{
	if (subprocess->run)
		subprocess->run->subprocess = NULL;
	subprocess->run = NULL;
}
