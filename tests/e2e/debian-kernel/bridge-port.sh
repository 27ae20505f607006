# shellcheck shell=bash disable=SC2154
# Diverting behind a bridge whose packets the IP firewall sees.

# switch_br_netfilter 0|1
switch_br_netfilter() {
	[[ -d /proc/sys/net/bridge ]] || skip "br_netfilter is not loaded"
	tee /proc/sys/net/bridge/bridge-nf-call-ip{,6}tables <<<"$1" >/dev/null
}

# serve_on_bridge PORT CLIENT_END
serve_on_bridge() {
	ip link add bridge0 address "$SERVER_MAC" type bridge
	ip link set "$1" master bridge0
	address_second_link bridge0 "$2"
	serve 80 --echo
	serve 8080 --echo
}

# Diverts one connection, and then switches br_netfilter on behind weir's back.
divert_until_br_netfilter_comes() {
	switch_br_netfilter 0
	guard tcp/80 'rate: 0 connections/s' 'refuse: {divert: 8080}'
	from_client ask --port 80 --tcp
	expect_served 8080 connections=1
	switch_br_netfilter 1
}

# translate_to ADDRESS PORT
translate_to() {
	local table=ip address=$1
	[[ $1 != *:* ]] || table=ip6 address="[$1]"
	nft "table $table nat { chain in {
		type nat hook prerouting priority dstnat; tcp dport 80 dnat to $address:$2; }; }"
}

variants test_br_netfilter_that_comes_later_lets_nothing_through 4 6
test_br_netfilter_that_comes_later_lets_nothing_through() {
	arrange "in-$1"
	serve_on_bridge server0 client0
	serve 81 --echo
	divert_until_br_netfilter_comes
	from_client ask --port 80 --tcp
	expect_served 8080 connections=2
	translate_to "$SERVER" 81
	from_client ask --port 80 --tcp
	expect_got rejected=1
	from_client ask --port 81 --tcp
	expect_got answered=1
	expect_served 80 connections=0
	expect_served 81 connections=1
}

variants test_nothing_is_forwarded_to_a_container 4 6
test_nothing_is_forwarded_to_a_container() {
	arrange "in-$1"
	serve_on_bridge server0 client0
	make_guest
	ip address add "${GUEST_NETWORK}1/$GUEST_PREFIX_LENGTH" dev guest0
	tee /proc/sys/net/ipv{4,6}/conf/all/forwarding <<<1 >/dev/null
	divert_until_br_netfilter_comes
	translate_to "$GUEST" 80
	from_client ask --port 80 --tcp
	expect_got answered=0
	succeeds weir down
	from_client ask --port 80 --tcp
	expect_got answered=1
	expect_served guest connections=1
}

test_a_bridge_above_a_vlan_device_lets_nothing_through() {
	arrange in-4
	switch_br_netfilter 1
	ip link add vlan7 link server0 up type vlan id 7
	on_client ip link add vlan7 link client0 type vlan id 7
	serve_on_bridge vlan7 vlan7
	guard tcp/80 'rate: 0 connections/s' 'refuse: {divert: 8080}'
	from_client ask --port 80 --tcp
	expect_got rejected=1
	expect_served 80 connections=0
}

variants test_a_port_under_br_netfilter_rejects_and_says_why 4 6
test_a_port_under_br_netfilter_rejects_and_says_why() {
	arrange "in-$1"
	switch_br_netfilter 1
	serve_on_bridge server0 client0
	guard tcp/80 'rate: 0 connections/s' 'refuse: {divert: 8080}'
	expect_match "$out" '*br_netfilter*reject instead*'
	expect_status interfaces.0.cannot_divert=true
	from_client ask --port 80 --tcp
	expect_got rejected=1

	prints '!(*br_netfilter*)' weir up bridge0
	from_client ask --port 80 --tcp
	expect_got answered=1
	expect_served 8080 connections=1
	expect_served 80 connections=0
}
