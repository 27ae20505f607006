# shellcheck shell=bash disable=SC2154
# Refused connections, served by nginx as the fallback.

# start_fallback [LISTEN...]
start_fallback() {
	(($#)) || set -- 8080 '[::]:8080'
	seq 200000 >large
	start_nginx <<-END
		server {
			$(printf 'listen %s;' "$@")
			location = / { return 200 'fallback \$remote_addr \$server_port'; }
		}
	END
}

divert_all() {
	guard tcp/80 'rate: 0 connections/s' 'refuse: {divert: 8080}'
}

variants test_large_response in-{4,6}-{native,generic,tun,lo} out-{4,6}{,-tun,-lo} out-4-tc
test_large_response() {
	arrange "$1"
	listen 80 --echo
	start_fallback
	guard tcp/80 'rate: 1 connection/h' 'refuse: {divert: 8080}'
	call ask 80 --tcp
	expect_got answered=1
	prints "fallback $CLIENT 80" fetch "$URL"
	succeeds fetch "$URL/large" --output copy
	succeeds cmp large copy
	expect_status services.app.refused=2
	expect_served 80 connections=1
}

variants test_loopback_listener in-{4,6}-native in-4-tc in-6-generic out-{4,6}
test_loopback_listener() {
	arrange "$1"
	start_fallback 127.0.0.1:8080 '[::1]:8080'
	divert_all
	prints "fallback $CLIENT *" fetch "$URL"
}

# The kernel then takes each SYN from the listener that tc gave it.
masquerade_others() {
	nft 'table inet weir_test { chain leaving { type nat hook postrouting priority srcnat;
		ip saddr 198.19.1.0/24 masquerade; }; }'
}

variants test_a_host_with_nat_rules_for_others in-{4,6} in-4-tc in-6-lo out-{4,6}
test_a_host_with_nat_rules_for_others() {
	arrange "$1"
	masquerade_others
	start_fallback
	divert_all
	prints "fallback $CLIENT *" fetch "$URL"
	succeeds fetch "$URL/large" --output copy
	succeeds cmp large copy
	sysctl -qw net.ipv4.tcp_syncookies=2
	prints "fallback $CLIENT *" fetch "$URL"
}

test_multipath_tcp_beside_nat_rules() {
	local multipath=protocol=262
	arrange in-4
	sysctl -qw net.mptcp.enabled=1 || skip 'the kernel has no Multipath TCP'
	on_client sysctl -qw net.mptcp.enabled=1
	masquerade_others
	start fallback socat "TCP4-LISTEN:8080,bind=$SERVER,$multipath,ip-transparent,fork" 'SYSTEM:echo fallback'
	await shows '*:8080*' ss -Hltn
	divert_all
	prints fallback on_client socat -u "TCP4:$SERVER:80,$multipath" -
}

test_ports_that_are_in_time_wait() {
	arrange in-4
	sysctl -qw net.ipv4.tcp_rfc1337=1
	start_fallback
	divert_all
	local read_to_the_end=(--http1.0 --ignore-content-length --local-port 40000)
	prints 'fallback*' fetch "$URL" "${read_to_the_end[@]}"
	await shows '*:40000*' ss -Htn state time-wait
	await shows '' on_client ss -Htan
	prints 'fallback*' fetch "$URL" "${read_to_the_end[@]}"
}

test_one_listener_for_both_families() {
	arrange in-4
	start_fallback '[::]:8080 ipv6only=off'
	divert_all
	prints "fallback ::ffff:$CLIENT 80" fetch "$URL"
	arrange in-6
	prints "fallback $CLIENT 80" fetch "$URL"
}

variants test_no_listener in-{4,6}-native in-4-tc in-6-generic out-{4,6}
test_no_listener() {
	arrange "$1"
	listen 80 --echo
	divert_all
	call ask 80 --tcp --count 2
	expect_got rejected=2
	start_fallback
	prints 'fallback*' fetch "$URL"
	stop nginx
	call ask 80 --tcp
	expect_got rejected=1
	expect_served 80 connections=0
}

