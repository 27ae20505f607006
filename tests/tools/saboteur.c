// Runs a command, and harms it at a chosen system call, so that a fault can be repeated.
//
//   saboteur HARM N LOG COMMAND...
//
// It exits as the command did. It appends to LOG a line for each BPF object that the command makes
// ("map 17"), then "harmed CALL" if it came to that, and last "calls COUNT". An N of 0 harms none.
// The command's threads count as one, and its children are left alone.
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/rtnetlink.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

enum { EXIT_USAGE = 2, EXIT_SIGNALLED = 128, SYSCALL_STOP = SIGTRAP | 0x80 };

struct call {
	pid_t process; // the thread that makes it
	uint64_t number;
	uint64_t arguments[6];
	bool is_target;
};

static bool is_bpf(const struct call *call, enum bpf_cmd command)
{
	return call->number == SYS_bpf && call->arguments[0] == command;
}

static long peek(const struct call *call, uint64_t address)
{
	return ptrace(PTRACE_PEEKDATA, call->process, address, 0);
}

static bool names_a_hook(const struct call *call, uint64_t path_address)
{
	long path[16] = { 0 };

	for (size_t i = 0; i + 1 < ARRAY_LENGTH(path); i++)
		path[i] = peek(call, path_address + i * sizeof(long));
	return strstr((const char *)path, "/hooks/");
}

static bool changes_tc(const struct call *call)
{
	long start = peek(call, call->arguments[1]);
	struct nlmsghdr header = { 0 };

	memcpy(&header, &start, sizeof(start));
	return header.nlmsg_type == RTM_NEWQDISC || header.nlmsg_type == RTM_DELQDISC ||
	       header.nlmsg_type == RTM_NEWTFILTER || header.nlmsg_type == RTM_DELTFILTER;
}

static bool is_any(const struct call *call)
{
	(void)call;
	return true;
}

// Whether it changes a hook, the record of one, or which generation is the current one.
static bool switches(const struct call *call)
{
	switch (call->number) {
	case SYS_rename:
	case SYS_renameat:
	case SYS_renameat2:
	case SYS_symlink:
		return true;
	case SYS_unlink:
		return names_a_hook(call, call->arguments[0]);
	case SYS_sendto:
		return changes_tc(call);
	default:
		return is_bpf(call, BPF_LINK_UPDATE) || is_bpf(call, BPF_LINK_DETACH) ||
		       (is_bpf(call, BPF_OBJ_PIN) &&
			names_a_hook(call, (uint64_t)peek(call, call->arguments[1])));
	}
}

// Whether the kernel allocates for it. The C library's own mappings are private.
static bool takes_memory(const struct call *call)
{
	switch (call->number) {
	case SYS_mkdir:
	case SYS_link:
	case SYS_symlink:
	case SYS_socket:
	case SYS_sendto:
	case SYS_flock:
		return true;
	case SYS_openat:
		return call->arguments[2] & O_DIRECTORY;
	case SYS_mmap:
		return call->arguments[3] & MAP_SHARED;
	default:
		return call->number == SYS_bpf && !is_bpf(call, BPF_OBJ_GET_INFO_BY_FD) &&
		       !is_bpf(call, BPF_LINK_DETACH);
	}
}

static const struct harm {
	const char *name;
	bool (*counts)(const struct call *call);
	bool kills; // once the call has returned; otherwise the call fails with ENOMEM
} harms[] = {
	{ "kill", is_any, true },
	{ "kill-in-switch", switches, true },
	{ "refuse-memory", takes_memory, false },
};

static void set_register(pid_t process, size_t offset, long value)
{
	if (ptrace(PTRACE_POKEUSER, process, offset, value))
		err(EXIT_FAILURE, "cannot change a system call");
}

