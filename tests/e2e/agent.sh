# shellcheck shell=bash disable=SC2154
# The agent's life, and the state that outlives it and reloads.

readonly NEEDY_RULES='services:
  dns: {match: udp/53, limits: {paced: {rate: 5 packets/s, queue: 10s}}}
  web: {match: tcp/80, refuse: busy, limits: {none: {rate: 0 connections/s}}}'

answers_busy() {
	[[ $(fetch "$URL") == 429* ]]
}

has_no_tap() {
	[[ ! -e /sys/class/net/weir-queue0 ]]
}

test_up_and_status_say_when_it_is_missing() {
	local missing='*No agent is running*@(queue, busy|busy, queue)*weir agent*'
	up <<<"$(dns_rules 1)"
	expect_match "$err" ''
	up <<<"$NEEDY_RULES"
	expect_match "$err" "$missing"
	prints "$missing" weir status
	start_agent
	succeeds weir up
	expect_match "$err" ''
	prints '!(*No agent*)' weir status
	stop agent
	prints "$missing" weir status
}

test_it_follows_reloads_and_down() {
	local round
	arrange in-4
	serve 53
	start agent weir agent
	for round in 1 2; do
		up <<<"$(dns_rules 1)"
		expect_status agent.running=true
		up <<<"$NEEDY_RULES"
		await answers_busy
		send 53 5
		expect_served 53 datagrams=$((round * 5))
		expect_status 'events.held>0' 'events.unheld=?(0)'
		succeeds weir down
		await has_no_tap
		expect_nothing_left server0
	done
	stop agent
}

test_it_follows_a_down_and_up_that_it_did_not_see() {
	arrange in-4
	serve 53
	up <<<"$NEEDY_RULES"
	start_agent
	signal_agent STOP
	succeeds weir down
	succeeds weir up
	signal_agent CONT
	await answers_busy
	send 53 5
	expect_served 53 datagrams=5
	expect_status 'events.held>0' 'events.unheld=?(0)'
}

test_it_refuses_to_run_twice() {
	arrange in-4
	up <<<"$NEEDY_RULES"
	start_agent
	fails 1 '*already running*' timeout "$PATIENCE_SECONDS" weir agent
	await answers_busy
	stop agent
	has_no_tap
	start_agent
}

variants test_bans_and_debts_outlive_reloads_and_the_agent in-4 in-6
test_bans_and_debts_outlive_reloads_and_the_agent() {
	local by_hand seconds_left
	arrange "$1"
	by_hand=$CLIENT
	serve 53
	up <<-END
		services:
		  dns:
		    match: udp/53
		    limits:
		      each: {per: source, rate: 5 packets/h}
		  strict:
		    match: udp/54
		    limits:
		      each: {per: source, rate: 1 packet/h, ban: {after: 1, for: 1h, unproven: true}}
		  web: {match: tcp/80, refuse: busy, limits: {all: {rate: 9 connections/s, queue: 1s}}}
	END
	start_agent
	succeeds weir ban "$by_hand" --for 1h
	send 53 5 --from "$OTHER"
	send 54 2 --from "$CROWD"
	expect_status bans=2 services.dns.passed=5
	weir_json bans
	seconds_left=${got[bans.1.seconds_left]}
	start_flood 53 --from "$OTHER" --rate 200
	start banned "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port 53 --from "$by_hand" \
		--rate 200 --count 60000
	expect_status 'services.dns.reasons.'{each,ban}'>0'
	succeeds weir up
	succeeds weir set web.all rate '8 connections/s'
	signal_agent KILL
	succeeds weir up
	start_agent
	stop flood
	stop banned
	send 54 1 --from "$CROWD"
	expect_status services.dns.passed=5 services.strict.{passed=1,reasons.ban=1}
	expect_served 53 datagrams=5
	weir_json bans
	expect_got bans.{0,1}.'seconds_left>3300'
	expect "${got[bans.1.seconds_left]} <= $seconds_left"
}

