# shellcheck shell=bash disable=SC2154
# Bulkheads: the count settles at the truth, with no agent.

# bulkhead VARIANT COUNT
bulkhead() {
	arrange "$1"
	listen 80 --echo
	guard tcp/80 "concurrent: $2" 'refuse: reject'
}

expect_open() {
	expect_status "services.app.concurrent=$1"
}

# expect_room COUNT [OPTION...]: exactly that many more connections get in. They are closed again.
expect_room() {
	hold probe 80 $(($1 + 2)) "${@:2}"
	expect_held probe "open=$1" reset=2
	stop probe
}

is_admitted() {
	call ask 80 --tcp
	has answered=1
}

variants test_closes_and_resets_bring_the_count_back in-{4,6}-native in-4-tc in-6-generic in-4-{tun,lo} out-{4,6} out-4-lo
test_closes_and_resets_bring_the_count_back() {
	bulkhead "$1" 3
	hold polite 80 2
	hold abrupt 80 1 --reset
	expect_open 3
	expect_room 0
	stop abrupt
	await callee_has 2 established
	expect_room 1
	stop polite
	await callee_has 0 established
	expect_room 3
	expect_open 0
}

variants test_each_source_has_its_own in-4 in-6
test_each_source_has_its_own() {
	arrange "$1"
	listen 80
	guard tcp/80 "per: source, concurrent: 2, except: {100.100.0.1: 4, '2001:db8:9000::/48': 4}" \
		'refuse: reject'
	hold crowd 80 9 --from "$CROWD" --sources 3
	expect_held crowd open=6 reset=3
	expect_room 4 --from "$OTHER"
	expect_open 6
}

# Nothing here runs `weir status`, which would put the count right by itself.
variants test_connections_that_end_without_a_packet {in,out}-{4,6}
test_connections_that_end_without_a_packet() {
	bulkhead "$1" 3
	hold callers 80 3 --reset --from-port 20000
	expect_served 80 connections=3
	expect_room 0
	lose caller output 'tcp sport 20000-20002'
	lose callee output 'tcp dport 20000-20002'
	stop callers
	stop port-80
	listen 80 --echo
	await is_admitted
}

variants test_a_vanished_client_counts_until_the_server_gives_up in-4 in-6
test_a_vanished_client_counts_until_the_server_gives_up() {
	arrange "$1"
	start_nginx <<<'server { listen [::]:80 ipv6only=off so_keepalive=1:1:3; client_header_timeout 5m; }'
	guard tcp/80 'concurrent: 3' 'refuse: reject'
	hold callers 80 3 --from-port 20000
	expect_open 3
	lose caller output 'tcp sport 20000-20002'
	stop callers
	await callee_has 0 established
	expect_room 3
	expect_open 0
}

variants test_time_wait_reuse {in,out}-{4,6}
test_time_wait_reuse() {
	bulkhead "$1" 3
	hold callers 80 3 --from-port 20000
	expect_served 80 connections=3
	stop port-80
	expect_held callers closed=3
	stop callers
	await callee_has 3 time-wait
	expect_open 0
	listen 80
	hold callers 80 3 --from-port 20000
	expect_served 80 connections=3
	expect_open 3
	expect_room 0
	stop callers
	expect_open 0
}

variants test_reloads_change_the_count in-4 out-6
test_reloads_change_the_count() {
	bulkhead "$1" 3
	hold callers 80 3
	expect_open 3
	succeeds weir set app.only concurrent 5
	expect_room 2
	succeeds weir set app.only concurrent 2
	expect_room 0
	expect_open 3
	expect_held callers open=3
	stop callers
	expect_open 0
	expect_room 2
}

variants test_reloads_change_the_key in-4 in-6
test_reloads_change_the_key() {
	bulkhead "$1" 4
	hold callers 80 4 --from "$CROWD" --sources 2
	expect_open 4
	succeeds weir set app.only per source
	expect_room 2 --from "$CROWD"
	expect_room 4 --from "$OTHER"
	expect_open 4
	succeeds weir set app.only per ''
	expect_room 0 --from "$OTHER"
	stop callers
	expect_open 0
	expect_room 4
}

variants test_connections_that_end_while_no_rule_counts_them in-4 out-6
test_connections_that_end_while_no_rule_counts_them() {
	bulkhead "$1" 3
	hold callers 80 3
	expect_open 3
	guard tcp/80 'rate: 100 connections/s'
	stop callers
	await callee_has 0 established
	guard tcp/80 'concurrent: 3' 'refuse: reject'
	expect_room 3
}

variants test_connections_older_than_weir {in,out}-{4,6}
test_connections_older_than_weir() {
	arrange "$1"
	listen 80
	hold few 80 2
	hold many 80 3
	expect_served 80 connections=5
	guard tcp/80 'concurrent: 3' 'refuse: reject'
	expect_room 0
	expect_open 5
	expect_held many open=3
	stop many
	expect_open 2
	expect_room 1
	stop few
	expect_open 0
}