variants test_syn_cookies {in,out}-{4,6} in-4-generic in-6-lo
test_syn_cookies() {
	arrange "$1"
	echo 2 >/proc/sys/net/ipv4/tcp_syncookies
	listen 80
	start_fallback 127.0.0.1:8080 '[::1]:8080'
	divert_all
	succeeds fetch "$URL/large" --output copy
	succeeds cmp large copy
	prints '*TcpExtSyncookiesRecv+( )1 *' nstat -asz TcpExtSyncookiesRecv
	expect_served 80 connections=0
}

variants test_a_diverted_connection_is_not_counted in-4 out-6
test_a_diverted_connection_is_not_counted() {
	arrange "$1"
	listen 80
	serve 8080
	guard tcp/80 'concurrent: 2' 'refuse: {divert: 8080}'
	hold seated 80 2
	expect_served 80 connections=2
	hold diverted 80 3
	expect_served 8080 connections=3
	succeeds weir set app.only concurrent 3
	expect_status services.app.concurrent=2
	stop seated
	expect_status services.app.concurrent=0
	expect_held diverted open=3
}

# keep_at_the_fallback COUNT: from ports that no other call uses, behind two at the service.
keep_at_the_fallback() {
	ulimit -n 8192
	listen 80
	serve 8080 --echo
	up "${UP_OPTIONS[@]}" <<-END
		answers: 1000000 packets/s
		services:
		  app: {direction: $DIRECTION, match: tcp/80, refuse: {divert: 8080}, limits: {only: {concurrent: 2}}}
	END
	hold seated 80 2
	expect_served 80 connections=2
	hold kept 80 "$1" --from-port 2000
	expect_held kept waiting=0
	await fallback_keeps "${got[open]}"
}

fallback_keeps() {
	read_words "sockets=$(ss -Htn exclude time-wait sport 80 | grep -cE ':[0-9]{4} *$')"
	has "sockets=$1"
}

# `up` counts each open connection that it does not know to be diverted. The fallback sees one end
# only if its packets still come there.
expect_them_still_diverted() {
	succeeds weir up "${UP_OPTIONS[@]}"
	expect_status services.app.concurrent=2
	stop kept
	await fallback_keeps 0
}

variants test_an_idle_connection_outlasts_many_short_ones in-4 out-6
test_an_idle_connection_outlasts_many_short_ones() {
	arrange "$1"
	keep_at_the_fallback 300
	call ask 80 --tcp --count 14000
	expect_got 'answered>13000'
	expect_them_still_diverted
}

test_open_connections_do_not_give_way_to_new_ones() {
	arrange out-4
	keep_at_the_fallback 4000
	call ask 80 --tcp --count 8000
	expect_got 'rejected>0' 'answered>7800'
	expect_status 'events.no_fallback>0'
	expect_them_still_diverted
}

# The resets that answer these would end their records, but a forger can avoid them.
test_forged_handshakes_leave_room_for_true_ones() {
	local kind
	arrange in-4
	keep_at_the_fallback 5
	lose callee output 'tcp flags rst'
	lose caller input 'ip daddr 100.64.0.0/10'
	for kind in syn ack; do
		from_client forge --interface client0 --mac "$SERVER_MAC" --kind $kind --port 80 \
			--from "$CROWD" --sources 30000 --from-port 20000 --count 60000 --rate 60000
	done
	expect_status 'events.answered>30000' events.no_fallback=0
	call ask 80 --tcp --count 500
	expect_got rejected=0
}

# records_for_days COUNT
records_for_days() {
	read_words "records=$(bpftool map dump pinned /sys/fs/bpf/weir/current/diversions |
		awk -v now="$(cut -d ' ' -f 1 /proc/uptime)" \
			'/"lapses_ns"/ && $2 / 1e9 > now + 86400 { n++ } END { print n + 0 }')"
	has "records=$1"
}

echoes() {
	echo "$1" >&"$connection"
	prints "$1" head -n 1 <&"$connection"
}

test_a_stray_reset_does_not_end_a_diversion() {
	arrange out-4
	serve 8080 --echo
	divert_all
	echo 2000 2000 >/proc/sys/net/ipv4/ip_local_port_range
	exec {connection}<>"/dev/tcp/$CALLEE/80"
	echoes before
	from_client forge --interface client0 --mac "$SERVER_MAC" --kind rst --port 2000 \
		--from "$CLIENT" --from-port 80 --count 1 --rate 100
	echoes after
	await records_for_days 2
	exec {connection}>&-
	await records_for_days 0
}

