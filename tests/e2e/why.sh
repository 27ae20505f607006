# shellcheck shell=bash disable=SC2154
# `weir why` names what bears on an address, and changes nothing by asking.

why() {
	weir_json why "$@"
}

variants test_it_names_the_spent_bucket_and_when_it_passes 4 6
test_it_names_the_spent_bucket_and_when_it_passes() {
	use_family "$1"
	up <<<"$(dns_rules 5)"
	send 53 2 --from "$CROWD"
	expect_counts dns 2 0
	for _ in 1 2 3 4; do
		prints "Nothing refuses $CROWD now.*dns.each *passes *3 of 5 packets left" weir why "$CROWD"
	done
	send 53 10 --from "$CROWD"
	expect_counts dns 5 7
	prints "$CROWD is refused by dns.each. It passes again in @(59m*|1h 0m).*0 of 5*" weir why "$CROWD"
	why "$CROWD"
	expect_got refused=true 'seconds_left=3[56]??*' findings.0.{service=dns,rule=each,verdict=refuses}
	why "$OTHER"
	expect_got refused=false findings.0.verdict=passes
}

test_it_reads_every_algorithm() {
	up <<-END
		limits: {any: {per: network, rate: 90 packets/h}}
		services:
		  fixed: {match: udp/1, limits: {l: {per: source, rate: 3 packets/24h, algorithm: fixed-window}}}
		  sliding: {match: udp/2, limits: {l: {per: source, rate: 3 packets/h, algorithm: sliding-window}}}
		  shared: {match: udp/3, limits: {l: {rate: 3 packets/h}}}
		  excepted: {match: udp/4, limits: {l: {per: source, rate: 3 packets/h, except: {$CLIENT: 9 packets/h}}}}
		  dry: {match: udp/5, limits: {l: {per: source, rate: 3 packets/h, dry-run: true}}}
		  zero: {match: udp/6, limits: {l: {rate: 0 packets/s}}}
		  ports: {match: udp/7-9, limits: {l: {per: [source, port], rate: 3 packets/h}}}
		  others: {match: udp/10, from: [$OTHER], limits: {l: {rate: 0 packets/s}}}
		  open: {match: tcp/80, limits: {l: {per: source, concurrent: 2}}}
	END
	for port in 1 2 3 4 5 7; do
		send "$port" 4
	done
	arrange in-4
	listen 80
	hold both 80 2
	expect_status passed\>19 services.open.concurrent=2
	succeeds weir why "$CLIENT"
	for row in 'any *passes *6? of 90' 'fixed.l *refuses for *0 of 3' \
		'sliding.l *refuses for 1h *0 of 3' 'shared.l *refuses for @(19|20)m *0 of 3' \
		'excepted.l *passes *exception: 5 of 9' 'dry.l *would refuse for' 'zero.l *refuses  ' \
		'ports.l *with --port' 'open.l *refuses *0 of 2 connections' ; do
		expect_match "$(grep "^${row%% *} " <<<"$out")" "@($row)*"
	done
	expect_match "$out" '*Waiting will not end that*'
	expect_match "$out" '!(*others*)'
	prints '*refused by ports.l.*' weir why "$CLIENT" --port 7
	prints 'Nothing refuses*' weir why "$CLIENT" --port 8
}

test_a_full_concurrent_limit_awaits_a_close() {
	up <<-END
		services:
		  web: {match: tcp/80, limits: {open: {per: source, concurrent: 2}}}
		  slow: {match: tcp/81, limits: {open: {concurrent: 1}, new: {rate: 1 connection/h}}}
	END
	arrange in-4
	listen 80
	listen 81
	hold both 80 2
	hold one 81 1
	expect_status services.web.concurrent=2 services.slow.concurrent=1
	prints '*by web.open. It passes again when a connection closes.*' weir why "$CLIENT" --port 80
	prints '*It passes again in @(59m*|1h 0m), if a connection has closed by then.*' weir why "$CLIENT" --port 81
	why "$CLIENT" --port 80
	expect_got refused=true findings.1.{rule=open,awaits_close=true}
	stop both
	await shows 'Nothing refuses*' weir why "$CLIENT" --port 80
}

# The agent has written down a refusal once its file names the rule.
is_on_record() {
	grep -qF "$1" /run/weir/history
}

variants test_it_remembers_refusals_whose_rule_and_tally_are_gone 4 6
test_it_remembers_refusals_whose_rule_and_tally_are_gone() {
	use_family "$1"
	up <<<"$(dns_rules 5)"
	prints '*No refusal of it is on record, but only ?weir agent? keeps*' weir why "$OTHER"
	send 53 8 --from "$OTHER" --rate 200
	expect_counts dns 5 3
	prints '*WHEN*REFUSED BY*dns.each *3 packets' weir why "$OTHER"
	start_agent
	await is_on_record dns.each
	succeeds weir down
	stop agent
	up <<<'services: {other: {match: udp/53, limits: {none: {rate: 0 packets/s, dry-run: true}}}}'
	start_agent
	send 53 4 --from "$OTHER" --rate 200
	await shows '* was last refused *s ago, by dns.each.*other.none (dry run) *4 packets*dns.each *3 packets' \
		weir why "$OTHER"
	why "$OTHER"
	expect_got refused=false refusals.1.{rule=dns.each,packets=3,dry_run=false,'seconds_ago=+([0-9])'}
	await shows '*No refusal of it is on record, which covers *s of the last hour.*' weir why "$CROWD"
}

