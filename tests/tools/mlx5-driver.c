// An LD_PRELOAD library under which every veth says that its driver is Mellanox's.
#include <dlfcn.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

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

	struct ethtool_drvinfo *info = (struct ethtool_drvinfo *)request->ifr_data;

	if (info->cmd == ETHTOOL_GDRVINFO && strcmp(info->driver, "veth") == 0)
		snprintf(info->driver, sizeof(info->driver), "mlx5_core");
	return 0;
}
