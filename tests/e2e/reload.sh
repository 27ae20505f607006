# shellcheck shell=bash disable=SC2154
# Replacing the rules while they are in use.

# With one packet an hour, a gap or a forgotten debt would each let a sixth packet in.
variants test_no_gap_no_lost_debt_no_lost_count native generic
test_no_gap_no_lost_debt_no_lost_count() {
	local round
	serve 53
	up --mode "$1" <<<"$(dns_rules 5)"
	start_flood 53
	expect_status 'services.dns.refused>0'
	for round in 1 2; do
		succeeds weir up
		up <<-END
			services:
			  first-$round: {match: udp/$round, limits: {each: {per: source, rate: $round pps}}}
			  leaving: {direction: out, match: tcp/$round, limits: {all: {rate: 1 pps}}}
			$(dns_rules 5 | tail -n 1)
		END
		succeeds weir set "first-$round.each" rate '9 pps'
	done
	up <<<"$(dns_rules 5)"
	stop flood
	expect_counts dns 5 $((got[sent] - 5))
	expect_served 53 datagrams=5
}

test_shared_debt_survives_even_under_a_changed_limit() {
	up <<-END
		services:
		  kept: {match: udp/1, limits: {all: {rate: 5 packets/h}}}
		  changed: {match: udp/2, limits: {all: {rate: 5 packets/h}}}
	END
	send 1 10
	send 2 10
	expect_status refused=10
	succeeds weir set changed.all rate '6 packets/h'
	send 1 10
	send 2 10
	expect_status services.kept.{passed=5,refused=15} services.changed.{passed=5,refused=15}
}

test_debts_survive_a_change_of_capacity() {
	local capacity refused=0
	up <<<"$(dns_rules 2)"
	send 53 40 --from "$CROWD" --sources 20
	expect_counts dns 40 0
	for capacity in 1000000 65536; do
		succeeds weir set capacity "$capacity"
		send 53 20 --from "$CROWD" --sources 20
		refused=$((refused + 20))
		expect_status "table.capacity=$capacity" services.dns.{passed=40,refused=$refused}
	done
}

test_new_rate_applies_at_once_and_a_removed_rule_stops() {
	local passed refused
	serve 53
	up <<<"services: {dns: {match: udp/53, limits: {each: {per: source, rate: 1 packet/h}}}}"
	start_flood 53
	expect_status services.dns.passed=1 'services.dns.refused>0'
	succeeds weir set dns.each rate '1000 packets/s'
	expect_status 'services.dns.passed>1500'

	succeeds weir set dns.each rate '1 packet/h'
	weir_json status
	passed=${got[services.dns.passed]} refused=${got[services.dns.refused]}
	expect_status "services.dns.refused>$((refused + 500))"
	expect "${got[services.dns.passed]} <= $passed + 1"

	up <<<"services: {other: {match: udp/54}}"
	expect_served 53 "datagrams>$((passed + 500))"
	expect_status services.dns.passed=
	stop flood
}

test_bad_updates_keep_the_old_rules() {
	up <<<"$(dns_rules 5)"
	send 53 10
	cp "$RULES" good.yaml
	sed 's/source/sauce/' good.yaml >"$RULES"
	fails 2 "$RULES:3:*sauce*source*" weir up
	head -c -20 good.yaml >"$RULES"
	fails 2 "$RULES:[0-9]*:[0-9]*: *" weir up
	: >"$RULES"
	fails 2 "*$RULES*" weir up server0
	write_rules <<<"deny-files: [absent.netset]"
	fails 2 '*absent.netset*' weir up
	send 53 10
	expect_counts dns 5 15
}

