# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Interfaces that come late, are made anew, or are renamed.

send_over_second_link() {
	succeeds on_client traffic send --retry --to 198.18.1.2 --port 53 --count "$1"
}

two_link_rules() {
	echo "interfaces: [server0, server1]"
	dns_rules 5
}

test_a_late_interface_is_attached() {
	two_link_rules | write_rules
	fails 1 '*no interface server1; did you mean server0? *`weir up --allow-missing`' weir up
	prints '*server1: NOT PROTECTED*' weir up --allow-missing --mode generic
	start_agent
	join_hosts 1
	expect_status interfaces.1.{attached=true,mode=generic}
	send_over_second_link 8
	expect_counts dns 5 3
	prints '*interface *server1 has appeared*' weir events --past
}

test_an_interface_made_anew_keeps_debts_and_edits() {
	local round
	join_hosts 1
	up < <(two_link_rules)
	succeeds weir set dns.each burst 2
	start_agent
	for round in 1 2; do
		ip link delete server1
		expect_status interfaces.1.attached=false
		join_hosts 1
		expect_status interfaces.1.attached=true
		send_over_second_link 3
		expect_counts dns 2 $((3 * round - 2))
	done
	ip link delete server1
	await bash -c 'weir events --past | tail -n 1 | grep -q "server1 is gone"'
}

test_it_can_be_done_by_hand_when_every_interface_is_late() {
	up server1 --allow-missing <<<"$(dns_rules 5)"
	prints 'No interface is waiting*' weir reattach
	join_hosts 1
	prints 'server1 is attached.' weir reattach
	send_over_second_link 8
	expect_counts dns 5 3
	succeeds weir down
	expect_nothing_left server1
}

test_a_renamed_interface_stays_protected_through_edits() {
	up <<<"$(dns_rules 5)"
	ip link set server0 down
	ip link set server0 name wan0
	succeeds weir ban "$OTHER"
	prints '*xdp*' ip link show wan0
	expect_status interfaces.0.attached=true
	succeeds weir down
	expect_nothing_left wan0
}

test_the_agent_says_when_it_is_ready() {
	start listener socat -u UNIX-RECV:/run/notify -
	await test -S /run/notify
	start agent env NOTIFY_SOCKET=/run/notify weir agent
	await grep -q 'READY=1.*WATCHDOG=1' /run/job-listener
}

leaving_rules() {
	dns_rules 5
	echo "  leaving: {direction: out, match: udp/99, limits: {all: {rate: 5 packets/h}}}"
}

# expect_refusals ROUND: both limits have let five packets through in all, of ten in each round.
expect_refusals() {
	send 53 10 "${@:2}"
	from_server send --port 99 --count 10 "${@:2}"
	expect_status services.{dns,leaving}.{passed=5,refused=$((10 * $1 - 5))}
}

# A link that goes down loses its neighbours.
raise_link() {
	ip link set "$1" up
	ip neighbour replace "$CLIENT" lladdr "$CLIENT_MAC" dev "$1"
	await grep -qx up "/sys/class/net/$1/operstate"
	await on_client ping -c 1 -W 1 "$SERVER" >/dev/null
}

variants test_limits_outlast_a_link_going_down_and_a_new_name 6.1 6.6
test_limits_outlast_a_link_going_down_and_a_new_name() {
	leaving_rules | write_rules
	succeeds played_by "$1" weir up
	expect_refusals 1
	ip link set server0 down
	succeeds played_by "$1" weir up
	raise_link server0
	expect_refusals 2
	rename_link server0 wan0
	prints 'server0 (now wan0): native XDP*' weir status
	succeeds played_by "$1" weir ban "$OTHER"
	expect_refusals 3
	succeeds weir down
	expect_nothing_left wan0
}

variants test_limits_outlast_changes_of_mtu native generic
test_limits_outlast_changes_of_mtu() {
	local mtu round=0
	up --mode "$1" < <(leaving_rules)
	for mtu in 9000 1280 1500; do
		ip link set server0 mtu $mtu
		on_client ip link set client0 mtu $mtu
		succeeds on_client ping -c 1 -w "$PATIENCE_SECONDS" -M 'do' -s $((mtu - 28)) "$SERVER"
		expect_refusals $((++round)) --bytes $((mtu - 28))
		succeeds weir up
	done
	expect_status "interfaces.0.mode=$1"
}

test_a_tc_filter_that_someone_removed_is_put_back() {
	leaving_rules | write_rules
	succeeds played_by 6.1 weir up
	tc qdisc delete dev server0 clsact
	prints 'server0: NOT PROTECTED*' weir status
	played_by 6.1 start_agent
	expect_status interfaces.0.attached=true
	expect_refusals 1
	tc filter delete dev server0 egress
	expect_status interfaces.0.attached=true
	expect_refusals 2
}

test_a_renamed_interface_gets_its_tc_filter_back() {
	leaving_rules | write_rules
	succeeds played_by 6.1 weir up
	rename_link server0 wan0
	tc qdisc delete dev wan0 clsact
	prints 'server0: NOT PROTECTED*lost a hook*' weir status
	succeeds played_by 6.1 weir reattach
	expect_refusals 1
}

rename_link() {
	ip link set "$1" down
	ip link set "$1" name "$2"
	raise_link "$2"
}

test_a_rollback_keeps_a_renamed_interface_protected() {
	up < <(leaving_rules)
	rename_link server0 wan0
	succeeds weir up wan0
	succeeds weir rollback
	prints 'server0 (now wan0): native XDP*' weir status
	expect_refusals 1
}

