# shellcheck shell=bash disable=SC2034,SC2154
# Containers as Docker makes them: a namespace each, on a bridge, masqueraded on their way out, with
# ports that DNAT publishes.
#
#   server0  ──  docker0 198.19.1.1 2001:db8:2::1  ──  container N: 198.19.1.N 2001:db8:2::N

make_container_network() {
	ip -batch - <<-END
		link add docker0 address 02:00:00:00:01:01 up type bridge
		address add 198.19.1.1/24 dev docker0
		address add 2001:db8:2::1/64 dev docker0 nodad
	END
	sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
	nft 'table inet docker {
		chain published { type nat hook prerouting priority dstnat; }
		chain leaving { type nat hook postrouting priority srcnat;
			iifname docker0 oifname != docker0 masquerade; }; }'
}

# make_container N: leaves its address in CONTAINER, and what runs a command there in IN_CONTAINER.
make_container() {
	local n=$1
	CONTAINER=198.19.1.$n IN_CONTAINER=(nsenter "--net=/run/container-$n")
	[[ $SERVER != *:* ]] || CONTAINER=2001:db8:2::$n
	: >"/run/container-$n"
	unshare "--net=/run/container-$n" sysctl -qw net.ipv6.conf.default.accept_dad=0
	ip link add "veth$n" master docker0 up type veth \
		peer eth0 address "02:00:00:00:01:0$n" netns "/run/container-$n"
	"${IN_CONTAINER[@]}" ip -batch - <<-END
		link set eth0 up
		address add 198.19.1.$n/24 dev eth0
		address add 2001:db8:2::$n/64 dev eth0 nodad
		route add default via 198.19.1.1
		route add default via 2001:db8:2::1
	END
	succeeds "${IN_CONTAINER[@]}" ping -c 1 -i 0.05 -w "$PATIENCE_SECONDS" "${CONTAINER%"$n"}1"
}

# remove_container N JOB: its link goes first, so its server's FINs reach nobody.
remove_container() {
	ip link delete "veth$1"
	kill_job "$2"
	umount "/run/container-$1"
}

# publish PORT CONTAINER_PORT, of the last container, for TCP and UDP.
publish() {
	local target="ip to $CONTAINER:$2"
	[[ $SERVER != *:* ]] || target="ip6 to [$CONTAINER]:$2"
	nft "add rule inet docker published iifname != docker0 fib daddr type local \
		meta l4proto { tcp, udp } th dport $1 dnat $target"
}

# arrange_container VARIANT: `arrange`, with container 2 as the callee.
arrange_container() {
	arrange "$1"
	make_container_network
	make_container 2
	ON_CALLEE=("${IN_CONTAINER[@]}")
}

# serve_in_container PORT [OPTION...]: `serve`, in the last container.
serve_in_container() {
	local ON_CLIENT=("${IN_CONTAINER[@]}") host=container
	rm -f "/run/port-$1"
	serve "$@"
}