variants test_forged_syns_cannot_fill_it in-{4,6}-native in-4-tc in-6-generic
test_forged_syns_cannot_fill_it() {
	bulkhead "$1" 3
	lose caller input 'tcp dport 20000-29999'
	call frames 80 --tcp --interface client0 --mac "$SERVER_MAC" --from "$CROWD" --sources 100 \
		--count 100 --retry
	await callee_has 100 syn-recv
	expect_status services.app.{concurrent=0,refused=0}
	expect_room 3
}

# Every SYN has passed before any handshake can end: the caller loses its ACKs, or the callee its
# SYN-ACKs.
variants test_simultaneous_handshakes {caller,callee}-{in,out}-{4,6}
test_simultaneous_handshakes() {
	bulkhead "${1#*-}" 5
	local host=${1%%-*}
	lose "$host" output 'tcp flags & ack == ack'
	hold callers 80 20
	await callee_has 20 syn-recv
	heal "$host"
	expect_held callers open=5 reset=15
	expect_served 80 connections=5
	expect_open 5
	stop callers
	expect_open 0
}

variants test_the_callee_hears_of_a_refused_handshake out-{4,6}
test_the_callee_hears_of_a_refused_handshake() {
	bulkhead "$1" 1
	# The reset's checksum is then finished on the way out, as a network card would.
	succeeds ethtool -K server0 tx off
	lose callee output 'tcp flags & ack == ack'
	hold callers 80 3
	await callee_has 3 syn-recv
	# From here on, only weir's resets say that a connection is gone.
	lose caller output 'tcp flags & rst == rst'
	heal callee
	expect_held callers open=1 reset=2
	await callee_has 0 syn-recv
}

# The kernel makes no socket until a cookie comes back, which is after weir has seen that packet.
variants test_a_forged_reset_leaves_it_counted {0,2}
test_a_forged_reset_leaves_it_counted() {
	echo "$1" >/proc/sys/net/ipv4/tcp_syncookies
	bulkhead in-4 1
	hold caller 80 1 --from-port 20000
	expect_served 80 connections=1
	call forge 80 --kind rst --interface client0 --mac "$SERVER_MAC" --from "$CLIENT" \
		--from-port 20000 --rate 1000
	expect_room 0
	expect_held caller open=1
}

# Such a socket cannot be found from another interface, nor by `weir status`.
variants test_a_server_bound_to_its_device in-{4,6}
test_a_server_bound_to_its_device() {
	arrange "$1"
	start server socat TCP6-LISTEN:80,ipv6only=0,so-bindtodevice=server0,fork PIPE
	await callee_has 1 listening
	hold older 80 1
	await callee_has 1 established
	guard tcp/80 'concurrent: 3' 'refuse: reject'
	hold newer 80 2 --reset
	await callee_has 3 established
	expect_open 3
	expect_room 0
	stop newer
	await callee_has 1 established
	expect_room 2
}

test_a_dropped_handshake_waits_for_room() {
	arrange in-4
	listen 80
	guard tcp/80 'concurrent: 2'
	lose caller output 'tcp sport 20000-20001 tcp flags == ack'
	hold late 80 2 --from-port 20000
	expect_held late open=2
	hold early 80 2
	expect_served 80 connections=2
	heal caller
	expect_status 'services.app.refused>1' services.app.concurrent=2
	expect_served 80 connections=2
	stop early
	expect_served 80 connections=4
	expect_open 2
}

variants test_churn_settles_at_zero in-4-native in-6-generic out-4-lo
test_churn_settles_at_zero() {
	arrange "$1"
	start_nginx <<<'server { listen [::]:80 ipv6only=off; return 200; }'
	guard tcp/80 'concurrent: 8' 'refuse: reject'
	succeeds weir set answers '1M packets/s'
	prints '* [1-9]*([0-9]) requests in*' "${ON_CALLER[@]}" wrk --threads 2 --connections 16 \
		--duration 3 --header 'Connection: close' "$URL:80"
	expect_status services.app.concurrent=0 'events.untracked=?(0)'
	expect_room 8
}

variants test_a_half_closed_client_is_still_counted in-4 in-6
test_a_half_closed_client_is_still_counted() {
	arrange "$1"
	respond 80
	guard tcp/80 'concurrent: 2' 'refuse: reject'
	connect waiting 80
	tell waiting 'GET /200/200000 HTTP/1.1\r\n\r\n'
	expect_served 80 requests=1
	hang_up waiting
	await callee_has 1 close-wait
	expect_open 1
	expect_room 1
	stop port-80
	expect_open 0
}
