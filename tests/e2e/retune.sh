# shellcheck shell=bash disable=SC2154
# An edit of a limit's numbers keeps the running programs, and acts as a whole reload would.

# set_in_place WORD...
set_in_place() {
	local before
	before=$(program_id)
	succeeds weir set "$@"
	prints "$before" program_id
}

set_by_loading() {
	local before
	before=$(program_id)
	succeeds weir set "$@"
	prints "!($before)" program_id
}

test_new_numbers_hold_and_other_debts_stay() {
	up <<-END
		deny: [$OTHER]
		limits: {top: {rate: 1 packet/h, burst: 1000}}
		$(dns_rules 5)
		  ntp: {match: udp/123, limits: {all: {rate: 1 packet/h, burst: 4}}}
	END
	send 53 10
	send 123 10
	expect_status services.dns.passed=5 services.ntp.{passed=4,refused=6}
	set_in_place dns.each burst 8
	send 53 10 --from 100.64.1.1
	send 123 10
	expect_status services.dns.{passed=13,refused=7} services.ntp.{passed=4,refused=16}
	# Both halves of the table, and ids that come round again, keep a bucket empty.
	for burst in 1 2 3; do
		set_in_place ntp.all burst "$burst"
		send 123 10
	done
	expect_counts ntp 4 46
	# It is not quite full.
	set_in_place top burst 3
	send 53 5 --from "$CROWD"
	expect_counts dns 15 10
	prints '*burst: 3*burst: 8*burst: 3*' weir show
	set_by_loading dns dry-run true
	expect_counts dns 15 10
	succeeds weir down
	expect_nothing_left server0
}

test_a_keyed_limit_is_closed_and_made_exact_in_place() {
	up <<<"$(dns_rules 5)"
	set_in_place dns.each rate '0 packets/s'
	set_in_place dns.each rate '100000 packets/s'
}

test_a_budget_that_opens_gets_a_contest_of_its_own() {
	up <<-END
		services:
		  dns: {match: udp/53, limits: {first: {rate: 0 pps}, second: {rate: 50 pps}}}
	END
	set_by_loading dns.first rate '100 pps'
}

test_all_else_loads_anew() {
	up <<-END
		services:
		  dns:
		    match: udp/53
		    limits: {each: {per: source, rate: 9 pps, except: {$OTHER: 1 packet/h}}}
	END
	set_by_loading dns.each except "{$OTHER: 2 packets/h}"
	set_by_loading dns match udp/54
	set_by_loading dns refuse reject
	set_by_loading deny "$CROWD"
	set_by_loading deny "$CLIENT"
	set_by_loading answers '5 pps'
	set_by_loading capacity 1024
	set_by_loading dns limits '{renamed: {per: source, rate: 9 pps}}'
	set_by_loading dns limits '{again: {per: source, rate: 9 pps}}'
	set_in_place dns.again rate '10 pps'
}

# A torn row would admit a second packet of the flood, or refuse the bystander.
test_no_packet_is_misjudged_meanwhile() {
	local round
	up <<-END
		$(dns_rules 1)
		  free: {match: udp/54, limits: {each: {per: source, rate: 1M pps}}}
	END
	start bystander "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port 54 \
		--rate 20000 --count 6000000 --seconds 300
	start_flood 53 --rate 20000 --count 6000000
	for ((round = 1; round <= 20; round++)); do
		expect_status services.dns.passed=1
		set_in_place free.each rate "$((round * 100000)) pps"
		set_in_place dns.each rate "$((round + 1)) packets/d"
	done
	stop flood
	stop bystander
	expect_counts free "${got[sent]}" 0
	expect_status services.dns.passed=1
}

test_every_kind_of_limit_is_retuned() {
	up <<-END
		system: {cpu: 99%}
		services:
		  web:
		    match: tcp/80
		    breaker: {error-ratio: 50%}
		    limits:
		      each: {per: source, rate: 20 cps, except: {$OTHER: 5 cps}, ban: {after: 9, for: 1m}}
		      open: {concurrent: 10}
		      warm: {rate: 1000 cps, warm-up: 10s, queue: 1s}
		  dns:
		    match: udp/53
		    limits:
		      dry: {rate: 1 packet/d, algorithm: fixed-window, dry-run: true}
		      sliding: {rate: 1 packet/d, algorithm: sliding-window}
	END
	set_in_place web.each rate '30 cps'
	set_in_place web.open concurrent 20
	set_in_place web.warm rate '500 cps'
	set_in_place dns.dry rate '2 packets/d'
	set_in_place dns.sliding rate '5 packets/d'
	send 53 10
	expect_status services.dns.{passed=5,refused=5,would_refuse=3}
}
