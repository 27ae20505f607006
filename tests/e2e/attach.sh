# shellcheck shell=bash disable=SC2154
# Attaching, detaching, and living beside other programs.

# Outbound rules need tc as well as XDP.
both_ways_rules() {
	dns_rules 5
	echo "  leaving: {direction: out, match: udp/99, limits: {all: {rate: 5 packets/h}}}"
}

# `weir` with tc by whatever this kernel prefers, or by the clsact qdisc of Linux 6.1.
weir_using() {
	if [[ $1 == clsact ]]; then played_by 6.1 weir "${@:2}"; else weir "${@:2}"; fi
}

test_native_where_the_driver_has_it() {
	up <<<"$(dns_rules 5)"
	expect_status interfaces.0.{mode=native,why=,egress=false}
	prints '* xdp *' ip link show server0
}

test_generic_on_request() {
	serve 53
	up --mode generic <<<"$(dns_rules 5)"
	succeeds weir set dns.each burst 6
	prints '*xdpgeneric*' ip link show server0
	prints 'server0: generic XDP (chosen with --mode generic)*' weir status
	send 53 10
	expect_counts dns 6 4
	expect_served 53 datagrams=6
}

# A bridge's driver has no XDP.
test_falls_back_to_generic_and_says_why() {
	ip link add bridge0 address "$SERVER_MAC" up type bridge
	ip link set server0 master bridge0
	write_rules <<<"$(dns_rules 5)"
	fails 1 '*bridge0 refuses native XDP: *does not support XDP in native mode*' \
		weir up bridge0 --mode native
	expect_nothing_left bridge0
	prints '*bridge0: generic XDP (*does not support XDP in native mode)*' weir up bridge0
	succeeds weir up bridge0
	expect_status interfaces.0.mode=generic 'interfaces.0.why=*does not support*'
	send 53 10
	expect_counts dns 5 5
}

variants test_foreign_xdp_program_is_kept_and_named xdpdrv xdpgeneric
test_foreign_xdp_program_is_kept_and_named() {
	serve 53
	ip link set server0 "$1" object "$TOOLS/bystander.bpf.o" section xdp
	read_json "$(ip -json link show server0)"
	local id=${got[0.xdp.prog.id]}
	write_rules <<<"$(both_ways_rules)"
	fails 1 "*server0 already has the XDP program bystander_xdp (id $id)*--mode tc*" \
		weir up --mode native
	fails 1 '*bystander_xdp*' weir up --mode generic --force
	expect_no_pins
	prints "*server0: tc (another program holds XDP: bystander_xdp, id $id)" weir up
	succeeds weir set dns.each burst 6
	send 53 3 --bytes 777
	send 53 10
	expect_status interfaces.0.{mode=tc,attached=true,'why=*holds XDP*'} services.dns.{passed=6,refused=4}
	succeeds weir down
	prints "*prog/xdp id $id *" ip link show server0
	send 53 3 --bytes 777
	send 53 10
	expect_served 53 datagrams=16
}

test_a_reload_never_reaches_the_driver() {
	local attached program
	up <<<"$(dns_rules 5)"
	attached=$(attached_id) program=$(program_id)
	up <<<"$(both_ways_rules)"
	prints "$attached" attached_id
	await is_unloaded "$program"
	send 53 10
	expect_counts dns 5 5

	# The relay changes only with what the programs can take, and lets go of the last of them.
	program=$(program_id)
	LD_PRELOAD=$TOOLS/mlx5-driver.so succeeds weir up
	prints "!($attached)" attached_id
	await is_unloaded "$program"
	send 53 10
	expect_counts dns 5 15
}

