# shellcheck shell=bash disable=SC2154
# One budget for three hosts, and what becomes of it when Redis or a host fails.
# shellcheck source=lib/fleet.sh
. "${BASH_SOURCE[0]%/*}/lib/fleet.sh"
# shellcheck source=lib/floods.sh
. "${BASH_SOURCE[0]%/*}/lib/floods.sh"

keys_of() {
	case $1 in
	plain) echo 'rate: 1000 packets/s' ;;
	bytes) echo 'rate: 60 kB/s, burst: 30 kB' ;;
	warm-up) echo 'rate: 1000 packets/s, warm-up: 2s' ;;
	queue) echo 'rate: 1000 packets/s, queue: 200ms' ;;
	both) echo 'rate: 1000 packets/s, warm-up: 2s, queue: 200ms' ;;
	esac
}

generation_of() {
	stat -c %i "/sys/fs/bpf/host$1/current"
}

admits_1000_by_demand() {
	admits 1000 1 2 3 && ((rate_of[1] > 550 && rate_of[2] > 300))
}

variants test_the_budget_follows_the_load_without_a_reload plain bytes warm-up queue both
test_the_budget_follows_the_load_without_a_reload() {
	local generation
	start_fleet <<<"$(budget_rules "$(keys_of "$1")")"
	generation=$(generation_of 3)
	offer 1 1600
	offer 2 400
	await admits_1000_by_demand
	stop load1
	stop load2
	offer 3 2000
	expect_total 1000 3
	expect "$(generation_of 3) == $generation"
	expect_fleet 'hosts.2.budgets.dns.all.offered>1500' 'hosts.2.budgets.dns.all.share=0.9*' \
		'hosts.2.passed_per_second>800' 'hosts.2.refused_per_second>800' hosts.0.budgets.dns.all.offered=0
	prints '*host3*dns.all*9?.?%*' fleet status
	prints '*Fleet edge: *dns.all: a leased share of 9?.?%*for the fleet*' on 3 weir status
}

test_load_within_the_budget_is_not_refused() {
	start_fleet <<<"$(budget_rules 'rate: 1000 packets/s')"
	offer 1 720
	offer 2 180
	expect_total 900 1 2
	expect_fleet 'hosts.0.passed_per_second>600' hosts.0.refused_per_second=0 hosts.1.refused_per_second=0
}

test_no_host_lives_on_its_burst_once_another_has_spent_its_own() {
	start_fleet <<<"$(budget_rules 'rate: 1000 packets/s, burst: 100k')"
	offer 2 600
	offer 1 2400
	expect_total 3000 1 2
	send_to 1 53 100000
	expect_total 1000 1 2
}

test_the_burst_is_divided_too() {
	local n passed=0
	start_fleet <<<"$(budget_rules 'rate: 1 packet/s, burst: 600')"
	expect_every_host 'fleet.budgets.dns.all.share=0.33*'
	# Stopped, so that no share moves between one host's burst and the next's.
	for n in "${HOSTS[@]}"; do
		kill -STOP "${job_ids[agent$n]}"
	done
	for n in "${HOSTS[@]}"; do
		send_to "$n" 53 1000
		expect_host "$n" 'services.dns.refused>700'
		passed=$((passed + ${got[services.dns.passed]}))
	done
	expect "passed >= 590 && passed <= 610"
}

admitted_by_all() {
	echo $(($(admitted_by 1) + $(admitted_by 2) + $(admitted_by 3)))
}

test_load_that_moves_from_host_to_host_gets_one_burst_in_all() {
	local n began_us admitted
	start_fleet <<<"$(budget_rules 'rate: 200 packets/s, burst: 2000')"
	expect_every_host 'fleet.budgets.dns.all.share=0.33*'
	began_us=$(now_us)
	for n in "${HOSTS[@]}" "${HOSTS[@]}"; do
		send_to "$n" 53 2200 --from "$CROWD" --sources 100000 --rate 1000
		admitted=$(admitted_by_all)
		# The first host alone has had the whole burst.
		expect "$admitted >= 1900"
		expect "$admitted * 100 <= (2000 + 200 * ($(now_us) - $began_us) / 1000000) * 105"
		expect_every_host 'fleet.budgets.dns.all.share=0.33*'
	done
}