variants test_open_connections_outlast_the_rule_that_diverted_them in-4{,-generic} out-{4,6}
test_open_connections_outlast_the_rule_that_diverted_them() {
	arrange "$1"
	keep_at_the_fallback 5
	succeeds weir set dry-run true
	expect_status services.app.concurrent=2
	sed -i 's/{divert: 8080}/reject/' /etc/weir/weir.yaml
	expect_them_still_diverted
	call ask 80 --tcp
	expect_got rejected=1
}

test_diversions_have_a_budget() {
	arrange in-4
	serve 8080
	divert_all
	succeeds weir set answers '3 packets/h'
	hold callers 80 8
	expect_status events.answered=3 'events.unanswered>4'
	expect_held callers open=3 waiting=5
	expect_served 8080 connections=3
}

variants test_a_syn_that_gets_no_listener_from_tc_is_rejected in-{4,6} out-4
test_a_syn_that_gets_no_listener_from_tc_is_rejected() {
	arrange "$1"
	serve 80 --echo
	serve 81 --echo
	serve 8080 --echo
	played_by 6.1 divert_all
	played_by 6.1 succeeds weir set answers '500 packets/s'
	tc filter delete dev server0 ingress
	call ask 80 --tcp
	expect_got rejected=1
	from_client ask --port 81 --tcp
	expect_got answered=1
	expect_served 80 connections=0
}

variants test_a_connection_to_a_bridged_machine_is_rejected 4 6
test_a_connection_to_a_bridged_machine_is_rejected() {
	arrange "in-$1"
	bridge_to_guest
	serve 8080 --echo
	divert_all
	from_client ask --to "$GUEST" --port 80 --tcp
	expect_got rejected=1
	expect_served guest connections=0
}

test_a_bridge_that_comes_later_is_taken_up() {
	arrange in-4
	serve 8080 --echo
	divert_all
	bridge_to_guest
	prints '*bridge has changed*weir reattach*' weir status
	start_agent
	expect_status interfaces.0.bridge_changed=false
	from_client ask --to "$GUEST" --port 80 --tcp
	expect_got rejected=1
	expect_served guest connections=0
}

test_the_agent_notices_br_netfilter_coming() {
	[[ -d /proc/sys/net/bridge ]] || skip "this kernel has no br_netfilter"
	tee /proc/sys/net/bridge/bridge-nf-call-ip{,6}tables <<<0 >/dev/null
	arrange in-4
	bridge_to_guest
	divert_all
	start_agent
	# Nothing shows when the looks that follow its start are over, and those would find it too.
	sleep 3
	echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
	expect_status interfaces.0.{cannot_divert=true,bridge_changed=false}
}

bridge_to_guest() {
	make_guest
	ip link add bridge0 address "$SERVER_MAC" up type bridge
	ip link set server0 master bridge0
	ip link set guest0 master bridge0
	on_client ip address add "${GUEST_NETWORK}1/$GUEST_PREFIX_LENGTH" dev client0
	await on_client ping -c 1 -W 1 "$GUEST" >/dev/null
}

# The macvlan device stands for a VRRP router's virtual one.
variants test_an_address_on_a_device_above_is_diverted {macvlan,bridge}-{4,6}
test_an_address_on_a_device_above_is_diverted() {
	arrange "in-${1#*-}"
	if [[ $1 == bridge* ]]; then
		[[ ! -d /proc/sys/net/bridge ]] ||
			tee /proc/sys/net/bridge/bridge-nf-call-ip{,6}tables <<<0 >/dev/null
		ip link add upper0 address 02:00:00:00:00:09 type bridge
		ip link set server0 master upper0
	else
		ip link add upper0 link server0 type macvlan || skip "this kernel has no macvlan devices"
		echo 1 >/proc/sys/net/ipv4/conf/server0/arp_ignore
	fi
	address_second_link upper0 client0
	serve 80 --echo
	serve 8080 --echo
	divert_all
	from_client ask --port 80 --tcp
	expect_got answered=1
	expect_served 8080 connections=1
	expect_served 80 connections=0
}
