// An LD_PRELOAD library under which a veth refuses native XDP as Hyper-V's driver does: while LRO
// is on, or at a large MTU. A veth has no LRO, so its rx-checksum goes by that name.
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SYSCALL_ARGUMENTS = 6, LARGEST_MTU = 3506 };

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
int ioctl(int fd, unsigned long command, ...)
{
	int (*real)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
	va_list arguments;

	va_start(arguments, command);

	struct ifreq *request = va_arg(arguments, struct ifreq *);
	int result = real(fd, command, request);

	va_end(arguments);
	if (result || command != SIOCETHTOOL)
		return result;

	struct ethtool_gstrings *names = (struct ethtool_gstrings *)request->ifr_data;

	for (size_t i = 0; names->cmd == ETHTOOL_GSTRINGS && i < names->len; i++) {
		char *name = (char *)names->data + i * ETH_GSTRING_LEN;

		if (strcmp(name, "rx-checksum") == 0)
			snprintf(name, ETH_GSTRING_LEN, "rx-lro");
	}
	return 0;
}

static bool refuses(const union bpf_attr *link)
{
	if (link->link_create.attach_type != BPF_XDP ||
	    link->link_create.flags != XDP_FLAGS_DRV_MODE)
		return false;

	struct ethtool_value lro = { .cmd = ETHTOOL_GRXCSUM };
	struct ifreq request = { .ifr_data = (char *)&lro };
	int any = socket(AF_INET, SOCK_DGRAM, 0);

	if_indextoname(link->link_create.target_ifindex, request.ifr_name);
	ioctl(any, SIOCETHTOOL, &request);
	ioctl(any, SIOCGIFMTU, &request);
	close(any);
	return lro.data || request.ifr_mtu > LARGEST_MTU;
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
	if (number == SYS_bpf && words[0] == BPF_LINK_CREATE &&
	    refuses((const union bpf_attr *)words[1])) {
		errno = EOPNOTSUPP;
		return -1;
	}
	return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