variants test_tc_mode_comes_and_goes preferred clsact
test_tc_mode_comes_and_goes() {
	serve 53
	write_rules <<<"$(dns_rules 5)"
	succeeds weir_using "$1" up
	start_flood 53
	succeeds weir_using "$1" up --mode tc --confirm-within 1h
	prints '!(*xdp*)' ip link show server0
	succeeds weir_using "$1" up
	succeeds weir_using "$1" set dns.each rate '1 packet/d'
	prints 'server0: tc (chosen with --mode tc)'$'\n*' weir status
	WEIR_PIN_DIR=/sys/fs/bpf/second fails 1 '*another WEIR_PIN_DIR*' weir_using "$1" up --mode tc
	fails 1 '*another network namespace*--force' on_client weir down
	succeeds weir_using "$1" up --mode native
	expect_status interfaces.0.{mode=native,why=,ingress=false}
	stop flood
	expect_served 53 datagrams=5
	succeeds weir_using "$1" up --mode tc
	succeeds weir down
	expect_nothing_left server0
}

# As at boot, weir starts first, and the other program must still find the hook free.
test_tc_mode_outlasts_a_stop() {
	ip link set server0 xdp object "$TOOLS/bystander.bpf.o" section xdp
	up <<<"$(dns_rules 5)"
	succeeds weir down --keep
	ip link set server0 xdp off
	prints '*server0: tc (kept from before*' weir up
	ip link set server0 xdp object "$TOOLS/bystander.bpf.o" section xdp
	ip link set server0 xdp off
	succeeds weir up --mode native
	succeeds weir down --keep
	prints '*server0: native XDP*' weir up
	succeeds weir up --mode tc
	succeeds weir down
	prints '*server0: native XDP*' weir up
}

test_a_foreign_program_above_gives_tc_mode() {
	ip link add bridge0 address "$SERVER_MAC" up type bridge
	ip link set server0 master bridge0
	ip link set bridge0 xdpgeneric object "$TOOLS/bystander.bpf.o" section xdp
	write_rules <<<"$(dns_rules 5)"
	prints '*server0: tc (another program holds XDP*' weir up
	send 53 10
	expect_counts dns 5 5
}

test_xdp_is_not_given_up_for_a_hook_that_is_obstructed() {
	write_rules <<<"$(dns_rules 5)"
	tc qdisc add dev server0 ingress
	succeeds weir_using clsact up
	fails 1 '*ingress*' weir_using clsact up --allow-missing --mode tc
	send 53 10
	expect_counts dns 5 5
}

test_a_rollback_gives_the_mode_back() {
	up <<<"$(dns_rules 5)"
	up --mode tc <<<"$(dns_rules 6)"
	succeeds weir rollback
	expect_status interfaces.0.{mode=native,ingress=false}
	up --mode tc <<<"$(dns_rules 6)"
	up --mode native <<<"$(dns_rules 7)"
	succeeds weir rollback
	expect_status interfaces.0.{mode=tc,attached=true}
}

test_each_packet_is_charged_once_where_modes_differ() {
	join_hosts 1
	ip link set server1 xdp object "$TOOLS/bystander.bpf.o" section xdp
	up server0 server1 <<<"$(dns_rules 5)"
	expect_status interfaces.{0.{mode=native,ingress=false,attached=true},1.{mode=tc,attached=true}}
	up server0 server1 <<<"$(dns_rules 5)"$'\n''  web: {match: tcp/80, limits: {open: {concurrent: 9}}}'
	send 53 10
	send 53 10 --to 198.18.1.2
	expect_counts dns 10 10
}

test_tc_mode_counts_an_aggregate_as_its_packets() {
	serve 53
	up --mode tc <<<"$(dns_rules 25)"
	send 53 3 --segments 10 --bytes 100
	expect_counts dns 20 10
	expect_status services.dns.passed_bytes=$((20 * 128))
	expect_served 53 datagrams=20
}

test_tags_are_left_in_frames_for_native_xdp() {
	up <<<"$(dns_rules 5)"
	prints '*rx-vlan-offload: off*' ethtool -k server0
	succeeds weir down
	prints '*rx-vlan-offload: on*' ethtool -k server0
	ethtool -K server0 rxvlan off
	up <<<"$(dns_rules 5)"
	succeeds weir down
	prints '*rx-vlan-offload: off*' ethtool -k server0
}