test_warmth_that_one_host_earns_serves_another_at_once() {
	start_fleet 1 2 <<<"$(budget_rules 'rate: 1000 packets/s, burst: 100, warm-up: 20s')"
	offer 1 2000
	await admits_more_than 900 1
	offer 2 2000
	stop load1
	await admits_more_than 700 2
	# To earn that rate itself, it would have to admit nearly 8,000.
	expect "$(admitted_by 2) < 5000"
}

test_a_cold_fleet_starts_at_a_third_and_a_cold_host_takes_on_a_warm_fleets_rate() {
	start_fleet <<<"$(budget_rules 'rate: 1000 packets/s, burst: 100, warm-up: 1h')"
	offer 1 1600
	offer 2 400
	expect_total 333 1 2
	stop load2
	# As if the fleet had been busy for an hour.
	redis eval "local pools = cjson.decode(redis.call('HGET', KEYS[1], ''))
		pools['dns.all'][9] = redis.call('TIME')[1] * 1000 + 3600000
		redis.call('HSET', KEYS[1], '', cjson.encode(pools))" 1 'weir:{edge}:claims' >/dev/null
	expect_total 1000 1
	stop load1
	redis del 'weir:{edge}:claims' >/dev/null
	offer 1 2000
	offer 3 2000
	await admits_more_than 400 3
	stop load1
	expect_total 1000 3
}

admits_more_than() {
	measure 1 "$2"
	((total > $1))
}

known_are_counted() {
	redis hget 'weir:{edge}:claims' '' | grep -qE '"dns.all":\[[0-9]+,[0-9]{6},'
}

test_a_flood_on_one_host_does_not_starve_the_known_clients_of_another() {
	start_fleet <<<"$(budget_rules 'rate: 1000 packets/s')"
	# More than an equal share, from regulars that become known while all is calm.
	offer 2 600 --from "$OTHER" --sources 20
	await known_are_counted
	offer 1 20000
	expect_fleet 'hosts.0.budgets.dns.all.offered>5000'
	expect_total 1000 1 2
	expect_total 600 2
}

test_known_clients_that_want_it_all_leave_another_host_a_floor() {
	start_fleet 1 2 <<<"$(budget_rules 'rate: 1000 packets/s')"
	offer 2 600 --from "$OTHER" --sources 20
	await known_are_counted
	stop load2
	offer 2 2000 --from "$OTHER" --sources 20
	expect_total 1000 2
	expect_fleet 'hosts.1.budgets.dns.all.known>1500'
	offer 1 2000
	expect_total 132 1
}

# call_host NAME HOST FIRST_SOURCE SOURCES CALLS RATE: over TCP, until `finish NAME`.
call_host() {
	SERVER=198.18.$2.2 visit "$1" 80 "${@:3}" --tcp
}

regulars_are_all_answered() {
	call_host regulars 2 "$OTHER" 10 210 70
	finish regulars
	has answered=210
}

test_a_connection_budget_goes_first_to_those_who_have_connected_before() {
	start_fleet 1 2 <<<'services:
  web: {match: tcp/80, limits: {all: {scope: fleet, rate: 100 connections/s}}}'
	aim_at 2
	start server "${ON_HOST[@]}" traffic serve --port 80 --echo --seconds 280 --report /run/port-80
	await test -e /run/port-80
	await regulars_are_all_answered
	call_host strangers 1 "$CROWD" 100000 50000 300
	expect_host 1 'fleet.budgets.web.all.offered>200'
	# They want more than an equal share.
	await regulars_are_all_answered
	call_host regulars 2 "$OTHER" 10 10000 70
	await connections_admitted_are 100
}

