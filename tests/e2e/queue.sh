# shellcheck shell=bash disable=SC2154
# Packets that the agent holds. The rates are slow, so that a slow machine keeps to them too.

# expect_in_order COUNT: the server's log has each of the sender's first datagrams, in order.
expect_in_order() {
	expect_served 53 "datagrams=$1"
	expect_match "$(awk '{ print $3 }' arrivals)" "$(seq "$1")"
}

# The callers that wait over a second retransmit their SYNs meanwhile.
variants test_six_of_ten in-4-native in-6-generic in-4-tun out-{4,6} {in-4,out-6}-lo
test_six_of_ten() {
	local time_ms port turn=0 last_ms=0
	arrange "$1"
	listen 80 --log arrivals
	guard tcp/80 'rate: 1 connection/s, queue: 5100ms' 'refuse: reject'
	start_agent
	hold callers 80 10 --from-port 20000
	expect_served 80 connections=6
	expect_held callers open=6 reset=4
	while read -r time_ms port _; do
		expect "$port == 20000 + $turn"
		expect "$time_ms >= ${got[start_ms]} + $turn * 1000 && $time_ms > $last_ms + 200"
		turn=$((turn + 1)) last_ms=$time_ms
	done <arrivals
	expect_status services.app.refused=4 events.held=5
}

variants test_order_within_a_flow in-{4,6}-{native,tun} in-4-generic in-6-tc out-{4,6}{,-tun}
test_order_within_a_flow() {
	arrange "$1"
	listen 53 --log arrivals
	guard udp/53 'rate: 100 packets/s, burst: 5, queue: 10s'
	start_agent
	call send 53 --count 100 --bytes 1200
	expect_in_order 100
	expect_status services.app.{passed=100,refused=0} 'events.held>0'
}

variants test_tagged_frames native generic
test_tagged_frames() {
	local tags
	arrange "in-4-$1"
	listen 53
	guard udp/53 'rate: 5 packets/s, queue: 10s'
	start_agent
	for tags in 1 2; do
		call frames 53 --interface client0 --mac "$SERVER_MAC" --from "$CROWD" --tags $tags --count 4
	done
	expect_served 53 datagrams=8
	expect_status services.app.passed=8 'events.held>0'
}

variants test_a_stream_arrives_whole in-4 in-6-generic out-{4,6} {in-6,out-4}-lo
test_a_stream_arrives_whole() {
	arrange "$1"
	listen 80
	guard tcp/80 'rate: 1 MB/s, queue: 2s'
	start_agent
	call stream 80 --bytes 50000 --count 20
	expect_got 'ms>900'
	expect_served 80 stream_bytes=1000000
}

# The queue has room for the second connection only if the first's SYNs took one slot.
variants test_a_retransmitted_syn_takes_no_slot in-4 out-6
test_a_retransmitted_syn_takes_no_slot() {
	arrange "$1"
	listen 80
	guard tcp/80 'rate: 1 connection/min, queue: 1m' 'refuse: reject'
	start_agent
	lose callee input 'tcp dport 80'
	hold first 80 1
	expect_status 'services.app.passed>1'
	heal callee
	expect_held first open=1
	hold second 80 1
	await syn_was_retransmitted
	expect_status services.app.refused=0 events.held=1
	stop agent
	expect_held second open=1
}

# Told that its retransmissions were dropped on this host, TCP would use them up in a few seconds.
test_an_outbound_connect_outlasts_a_long_wait() {
	arrange out-4
	listen 80
	guard tcp/80 'rate: 1 connection/10s, queue: 11s'
	start_agent
	hold callers 80 2
	expect_held callers open=2
}

syn_was_retransmitted() {
	[[ $("${ON_CALLER[@]}" ss -Htin state syn-sent) == *retrans:* ]]
}

