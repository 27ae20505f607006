#include "web/web_supervisor.h"

#include <err.h>
#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/log.h"
#include "base/clock.h"
#include "datapath/load/kernel.h"
#include "web/server.h"

// The pause before a restart doubles, until a server has lived for as long as the longest.
enum { FIRST_PAUSE_S = 1, LONGEST_PAUSE_S = 30 };

// Since Linux 5.19 only the pins' file modes guard reading a pinned map and running a pinned
// program, whatever kernel.unprivileged_bpf_disabled says. A snapshot needs no more.
static void drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	// Without no-new-privs, root would have them all back after an exec.
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, &header, none))
		err(EXIT_FAILURE, "the web server cannot give up its privileges");
}

static void become_child(const char *name, pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, name);
}

static sigset_t awaited_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, WEB_SUPERVISOR_STOP_SIGNAL);
	sigaddset(&signals, SIGCHLD);
	return signals;
}

// Returns why no server runs any more.
static const char *run_server(const struct http_endpoint *endpoint)
{
	sigset_t signals = awaited_signals();
	pid_t supervisor = getpid(), server = fork();
	int status = 0;

	if (server < 0)
		return strerror(errno);
	if (server == 0) {
		become_child("weir-web", supervisor);
		kernel_init();
		server_run(endpoint);
	}
	while (waitpid(server, &status, WNOHANG) == 0) {
		if (sigwaitinfo(&signals, NULL) != WEB_SUPERVISOR_STOP_SIGNAL)
			continue;
		kill(server, SIGKILL);
		waitpid(server, NULL, 0);
		_exit(EXIT_SUCCESS);
	}
	return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited";
}

static void pause_for(int seconds)
{
	sigset_t signals = awaited_signals();

	sigdelset(&signals, SIGCHLD);
	if (sigtimedwait(&signals, NULL, &(struct timespec){ .tv_sec = seconds }) > 0)
		_exit(EXIT_SUCCESS);
}

void web_supervisor_run(const struct http_endpoint *endpoint, pid_t agent)
{
	// A terminal or a service manager signals every process, and the agent decides for all.
	static const int ignored[] = { SIGPIPE, SIGHUP, SIGINT, SIGTERM };
	sigset_t signals = awaited_signals();

	// Clients must not share in a priority that was meant for the controllers.
	if (getpriority(PRIO_PROCESS, 0) < 0)
		setpriority(PRIO_PROCESS, 0, 0);
	drop_privileges();
	become_child("weir-web-keeper", agent);
	for (size_t i = 0; i < ARRAY_LENGTH(ignored); i++)
		signal(ignored[i], SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	for (int pause_s = FIRST_PAUSE_S;; pause_s = MIN(2 * pause_s, LONGEST_PAUSE_S)) {
		uint64_t began_ns = monotonic_ns();
		const char *why = run_server(endpoint);

		if (monotonic_ns() - began_ns >= LONGEST_PAUSE_S * NS_PER_SECOND)
			pause_s = FIRST_PAUSE_S;
		log_line("the web server has died (%s); starting it again in %d s", why, pause_s);
		pause_for(pause_s);
	}
}
