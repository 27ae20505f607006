#include "web/supervisor.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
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

// Each server has a user and group of its own. They need no accounts: neither adduser nor systemd
// gives these ids out, whereas other daemons run as nobody and could signal it.
enum { FIRST_SERVER_ID = 65530 };
enum { FIRST_PAUSE_S = 1 };

// To start the server as another user. Even the signal at a parent's death needs CAP_KILL to reach
// such a process.
#define SUPERVISOR_CAPABILITIES (1ULL << CAP_SETUID | 1ULL << CAP_SETGID | 1ULL << CAP_KILL)

static struct supervisor {
	volatile sig_atomic_t pid; // 0 once it has ended
	const char *obituary;
} supervisors[SUPERVISED_SERVER_COUNT];

// Call it after a change of user, which cancels the signal.
static void become_child(const struct supervised_server *server, const char *suffix, pid_t parent)
{
	AUTO_FREE char *name = format_text("%s%s", server->process_name, suffix);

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
static _Noreturn void become_reader(const struct supervised_server *server, int channel,
				    pid_t supervisor)
{
	drop_capabilities();
	become_child(server, "-reader", supervisor);
	kernel_init();
	server->read(channel);
	_exit(EXIT_FAILURE);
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

static _Noreturn void become_server(const struct supervised_server *server,
				    const struct http_endpoint *endpoint, int channel,
				    pid_t supervisor)
{
	unsigned id = FIRST_SERVER_ID + server->number;

	server->prepare();
	// It is also kept from being traced by its own user, and from forking.
	if (chdir("/") || setgroups(0, NULL) || setresgid(id, id, id) || setresuid(id, id, id) ||
	    prctl(PR_SET_DUMPABLE, 0) || setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0 }))
		err(EX_CONFIG, "the %s cannot become user %u", server->name, id);
	drop_capabilities();
	become_child(server, "", supervisor);
	close_all_but(endpoint, channel);
	server->serve(endpoint, channel);
	_exit(EXIT_FAILURE);
}

// Runs the reader and the server until one dies, and returns why.
static const char *run_children(const struct supervised_server *server,
				const struct http_endpoint *endpoint)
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
		become_reader(server, reader_end, supervisor);

	pid_t serving = fork();

	if (serving == 0)
		become_server(server, endpoint, server_end, supervisor);

	const char *why = serving < 0 ? strerror(errno) : "it exited";

	kill(serving > 0 && wait(&status) == reader ? serving : reader, SIGKILL);
	wait(NULL);
	// It has said why. Ending here closes the port, so that clients are refused and do not
	// hang.
	if (WIFEXITED(status) && WEXITSTATUS(status) == EX_CONFIG)
		_exit(EXIT_FAILURE);
	return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : why;
}

static _Noreturn void become_supervisor(const struct supervised_server *server,
					const struct http_endpoint *endpoint, pid_t agent)
{
	// A service manager signals every process, and the agent decides for all.
	static const int ignored[] = { SIGPIPE, SIGHUP, SIGINT, SIGTERM };

	// This leaves the terminal, and makes the process group that supervisors_stop() ends.
	setsid();
	// Clients must not share in a priority that was meant for the controllers.
	if (getpriority(PRIO_PROCESS, 0) < 0)
		setpriority(PRIO_PROCESS, 0, 0);
	keep_capabilities(SUPERVISOR_CAPABILITIES);
	become_child(server, "-keeper", agent);
	for (size_t i = 0; i < ARRAY_LENGTH(ignored); i++)
		signal(ignored[i], SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	for (unsigned pause_s = FIRST_PAUSE_S;;
	     pause_s = MIN(2 * pause_s, server->longest_pause_s)) {
		uint64_t began_ns = monotonic_ns();
		const char *why = run_children(server, endpoint);

		if (monotonic_ns() - began_ns >= server->longest_pause_s * NS_PER_SECOND)
			pause_s = FIRST_PAUSE_S;
		log_line("the %s has died (%s); starting it again in %u s", server->name, why,
			 pause_s);
		sleep(pause_s);
	}
}

static void on_child_ended(int signal_number)
{
	int previous_errno = errno;

	(void)signal_number;
	for (struct supervisor *supervisor = supervisors;
	     supervisor < supervisors + SUPERVISED_SERVER_COUNT; supervisor++) {
		if (supervisor->pid && waitpid(supervisor->pid, NULL, WNOHANG) > 0) {
			supervisor->pid = 0;
			(void)!write(STDERR_FILENO, supervisor->obituary,
				     strlen(supervisor->obituary));
		}
	}
	errno = previous_errno;
}

bool supervisor_is_possible(const struct supervised_server *server)
{
	if (kernel_grants(CAP_SETUID) && kernel_grants(CAP_SETGID) && kernel_grants(CAP_KILL))
		return true;
	log_line("%s: %s needs CAP_SETUID, CAP_SETGID and CAP_KILL, to run the %s as another user; "
		 "add them, as to the unit's CapabilityBoundingSet=",
		 server->loss, server->option, server->name);
	return false;
}

int supervisor_start(const struct supervised_server *server, const struct http_endpoint *endpoint,
		     struct error *error)
{
	struct supervisor *supervisor = &supervisors[server->number];
	pid_t agent = getpid(), pid = fork();

	if (pid == 0)
		become_supervisor(server, endpoint, agent);
	if (pid < 0)
		return fail(error, "cannot start the %s: %s", server->name, strerror(errno));
	supervisor->obituary =
		format_text("weir agent: the %s's supervisor has died, so %s; restart the agent\n",
			    server->name, server->loss);
	supervisor->pid = pid;
	sigaction(SIGCHLD,
		  &(struct sigaction){ .sa_handler = on_child_ended, .sa_flags = SA_RESTART },
		  NULL);
	return 0;
}

void supervisors_drop_capabilities(void)
{
	keep_capabilities(~SUPERVISOR_CAPABILITIES);
}

static void stop_supervisor(pid_t pid)
{
	// The supervisor's children become this process's, so that it can wait for them.
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	kill(pid, SIGKILL);
	kill(-pid, SIGKILL);
	waitpid(pid, NULL, 0);
	while (waitpid(-pid, NULL, 0) > 0)
		;
}

void supervisors_stop(void)
{
	signal(SIGCHLD, SIG_DFL);
	for (size_t i = 0; i < SUPERVISED_SERVER_COUNT; i++)
		if (supervisors[i].pid)
			stop_supervisor(supervisors[i].pid);
}
