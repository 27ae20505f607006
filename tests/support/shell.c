#include "shell.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scratch.h"

// $0 is the folder of the test program. A sanitizer exits with a code that weir never does.
static const char preamble[] =
	"export PATH=$0/../sanitized:$0/../tools:/usr/sbin:/usr/bin LC_ALL=C\n"
	"export WEIR_PIN_DIR=$PWD/weir-pins WEIR_RUN_DIR=$PWD/weir-run\n"
	"export ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99\n"
	"exec </dev/null\n"
	"set -eo pipefail\n";

static int run_bash(const char *line, int out, int err)
{
	AUTO_FREE char *program = must_exist(realpath("/proc/self/exe", NULL));
	AUTO_FREE char *script = format_text("%s%s", preamble, line);
	AUTO_FREE char *root = format_text("ROOT=%s", scratch_origin());
	char *arguments[] = { "bash", "-c", script, dirname(program), NULL },
	     *variables[] = { root, NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;
	int status = 0;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);

	bool has_run = posix_spawnp(&child, "bash", &actions, NULL, arguments, variables) == 0 &&
		       waitpid(child, &status, 0) == child;

	posix_spawn_file_actions_destroy(&actions);
	cr_assert(has_run, "cannot run bash");
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

// Without the last newline.
static char *read_output(int file)
{
	struct stat status;

	cr_assert(fstat(file, &status) == 0);

	size_t bytes = (size_t)status.st_size;
	char *text = allocate_zeroed(bytes + 1, 1);

	cr_assert(pread(file, text, bytes, 0) == status.st_size);
	if (bytes && text[bytes - 1] == '\n')
		text[bytes - 1] = '\0';
	return text;
}

static void expect_output(const char *line, const char *text, const char *pattern)
{
	cr_expect(!pattern || fnmatch(pattern, text, FNM_EXTMATCH) == 0,
		  "`%s`\nexpected: %s\nbut got:  %s", line, pattern, text);
}

char *shell_run(const struct shell_case *shell_case)
{
	const char *line = shell_case->line;
	AUTO_CLOSE int out_file = memfd_create("out", MFD_CLOEXEC);
	AUTO_CLOSE int err_file = memfd_create("err", MFD_CLOEXEC);
	int exit_code = run_bash(line, out_file, err_file);
	char *out = read_output(out_file);
	AUTO_FREE char *err = read_output(err_file);

	cr_expect(exit_code == shell_case->exit_code, "`%s` exited with %d, not %d:\n%s\n%s", line,
		  exit_code, shell_case->exit_code, out, err);
	expect_output(line, out, shell_case->out);
	expect_output(line, err, shell_case->err);
	if (exit_code && !(shell_case->err && strchr(shell_case->err, '\n')))
		cr_expect(!strchr(err, '\n'), "`%s`: the error is more than one line: %s", line,
			  err);
	return out;
}

json_t *shell_run_json(const struct shell_case *shell_case)
{
	AUTO_FREE char *out = shell_run(shell_case);
	json_t *json = json_loads(out, 0, NULL);

	cr_assert(json, "`%s` printed no JSON: %s", shell_case->line, out);
	return json;
}

void shell_expect_each(const struct shell_case *cases, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(shell_run(&cases[i]));
}
