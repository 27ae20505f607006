# shellcheck shell=bash disable=SC2034,SC2154
# Every way in which weir passes, answers, holds or steers a packet, on the devices of real servers.

# make_bond MODE [OPTION...]: bond0 on each host, over two veths.
make_bond() {
	ip link add bond0 type bond mode "$@" || skip "this kernel has no bonds"
	on_client ip link add bond0 type bond mode "$@"
	add_member 1
	add_member 2
	address_second_link bond0 bond0
}

add_member() {
	ip link add "member$1" master bond0 type veth peer "member$1" netns /run/client
	on_client ip link set "member$1" master bond0
	# Without it, a veth loses what native XDP sends back.
	on_client ethtool -K "member$1" gro on
}

# br_netfilter, which bridge-port.sh tries, is off.
make_bridge() {
	[[ ! -d /proc/sys/net/bridge ]] || tee /proc/sys/net/bridge/bridge-nf-call-ip{,6}tables <<<0 >/dev/null
	ip link add bridge0 address "$SERVER_MAC" type bridge
	ip link set server0 master bridge0
	address_second_link bridge0 client0
}

# make_virtio [MTU]
# The guest's two cards serve one test at a time. The kernel gives them back as its namespaces end.
make_virtio() {
	local guest=(nsenter --net=/dev/vm-network) turn
	[[ -e /dev/vm-network ]] || skip "this needs the network cards of scripts/test-in-vm"
	exec {turn}</dev/vm-network
	flock "$turn"
	await "${guest[@]}" ip link set eth0 mtu "${1:-1500}" netns $$
	await "${guest[@]}" ip link set eth1 mtu "${1:-1500}" netns /run/client
	address_second_link eth0 eth1
}

# protect FAMILY-DEVICE <RULES: also expects the best XDP mode that the device has.
protect() {
	local interface mode=native
	arrange "in-${1%%-*}"
	case ${1#*-} in
	virtio) make_virtio; interface=eth0 ;;
	bond) make_bond balance-rr; interface=bond0 ;;
	bridge) make_bridge; interface=bridge0 mode=generic ;;
	bridge-port) make_bridge; interface=server0 ;;
	vlan) make_vlan; interface=vlan7 mode=generic ;;
	trunk) make_vlan; interface=server0 ;;
	esac
	up "$interface"
	expect_status "interfaces.0.mode=$mode"
}

# features DIRECTION FIRST_DIGIT: a service for each feature, on the ports from FIRST_DIGIT1.
features() {
	cat <<-END
		  limit-$1: {direction: $1, match: udp/${2}1, limits: {only: {rate: 4 packets/h}}}
		  reject-$1: {direction: $1, match: [tcp/${2}2, udp/${2}2], refuse: reject,
		    limits: {only: {rate: 0 pps}}}
		  divert-$1: {direction: $1, match: tcp/${2}3, refuse: {divert: 8080},
		    limits: {only: {rate: 0 connections/s}}}
		  queue-$1: {direction: $1, match: udp/${2}4, limits: {only: {rate: 5 packets/s, queue: 10s}}}
		  capped-$1: {direction: $1, match: tcp/${2}5, refuse: reject, limits: {only: {concurrent: 1}}}
	END
}

# expect_features_work DIRECTION FIRST_DIGIT
expect_features_work() {
	listen "${2}1"
	listen "${2}2" --echo
	listen "${2}4"
	listen "${2}5"
	call send "${2}1" --count 10
	expect_served "${2}1" datagrams=4
	call ask "${2}2" --tcp
	expect_got rejected=1
	call ask "${2}2"
	expect_got rejected=1
	call ask "${2}3" --tcp
	expect_got answered=1
	call send "${2}4" --count 6
	expect_served "${2}4" datagrams=6
	hold "capped-$1" "${2}5" 1
	expect_status "services.limit-$1".{passed=4,refused=6} "services.reject-$1.refused=2" \
		"services.capped-$1.concurrent=1"
	call ask "${2}5" --tcp
	expect_got rejected=1
}

variants test_in_and_out {4,6}-{virtio,bond,bridge,bridge-port,vlan,trunk}
test_in_and_out() {
	protect "$1" <<<"services:"$'\n'"$(features in 8; features out 9)"
	serve 8080 --echo
	start_agent
	CALLEE=$SERVER
	expect_features_work in 8
	ON_CALLEE=("${ON_CLIENT[@]}") ON_CALLER=() CALLEE=$CLIENT
	expect_features_work out 9
	expect_served 8080 connections=2
	expect_status 'events.held>0'
}

test_a_bond_keeps_its_limits_through_failover_and_a_reload() {
	make_bond active-backup
	serve 53
	up bond0 <<<"$(dns_rules 5)"
	send 53 3
	succeeds weir ban "$OTHER"
	add_member 3
	ip link set bond0 type bond active_slave member3
	on_client ip link set bond0 type bond active_slave member3
	send 53 7
	expect_status interfaces.0.mode=native services.dns.{passed=5,refused=5}
	expect_served 53 datagrams=5
	succeeds weir down
	expect_nothing_left bond0 member{1,2,3}
	send 53 2
	expect_served 53 datagrams=7
}

test_a_bond_that_refuses_native_xdp_gets_generic() {
	make_bond balance-xor xmit_hash_policy vlan+srcmac
	serve 53
	up bond0 <<<"$(dns_rules 5)"
	send 53 10
	expect_status interfaces.0.mode=generic services.dns.{passed=5,refused=5}
	expect_served 53 datagrams=5
}

# The driver takes frames in several buffers from Linux 6.3.
test_jumbo_frames_on_virtio() {
	local mode=native
	[[ $(uname -r) != 6.1.* ]] || mode=generic
	make_virtio 9000
	serve 53
	up eth0 <<<"services:
  big: {match: udp/53, refuse: reject, limits: {all: {rate: 1 kB/h, burst: 90 kB}}}"
	send 53 10 --bytes $((9000 - IP_HEADER_BYTES - 8))
	expect_served 53 datagrams=10
	from_client ask --port 53 --bytes $((9000 - IP_HEADER_BYTES - 8))
	expect_got rejected=1
	expect_status "interfaces.0.mode=$mode" services.big.{passed_bytes=90000,refused_bytes=9000}
}

test_reloads_on_a_bond_leave_no_program_loaded() {
	local id ids=()
	make_bond active-backup
	write_rules <<<"$(dns_rules 5)"
	for _ in first second third; do
		succeeds weir up bond0
		read_json "$(bpftool --json prog show pinned /sys/fs/bpf/weir/current/weir_xdp)"
		ids+=("${got[id]}")
	done
	expect_status interfaces.0.mode=native
	await is_unloaded "${ids[0]}"
	await is_unloaded "${ids[1]}"
	LD_PRELOAD=$TOOLS/mlx5-driver.so succeeds weir set dns.each per network
	succeeds weir rollback
	send 53 10
	expect_counts dns 5 5
	succeeds weir up bond0 --mode generic
	send 53 10
	expect_counts dns 5 15
	succeeds weir down
	expect_nothing_left bond0
	await is_unloaded "${ids[2]}"
}

test_a_vlan_device_and_the_member_of_its_bond_are_not_both_taken() {
	make_bond active-backup
	ip link add vlan7 link bond0 up type vlan id 7
	write_rules <<<"$(dns_rules 5)"
	fails 1 '*vlan7 is stacked on member1*' weir up member1 vlan7
}
