#include "web/web.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sysexits.h>
#include <unistd.h>

#include "agent/log.h"
#include "base/clock.h"
#include "datapath/load/kernel.h"
#include "web/documents.h"
#include "web/microhttpd.h"
#include "web/server.h"

// The server's user and group. It needs no account: neither adduser nor systemd gives this id out,
// whereas other daemons run as nobody and could signal it.
enum { SERVER_ID = 65530 };
// The pause before a restart doubles, until a server has lived for as long as the longest.
enum { FIRST_PAUSE_S = 1, LONGEST_PAUSE_S = 30 };

// To start the server as another user. Even the signal at a parent's death needs CAP_KILL to reach
// such a process.
#define SUPERVISOR_CAPABILITIES (1ULL << CAP_SETUID | 1ULL << CAP_SETGID | 1ULL << CAP_KILL)

static volatile sig_atomic_t supervisor_pid;

// Call it after a change of user, which cancels the signal.
static void become_child(const char *name, pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) || getppid() != parent)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_NAME, name);
}

// `kept` has a bit for each capability.
static void keep_capabilities(uint64_t kept)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, sets);
	for (size_t i = 0; i < ARRAY_LENGTH(sets); i++, kept >>= 32) {
		sets[i].effective &= (uint32_t)kept;
		sets[i].permitted &= (uint32_t)kept;
		sets[i].inheritable &= (uint32_t)kept;
	}
	if (syscall(SYS_capset, &header, sets))
		err(EX_CONFIG, "cannot give up capabilities");
}

static void drop_capabilities(void)
{
	keep_capabilities(0);
	// Without this, an exec could bring them back.
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		err(EX_CONFIG, "cannot give up capabilities");
}

// Since Linux 5.19 only a pin's owner and mode guard its map or program, whatever
// kernel.unprivileged_bpf_disabled says. So the reader needs no capabilities, and the server needs
// another user.
static _Noreturn void become_reader(int channel, pid_t supervisor)
{
	drop_capabilities();
	become_child("weir-web-reader", supervisor);
	kernel_init();
	documents_serve(channel);
}

// The standard streams go too, since they may be root's terminal or files.
static void close_all_but(const struct http_endpoint *endpoint, int channel)
{
	int highest = channel;

	vector_for_each(listener, &endpoint->sockets)
		highest = MAX(highest, *listener);
	closefrom(highest + 1);
	for (int fd = 0; fd < highest; fd++) {
		bool is_kept = fd == channel;

		vector_for_each(listener, &endpoint->sockets)
			is_kept |= fd == *listener;
		if (!is_kept)
			close(fd);
	}
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		open("/dev/null", O_RDWR);
}

static _Noreturn void become_server(const struct http_endpoint *endpoint, int channel,
				    pid_t supervisor)
{
	microhttpd_load();
	// It is also kept from being traced by its own user, and from forking.
	if (chdir("/") || setgroups(0, NULL) || setresgid(SERVER_ID, SERVER_ID, SERVER_ID) ||
	    setresuid(SERVER_ID, SERVER_ID, SERVER_ID) || prctl(PR_SET_DUMPABLE, 0) ||
	    setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0 }))
		err(EX_CONFIG, "the web server cannot become user %d", SERVER_ID);
	drop_capabilities();
	become_child("weir-web", supervisor);
	close_all_but(endpoint, channel);
	server_run(endpoint, channel);
}

// Runs the reader and the server until one dies, and returns why.
static const char *run_children(const struct http_endpoint *endpoint)
{
	pid_t supervisor = getpid();
	int ends[2], status = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		return strerror(errno);

	// These stay open here, so that the child that dies first is the one to blame.
	AUTO_CLOSE int reader_end = ends[0], server_end = ends[1];
	pid_t reader = fork();

	if (reader < 0)
		return strerror(errno);
	if (reader == 0)
		become_reader(reader_end, supervisor);

	pid_t server = fork();

	if (server == 0)
		become_server(endpoint, server_end, supervisor);

	const char *why = server < 0 ? strerror(errno) : "it exited";

	kill(server > 0 && wait(&status) == reader ? server : reader, SIGKILL);
	wait(NULL);
	// It has said why. Ending here closes the port, so that clients are refused and do not
	// hang.
	if (WIFEXITED(status) && WEXITSTATUS(status) == EX_CONFIG)
		_exit(EXIT_FAILURE);
	return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : why;
}

static _Noreturn void become_web_supervisor(const struct http_endpoint *endpoint, pid_t agent)
{
	// A service manager signals every process, and the agent decides for all.
	static const int ignored[] = { SIGPIPE, SIGHUP, SIGINT, SIGTERM };

	// This leaves the terminal, and makes the process group that web_stop() ends.
	setsid();
	// Clients must not share in a priority that was meant for the controllers.
	if (getpriority(PRIO_PROCESS, 0) < 0)
		setpriority(PRIO_PROCESS, 0, 0);
	keep_capabilities(SUPERVISOR_CAPABILITIES);
	become_child("weir-web-keeper", agent);
	for (size_t i = 0; i < ARRAY_LENGTH(ignored); i++)
		signal(ignored[i], SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	for (unsigned pause_s = FIRST_PAUSE_S;; pause_s = MIN(2 * pause_s, LONGEST_PAUSE_S)) {
		uint64_t began_ns = monotonic_ns();
		const char *why = run_children(endpoint);

		if (monotonic_ns() - began_ns >= LONGEST_PAUSE_S * NS_PER_SECOND)
			pause_s = FIRST_PAUSE_S;
		log_line("the web server has died (%s); starting it again in %u s", why, pause_s);
		sleep(pause_s);
	}
}

static void on_web_supervisor_ended(int signal_number)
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

int web_start(struct http_endpoint *endpoint, struct error *error)
{
	if (kernel_check_privileges(error))
		return -1;
	// The controllers must not stop for want of a dashboard.
	if (!kernel_grants(CAP_SETUID) || !kernel_grants(CAP_SETGID) || !kernel_grants(CAP_KILL)) {
		log_line("there are no metrics and no dashboard: --listen needs CAP_SETUID, "
			 "CAP_SETGID and CAP_KILL, "
			 "to run the web server as another user; add them, as to the unit's "
			 "CapabilityBoundingSet=");
		return 0;
	}
	if (http_endpoint_listen(endpoint, error))
		return -1;

	AUTO_FREE char *place = http_endpoint_format(endpoint);
	pid_t agent = getpid(), supervisor = fork();

	if (supervisor == 0)
		become_web_supervisor(endpoint, agent);
	if (supervisor < 0)
		return fail(error, "cannot start the web server: %s", strerror(errno));
	supervisor_pid = supervisor;
	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_handler = on_web_supervisor_ended,
				       .sa_flags = SA_RESTART },
		  NULL);
	log_line("serving the dashboard at http://%s/ and metrics at /metrics", place);
	if (endpoint->awaits_address)
		log_line(
			"--listen %s names an address that this host does not have yet; it will be "
			"served once it appears",
			place);
	return 0;
}

void web_drop_capabilities(void)
{
	keep_capabilities(~SUPERVISOR_CAPABILITIES);
}

void web_stop(void)
{
	signal(SIGCHLD, SIG_DFL);
	if (!supervisor_pid)
		return;
	// The supervisor's children become this process's, so that it can wait for them.
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	kill(supervisor_pid, SIGKILL);
	kill(-supervisor_pid, SIGKILL);
	waitpid(supervisor_pid, NULL, 0);
	while (waitpid(-supervisor_pid, NULL, 0) > 0)
		;
}