variants test_tag_stripping_returns_after_a_detach_from_outside at-once reattached
test_tag_stripping_returns_after_a_detach_from_outside() {
	up <<<"$(dns_rules 5)"
	succeeds bpftool link detach pinned /sys/fs/bpf/weir/hooks/xdp-*
	if [[ $1 == reattached ]]; then
		succeeds weir reattach
		prints '*rx-vlan-offload: off*' ethtool -k server0
	fi
	succeeds weir down
	prints '*rx-vlan-offload: on*' ethtool -k server0
}

test_a_card_that_has_taken_over_the_index_keeps_its_offloads() {
	ip link add card0 index 77 type veth peer peer0
	up card0 <<<"$(dns_rules 5)"
	ip link delete card0
	ip link add card0 index 77 type veth peer peer0
	ethtool -K card0 rxvlan off
	succeeds weir down
	prints '*rx-vlan-offload: off*' ethtool -k card0
}

variants test_other_tc_filters_keep_running preferred clsact
test_other_tc_filters_keep_running() {
	serve_on_client 98
	tc qdisc add dev server0 clsact
	tc filter add dev server0 egress priority 1 bpf direct-action \
		object-file "$TOOLS/bystander.bpf.o" section tc
	write_rules <<<"$(both_ways_rules)"
	succeeds weir_using "$1" up
	succeeds weir_using "$1" up
	from_server send --port 98 --count 3 --bytes 777
	from_server send --port 98 --count 10
	from_server send --port 99 --count 10
	expect_served 98 datagrams=10
	expect_counts leaving 5 5
	succeeds weir down
	prints '*bystander*' tc filter show dev server0 egress
	expect_match "$out" '!(*weir*)'
}

test_filter_added_to_weirs_qdisc_outlives_it() {
	write_rules <<<"$(both_ways_rules)"
	succeeds weir_using clsact up
	tc filter add dev server0 ingress bpf direct-action \
		object-file "$TOOLS/bystander.bpf.o" section tc
	succeeds weir down
	prints '*bystander*' tc filter show dev server0 ingress
	prints '' tc filter show dev server0 egress
}

test_ingress_qdisc_in_the_way_is_explained() {
	tc qdisc add dev server0 ingress
	write_rules <<<"$(both_ways_rules)"
	fails 1 '*server0 has an ingress qdisc*clsact*' weir_using clsact up
	expect_nothing_left server0
	prints '*qdisc ingress*' tc qdisc show dev server0
}

test_ingress_qdisc_is_no_obstacle_where_egress_is_only_watched() {
	tc qdisc add dev server0 ingress
	write_rules <<<'services: {web: {match: tcp/80, limits: {total: {rate: 5 packets/h}}}}'
	succeeds weir_using clsact up
	succeeds weir_using clsact set web.total burst 6
	expect_status interfaces.0.{attached=true,egress=false,refusal=}
	nft "add table ip weir_test
		add chain ip weir_test in { type nat hook prerouting priority -100; }
		add rule ip weir_test in tcp dport 80 dnat to 198.19.1.2"
	prints '*could not attach to tc egress on server0*' weir status
	succeeds weir down
	prints '*qdisc ingress*' tc qdisc show dev server0
}

variants test_failure_on_the_second_interface_leaves_nothing preferred clsact
test_failure_on_the_second_interface_leaves_nothing() {
	join_hosts 1
	serve_on_client 99
	write_rules <<<"$(both_ways_rules)"
	fails 1 '*there is no interface absent0*' weir_using "$1" up server0 absent0
	expect_nothing_left server0
	ip link set server1 xdpdrv object "$TOOLS/bystander.bpf.o" section xdp
	fails 1 '*server1 already has*' weir_using "$1" up server0 server1 --mode native
	expect_nothing_left server0
	prints '!(*clsact*)' tc qdisc show dev server1
	from_server send --port 99 --count 10
	expect_served 99 datagrams=10
}