test_it_names_the_network_whose_refusals_it_cannot_tell_apart() {
	use_family 6
	up <<<"$(dns_rules 5)"
	send 53 8 --rate 200
	succeeds weir set dns.each rate '1k packets/s'
	await shows '*An address in 2001:db8::/64 was last refused*any address in 2001:db8::/64:*' \
		weir why "${CLIENT%:*}:beef"
}

test_it_names_the_floods_in_which_refusals_may_have_gone_unseen() {
	up <<<"$(dns_rules 1)"
	start_agent
	start_flood 53 --from "$OTHER"
	await shows '*can go unseen:*dns.each was flooded *' weir why "$CLIENT"
	prints '!(*flooded*)' weir why "$CLIENT" --port 80
}

test_the_agent_carries_on_without_room_for_the_history() {
	mkdir /run/weir
	mount -t tmpfs -o size=1m small /run/weir
	up <<<"$(dns_rules 1)"
	start agent bash -c 'exec weir agent 2>&1'
	await said agent '*the last hour is not kept: *No space left*give that folder 8 MiB*'
	expect_status agent.running=true
	send 53 3 --rate 200
	await shows '*WHEN*dns.each *2 packets' weir why "$CLIENT"
}

test_it_names_lists_bans_and_switches() {
	echo 100.64.0.0/24 >/etc/weir/first.netset
	echo 100.65.0.0/16 >/etc/weir/second.netset
	up <<-END
		allow: [100.65.0.7]
		proxies: [100.66.0.0/24]
		deny-files: [first.netset, second.netset]
		services:
		  dns:
		    match: udp/53
		    limits: {each: {per: source, rate: 1 packet/h, ban: {after: 1, for: 2h, unproven: true}}}
	END
	prints '*refused by deny. Waiting*100.65.0.0/16 is in /etc/weir/second.netset*' weir why 100.65.0.1
	prints 'Nothing refuses*allow*100.65.0.7 is in the rules*' weir why 100.65.0.7
	prints 'Nothing refuses*proxies*dns.each*not for proxies*' weir why 100.66.0.1
	succeeds weir ban 100.67.0.0/24 --for 10m
	prints '*refused by ban. It passes again in @(9m|10m)*weir unban 100.67.0.0/24*' weir why 100.67.0.9
	send 53 3 --from "$OTHER"
	expect_status bans=2
	prints '*refused by dns.ban, dns.each. It passes again in @(1h 59m|2h 0m)*by dns.each*' weir why "$OTHER"
	succeeds weir switch dns off
	prints '*refused by dns.switch. Waiting*weir switch dns auto*' weir why "$CLIENT"
}

test_it_names_an_open_breaker_of_a_dependency() {
	arrange out-4
	respond 80
	supervise <<<'services:
  pay: {direction: out, match: tcp/80, breaker: {error-count: 3, min-calls: 3, open: 1h, max-open: 1h, per: destination}}'
	prints 'Nothing refuses*pay.breaker *passes *closed' weir why "$CALLEE"
	request 80 500 3
	expect_status services.pay.breaker=open
	prints "*refused by pay.breaker. It passes again in *open for $CALLEE" weir why "$CALLEE"
	prints 'Nothing refuses*' weir why "$OTHER"
}

test_it_leaves_out_what_cannot_meet_the_address() {
	up <<-END
		services:
		  office: {match: udp/53, from: [$CLIENT]}
		  rest: {match: udp/53, limits: {none: {rate: 0 packets/s}}}
		  game: {match: udp/54, limits: {each: {per: source, rate: 1 packet/h, ban: {after: 1, for: 1h, unproven: true}}}}
		  pay: {direction: out, match: tcp/8443}
	END
	send 54 2
	expect_status bans=1
	succeeds weir switch pay off
	prints 'Nothing refuses*' weir why "$CLIENT" --port 53
	prints '*refused by rest.none.*' weir why "$OTHER" --port 53
	prints '*refused by game.ban, game.each.*pay.switch *may refuse*' weir why "$CLIENT"
	prints '*is refused by pay.switch.*' weir why "$CLIENT" --port 8443
}

test_a_dry_run_does_not_claim_to_share_out_a_flood() {
	up <<<'services: {dns: {match: udp/53, limits: {all: {rate: 100 packets/s, dry-run: true}}}}'
	start_flood 53 --from "$CROWD" --sources 50000
	expect_status contests.dns.all.{flooded,dry_run}=true
	prints '*dns.all is contested by a flood, but is a dry run*' weir status
	prints '*dns.all *contested, in a dry run*' weir why "$CLIENT"
}

test_it_tells_the_known_from_strangers_in_a_flood() {
	serve 80 --echo
	up <<<'services:
  web: {match: tcp/80, limits: {all: {rate: 100 connections/s}}}
  dns: {match: udp/53, limits: {all: {rate: 100 packets/s}}}'
	from_client ask --tcp --port 80
	start_flood 53 --from "$CROWD" --sources 50000
	expect_status contests.dns.all.flooded=true
	prints '*tier *known: *dns.all *contested, so the lightest go first' weir why "$CLIENT"
	prints '*tier *a stranger: *dns.all *contested, so the lightest go first' weir why "$OTHER"
}