test_the_operators_qdisc_is_untouched() {
	arrange out-4
	tc qdisc add dev server0 root handle 7: tbf rate 100mbit burst 100k limit 1m
	succeeds tc qdisc show dev server0 root
	local before=$out
	listen 53 --log arrivals
	guard udp/53 'rate: 50 packets/s, queue: 10s'
	start_agent
	call send 53 --count 20 --bytes 1000
	expect_in_order 20
	prints "$before" tc qdisc show dev server0 root
	prints '*Sent 2[0-9][0-9][0-9][0-9] bytes*' tc -s qdisc show dev server0 root
	succeeds weir down
	prints "$before" tc qdisc show dev server0 root
}

# Of each ten datagrams from a new source port, one is due at once, one in 45 seconds, and the rest
# are refused.
guard_with_a_long_wait() {
	listen 53 --log arrivals
	guard udp/53 'per: source-port, rate: 1 packet/45s, queue: 46s'
}

variants test_it_polices_without_an_agent {KILL,STOP}-{in-4,out-6}
test_it_polices_without_an_agent() {
	arrange "${1#*-}"
	guard_with_a_long_wait
	start_agent
	call send 53 --count 2 --from-port 2001
	expect_served 53 datagrams=1
	signal_agent "${1%%-*}"
	expect_status agent.{running=false,inactive.0=queue}
	call send 53 --count 10 --from-port 2002 --retry
	expect_status services.app.{passed=4,refused=8} events.{held=1,unheld=1}
	expect_served 53 datagrams=3
	if [[ $1 == STOP* ]]; then
		signal_agent CONT
		expect_status agent.running=true
	else
		start_agent
	fi
	call send 53 --count 2 --from-port 2003
	expect_status events.held=2
}

# The stream's packets are aggregates of 64 KiB, with unfinished checksums.
variants test_it_holds_at_localhost {in,out}-{4,6}
test_it_holds_at_localhost() {
	local localhost=127.0.0.1
	[[ $1 == *4 ]] || localhost='[::1]'
	arrange "$1-lo"
	listen 80
	guard tcp/80 'rate: 1 MB/s, queue: 2s'
	start_agent
	head -c 500000 /dev/zero >stream
	succeeds timeout "$PATIENCE_SECONDS" socat -u -b 250000 OPEN:stream "TCP:$localhost:80"
	expect_served 80 stream_bytes=500000
	expect_status services.app.refused=0 'events.held>0' events.unheld=0
}

variants test_it_holds_on_loopback {in,out}-{4,6}
test_it_holds_on_loopback() {
	arrange "$1-lo"
	listen 53 --log arrivals
	guard udp/53 'rate: 20 packets/s, queue: 10s'
	start_agent
	call send 53 --count 10 --bytes 65000
	expect_in_order 10
	expect_status services.app.{passed=10,refused=0} 'events.held>0' events.unheld=0
}

# Each call is held as it leaves and again as it arrives, and both services see it once.
variants test_loopback_counts_and_observes_once 4 6
test_loopback_counts_and_observes_once() {
	arrange "in-$1-lo"
	listen 53 --echo
	up lo <<-END
		services:
		  leaving: {match: udp/53, direction: out, observe: true, limits: {l: {rate: 20 pps, queue: 5s}}}
		  arriving: {match: udp/53, observe: true, limits: {l: {rate: 10 pps, queue: 5s}}}
	END
	start_agent
	call ask 53 --count 5
	expect_got answered=5
	expect_status services.{leaving,arriving}.{passed,observed.total.calls}=5 'events.held>0'
}

# expect_let_by PORT [OPTION...]: three calls to it are answered, and none is held.
expect_let_by() {
	start_agent
	call ask "$@" --count 3
	expect_got answered=3
	expect_status events.held=0 'events.unheld>0'
}

variants test_loopback_lets_by_what_nat_has_changed tcp udp
test_loopback_lets_by_what_nat_has_changed() {
	local unit=packet options=()
	[[ $1 == udp ]] || unit=connection options=(--tcp)
	arrange in-4-lo
	listen 80 --echo
	nft "add table ip weir_test
		add chain ip weir_test out { type nat hook output priority -100; }
		add rule ip weir_test out $1 dport 81 dnat to $SERVER:80"
	guard "$1/80" "rate: 1 $unit/s, queue: 10s"
	expect_let_by 81 "${options[@]}"
}