test_a_rollback_from_both_of_an_interfaces_names_keeps_it_protected() {
	up < <(leaving_rules)
	rename_link server0 wan0
	succeeds weir set interfaces '[server0, wan0]'
	succeeds weir rollback
	prints 'server0 (now wan0): native XDP*' weir status
	expect_refusals 1
}

test_a_rollback_warns_of_an_interface_that_is_gone() {
	join_hosts 1
	up server1 <<<"$(dns_rules 5)"
	succeeds weir up server0
	ip link delete server1
	succeeds weir rollback
	expect_match "$err" 'server1: NOT PROTECTED*'
}

displace_server0() {
	up < <(leaving_rules)
	rename_link server0 old0
	ip link add server0 type veth peer name spare0
	prints 'server0 is attached.' weir reattach
}

test_one_whose_name_is_taken_stays_protected_beside_the_taker() {
	displace_server0
	succeeds weir set dns.each per '[source]'
	succeeds weir ban "$OTHER"
	expect_status interfaces.{0.name=server0,1.name=old0,1.displaced=true,{0,1}.attached=true}
	expect_refusals 1
	ip link delete old0
	expect_status interfaces.1.name=
	prints 'No interface is waiting*' weir reattach
}

variants test_one_whose_name_is_taken_is_protected_after_a_rollback left-out named
test_one_whose_name_is_taken_is_protected_after_a_rollback() {
	local names=(server0)
	displace_server0
	[[ $1 == left-out ]] || names+=(old0)
	succeeds weir up "${names[@]}" --confirm-within 1h
	succeeds weir rollback
	expect_status interfaces.1.{name=old0,displaced=true,attached=true}
	expect_refusals 1
}

test_one_whose_name_is_taken_twice_passes_no_claim_on() {
	displace_server0
	rename_link old0 old1
	ip link add old0 type veth peer name spare1
	prints 'No interface is waiting*' weir reattach
	expect_refusals 1
}

# The one that leaves takes its links along, and they still report its index.
variants test_one_that_comes_by_the_index_of_one_that_left_is_attached reattach agent up detached
test_one_that_comes_by_the_index_of_one_that_left_is_attached() {
	local index
	join_hosts 1
	index=$(</sys/class/net/server1/ifindex)
	up server1 < <(leaving_rules)
	[[ $1 != detached ]] || bpftool link detach pinned "/sys/fs/bpf/weir/hooks/xdp-$index"
	: >/run/elsewhere
	unshare --net=/run/elsewhere true
	ip link set server1 netns /run/elsewhere
	ip link add server1 index "$index" type veth peer name spare1
	prints 'server1: NOT PROTECTED*' weir status
	case $1 in
	reattach | detached) prints 'server1 is attached.' weir reattach ;;
	agent) start_agent ;;
	up) succeeds weir up server1 ;;
	esac
	expect_status interfaces.0.{attached,egress}=true
	prints '*prog/xdp*' ip link show server1
	prints '!(*xdp*)' nsenter --net=/run/elsewhere ip link show server1
	ip link set spare1 up
	ip link set server1 up arp off
	ip address add 198.18.1.2/24 dev server1
	succeeds traffic send --to 198.18.1.1 --port 99 --count 10
	expect_status services.leaving.{passed,refused}=5
}

test_one_that_moves_to_another_namespace_is_missed() {
	up <<<"$(dns_rules 5)"
	: >/run/elsewhere
	unshare --net=/run/elsewhere true
	ip link set server0 netns /run/elsewhere
	prints 'server0: NOT PROTECTED*does not exist*' weir status
}

# It gets a new index because its own is taken in the other namespace.
test_an_interface_that_comes_back_under_another_index() {
	local index
	join_hosts 1
	index=$(</sys/class/net/server1/ifindex)
	up server1 < <(leaving_rules)
	: >/run/elsewhere
	unshare --net=/run/elsewhere ip link add taken index "$index" type bridge
	ip link set server1 netns /run/elsewhere
	prints 'server1: NOT PROTECTED*' weir status
	nsenter --net=/run/elsewhere ip link set server1 netns 1
	expect "$(</sys/class/net/server1/ifindex) != $index"
	prints 'server1 is attached.' weir reattach
	expect_status interfaces.0.{attached,egress}=true
	succeeds weir down
	expect_nothing_left server1
}

test_an_interface_that_refuses_blocks_nothing_and_is_tried_again() {
	two_link_rules | write_rules
	succeeds weir up --allow-missing --mode generic
	succeeds weir up --allow-missing --mode generic --confirm-within 1h
	join_hosts 1
	# The kernel keeps XDP from an interface under one that has a program. Without a chosen mode,
	# weir would turn to tc.
	ip link add bridge0 type bridge
	ip link set server1 master bridge0
	ip link set bridge0 xdp object "$TOOLS/bystander.bpf.o" section xdp
	fails 1 '*server1*' bash -c 'weir reattach 2>&1 | tail -n 1 >&2; exit "${PIPESTATUS[0]}"'
	succeeds weir ban "$OTHER"
	expect_match "$err" 'server1: NOT PROTECTED*XDP*'
	succeeds weir rollback
	prints 'server1: NOT PROTECTED*' weir why "$OTHER"
	start_agent
	ip link delete server1
	join_hosts 1
	expect_status interfaces.1.attached=true
}