connections_admitted_are() {
	local admitted
	fleet_has 'hosts.0.budgets.web.all.admitted>10' 'hosts.1.budgets.web.all.admitted>60' || return
	admitted=$((${got[hosts.0.budgets.web.all.admitted]} + ${got[hosts.1.budgets.web.all.admitted]}))
	mismatch=" they admit $admitted"
	((admitted * 100 >= $1 * 95 && admitted * 100 <= $1 * 105))
}

received_by() {
	read_words "$(<"/run/port-$1")"
	echo "${got[datagrams]}"
}

test_two_agents_queue_one_budget_and_split_it_evenly_without_redis() {
	local n COUNTED_BY=received_by MEASURED_SECONDS=3
	start_fleet 1 2 <<<"$(budget_rules 'rate: 100 packets/s, queue: 500ms')"
	for n in 1 2; do
		aim_at "$n"
		start "server$n" "${ON_HOST[@]}" traffic serve --port 53 --seconds 280 --report "/run/port-$n"
		await test -e "/run/port-$n"
	done
	offer 1 400
	offer 2 100
	expect_total 100 1 2
	kill_job redis
	for n in 1 2; do
		expect_host "$n" fleet.connected=false fleet.budgets.dns.all.leased=false \
			fleet.budgets.dns.all.share=0.5 'events.held>0'
	done
	expect_total 100 1 2
	expect "rate_of[1] >= 47 && rate_of[1] <= 53"
}

offer_everywhere() {
	local n
	for n in "${HOSTS[@]}"; do
		offer "$n" "$1"
	done
}

variants test_each_host_keeps_an_equal_share_while_redis_is down frozen paused
test_each_host_keeps_an_equal_share_while_redis_is() {
	start_fleet <<<"$(budget_rules 'rate: 900 packets/s, burst: 90')"
	offer 1 2000
	expect_total 900 1
	case $1 in
	down) kill_job redis ;;
	frozen) kill -STOP "${job_ids[redis]}" ;;
	paused) redis client pause 280000 write >/dev/null ;;
	esac
	expect_every_host fleet.connected=false agent.running=true fleet.budgets.dns.all.rate=300
	expect_logged 1 "out of touch with the fleet"
	prints '*out of touch*Problem: Redis at 198.18.0.1:6379: *a fallback share of 33.3%*' on 1 weir status
	offer 2 2000
	offer 3 2000
	expect_total 900 1 2 3
	stop load2
	stop load3
	case $1 in
	down) start_redis ;;
	frozen) kill -CONT "${job_ids[redis]}" ;;
	paused) redis client unpause >/dev/null ;;
	esac
	expect_total 900 1
}

# Whether host 1 has a lease, in looks that span several exchanges.
leases_seen() {
	for _ in {1..15}; do
		host_has 1
		echo "${got[fleet.budgets.dns.all.leased]}"
		sleep 0.2
	done | sort -u | xargs
}

leases_are() {
	mismatch=" leased was $(leases_seen)"
	[[ $mismatch == " leased was $1" ]]
}

test_a_slow_redis_gives_a_steady_lease_or_a_steady_fallback() {
	start_redis
	start_delaying_proxy
	join 1 2 <<<"$(budget_rules 'rate: 900 packets/s, burst: 90')"
	expect_host 1 fleet.hosts=2
	offer 1 2000
	echo 0.6 >/run/delay
	await leases_are true
	expect_total 900 1
	echo 0.95 >/run/delay
	expect_host 1 'fleet.problem=*too slowly*' fleet.connected=true
	expect_logged 1 'too slowly'
	expect_match "$(leases_seen)" false
	expect_total 450 1
	echo 0 >/run/delay
	expect_total 900 1
}

variants test_the_count_of_hosts_outlives_a_reboot_without_redis_in_a_fleet_of 1 3
test_the_count_of_hosts_outlives_a_reboot_without_redis_in_a_fleet_of() {
	local rules
	rules=$(budget_rules 'rate: 900 packets/s')
	start_fleet "${HOSTS[@]:0:$1}" <<<"$rules"
	kill_job redis
	kill_job agent1
	succeeds on 1 weir down
	join 1 <<<"$rules"
	expect_host 1 agent.running=true "fleet.budgets.dns.all.rate=$((900 / $1))"
	kill_job agent1
	succeeds on 1 weir down
	FLEET=${FLEET/edge/other} join 1 <<<"$rules"
	expect_host 1 agent.running=true fleet.budgets.dns.all.rate=90
}

