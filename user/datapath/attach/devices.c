#include "datapath/attach/devices.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/text.h"

#define HEADER_HIDING_DRIVER "mlx5_core"

bool device_ethtool(unsigned index, void *command)
{
	struct ifreq request = { .ifr_data = command };
	AUTO_CLOSE int any_socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return if_indextoname(index, request.ifr_name) &&
	       ioctl(any_socket, SIOCETHTOOL, &request) >= 0;
}

static bool has_driver(unsigned index, const char *driver)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };

	return device_ethtool(index, &info) && strcmp(info.driver, driver) == 0;
}

bool device_is_bond(unsigned index)
{
	return has_driver(index, "bonding");
}

bool device_is_bridge(unsigned index)
{
	return has_driver(index, "bridge");
}

bool device_hands_xdp_down(unsigned index)
{
	return device_is_bond(index) || has_driver(index, "hv_netvsc");
}

// A bond hands its program to each member, and any interface may yet become one.
bool device_may_hide_headers(unsigned index)
{
	struct if_nameindex *all = device_is_bond(index) ? if_nameindex() : NULL;
	bool may = has_driver(index, HEADER_HIDING_DRIVER);

	if (!all)
		return may;
	for (const struct if_nameindex *other = all; !may && other->if_name; other++)
		may = has_driver(other->if_index, HEADER_HIDING_DRIVER);
	if_freenameindex(all);
	return may;
}

// VXLAN and MACsec have a lower interface too, on which their packets look like others.
static bool passes_packets_as_they_are(unsigned index)
{
	static const char *const drivers[] = { "bonding",   "team",	   "bridge",
					       "macvlan",   "ipvlan",	   "802.1Q VLAN Support",
					       "hv_netvsc", "net_failover" };

	for (size_t i = 0; i < ARRAY_LENGTH(drivers); i++)
		if (has_driver(index, drivers[i]))
			return true;
	return false;
}

// `prefix` is that of sysfs's links to them.
static void append_adjacent(unsigned index, const char *prefix, struct ifindexes *indexes)
{
	char name[IF_NAMESIZE];

	if (!if_indextoname(index, name))
		return;

	AUTO_FREE char *path = format_text("/sys/class/net/%s", name);
	AUTO_DIR *dir = opendir(path);

	for (const char *entry; (entry = dir_next(dir));)
		if (text_starts_with(entry, prefix))
			*vector_append(indexes) = if_nametoindex(entry + strlen(prefix));
}

static void append_lowers(unsigned index, struct ifindexes *indexes)
{
	if (passes_packets_as_they_are(index))
		append_adjacent(index, "lower_", indexes);
}

void device_list_uppers(unsigned index, struct ifindexes *uppers)
{
	append_adjacent(index, "upper_", uppers);
}

// The kernel allows no loop.
void device_list_below(unsigned index, struct ifindexes *below)
{
	append_lowers(index, below);
	for (size_t i = 0; i < below->count; i++)
		append_lowers(below->items[i], below);
}
