# shellcheck shell=bash disable=SC2034,SC2154
# A real client, while packets are forged from its own address.
# shellcheck source=lib/floods.sh
. "$ROOT/tests/e2e/lib/floods.sh"

variants test_forged_syns_leave_a_client_its_connections 4-native 6-generic
test_forged_syns_leave_a_client_its_connections() {
	arrange "in-$1"
	prepare_floods "${1%-*}"
	serve 22 --echo
	guard tcp/22 'per: source, rate: 5 connections/h'
	forge syn 22 100 --bytes 0 --sources 1
	expect_status 'events.challenged>150' 'services.app.reasons.only>150'
	visit admin 22 "$CROWD" 1 8 4 --tcp --timeout-ms 6000
	finish admin
	expect_got answered=5
}

# The client's host resets each stray challenge, so the forger's next SYN has an answer behind it.
test_a_forger_on_one_port_gains_nothing_from_a_live_host() {
	arrange in-4-native
	prepare_floods 4
	serve 22 --echo
	guard tcp/22 'per: source, rate: 8 connections/h'
	call frames 22 --tcp --interface client0 --mac "$SERVER_MAC" --from "$CROWD" --count 8 --retry
	forge syn 22 100 --bytes 0 --sources 1 --from-port 61500 --from-mac "$CLIENT_MAC"
	expect_status 'events.proved>50'
	visit admin 22 "$CROWD" 1 8 4 --tcp --timeout-ms 6000
	finish admin
	expect_got answered=8
}

# The limit has room for one call, all of whose ACKs are lost until a second has borrowed its grant.
lend_a_late_calls_grant() {
	arrange in-4-native
	prepare_floods 4
	serve 22 --echo
	guard tcp/22 "per: source, rate: $1, burst: 1"
	on_client nft 'table ip lossy { set first { type inet_service; flags dynamic; size 1; }
		chain out { type filter hook output priority 0
			tcp dport 22 add @first { tcp sport }
			tcp sport @first tcp flags & syn == 0 drop; }; }'
	visit late 22 "$CROWD" 1 1 100 --tcp --timeout-ms 20000
	expect_status services.app.passed=1
	visit borrower 22 "$CROWD" 1 1 100 --tcp --timeout-ms 6000
	finish borrower
	expect_got answered=1
	on_client nft delete table ip lossy
	finish late
}

test_a_late_handshake_gets_the_limits_next_room() {
	lend_a_late_calls_grant '10 connections/min'
	expect_got answered=1
	expect_status 'events.proved>0'
}

test_a_late_handshake_is_reset_if_no_room_will_come() {
	local began=$SECONDS
	lend_a_late_calls_grant '1 connections/h'
	expect_got answered=0
	((SECONDS - began < 18)) || fail "the late call hung until its timeout"
}

open_flows_confirmed() {
	bpftool map dump pinned /sys/fs/bpf/weir/current/open_flows |
		grep -o '"confirmed_s": [1-9][0-9]*' | cut -d ' ' -f 2 | xargs
}

# The connection is older than weir. Loading enters it as confirmed in the first second, and the
# programs must then find that same entry.
variants test_forged_acks_do_not_starve_a_connection 4-native 6-generic
test_forged_acks_do_not_starve_a_connection() {
	local before
	arrange "in-$1"
	prepare_floods "${1%-*}"
	serve 80
	start older "${ON_CALLER[@]}" traffic stream --to "$CALLEE" --port 80 --from "$CROWD" \
		--bytes 1000 --rate 50 --count 6000
	expect_served 80 connections=1
	guard tcp/80 'per: source, rate: 200 packets/s'
	prints 1 open_flows_confirmed
	forge ack 80 10000 --bytes 0 --sources 1
	expect_status 'services.app.refused>10000'
	served_has 80
	before=${got[stream_bytes]}
	expect_served 80 "stream_bytes>$((before + 150000))"
	prints '[1-9]+([0-9])' open_flows_confirmed
}

# Docker listens on a port that it publishes, though DNAT takes its connections. Here the replies
# leave by an interface that weir is not on.
test_forwarded_connections_use_their_grants() {
	arrange in-4-native
	local published=$SERVER
	prepare_floods 4
	make_guest
	ip address add "${GUEST_NETWORK}1/$GUEST_PREFIX_LENGTH" dev guest0
	ip link add server1 type veth peer client1 netns /run/client
	address_second_link server1 client1
	ip route add "$CROWD" via "$CLIENT"
	sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,server0}.rp_filter=0
	on_client sysctl -qw net.ipv4.conf.{all,client1}.rp_filter=0
	nft "table ip nat { chain in {
		type nat hook prerouting priority dstnat; tcp dport 22 dnat to $GUEST:80; }; }"
	SERVER=$published
	serve 22
	guard tcp/22 'per: source, rate: 3 connections/h'
	visit client 22 "$CROWD" 1 16 4 --tcp
	finish client
	expect_got answered=3
}