variants test_down_leaves_nothing preferred clsact
test_down_leaves_nothing() {
	local pin id ids=()
	serve 53
	serve_on_client 99
	write_rules <<<"$(both_ways_rules)"
	for _ in first reload; do
		succeeds weir_using "$1" up
		for pin in /sys/fs/bpf/weir/current/weir_*; do
			read_json "$(bpftool --json prog show pinned "$pin")"
			ids+=("${got[id]}")
		done
	done
	expect "${#ids[@]} >= 4"
	expect_status interfaces.0.egress=true
	succeeds weir down
	expect_nothing_left server0
	send 53 10
	from_server send --port 99 --count 10
	expect_served 53 datagrams=10
	expect_served 99 datagrams=10
	# A link or a filter that was left behind would keep its program loaded.
	for id in "${ids[@]}"; do
		await is_unloaded "$id"
	done
}

variants test_interface_that_was_removed preferred clsact
test_interface_that_was_removed() {
	write_rules <<<"$(both_ways_rules)"
	succeeds weir_using "$1" up
	ip link delete server0
	prints 'server0: NOT PROTECTED*' weir status
	join_hosts 0
	succeeds weir_using "$1" up
	send 53 10
	from_server send --port 99 --count 10
	expect_status services.{dns,leaving}.{passed=5,refused=5}
	ip link delete server0
	succeeds weir down
	expect_no_pins
}

test_pin_folders_keep_instances_apart() {
	join_hosts 1
	up <<<"$(dns_rules 5)"
	fails 1 '*another WEIR_PIN_DIR*' env WEIR_PIN_DIR=/sys/fs/bpf/second weir up
	fails 1 '*another network namespace*' on_client weir up client0
	WEIR_PIN_DIR=/sys/fs/bpf/second succeeds weir up server1
	succeeds weir down
	expect_nothing_left server0
	WEIR_PIN_DIR=/sys/fs/bpf/second expect_status interfaces.0.{name=server1,attached=true}
}

test_edits_while_an_interface_is_missing() {
	join_hosts 1
	up server0 server1 <<<"$(dns_rules 1)"
	ip link delete server1
	succeeds weir set dns.each burst 3
	succeeds weir ban "$CROWD" "$OTHER"
	succeeds weir unban "$OTHER"
	send 53 2 --from "$CROWD"
	send 53 4 --from "$OTHER"
	expect_status services.dns.{passed=3,reasons.{ban=2,each=1}}
	succeeds weir switch dns off
	send 53 1
	expect_status services.dns.reasons.switch=1
	prints '*server1*' weir show
}

test_down_from_another_namespace() {
	up <<<"$(dns_rules 1)"
	fails 1 '*another network namespace*--force' on_client weir down
	send 53 2
	expect_counts dns 1 1
	succeeds on_client weir down --force
	expect_nothing_left server0
}

# add_bystander SIDE OPTION...
add_bystander() {
	tc filter add dev server0 "$@" bpf direct-action object-file "$TOOLS/bystander.bpf.o" section tc
}

# expect_leaving_refused COUNT: of ten more.
expect_leaving_refused() {
	from_server send --port 99 --count 10
	expect_counts leaving 5 "$1"
}

# Priority 1 is the first there is, and filters of two protocols cannot share one.
test_a_tc_filter_that_runs_before_weirs_is_named() {
	local cure='tc filter delete dev server0 egress priority 1'
	tc qdisc add dev server0 clsact
	add_bystander egress priority 1 protocol ip
	write_rules <<<"$(both_ways_rules)"
	fails 1 "*another tc filter on server0*\`$cure\`*above 2" weir_using clsact up
	expect_no_pins
	prints '!(*weir*)' tc filter show dev server0 egress

	up <<<"$(dns_rules 5)"
	write_rules <<<"$(both_ways_rules)"
	fails 1 "*$cure*" weir_using clsact up
	fails 1 "*$cure*" weir_using clsact set dns direction out
	send 53 10
	expect_counts dns 5 5

	$cure
	add_bystander egress priority 3 protocol ip
	add_bystander egress priority 1 chain 7 protocol ip
	add_bystander egress priority 1 protocol arp
	succeeds weir_using clsact up
	expect_status interfaces.0.{attached=true,outranked=false}
	expect_leaving_refused 5
}