test_up_finds_an_agent_that_was_waiting() {
	arrange in-4
	start agent weir agent
	await test -S /run/weir/status.sock
	write_rules <<<"$NEEDY_RULES"
	weir_json up
	expect_got agent.running=true
	expect_match "$err" ''
	answers_busy
}

variants test_it_replaces_a_tap_that_someone_broke delete down
test_it_replaces_a_tap_that_someone_broke() {
	local index
	serve 53
	up <<<"$NEEDY_RULES"
	start_agent
	index=$(</sys/class/net/weir-queue0/ifindex)
	if [[ $1 == delete ]]; then ip link delete weir-queue0; else ip link set weir-queue0 down; fi
	await grep -sqvx "$index" /sys/class/net/weir-queue0/ifindex
	# It answers only once it has finished with the new one.
	succeeds socat -u UNIX-CONNECT:/run/weir/status.sock -
	send 53 5
	expect_served 53 datagrams=5
	expect_status 'events.held>0' 'events.unheld=?(0)'
}

test_it_counts_the_bad_reports_that_it_does_not_log() {
	up <<<'services: {app: {match: tcp/80, observe: true}}'
	start_agent 2>log
	report <<<$'first ok\nsecond ok\napp ok\napp maybe'
	# The end of the datagram falls within the latency of its second line.
	printf 'app ok\n%8175sapp ok 12min\n' '' >long
	socat -u -b 9000 - "UNIX-SENDTO:$REPORT_SOCKET" <long
	expect_observed app calls=2
	stop agent
	prints "*no service named 'first'*could not be used: 3; the last: *over 8192 bytes*" cat log
}

test_the_wall_clock_means_nothing_to_it() {
	arrange in-4
	serve 55
	respond 81
	export LD_PRELOAD=$TOOLS/jumping-clock.so
	expect "$(date +%Y) > $(LD_PRELOAD='' date +%Y) + 8"
	unset LD_PRELOAD
	# shellcheck disable=SC2317
	weir() { LD_PRELOAD=$TOOLS/jumping-clock.so command weir "$@"; }
	up --confirm-within 1h <<-END
		services:
		  paced: {match: udp/55, limits: {all: {rate: 5 packets/s, queue: 10s}}}
		  dns: {match: udp/53, limits: {each: {per: source, rate: 5 packets/h}}}
		  app: {match: tcp/81, breaker: {error-count: 1, min-calls: 1, open: 1h}}
	END
	start agent env "LD_PRELOAD=$TOOLS/jumping-clock.so" weir agent
	expect_status agent.running=true
	succeeds weir ban "$OTHER" --for 1h
	succeeds weir ban "$CROWD" --for 1s
	report <<<'app error'
	send 53 8
	send 55 5
	expect_served 55 datagrams=5
	expect_status bans=1 'confirm_within_s=3[3-6]??' services.app.breaker=open \
		services.dns.{passed=5,refused=3} 'events.held>0' 'events.unheld=?(0)'
	expect_requests refused=1 81 200 1
	weir_json bans
	expect_got 'bans.0.seconds_left=3[3-6]??'
	prints "*rules were loaded*$OTHER is banned*$CROWD is banned*" weir events --past
	stop agent
}

test_the_first_unattended_up_leaves_the_agent_time_to_start() {
	write_rules <<<'services: {web: {match: tcp/80, breaker: {error-count: 3}}}'
	succeeds weir up --unattended
	expect_match "$err" ''
	succeeds weir up --unattended
	expect_match "$err" '*No agent is running*breaker*'
}

test_an_agent_that_does_nothing_is_told_from_none() {
	up <<<'services: {web: {match: tcp/80, breaker: {error-count: 3}}}'
	start_agent
	kill -STOP "${job_ids[agent]}"
	await shows '*agent is stuck*breaker. Restart it.*' weir status
	# More looks than its backlog holds.
	for _ in {1..20}; do prints '*agent is stuck*' weir status; done
	kill_job agent
	prints '*No agent is running*' weir status
}
