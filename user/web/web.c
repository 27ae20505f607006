#include "web/web.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/log.h"
#include "datapath/load/kernel.h"
#include "web/web_supervisor.h"

static volatile sig_atomic_t supervisor_pid;

static void on_child_ended(int signal_number)
{
	static const char line[] =
		"weir agent: the web server's keeper has died; restart the agent "
		"to have the metrics and the dashboard again\n";
	int previous_errno = errno;

	(void)signal_number;
	if (supervisor_pid && waitpid(supervisor_pid, NULL, WNOHANG) > 0) {
		supervisor_pid = 0;
		(void)!write(STDERR_FILENO, line, sizeof(line) - 1);
	}
	errno = previous_errno;
}

static pid_t start_web_supervisor(const struct http_endpoint *endpoint)
{
	pid_t agent = getpid();
	sigset_t stop, before;

	sigemptyset(&stop);
	sigaddset(&stop, WEB_SUPERVISOR_STOP_SIGNAL);
	sigprocmask(SIG_BLOCK, &stop, &before);

	pid_t supervisor = fork();

	if (supervisor == 0)
		web_supervisor_run(endpoint, agent);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return supervisor;
}

int web_start(struct http_endpoint *endpoint, struct error *error)
{
	if (kernel_check_privileges(error) || http_endpoint_listen(endpoint, error))
		return -1;

	AUTO_FREE char *place = http_endpoint_format(endpoint);
	pid_t supervisor = start_web_supervisor(endpoint);

	if (supervisor < 0)
		return fail(error, "cannot start the web server: %s", strerror(errno));
	supervisor_pid = supervisor;
	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_handler = on_child_ended, .sa_flags = SA_RESTART },
		  NULL);
	log_line("serving the dashboard at http://%s/ and metrics at /metrics", place);
	if (endpoint->awaits_address)
		log_line(
			"--listen %s names an address that this host does not have yet; it will be "
			"served once it appears",
			place);
	return 0;
}

void web_stop(void)
{
	signal(SIGCHLD, SIG_DFL);

	pid_t supervisor = supervisor_pid;

	if (supervisor && kill(supervisor, WEB_SUPERVISOR_STOP_SIGNAL) == 0 &&
	    kill(supervisor, SIGCONT) == 0)
		waitpid(supervisor, NULL, 0);
	supervisor_pid = 0;
}
