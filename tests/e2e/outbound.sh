# shellcheck shell=bash disable=SC2154
# Limits on what leaves, at tc.

# limit_leaving MATCH LIMIT
limit_leaving() {
	up <<<"services: {leaving: {direction: out, match: $1, limits: {only: {$2}}}}"
}

# With `off`, the stack builds no TCP aggregates. The device always gets single packets, so that the
# client's counters are those of a wire.
set_gso() {
	ethtool -K server0 tso off tx-udp-segmentation off >/dev/null
	[[ $1 == on ]] || ip link set server0 gso_max_segs 1
}

variants test_each_destination_has_its_budget 4 6
test_each_destination_has_its_budget() {
	use_family "$1"
	serve_on_client 99
	limit_leaving udp/99 'per: destination, rate: 5 packets/h'
	from_server send --port 99 --count 20
	from_server send --port 99 --count 20 --to "$OTHER"
	send 99 10
	expect_counts leaving 10 30
	expect_served 99 datagrams=10
}

test_outbound_connections() {
	serve_on_client 443 --echo
	limit_leaving tcp/443 'rate: 3 connections/h'
	from_server ask --tcp --port 443 --count 3
	expect_got answered=3
	from_server ask --tcp --port 443 --timeout-ms 200
	expect_got answered=0
	expect_status 'services.leaving.refused>0'
	expect_served 443 connections=3
}

variants test_udp_aggregates_count_as_their_segments 4 6
test_udp_aggregates_count_as_their_segments() {
	local bytes
	use_family "$1"
	bytes=$((40 * (IP_HEADER_BYTES + 8 + 1000)))
	serve_on_client 98
	serve_on_client 99
	up <<-END
		services:
		  single: {direction: out, match: udp/98, limits: {all: {rate: 40 packets/h}}}
		  joined: {direction: out, match: udp/99, limits: {all: {rate: 40 packets/h}}}
	END
	from_server send --port 98 --bytes 1000 --count 60
	from_server send --port 99 --bytes 1000 --count 6 --segments 10
	expect_status services.{single,joined}.{passed=40,refused=20,passed_bytes=$bytes}
	expect_served 98 datagrams=40
	expect_served 99 datagrams=40
}

# Nothing but the transfer crosses the link: IPv6 is off, and the neighbours are fixed.
charges_match_the_wire() {
	local packets bytes
	read_json "$(on_client ip -json -stats link show client0)"
	packets=$((${got[0.stats64.rx.packets]} - $1))
	bytes=$((${got[0.stats64.rx.bytes]} - $2 - packets * 14))
	status_has services.leaving.{passed=$packets,passed_bytes=$bytes}
}

variants test_tcp_is_charged_as_on_the_wire gso-on gso-off
test_tcp_is_charged_as_on_the_wire() {
	echo 1 >/proc/sys/net/ipv6/conf/server0/disable_ipv6
	set_gso "${1#gso-}"
	serve_on_client 99
	limit_leaving tcp/99 'rate: 100 Gbit/s'
	read_json "$(on_client ip -json -stats link show client0)"
	local before=("${got[0.stats64.rx.packets]}" "${got[0.stats64.rx.bytes]}")
	from_server stream --port 99 --bytes 50000 --count 10
	expect_served 99 stream_bytes=500000
	await charges_match_the_wire "${before[@]}"
	expect_got "services.leaving.passed>$((500000 / 1448))"
}

test_aggregate_larger_than_the_burst_passes_a_full_bucket() {
	serve_on_client 99
	limit_leaving udp/99 'rate: 1 kB/h, burst: 2 kB'
	from_server send --port 99 --bytes 1400 --segments 45 --count 2
	expect_counts leaving 45 45
	expect_served 99 datagrams=45
}

# TCP starts with aggregates of several segments, each larger than this burst.
test_transfer_with_a_tiny_burst_does_not_stall() {
	serve_on_client 99
	limit_leaving tcp/99 'rate: 1 MB/s, burst: 4 kB'
	from_server stream --port 99 --bytes 30000 --timeout-ms 60000
	expect_served 99 stream_bytes=30000
}
