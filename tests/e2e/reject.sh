# shellcheck shell=bash disable=SC2034,SC2154
# Resets and ICMP errors that a real stack believes, and their budget.

variants test_tcp_and_udp in-{4,6}-{native,generic,tc,tun,lo} out-{4,6}{,-tun,-lo}
test_tcp_and_udp() {
	arrange "$1"
	listen 80 --echo
	guard tcp/80 'rate: 2 connections/h' 'refuse: reject'
	call ask 80 --tcp --count 5
	expect_got answered=2 rejected=3
	# A rejection that was not believed would have been followed by another SYN.
	expect_status services.app.refused=3 events.answered=3
	guard udp/80 'rate: 2 packets/h' 'refuse: reject'
	call ask 80 --count 3
	expect_got answered=2 rejected=1
	call ask 80 --bytes 1
	expect_got rejected=1
	call ask 80 --bytes 1401
	expect_got rejected=1
	expect_served 80 connections=2 datagrams=2
}

# A packet from this host, a guest or GRO is marked as needing its checksum finished, and so is the
# answer made of it. A veth would leave that undone, where a network card does it.
finish_checksums() {
	succeeds ethtool -K server0 tx off
}

expect_rejections() {
	call ask 80 --tcp "$@"
	expect_got rejected=1
	call ask 80 --bytes 101 "$@"
	expect_got rejected=1
	expect_status events.answered=2
}

variants test_answers_from_tc_outlast_checksum_offload in-{4,6}
test_answers_from_tc_outlast_checksum_offload() {
	arrange "$1"
	finish_checksums
	guard '[tcp/80, udp/80]' 'rate: 0 pps, queue: 1s' 'refuse: reject'
	expect_rejections
	call ask 80 --bytes 1
	expect_got rejected=1
}

variants test_answers_from_generic_xdp_outlast_checksum_offload in-{4,6}
test_answers_from_generic_xdp_outlast_checksum_offload() {
	arrange "$1"
	finish_checksums
	ip link add upper0 link server0 type macvlan || skip "this kernel has no macvlan devices"
	echo 1 >/proc/sys/net/ipv4/conf/server0/arp_ignore
	address_second_link upper0 client0
	CALLEE=$SERVER UP_OPTIONS=(upper0)
	guard '[tcp/80, udp/80]' 'rate: 0 pps' 'refuse: reject'
	expect_rejections
}

# Generic XDP reads an IP header as if it were Ethernet's, and sees the type change when the
# addresses differ early on.
variants test_a_distant_caller_over_a_tunnel in-{4,6}-tun
test_a_distant_caller_over_a_tunnel() {
	arrange "$1"
	ip route add "$CROWD" dev tunnel0
	guard '[tcp/80, udp/80]' 'rate: 0 pps' 'refuse: reject'
	expect_rejections --from "$CROWD"
	call ask 80 --bytes 1 --from "$CROWD"
	expect_got rejected=1
}

# Generic XDP sees what tc turns back.
variants test_broad_inbound_rules_spare_an_outbound_rejection out-4-{native,generic}
test_broad_inbound_rules_spare_an_outbound_rejection() {
	arrange "$1"
	up "${UP_OPTIONS[@]}" <<-END
		services:
		  leaving: {direction: out, match: [tcp/80, udp/80], limits: {none: {rate: 0 pps}}}
		  rest: {match: any, limits: {none: {rate: 0 pps}}}
	END
	expect_rejections
}

variants test_default in-4 out-4
test_default() {
	arrange "$1"
	listen 80 --echo
	guard tcp/80 'rate: 0 connections/s'
	hold callers 80 1
	if [[ $DIRECTION == in ]]; then
		expect_status 'services.app.refused>1'
		expect_held callers waiting=1
	else
		expect_held callers reset=1
	fi
}

test_an_open_connection_is_slowed_and_never_reset() {
	arrange in-4
	listen 80
	guard tcp/80 'rate: 200 kB/s, burst: 16 kB' 'refuse: reject'
	call stream 80 --bytes 10000 --count 10
	expect_served 80 stream_bytes=100000
	expect_status 'events.answered=?(0)'
}

unreachables_are() {
	read_words "$(on_client nstat -asz IcmpInDestUnreachs Icmp6InDestUnreachs |
		awk '{ sum += $2 } END { print "unreachables=" sum }')"
	has "unreachables=$1"
}

variants test_answers_have_a_budget in-{4,6}-native in-4-tc in-6-generic
test_answers_have_a_budget() {
	arrange "$1"
	serve 53
	up "${UP_OPTIONS[@]}" <<-END
		answers: 5 packets/h
		services:
		  dns: {match: udp/53, refuse: reject, limits: {none: {rate: 0 pps}}}
		  leaving: {direction: out, match: tcp/99, limits: {none: {rate: 0 connections/s}}}
	END
	send 53 50 --from "$CROWD" --sources 50
	expect_status services.dns.refused=50 events.{answered=5,unanswered=45}
	await unreachables_are 5
	prints '*?answers?*' weir status
	# This host's own calls need no budget.
	serve_on_client 99 --echo
	from_server ask --port 99 --tcp --count 8
	expect_got rejected=8
}

test_a_broadcast_frame_is_not_answered() {
	arrange in-4
	guard udp/53 'rate: 0 pps' 'refuse: reject'
	call frames 53 --interface client0 --from "$CROWD" --count 3
	call frames 53 --interface client0 --from "$CROWD" --mac "$SERVER_MAC"
	expect_status services.app.refused=4 events.answered=1
}