variants test_an_obstacle_at_boot_costs_only_its_own_hook filter qdisc
test_an_obstacle_at_boot_costs_only_its_own_hook() {
	local cure=(filter delete dev server0 egress priority 1)
	if [[ $1 == filter ]]; then
		tc qdisc add dev server0 clsact
		add_bystander egress priority 1 protocol ip
	else
		tc qdisc add dev server0 ingress
		cure=(qdisc delete dev server0 ingress)
	fi
	write_rules <<<"$(both_ways_rules)"
	prints "*server0: NOT PROTECTED*tc ${cure[*]}*" weir_using clsact up --allow-missing
	succeeds weir_using clsact ban "$OTHER"
	expect_match "$err" 'server0: NOT PROTECTED*'
	succeeds weir_using clsact set dns.each burst 4
	succeeds weir_using clsact rollback
	send 53 10
	send 53 1 --from "$OTHER"
	expect_status interfaces.0.attached=false services.dns.{passed=5,refused=6}

	played_by 6.1 start_agent
	tc "${cure[@]}"
	expect_status interfaces.0.attached=true
	expect_leaving_refused 5
}

variants test_weir_goes_back_before_a_later_filter preferred clsact
test_weir_goes_back_before_a_later_filter() {
	write_rules <<<"$(both_ways_rules)"
	succeeds weir_using "$1" up
	go_before_weir
	prints "server0: NOT PROTECTED: another tc filter has come before weir's*" weir status
	expect_status interfaces.0.{attached=false,outranked=true}
	prints 'server0 is attached.' weir_using "$1" reattach
	expect_leaving_refused 5

	if [[ $1 == clsact ]]; then played_by 6.1 start_agent; else start_agent; fi
	go_before_weir
	await bash -c 'weir events --past | grep -c "server0 has appeared, changed or lost a hook" | grep -qx 2'
	expect_status interfaces.0.attached=true
	expect_leaving_refused 15
	succeeds weir down
	serve_on_client 98
	from_server send --port 98 --count 3 --bytes 777
	from_server send --port 98 --count 2
	expect_served 98 datagrams=2
}

# Puts a bystander first at egress, in the way that weir is attached there.
go_before_weir() {
	if [[ $(tc filter show dev server0 egress) ]]; then
		add_bystander egress priority 1
	else
		succeeds tcx-first "$TOOLS/bystander.bpf.o" bystander_tc server0 \
			"$(mktemp -d -p /sys/fs/bpf XXXXXX)/link"
	fi
}

# Given the chance, that driver leaves the first buffer of every frame empty.
test_jumbo_frames_on_mlx5_get_generic_xdp() {
	write_rules <<<"$(dns_rules 5)"
	LD_PRELOAD=$TOOLS/mlx5-driver.so prints '*native XDP*' weir up
	exits 2 on_client ip link set client0 mtu 9000
	succeeds weir down
	ip link set server0 mtu 9000
	on_client ip link set client0 mtu 9000
	LD_PRELOAD=$TOOLS/mlx5-driver.so prints '*generic XDP (*MTU*' weir up
	send 53 10 --bytes 8000
	expect_counts dns 5 5
}

# The library has rx-checksum stand for LRO.
test_lro_gives_way_to_native_xdp() {
	write_rules <<<"$(dns_rules 5)"
	ip link set server0 mtu 9000
	LD_PRELOAD=$TOOLS/netvsc-driver.so fails 1 '*refuses native XDP*' weir up --mode native
	prints '*rx-checksumming: on*' ethtool -k server0
	ip link set server0 mtu 1500
	LD_PRELOAD=$TOOLS/netvsc-driver.so prints '*server0: native XDP*' weir up
	prints '*rx-checksumming: off*' ethtool -k server0
}

