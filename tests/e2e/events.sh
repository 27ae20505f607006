# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# The event stream, with and without the agent, and the agent's log.

readonly BANNING_RULES='services:
  dns:
    match: udp/53
    limits: {each: {per: source, rate: 1 packet/h, ban: {after: 1, for: 1h, unproven: true}}}
  game: {match: udp/54, limits: {each: {per: source, rate: 1 packet/h}}}'

start_logging_agent() {
	start agent bash -c 'exec weir agent 2>&1'
	expect_status agent.running=true
}

follow_events() {
	start events weir events "$@"
	await said events '*the rules were loaded*'
}

variants test_bans_and_floods_are_told_once alone with-agent
test_bans_and_floods_are_told_once() {
	up <<<"$BANNING_RULES"
	[[ $1 == alone ]] || start_logging_agent
	follow_events
	start_flood 54 --from "$CROWD"
	await said events "*flood *the flood of game.each has begun: *most from $CROWD*"
	send 53 2 --from "$OTHER"
	await said events "*ban *$OTHER is banned by dns.each, for @(1h|59m)*"
	succeeds weir set dns.each burst 2
	succeeds weir unban "$OTHER"
	stop flood
	await said events "*the ban of $OTHER is lifted*the flood of game.each has ended*"
	expect "$(grep -c 'has begun\|has ended\|is banned\|is lifted' /run/job-events) == 4"
	[[ $1 == alone ]] || await said agent '*has begun*is banned*is lifted*has ended*'
	succeeds weir down
	await said events '*weir is down'
}

# Bans by hand and a limit's are refusals under one name.
test_a_flood_from_a_banned_source_is_told_once_through_reloads() {
	local round
	up <<<"$BANNING_RULES"
	succeeds weir ban 100.102.0.1
	follow_events
	start_flood 53 --from "$OTHER"
	await said events '*the flood of dns.ban has begun*'
	for round in 2 3 4; do
		succeeds weir ban "100.102.0.$round"
		weir_json status
		expect_status "refused>$((got[refused] + 2000))"
	done
	stop flood
	await said events '*the flood of dns.ban has ended*'
	expect "$(grep -c 'the flood of dns.ban' /run/job-events) == 2"
}

holds_no_table() {
	local process=/proc/${job_ids[events]}
	matches "$(readlink "$process"/fd/*; cat "$process/maps")" '!(*bpf-map*)'
}

test_a_follower_lets_go_of_the_tables_when_weir_is_down() {
	up <<<"$BANNING_RULES"
	follow_events
	send 53 2
	await said events '*is banned*'
	exits 1 holds_no_table
	succeeds weir down
	await holds_no_table
}

test_changes_by_hand_are_kept_and_logged() {
	local line
	up <<<"$BANNING_RULES"
	start_logging_agent
	succeeds weir ban 100.64.0.0/24 --for 10m
	succeeds weir set game.each rate '2 packets/h'
	succeeds weir switch game off
	succeeds weir unban 100.64.0.0/24
	succeeds weir up
	local story='*100.64.0.0/24 is banned by hand, for @(10m|9m)*game.each rate is 2 packets/h*'
	story+='game is switched to off*the ban of 100.64.0.0/24 is lifted*replaced by `weir up`*'
	prints "*loaded by$story" weir events --past
	await said agent "$story"
	succeeds weir events --past --json
	expect "$(wc -l <<<"$out") == 6"
	line=$(sed -n 2p <<<"$out")
	read_json "$line"
	expect_got type=ban address=100.64.0.0/24 'seconds>590' 'time=????-??-??T??:??:??.???Z'
}

test_breakers_and_shedding_are_told() {
	arrange out-4
	respond 80
	supervise <<<'system: {rate: 5 connections/s}
services:
  pay: {direction: out, match: tcp/80, breaker: {error-count: 3, min-calls: 3, open: 200ms}}
  web: {match: tcp/81}'
	follow_events --json
	request 80 500 3
	await said events '*"type":"breaker"*"service":"pay","state":"open"*"state":"half-open"*'
	serve 81 --echo
	start visitors "${ON_CLIENT[@]}" traffic visit --tcp --to "$SERVER" --port 81 --rate 100 --count 30000
	await said events '*"type":"shedding"*"state":"begun","signal":"rate"*'
	stop visitors
	await said events '*no longer shedding*'
}

test_a_flood_of_bans_makes_few_lines() {
	up <<<"$BANNING_RULES"
	start_logging_agent
	send 53 4000 --from "$CROWD" --sources 2000
	expect_status 'bans>1900'
	await said agent '*1??? more bans came too fast*'
	expect "$(wc -l </run/job-agent) < 60"
}

test_the_journal_keeps_the_latest() {
	local round
	up <<<"$(dns_rules 1)"
	follow_events
	kill -STOP "${job_ids[events]}"
	for round in {1..27}; do
		succeeds weir ban "100.64.$round."{1..20}
		succeeds weir unban "100.64.$round.0/24"
	done
	kill -CONT "${job_ids[events]}"
	succeeds weir events --past
	expect "$(wc -l <<<"$out") == 1024"
	await said events '*the ban of 100.64.27.20 is lifted*'
}

test_a_lesser_sender_is_not_blamed_for_a_forged_flood() {
	up <<<'services: {dns: {match: udp/53, limits: {none: {rate: 0 packets/s}}}}'
	start_flood 53 --from "$CROWD" --sources 100000 --rate 5000
	start lesser "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port 53 --rate 100 --count 30000
	expect_status 'refused>2000'
	follow_events
	await said events '*has begun*'
	expect_match "$mismatch" '!(*most from*)'
}