static void log_object(const struct call *call, int64_t fd, FILE *log)
{
	static const char *const kinds[] = {
		[BPF_MAP_CREATE] = "map", [BPF_PROG_LOAD] = "prog", [BPF_LINK_CREATE] = "link"
	};
	const char *kind = call->number == SYS_bpf && call->arguments[0] < ARRAY_LENGTH(kinds)
				   ? kinds[call->arguments[0]]
				   : NULL;

	if (!kind || fd < 0)
		return;

	AUTO_FREE char *path = format_text("/proc/%d/fdinfo/%d", call->process, (int)fd);
	AUTO_FREE char *key = format_text("%s_id:\t", kind);
	FILE *facts = fopen(path, "re");
	char line[256];

	// Another thread's call may just have been the one to be killed at.
	if (!facts && errno == ENOENT)
		return;
	if (!facts)
		err(EXIT_FAILURE, "cannot read %s", path);
	while (fgets(line, sizeof(line), facts))
		if (strncmp(line, key, strlen(key)) == 0)
			fprintf(log, "%s %s", kind, line + strlen(key));
	fclose(facts);
}

struct sabotage {
	const struct harm *harm;
	unsigned long target, count;
	FILE *log;
	pid_t process;
	VECTOR(struct call) calls; // the latest of each thread
};

static struct call *call_of(struct sabotage *job, pid_t thread)
{
	vector_for_each(call, &job->calls)
		if (call->process == thread)
			return call;

	struct call *first = vector_append(&job->calls);

	first->process = thread;
	return first;
}

static void on_call(struct sabotage *job, struct call *call)
{
	struct __ptrace_syscall_info info;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, call->process, sizeof(info), &info) < 0)
		return;
	if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
		call->number = info.entry.nr;
		memcpy(call->arguments, info.entry.args, sizeof(call->arguments));
		call->is_target = job->harm->counts(call) && ++job->count == job->target;
		if (call->is_target && !job->harm->kills)
			set_register(call->process, offsetof(struct user, regs.orig_rax), -1);
		return;
	}
	log_object(call, info.exit.rval, job->log);
	if (!call->is_target)
		return;
	fprintf(job->log, "harmed %lu(%lu)\n", call->number, call->arguments[0]);
	if (job->harm->kills)
		kill(call->process, SIGKILL);
	else
		set_register(call->process, offsetof(struct user, regs.rax), -ENOMEM);
}

static pid_t start_traced(char **words)
{
	pid_t process = fork();

	if (process == 0) {
		if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
			execvp(words[0], words);
		err(EXIT_FAILURE, "cannot run %s", words[0]);
	}
	if (process < 0 || waitpid(process, NULL, 0) < 0 ||
	    ptrace(PTRACE_SETOPTIONS, process, 0,
		   PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_EXITKILL))
		err(EXIT_FAILURE, "cannot trace %s", words[0]);
	return process;
}

// Returns the command's wait status.
static int follow(struct sabotage *job)
{
	ptrace(PTRACE_SYSCALL, job->process, 0, 0);
	for (;;) {
		int status = 0;
		pid_t thread = waitpid(-1, &status, __WALL);

		if (thread < 0)
			err(EXIT_FAILURE, "cannot wait");
		if (!WIFSTOPPED(status) && thread == job->process)
			return status;
		if (!WIFSTOPPED(status))
			continue;

		// A new thread makes two stops that are the tracing's own.
		int signal = WSTOPSIG(status);
		bool is_own = signal == SYSCALL_STOP || signal == SIGTRAP ||
			      (signal == SIGSTOP && thread != job->process);

		if (signal == SYSCALL_STOP)
			on_call(job, call_of(job, thread));
		ptrace(PTRACE_SYSCALL, thread, 0, is_own ? 0 : signal);
	}
}

int main(int argc, char **argv)
{
	struct sabotage job = { 0 };

	for (size_t i = 0; argc > 4 && i < ARRAY_LENGTH(harms); i++)
		if (strcmp(harms[i].name, argv[1]) == 0)
			job.harm = &harms[i];
	if (!job.harm || !text_to_number(argv[2], UINT32_MAX, &job.target))
		errx(EXIT_USAGE, "write: kill|kill-in-switch|refuse-memory N LOG COMMAND...");
	job.log = fopen(argv[3], "ae");
	if (!job.log)
		err(EXIT_FAILURE, "cannot write %s", argv[3]);
	setlinebuf(job.log);
	job.process = start_traced(argv + 4);

	int status = follow(&job);

	fprintf(job.log, "calls %lu\n", job.count);
	fclose(job.log);
	free(job.calls.items);
	return WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}
