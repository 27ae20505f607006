# shellcheck shell=bash disable=SC2154
# Limits and lists, against real sockets.

variants test_one_line_limits_each_source 4 6
test_one_line_limits_each_source() {
	use_family "$1"
	serve 53
	serve 54
	succeeds weir up server0 --match udp/53 --per-source '5 packets/h'
	send 53 200 --from "$CROWD" --sources 10
	send 54 20 --from "$CROWD"
	expect_counts main 50 150
	expect_served 53 datagrams=50
	expect_served 54 datagrams=20
}

test_network_and_total_flags() {
	succeeds weir up server0 --match udp/53 --per-network '10 packets/h' --total '15 packets/h'
	send 53 30 --from "$CROWD" --sources 30
	expect_counts main 10 20
	send 53 30 --from "$OTHER" --sources 30
	expect_status services.main.{passed=15,reasons.per-network=20,reasons.total=25}
}

# The first burst spans many ticks, so it runs on jiffies; the second needs the precise clock.
variants test_buckets_refill_on_the_real_clock 50 1
test_buckets_refill_on_the_real_clock() {
	local burst=$1 began_us elapsed_ms
	up <<<"services: {dns: {match: udp/53, limits: {all: {rate: 200 pps, burst: $burst}}}}"
	began_us=${EPOCHREALTIME/./}
	start_flood 53
	expect_status "services.dns.passed>$((burst + 200))"
	elapsed_ms=$(((${EPOCHREALTIME/./} - began_us) / 1000))
	expect "${got[services.dns.passed]} <= $burst + 200 * ($elapsed_ms + 10) / 1000"
	expect_got 'services.dns.refused>0'
}

variants test_lists_from_feeds 4 6
test_lists_from_feeds() {
	use_family "$1"
	printf '; a feed\n100.64.0.0/10 ; SBL1\n\n2001:db8:8000::/33 # all\n' >/etc/weir/deny.netset
	echo "$OTHER" >/etc/weir/allow.netset
	serve 53
	up <<-END
		deny-files: [deny.netset]
		allow-files: [allow.netset]
		$(dns_rules 1)
	END
	rm /etc/weir/*.netset
	succeeds weir set dns.each burst 2
	send 53 10 --from "$CROWD"
	send 53 20 --from "$OTHER"
	send 53 5
	expect_status reasons.deny=10 services.dns.{passed=22,refused=3}
	expect_served 53 datagrams=22
}

test_proxies_are_held_only_to_shared_limits() {
	up <<-END
		proxies: [$OTHER]
		services:
		  dns:
		    match: udp/53
		    limits: {each: {per: source, rate: 2 packets/h}, total: {rate: 20 packets/h}}
	END
	send 53 30 --from "$OTHER"
	expect_status services.dns.{passed=20,refused=10,reasons.total=10}
}

test_dry_run_refuses_nothing() {
	serve 53
	up --dry-run <<<"deny: [$OTHER]"$'\n'"$(dns_rules 5)"
	send 53 20
	send 53 3 --from "$OTHER"
	expect_status refused=0 would_refuse=18 services.dns.would_refuse=15
	expect_served 53 datagrams=23
}

variants test_ssh_survives_a_syn_flood 4 6
test_ssh_survives_a_syn_flood() {
	use_family "$1"
	serve 22 --echo
	up <<<"services: {ssh: {match: tcp/22, limits: {each: {per: source, rate: 10 connections/min}}}}"
	start flood "${ON_CLIENT[@]}" traffic frames --interface client0 --mac "$SERVER_MAC" --tcp \
		--from "$CROWD" --to "$SERVER" --port 22 --rate 2000 --count 200000
	expect_status 'services.ssh.refused>100'
	local refused=${got[services.ssh.refused]}
	from_client ask --tcp --port 22 --from "$OTHER" --count 3 --rate 1
	expect_got answered=3
	expect_status "services.ssh.refused>$refused"
	stop flood
}

variants test_allowed_address_opens_100_connections 4 6
test_allowed_address_opens_100_connections() {
	use_family "$1"
	serve 80 --echo
	up <<-END
		allow: ["$OTHER"]
		deny: [0.0.0.0/0, "::/0"]
		limits: {nothing: {rate: 0 pps}}
		services: {web: {match: tcp/80, limits: {none: {rate: 0 connections/s}}}}
	END
	from_client ask --tcp --port 80 --from "$OTHER" --count 100
	expect_got answered=100
	expect_status services.web.refused=0 'services.web.passed>299'
	from_client ask --tcp --port 80 --from "$CROWD" --timeout-ms 200
	expect_got answered=0
	expect_served 80 connections=100
}

test_connection_limit_leaves_open_connections_alone() {
	serve 80
	up <<<"services: {web: {match: tcp/80, limits: {new: {rate: 1 connection/h}}}}"
	from_client stream --port 80 --bytes 10000 --count 100
	expect_served 80 stream_bytes=1000000
	expect_status services.web.refused=0
	from_client ask --tcp --port 80 --timeout-ms 200
	expect_status 'services.web.reasons.new>0'
	expect_served 80 connections=1
}

test_two_interfaces_share_one_budget() {
	join_hosts 1
	serve 53
	up server0 server1 <<<"$(dns_rules 30)"
	send 53 20 --from "$CROWD"
	send 53 20 --from "$CROWD" --to 198.18.1.2
	expect_counts dns 30 10
	expect_served 53 datagrams=30
}

test_status_shows_table_pressure() {
	up <<<"capacity: 64"$'\n'"$(dns_rules 5)"
	send 53 1000 --from "$CROWD" --sources 1000
	expect_counts dns 1000 0
	send 53 20 --from "$OTHER"
	expect_status services.dns.{passed=1005,refused=15} 'table.evictions>900'
	prints '*64 slots*raise ?capacity?*dns.each: *' weir status
}

test_default_memory_is_at_most_32_mib() {
	local id bytes=0
	up <<-END
		limits: {all: {per: source, rate: 50k pps}}
		$(dns_rules 5)
	END
	# The kernel's own figures, for every map that the programs hold.
	for id in $(for pin in /sys/fs/bpf/weir/current/weir_*; do
		bpftool --json prog show pinned "$pin" | json-words
	done | sed -n 's/^map_ids.*=//p' | sort -u); do
		read_json "$(bpftool --json map show id "$id")"
		bytes=$((bytes + got[bytes_memlock]))
	done
	weir_json status
	expect "$bytes <= 32 << 20"
	# Linux 6.1 only estimates, and counts keys that an array does not store.
	expect "${got[memory_bytes]} <= 32 << 20 && ${got[memory_bytes]} >= $bytes * 3 / 4"
}