test_stacked_interfaces_are_not_both_taken() {
	join_hosts 1
	ip link add bridge0 up type bridge
	ip link set server0 master bridge0
	write_rules <<<"$(dns_rules 5)"
	fails 2 '*bridge0 is stacked on server0*charged twice*' weir up server0 bridge0
	expect_nothing_left server0 bridge0
	succeeds weir up bridge0 server1
	fails 1 '*server0 refuses XDP while an interface above*weir down*' weir up server0
}

test_a_stack_at_boot_is_protected_and_named() {
	ip link add bridge0 address "$SERVER_MAC" up type bridge
	ip link set server0 master bridge0
	write_rules <<<"$(dns_rules 5)"
	prints '*bridge0: generic XDP*stacked on server0*charged twice*' \
		weir up --allow-missing server0 bridge0
	succeeds weir down
	prints '*server0: NOT PROTECTED*only one of a stack*' weir up --allow-missing bridge0 server0
	send 53 10
	expect_counts dns 5 5
}

test_a_stack_that_runs_already_can_be_reloaded() {
	ip link add bridge0 up type bridge
	up server0 bridge0 <<<"$(dns_rules 5)"
	ip link set server0 master bridge0
	expect_status interfaces.{0.stacked_on=,1.stacked_on=server0}
	up server0 bridge0 <<<"$(dns_rules 6)"
}

test_a_rollback_goes_back_down_a_stack() {
	ip link add bridge0 address "$SERVER_MAC" up type bridge
	ip link set server0 master bridge0
	up server0 <<<"$(dns_rules 5)"
	succeeds weir up bridge0
	succeeds weir rollback
	expect_status interfaces.{0.name=server0,0.attached=true}
	send 53 10
	expect_counts dns 5 5
}

test_an_edit_that_cannot_go_down_a_stack_changes_nothing() {
	ip link add bridge0 address "$SERVER_MAC" up type bridge
	ip link set server0 master bridge0
	up bridge0 <<<"$(dns_rules 5)"
	fails 1 '*refuses XDP while an interface above*' weir set interfaces '[server0]'
	fails 2 '*name only one of them*' weir set interfaces '[bridge0, server0]'
	expect_status interfaces.{0.name=bridge0,0.attached=true}
	succeeds weir up bridge0 server0 --allow-missing
	fails 1 '*refuses XDP while an interface above*' weir set interfaces '[server0]'
	expect_status interfaces.{0.name=bridge0,0.attached=true}
}

test_a_tunnel_and_its_carrier_are_no_stack() {
	ip link add vxlan0 up type vxlan id 7 dev server0 dstport 4789 ||
		skip "this kernel has no VXLAN"
	up server0 vxlan0 <<<"$(dns_rules 5)"
}

variants test_the_agent_replaces_a_link_that_was_detached xdp egress
test_the_agent_replaces_a_link_that_was_detached() {
	local link
	link=/sys/fs/bpf/weir/hooks/$1-$(</sys/class/net/server0/ifindex)
	up <<<"$(both_ways_rules)"
	# Before Linux 6.6 only XDP has one.
	[[ ! -L $link ]] || link=${link/egress/xdp}
	bpftool link detach pinned "$link"
	prints 'server0: NOT PROTECTED*has lost a hook*' weir status
	succeeds weir reattach
	start_agent
	# Nothing shows when the looks that follow its start are over, and those would find it too.
	sleep 3
	bpftool link detach pinned "$link"
	expect_status interfaces.0.attached=true
	send 53 10
	expect_counts dns 5 5
	expect_leaving_refused 5
}

test_too_few_descriptors_are_not_blamed_on_the_kernel() {
	write_rules <<<"$(both_ways_rules)"
	fails 1 '*ulimit -n*' prlimit --nofile=32 weir up
	expect_nothing_left server0
}
