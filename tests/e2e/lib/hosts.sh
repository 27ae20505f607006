# shellcheck shell=bash disable=SC2034
# A server and a client, joined by veth and to nothing else. The shell itself is on the server.
#
#   client0 198.18.0.1 2001:db8::1  ──  server0 198.18.0.2 2001:db8::2
#
# The client also owns 100.64.0.0/10 and 2001:db8:8000::/33, which stand for the rest of the world.

ROOT=$(realpath "${BASH_SOURCE[0]%/*}/../../..")
TOOLS=$ROOT/build/tools
PATH=$ROOT/build:$TOOLS:$PATH:/usr/sbin
SERVER_MAC=02:00:00:00:00:02
CLIENT_MAC=02:00:00:00:00:01

# When the first process of a PID namespace ends, the kernel ends the others, and with them go the
# mounts, the interfaces and the programs.
ISOLATE=(unshare --net --mount --pid --fork --kill-child --mount-proc)
ON_CLIENT=(nsenter --net=/run/client)

on_client() {
	"${ON_CLIENT[@]}" "$@"
}

# Prints why the hosts cannot be made here, if they cannot.
obstacle_to_hosts() {
	"${ISOLATE[@]}" true 2>/dev/null || echo "this needs root, to make namespaces; use sudo"
}

# Sets the addresses of family 4 or 6. CROWD is the first of many sources, and OTHER is in another
# network.
use_family() {
	if [[ $1 == 4 ]]; then
		SERVER=198.18.0.2 CLIENT=198.18.0.1 CROWD=100.64.0.1 OTHER=100.100.0.1
		IP_HEADER_BYTES=20
	else
		SERVER=2001:db8::2 CLIENT=2001:db8::1 CROWD=2001:db8:8000::1 OTHER=2001:db8:9000::1
		IP_HEADER_BYTES=40
	fi
}

# Hides this machine's pins, rules and resolvers.
make_private_files() {
	mount -t sysfs sysfs /sys
	mount -t bpf bpf /sys/fs/bpf
	mount -t tmpfs run /run
	mkdir -p /var/lib/weir
	mount -t tmpfs state /var/lib/weir
	mkdir /run/etc /run/work
	mount --rbind /etc /run/etc
	mount -t tmpfs etc /etc
	ln -s /run/etc/{alternatives,group,iproute2,ld.so.cache,nsswitch.conf,passwd} /etc
	mkdir /etc/weir
	cd /run/work || exit
}

# join_hosts N: links serverN (198.18.N.2, 2001:db8:0:N::2) to clientN (.1, ::1). Neighbours are
# fixed, so that no packet waits for, or is lost to, their discovery.
join_hosts() {
	local n=$1
	ip -batch - <<-END
		link add server$n address $SERVER_MAC type veth peer client$n address $CLIENT_MAC netns /run/client
		link set server$n up
		address add 198.18.$n.2/24 dev server$n
		address add 2001:db8:0:$n::2/64 dev server$n nodad
		neighbour add 198.18.$n.1 lladdr $CLIENT_MAC dev server$n
		neighbour add 2001:db8:0:$n::1 lladdr $CLIENT_MAC dev server$n
	END
	on_client ip -batch - <<-END
		link set client$n up
		address add 198.18.$n.1/24 dev client$n
		address add 2001:db8:0:$n::1/64 dev client$n nodad
		neighbour add 198.18.$n.2 lladdr $SERVER_MAC dev client$n
		neighbour add 2001:db8:0:$n::2 lladdr $SERVER_MAC dev client$n
	END
	until [[ $(<"/sys/class/net/server$n/operstate") == up ]]; do
		sleep 0.01
	done
}

# Run this under "${ISOLATE[@]}".
make_hosts() {
	if (($$ != 1)) || [[ $(ip -oneline link show up) ]]; then
		echo "refusing to make test hosts outside fresh namespaces" >&2
		exit 1
	fi
	unset SSH_CONNECTION SSH_CLIENT WEIR_PIN_DIR WEIR_RUN_DIR WEIR_DEBUG
	export LC_ALL=C
	# The first process of a PID namespace gets only the signals that it handles.
	trap 'exit 130' INT TERM HUP
	make_private_files
	: >/run/client
	unshare --net=/run/client ip -batch - <<-END
		link set lo up
		route add local 100.64.0.0/10 dev lo
		route add local 2001:db8:8000::/33 dev lo
	END
	# A new namespace inherits the machine's IPv4 settings.
	echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter
	echo 0 >/proc/sys/net/ipv4/conf/default/rp_filter
	echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
	join_hosts 0
	ip -batch - <<-END
		link set lo up
		route add 100.64.0.0/10 via 198.18.0.1
		route add 2001:db8:8000::/33 via 2001:db8::1
	END
	use_family 4
}
