// An LD_PRELOAD library that plays the Linux release in $OLD_KERNEL, such as 5.15, by refusing the
// BPF features that came later in the way that release would.
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { SYSCALL_ARGUMENTS = 6, FIRST_TCX_ATTACH_TYPE = 46 };

static const char *played_release(void)
{
	const char *release = getenv("OLD_KERNEL");

	if (!release)
		abort();
	return release;
}

static bool is_before(const char *release)
{
	return strverscmp(played_release(), release) < 0;
}

static bool lacks_helper(int helper)
{
	return (helper >= BPF_FUNC_jiffies64 && is_before("5.6")) ||
	       (helper >= BPF_FUNC_xdp_get_buff_len && is_before("5.18"));
}

static bool refuses_program(const union bpf_attr *request)
{
	const struct bpf_insn *code = (const struct bpf_insn *)request->insns;

	if ((request->prog_flags & BPF_F_XDP_HAS_FRAGS) && is_before("5.18"))
		return true;
	for (const struct bpf_insn *at = code; at < code + request->insn_cnt; at++) {
		if (at->code != (BPF_JMP | BPF_CALL) || at->src_reg || !lacks_helper(at->imm))
			continue;
		if (request->log_buf)
			snprintf((char *)request->log_buf, request->log_size,
				 "invalid func unknown#%d\n", at->imm);
		return true;
	}
	return false;
}

static bool refuses(long command, const union bpf_attr *request)
{
	if (command == BPF_LINK_CREATE)
		return request->link_create.attach_type >= FIRST_TCX_ATTACH_TYPE &&
		       is_before("6.6");
	return command == BPF_PROG_LOAD && refuses_program(request);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is reserved
long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	long words[SYSCALL_ARGUMENTS];
	va_list arguments;

	va_start(arguments, number);
	for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);
	if (number == SYS_bpf && refuses((int)words[0], (const union bpf_attr *)words[1])) {
		errno = EINVAL;
		return -1;
	}
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

int uname(struct utsname *name)
{
	int (*real)(struct utsname *) = dlsym(RTLD_NEXT, "uname");
	int result = real(name);

	snprintf(name->release, sizeof(name->release), "%s.0", played_release());
	return result;
}
