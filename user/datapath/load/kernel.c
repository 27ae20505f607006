#include "datapath/load/kernel.h"

#include <bpf/libbpf.h>
#include <err.h>
#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "datapath/load/specialise.h"

#define EPHEMERAL_PORTS_PATH "/proc/sys/net/ipv4/ip_local_port_range"
#define LIBBPF_EXTACK_PREFIX "libbpf: Kernel error message: "

static char kernel_message[256];

// libbpf hands over the kernel's netlink messages in no other way.
static __attribute__((format(printf, 2, 0))) int hear_libbpf(enum libbpf_print_level level,
							     const char *format, va_list arguments)
{
	char *line;

	if (level == LIBBPF_DEBUG || vasprintf(&line, format, arguments) < 0)
		return 0;
	if (getenv("WEIR_DEBUG"))
		fputs(line, stderr);
	if (text_starts_with(line, LIBBPF_EXTACK_PREFIX))
		text_copy_trimmed(kernel_message, sizeof(kernel_message),
				  line + strlen(LIBBPF_EXTACK_PREFIX));
	free(line);
	return 0;
}

void kernel_init(void)
{
	libbpf_set_print(hear_libbpf);
	specialise_register();
}

const char *kernel_take_message(void)
{
	static char taken[sizeof(kernel_message)];

	memcpy(taken, kernel_message, sizeof(taken));
	kernel_message[0] = '\0';
	return taken;
}

bool kernel_grants(unsigned capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, sets) == 0 &&
	       (sets[capability / 32].effective & 1U << capability % 32);
}

int kernel_check_privileges(struct error *error)
{
	if (kernel_grants(CAP_NET_ADMIN) &&
	    (kernel_grants(CAP_SYS_ADMIN) ||
	     (kernel_grants(CAP_BPF) && kernel_grants(CAP_PERFMON))))
		return 0;
	return fail(error,
		    "this needs root, or CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN; run it with sudo");
}

static const struct feature {
	enum bpf_prog_type program_type;
	enum bpf_func_id helper;
	const char *name;
} features[] = {
	{ BPF_PROG_TYPE_XDP, BPF_FUNC_map_lookup_elem, "XDP (CONFIG_BPF_SYSCALL)" },
	{ BPF_PROG_TYPE_XDP, BPF_FUNC_jiffies64, "bpf_jiffies64 (Linux 5.6)" },
	{ BPF_PROG_TYPE_XDP, BPF_FUNC_xdp_get_buff_len, "multi-buffer XDP (Linux 5.18)" },
	{ BPF_PROG_TYPE_SCHED_CLS, BPF_FUNC_skc_lookup_tcp,
	  "socket look-ups from tc (CONFIG_INET)" },
};

int kernel_explain_load(int code, struct error *error)
{
	struct utsname system = { 0 };

	uname(&system);
	if (code == EPERM)
		return fail(error,
			    "the kernel forbids loading BPF programs here; run weir as root on "
			    "the host, outside any user namespace or seccomp filter");
	if (code == ENOMEM)
		return fail(error, "the kernel has no memory for weir's tables; lower capacity, or "
				   "raise this process's memory limit");
	if (code == EMFILE)
		return fail(error, "loading needs a few hundred open files; raise `ulimit -n`");
	for (const struct feature *feature = features; feature < features + ARRAY_LENGTH(features);
	     feature++)
		if (libbpf_probe_bpf_helper(feature->program_type, feature->helper, NULL) != 1)
			return fail(error, "kernel %s lacks %s; run weir on Linux 6.1 or later",
				    system.release, feature->name);
	return fail(error,
		    "kernel %s refused weir's programs (%s); weir needs Linux 6.1 or later, and "
		    "WEIR_DEBUG=1 shows the details for a bug report",
		    system.release, strerror(code));
}

int kernel_plan_inputs(struct plan_inputs *inputs, struct error *error)
{
	struct timespec tick;
	size_t bytes;
	AUTO_FREE char *ports = file_read(EPHEMERAL_PORTS_PATH, 64, &bytes, error);

	if (!ports)
		return fail(error, "%s; mount /proc", error->text);
	ports[strcspn(ports, "\t")] = '-';
	if (port_range_parse(ports, &inputs->ephemeral_ports, error))
		return -1;
	if (clock_getres(CLOCK_MONOTONIC_COARSE, &tick) ||
	    getrandom(&inputs->seed, sizeof(inputs->seed), 0) < 0 ||
	    getrandom(inputs->cookie_key, sizeof(inputs->cookie_key), 0) < 0)
		return fail(error, "cannot read the clock's tick or a random seed: %s",
			    strerror(errno));
	inputs->tick_ns = (uint64_t)tick.tv_nsec;
	return 0;
}

static bool sysctl_is_on(const char *path)
{
	AUTO_FREE char *value = file_peek(path);

	return value && value[0] != '0';
}

bool kernel_filters_bridges(void)
{
	return sysctl_is_on("/proc/sys/net/bridge/bridge-nf-call-iptables") ||
	       sysctl_is_on("/proc/sys/net/bridge/bridge-nf-call-ip6tables");
}

// A wrong answer would disown the running generation, so without one the process ends, as it does
// without memory.
uint64_t kernel_namespace_cookie(void)
{
	static uint64_t cookie;
	socklen_t bytes = sizeof(cookie);

	if (cookie)
		return cookie;

	AUTO_CLOSE int any_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (any_socket < 0)
		err(EXIT_FAILURE, "cannot open a socket");
	getsockopt(any_socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &bytes);
	return cookie;
}