test_a_host_that_is_renamed_or_leaves_is_forgotten_at_once() {
	start_fleet <<<"$(budget_rules 'rate: 900 packets/s')"
	stop agent2
	on 2 hostname host1
	start_member 2
	expect_fleet hosts.{0,1}.host=host1 hosts.2.host=host3 hosts.3.host=
	prints '*host1 (????????)*host1 (????????)*host3  *' fleet status
	FLEET='' host_up 2 <<<'services: {}'
	join 4 <<<''
	expect_fleet hosts.2.host=host4
	FLEET=${FLEET/edge/other} host_up 4 <<<''
	succeeds on 3 weir down
	expect_fleet hosts.0.host=host1 hosts.1.host=
	expect_host 1 fleet.hosts=1
	kill_job redis
	expect_host 1 fleet.budgets.dns.all.{leased=false,rate=900}
}

test_hosts_that_are_cut_off_one_by_one_keep_a_third_each() {
	start_fleet <<<"$(budget_rules 'rate: 900 packets/s, burst: 90')"
	offer_everywhere 2000
	cut_off 1
	expect_host 2 fleet.hosts=2
	expect_total 1200 1 2 3
	expect_fleet hosts.0.health=silent hosts.1.health=ok
	cut_off 2
	expect_host 3 fleet.hosts=1
	cut_off 3
	expect_total 900 1 2 3
	rejoin 1
	rejoin 2
	rejoin 3
	expect_every_host fleet.hosts=3 fleet.budgets.dns.all.leased=true
	expect_total 900 1 2 3
}

test_a_dead_hosts_share_returns_and_a_host_without_its_agent_keeps_an_equal_one() {
	start_fleet <<<"$(budget_rules 'rate: 900 packets/s, burst: 90')"
	offer 1 2000
	expect_total 900 1
	kill_job agent1
	expect_total 300 1
	stop load1
	offer 2 2000
	expect_total 900 2
	expect_fleet hosts.0.health=silent
	prints '*host1*silent*last heard*' fleet status
	# A new agent recalls the size of the fleet.
	kill_job redis
	start_member 1
	expect_host 1 fleet.budgets.dns.all.rate=300
}

test_a_host_that_has_never_heard_from_redis_takes_a_tenth_or_what_hosts_says() {
	make_host 1
	host_up 1 <<<"$(budget_rules 'rate: 1000 packets/s, burst: 200')"
	expect_match "$err" '*inactive: fleet*'
	offer 1 1000
	expect_total 100 1
	FLEET=${FLEET/\}/, hosts: 4\}}
	host_up 1 <<<"$(budget_rules 'rate: 1000 packets/s, burst: 200')"
	expect_total 250 1
	start_member 1
	expect_host 1 'fleet.problem=*refused*' fleet.budgets.dns.all.rate=250
	expect_total 250 1
}

test_spoilt_sums_in_redis_start_again() {
	local junk
	start_fleet <<<"$(budget_rules 'rate: 900 packets/s, burst: 90')"
	offer_everywhere 2000
	for junk in nonsense '{"dns.all":[-5,0,0,0,0,-9000000,1,0,0,0,0,0]}' \
		'{"dns.all":[0,0,0,0,0,0,0,0,0,0,0,0]}' '{}'; do
		redis hset 'weir:{edge}:claims' '' "$junk" >/dev/null
		expect_total 900 1 2 3
	done
	redis hset 'weir:{edge}:claims' '' '{"dns.all":[0,0,0,9000000,9000000,9000000,30,0,0,0,0,0]}' >/dev/null
	expect_total 900 1 2 3
	redis set 'weir:{edge}:state' 'not a hash' >/dev/null
	expect_every_host 'fleet.problem=*WRONGTYPE*'
	expect_total 900 1 2 3
}