test_reload_that_fails_half_way_keeps_the_old_rules() {
	join_hosts 1
	ip link set server1 xdpdrv object "$TOOLS/bystander.bpf.o" section xdp
	serve_on_client 99
	up <<<"$(dns_rules 5)"
	send 53 10
	expect_counts dns 5 5
	find /sys/fs/bpf/weir | sort >pins
	write_rules <<<"services: {new: {direction: out, match: udp/99, limits: {no: {rate: 0 pps}}}}"
	fails 1 '*server1 already has*' weir up server0 server1 --mode native
	find /sys/fs/bpf/weir | sort | cmp - pins
	send 53 10
	expect_counts dns 5 15
	from_server send --port 99 --count 3
	expect_served 99 datagrams=3
}

test_reload_moves_between_interfaces_and_modes() {
	join_hosts 1
	up <<<"$(dns_rules 5)"
	send 53 10 --from "$CROWD"
	expect_counts dns 5 5
	succeeds weir up server1
	prints '!(*xdp*)' ip link show server0
	succeeds weir up server1 --mode generic
	prints '*xdpgeneric*' ip link show server1
	send 53 10 --from "$CROWD" --to 198.18.1.2
	expect_counts dns 5 15
}

test_writers_take_turns() {
	local n
	up <<<"services: {s1: {match: udp/1}, s2: {match: udp/2}, s3: {match: udp/3}}"
	for n in 1 2 3; do
		start "writer-$n" weir set "s$n" match "udp/10$n"
	done
	for n in 1 2 3; do
		finish "writer-$n"
	done
	weir_json show
	expect_got services.s1.match=udp/101 services.s2.match=udp/102 services.s3.match=udp/103
}

# Prints the running rules, and a digest of each table. The limits are one value: their rows, as
# many spare ones, and the padding.
running_tables() {
	local table bytes padding_bytes=$((12 * 256)) pins=/sys/fs/bpf/weir/current
	weir show
	for table in limit_by_id refusals tree_nodes tree_slots ${also:+"$also"}; do
		echo "$table $(bpftool -j map dump pinned "$pins/$table" | cksum)"
	done
	bytes=$(bpftool map show pinned $pins/limits | grep -oP 'value \K\d+')
	bpftool -j map dump pinned $pins/limits | grep -oP '"0x.."' |
		sed -n "1,$((4 + (bytes - padding_bytes) / 2))p" | cksum
}

# So that `up` inherits no tree. The digest follows the blob's length and the digest of the files.
forget_digest_of_lists() {
	local summary=(pinned /sys/fs/bpf/weir/current/list_summary key 0 0 0 0) bytes
	read -ra bytes < <(bpftool map lookup "${summary[@]}" | sed '1,/^value/d' | xargs)
	bpftool map update "${summary[@]}" value hex "${bytes[@]:0:16}" 0 0 0 0 0 0 0 0 "${bytes[@]:24}"
}

expect_as_after_up() {
	succeeds weir "$@"
	running_tables >edited
	weir show >shown.yaml
	forget_digest_of_lists
	succeeds weir up -c shown.yaml
	running_tables >loaded
	diff edited loaded || fail "\`weir $*\` differs from an up of its result"
}

test_an_edit_gives_the_tables_that_up_would() {
	printf '%s\n' 100.64.{1..40}.{1,9} 100.65.0.0/16 2001:db8:8000:{1..9}::/64 >/etc/weir/feed
	up <<-END
		deny-files: feed
		allow: [100.65.1.0/24]
		limits: {top: {rate: 1000 pps}}
		$(dns_rules 5)
		  web:
		    match: tcp/80
		    from: [100.66.0.0/16, 100.68.0.0/16]
		    limits: {each: {per: source, rate: 9 cps, except: {100.66.0.1: 99 cps}}}
	END
	# The globals are slow to print.
	also=globals expect_as_after_up set dns.each burst 7
	expect_as_after_up set top rate '1 packet/min'
	expect_as_after_up set web from 100.67.0.0/16
	expect_as_after_up ban 100.69.0.1
	expect_as_after_up ban 100.70.0.0/16
	expect_as_after_up unban 100.69.0.1
	expect_as_after_up set allow 100.65.2.0/24
	echo 100.71.0.1 >>/etc/weir/feed
	expect_as_after_up set deny-files /etc/weir/feed
}