# Prints the port that the echo of a datagram from an unconnected socket comes from.
port_that_answers() {
	socat -t 0.5 -d -d - "UDP-DATAGRAM:$SERVER:$1" <<<hello 2>&1 |
		sed -n 's/.*received packet.*:\([0-9]*\)$/\1/p'
}

test_loopback_lets_by_unconnected_udp_once_there_is_nat() {
	arrange in-4-lo
	listen 80 --echo
	guard udp/80 'rate: 100 packets/s, queue: 10s'
	start_agent
	prints 80 port_that_answers 80
	expect_status events.unheld=0
	nft "add table ip weir_test
		add chain ip weir_test out { type nat hook output priority -100; }
		add rule ip weir_test out udp dport 81 dnat to $SERVER:80"
	await shows 81 port_that_answers 81
}

has_let_by() {
	port_that_answers 80 >/dev/null
	status_has 'events.unheld>0'
}

test_a_redirect_counts_as_nat() {
	arrange in-4-lo
	listen 80 --echo
	guard udp/80 'rate: 1 packet/s, queue: 30s'
	start_agent
	port_that_answers 80 >/dev/null
	! has_let_by || fail "a datagram passed unheld without NAT"
	nft 'add table ip weir_test
		add chain ip weir_test out { type nat hook output priority -100; }
		add rule ip weir_test out udp dport 81 redirect to :80'
	await has_let_by
}

test_loopback_lets_by_udp_for_a_socket_that_is_bound_elsewhere() {
	arrange in-4-lo
	start echo socat "UDP-RECVFROM:53,so-bindtodevice=server0,fork" EXEC:cat
	await shows '*:53*' ss -Hlun
	guard udp/53 'rate: 1 packet/s, queue: 10s'
	expect_let_by 53
}

hold_four_of_five() {
	arrange "$1"
	listen 53 --log arrivals
	guard udp/53 'rate: 4 packets/min, queue: 1m'
	start_agent
	call send 53 --count 5
	expect_status events.held=4
	expect_served 53 datagrams=1
}

# Each of the sources has one datagram passed and the next held for a minute. Those are 36 MB, and
# the agent has room for 33.
test_past_its_memory_it_refuses() {
	use_family 4
	serve 53
	serve 54
	up <<-END
		services:
		  full: {match: udp/53, limits: {l: {per: source, rate: 1 packet/min, queue: 1m}}}
		  light: {match: udp/54, limits: {l: {rate: 50 packets/s, queue: 1s}}}
	END
	start_agent
	send 53 50000 --from "$CROWD" --sources 25000 --bytes 1440 --rate 10000
	expect_status 'events.held>24000' 'events.overflowed>1000'
	send 54 10
	expect_served 54 datagrams=10
	served_has 53
	# A few sources lose their debts to others in the table.
	expect "${got[datagrams]} < 25500"
}

variants test_sigterm_releases_what_is_held in-4 out-6
test_sigterm_releases_what_is_held() {
	hold_four_of_five "$1"
	stop agent
	expect_in_order 5
	prints '!(*weir-queue*)' ip link
}

variants test_down_releases_what_is_held in-6 out-4
test_down_releases_what_is_held() {
	hold_four_of_five "$1"
	succeeds weir down
	expect_in_order 5
}

variants test_reload_while_holding in-4 out-6
test_reload_while_holding() {
	hold_four_of_five "$1"
	succeeds weir set app.only rate '5 packets/min'
	succeeds weir ban "$OTHER"
	served_has 53 'datagrams=[1-4]' || fail "a reload released everything"
	stop agent
	expect_in_order 5
	expect_counts app 5 0
}

variants test_reload_that_removes_the_queue in-4 out-6
test_reload_that_removes_the_queue() {
	arrange "$1"
	listen 53 --log arrivals
	guard udp/53 'rate: 2 packets/s, queue: 10s'
	start_agent
	call send 53 --count 8
	# What was held has been admitted, so it does not meet the new limit.
	guard udp/53 'rate: 1 packet/h'
	expect_in_order 8
}
