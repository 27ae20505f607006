# shellcheck shell=bash disable=SC2154
# Bans and switches across three hosts.
# shellcheck source=lib/fleet.sh
. "${BASH_SOURCE[0]%/*}/lib/fleet.sh"

readonly BANNING_RULES='services:
  dns:
    match: udp/53
    limits:
      each: {per: source, rate: 1 packet/h, burst: 1, ban: {after: 2, for: 10m, unproven: true}}'

test_a_ban_by_hand_and_its_lifting_reach_every_host() {
	start_fleet <<<'services: {dns: {match: udp/53}}'
	succeeds on 1 weir ban 100.64.1.0/24 100.64.2.2
	succeeds on 2 weir ban 2001:db8:8000::/48 --for 10m
	expect_bans '100.64.1.0/24 100.64.2.2 2001:db8:8000::/48'
	send_to 3 53 4 --from 100.64.1.9
	expect_host 3 services.dns.reasons.ban=4
	prints '*2001:db8:8000::/48*by hand*@(9m|10m)*' on 3 weir bans
	succeeds on 3 weir unban 100.64.0.0/16
	expect_bans '2001:db8:8000::/48'
	send_to 1 53 4 --from 100.64.1.9
	expect_host 1 services.dns.passed=4
	succeeds on 2 weir ban 100.64.2.2
	expect_bans '100.64.2.2 2001:db8:8000::/48'
	expect_logged 3 '100.64.2.2 is banned by hand'
}

test_a_switch_reaches_every_host_and_waits_for_its_service() {
	start_fleet 1 2 <<<'services: {dns: {match: udp/53}}'
	succeeds on 1 weir switch dns off
	expect_host 2 services.dns.switch=off
	send_to 2 53 4
	expect_host 2 services.dns.reasons.switch=4
	join 3 <<<''
	expect_logged 3 'dns is switched to off'
	push <<<'services: {dns: {match: udp/53}}'
	expect_every_host fleet.revision=1 services.dns.switch=off
	succeeds on 3 weir switch dns on
	expect_every_host services.dns.switch=on
	succeeds on 2 weir switch dns auto
	expect_every_host services.dns.switch=auto
}

test_a_ban_that_a_limit_imposes_and_its_lifting_reach_every_host() {
	start_fleet <<<"$BANNING_RULES"
	send_to 1 53 5 --from 100.64.1.1
	expect_bans 100.64.1.1
	send_to 2 53 4 --from 100.64.1.1
	expect_host 2 services.dns.passed=0 services.dns.reasons.ban=4
	prints '*100.64.1.1*dns.each*@(9m|10m)*' on 3 weir bans
	succeeds on 3 weir unban 100.64.1.1
	expect_bans ''
	send_to 3 53 5 --from 100.64.1.1
	expect_bans 100.64.1.1
}

ban_count_is_over() {
	(($(bans_on "$1" | wc -w) > $2))
}

test_a_flood_of_imposed_bans_needs_no_reload() {
	local generation
	start_fleet <<<"$BANNING_RULES"
	generation=$(stat -c %i /sys/fs/bpf/host2/current)
	send_to 1 53 25000 --from "$CROWD" --sources 5000
	await ban_count_is_over 2 4900
	await ban_count_is_over 3 4900
	expect "$(stat -c %i /sys/fs/bpf/host2/current) == $generation"
	succeeds on 2 weir unban 0.0.0.0/0
	expect_bans ''
	await orders_number 1
}

orders_number() {
	(($(redis hlen 'weir:{edge}:orders') == $1))
}

test_a_dry_runs_bans_stay_on_their_host() {
	start_fleet <<<"$BANNING_RULES"
	succeeds on 1 weir set dry-run true
	send_to 1 53 5 --from 100.64.1.1
	expect_bans 100.64.1.1 1
	succeeds on 1 weir ban 100.64.2.2
	expect_bans 100.64.2.2 2 3
}

test_what_is_done_on_either_side_of_a_partition_is_merged() {
	start_fleet <<<"$BANNING_RULES"
	succeeds on 2 weir ban 100.64.1.1 100.64.1.2
	expect_bans '100.64.1.1 100.64.1.2'
	cut_off 1
	succeeds on 1 weir unban 100.64.1.1
	succeeds on 1 weir ban 100.64.1.3 100.64.1.5
	succeeds on 1 weir switch dns on
	send_to 1 53 5 --from 100.64.1.6
	succeeds on 2 weir unban 100.64.1.2 100.64.1.5
	succeeds on 2 weir ban 100.64.1.4
	succeeds on 2 weir switch dns auto
	expect_bans '100.64.1.1 100.64.1.4' 2 3
	rejoin 1
	expect_bans '100.64.1.3 100.64.1.4 100.64.1.6'
	expect_every_host services.dns.switch=auto
}

test_an_emptied_redis_loses_no_ban_and_brings_none_back() {
	start_fleet <<<"$BANNING_RULES"
	succeeds on 1 weir ban 100.64.1.1 100.64.1.2
	send_to 1 53 10 --from 100.64.1.3 --sources 2
	expect_bans '100.64.1.1 100.64.1.2 100.64.1.3 100.64.1.4'
	cut_off 1
	succeeds on 2 weir unban 100.64.1.2 100.64.1.4
	expect_bans '100.64.1.1 100.64.1.3' 2 3
	# The lifts outlive even the agents that heard them. The host that missed them is back first.
	stop agent2
	stop agent3
	kill_job redis
	start_redis
	rejoin 1
	await orders_number 4
	start_member 2
	expect_bans '100.64.1.1 100.64.1.3' 1 2
	# One that starts from nothing learns it all.
	succeeds on 3 weir down
	join 3 <<<"$BANNING_RULES"
	expect_bans '100.64.1.1 100.64.1.3'
}

test_a_redis_that_goes_back_to_a_snapshot_is_brought_up_to_date() {
	start_fleet 1 2 <<<''
	push <<<"$(dns_rules 1)"
	succeeds on 1 weir ban 100.64.1.1
	expect_bans 100.64.1.1 2
	redis save >/dev/null
	push <<<"$(dns_rules 2)"
	succeeds on 1 weir unban 100.64.1.1
	succeeds on 1 weir ban 100.64.1.2
	expect_bans 100.64.1.2 2
	expect_host 2 fleet.revision=2
	kill_job redis
	start_redis
	join 3 <<<''
	expect_every_host fleet.revision=2
	expect_bans 100.64.1.2
}

test_what_was_done_without_an_agent_or_before_joining_is_passed_on() {
	start_fleet 1 2 <<<'services: {}'
	make_host 3
	FLEET='' host_up 3 <<<'services: {}'
	succeeds on 3 weir ban 100.64.1.1
	host_up 3 <<<''
	succeeds on 3 weir ban 100.64.1.2
	start_member 3
	expect_bans '100.64.1.1 100.64.1.2'
	succeeds on 1 weir down
	host_up 1 <<<''
	expect_bans '100.64.1.1 100.64.1.2'
}

test_the_hosts_clocks_may_disagree() {
	local n hours=(0 -30 0 30)
	start_redis
	for n in "${HOSTS[@]}"; do
		make_host "$n"
		host_up "$n" <<<"$(budget_rules 'rate: 900 packets/s, burst: 90')"
		start_member "$n" "LD_PRELOAD=$TOOLS/wrong-clock.so" "WRONG_BY_HOURS=${hours[n]}"
	done
	succeeds on 3 weir ban 100.64.1.1 100.64.1.2 --for 10m
	expect_bans '100.64.1.1 100.64.1.2'
	prints '*100.64.1.1*@(9m|10m)*' on 1 weir bans
	succeeds on 1 weir unban 100.64.1.1
	expect_bans 100.64.1.2
	offer 1 2000
	offer 3 2000
	expect_total 900 1 3
	succeeds on 1 weir events --past --json
	expect_match "$out" "*@($(date -ud '30 hours ago' +%F)|$(date -ud '31 hours ago' +%F))T*"
}

# plant_op KEY TERMS
plant_op() {
	redis eval "local state, orders, log, ends = unpack(KEYS)
		redis.call('HINCRBY', state, 'count', redis.call('HSET', orders, ARGV[1], ARGV[2]))
		redis.call('ZADD', log, redis.call('HINCRBY', state, 'sequence', 1), ARGV[1])
		redis.call('ZADD', ends, '+inf', ARGV[1])" 4 'weir:{edge}:'{state,orders,log,ends} "$@" >/dev/null
}

test_an_op_dated_far_ahead_is_ignored_and_can_be_replaced() {
	start_fleet 1 2 <<<''
	plant_op 'ban 100.64.1.2' '49999999999999 99999999999999 0'
	expect_logged 1 'dated over a day ahead'
	succeeds on 1 weir ban 100.64.1.1
	expect_bans 100.64.1.1 1 2
	succeeds on 1 weir ban 100.64.1.2
	expect_bans '100.64.1.1 100.64.1.2' 1 2
}

variants test_a_new_host_learns_it_all_after_redis_has_lost bundles history state orders log ends \
	orders-log-ends
test_a_new_host_learns_it_all_after_redis_has_lost() {
	local lost
	IFS=- read -ra lost <<<"$1"
	start_fleet 1 <<<''
	push <<<"$(dns_rules 2)"
	expect_host 1 fleet.revision=1
	succeeds on 1 weir ban 100.64.1.1
	await orders_number 1
	redis del "${lost[@]/#/weir:{edge\}:}" >deleted
	expect "$(<deleted) == ${#lost[@]}"
	join 2 <<<''
	expect_host 2 fleet.revision=1
	expect_bans 100.64.1.1 2
	prints '*"revisions"*"revision"*' fleet history --json
	expect "$(redis zcard 'weir:{edge}:ends') == 1"
}

test_a_ban_that_a_replica_missed_is_given_back_though_its_place_is_taken() {
	start_fleet 1 2 <<<''
	succeeds on 1 weir ban 100.64.1.1
	expect_bans 100.64.1.1 2
	redis save >/dev/null
	cut_off 2
	succeeds on 1 weir ban 100.64.1.2
	await orders_number 2
	cut_off 1
	kill_job redis
	start_redis
	rejoin 2
	succeeds on 2 weir ban 100.64.1.3
	await orders_number 2
	rejoin 1
	expect_bans '100.64.1.1 100.64.1.2 100.64.1.3' 1 2
}

test_a_host_reads_no_bundle_through_lua() {
	start_fleet 1 <<<''
	start monitor "${REDIS_CLI[@]}" monitor
	await grep -q EVALSHA /run/job-monitor
	push <<<"$(dns_rules 2)"
	expect_host 1 fleet.revision=1
	await grep -q '"HGET" "weir:{edge}:bundles"' /run/job-monitor
	exits 1 grep 'lua. "HGET" "weir:{edge}:bundles"' /run/job-monitor
}

test_bad_ops_are_ignored_and_no_ban_cuts_redis_off() {
	local forever='00000000000001 99999999999999 0'
	start_fleet 1 <<<'services: {}'
	cut_off 1
	plant_op 'ban nobody' "$forever"
	plant_op 'ban 100.64.1.1' $'\xff'
	plant_op 'ban 198.18.0.0/24' "$forever"
	plant_op 'ban 100.64.1.2' "$forever"
	rejoin 1
	expect_bans '100.64.1.2 198.18.0.0/24' 1
	expect_logged 1 'in Redis is no ban or switch'
	succeeds on 1 weir ban 100.64.1.1
	join 2 <<<''
	expect_bans '100.64.1.1 100.64.1.2 198.18.0.0/24' 2
}

test_a_reason_and_a_lift_out_of_a_prefix_reach_every_host_with_no_reload() {
	local generation
	start_fleet 1 2 <<<'services: {dns: {match: udp/53}}'
	generation=$(stat -c %i /sys/fs/bpf/host2/current)
	succeeds on 1 weir ban 100.64.1.0/24 --reason '100% née'
	succeeds on 1 weir unban 100.64.1.7
	succeeds on 1 weir switch dns on
	await shows '*100.64.1.0/24*100% née (except 100.64.1.7)' on 2 weir bans
	send_to 2 53 3 --from 100.64.1.6 --sources 3
	expect_host 2 services.dns.{passed=1,reasons.ban=2,switch=on}
	expect "$(stat -c %i /sys/fs/bpf/host2/current) == $generation"
	join 3 <<<''
	await shows '*100% née (except 100.64.1.7)' on 3 weir bans
	expect "$(grep -c 'is banned by hand' agent1.log) == 1"
}

test_a_host_that_reboots_has_the_bans_at_once_and_brings_no_lifted_one_back() {
	start_fleet 1 2 <<<'services: {dns: {match: udp/53}}'
	succeeds on 1 weir ban 100.64.1.1 100.64.1.2
	succeeds on 1 weir switch dns off
	expect_bans '100.64.1.1 100.64.1.2' 2
	expect_host 2 services.dns.switch=off
	stop agent2
	succeeds on 2 weir ban 100.64.1.3
	succeeds on 2 weir down --keep
	succeeds on 1 weir unban 100.64.1.1
	succeeds on 1 weir switch dns auto
	succeeds on 2 weir up -c host2.yaml
	has_bans 2 '100.64.1.1 100.64.1.2 100.64.1.3'
	host_has 2 services.dns.switch=off
	start_member 2
	expect_bans '100.64.1.2 100.64.1.3' 1 2
	expect_host 2 services.dns.switch=auto
}

test_a_host_with_a_full_disk_undoes_no_switch() {
	start_redis
	make_host 2
	mkdir /run/host2/state
	mount -t tmpfs -o size=64k full /run/host2/state
	join 1 2 <<<'services: {dns: {match: udp/53}}'
	expect_host 2 fleet.connected=true
	exits 1 cp /dev/zero /run/host2/state/filler
	succeeds on 1 weir switch dns off
	expect_host 2 services.dns.switch=off unsaved=true
	succeeds on 1 weir switch dns on
	expect_host 2 services.dns.switch=on
	expect_host 1 services.dns.switch=on
	# Its own still reaches the others, though that is the position which its file implies.
	fails 1 '*will not outlast a reboot*' on 2 weir switch dns auto
	expect_host 1 services.dns.switch=auto
}

test_a_host_regains_the_bans_though_its_agent_missed_a_down() {
	start_fleet 1 2 <<<'services: {dns: {match: udp/53}}'
	succeeds on 1 weir ban 100.64.1.1
	succeeds on 1 weir switch dns off
	expect_bans 100.64.1.1 2
	expect_host 2 services.dns.switch=off
	kill -STOP "${job_ids[agent2]}"
	succeeds on 2 weir down
	succeeds on 2 weir up -c host2.yaml
	kill -CONT "${job_ids[agent2]}"
	expect_bans 100.64.1.1 2
	expect_host 2 services.dns.switch=off
}

test_a_short_ban_erases_no_longer_one_that_its_host_had_yet_to_hear() {
	start_fleet 1 2 <<<''
	stop agent2
	succeeds on 1 weir ban 100.64.1.1 --reason first
	await shows '*100.64.1.1*' redis hkeys 'weir:{edge}:orders'
	succeeds on 2 weir ban 100.64.1.1 --for 1m
	start_member 2
	await shows '*until lifted*first*' on 2 weir bans
	succeeds on 2 weir ban 100.64.1.2
	expect_bans '100.64.1.1 100.64.1.2' 1 2
	prints '*until lifted*first*' on 1 weir bans 100.64.1.1
}

test_a_renewed_ban_keeps_its_exceptions_on_every_host() {
	start_fleet 1 2 <<<''
	succeeds on 1 weir ban 100.64.1.0/24 --for 1h
	succeeds on 1 weir unban 100.64.1.7
	await shows '*except 100.64.1.7*' on 2 weir bans
	succeeds on 2 weir ban 100.64.1.0/24 --reason renewed
	await shows '*until lifted*renewed (except 100.64.1.7)*' on 1 weir bans
	prints '*renewed (except 100.64.1.7)*' on 2 weir bans
}

test_a_host_lifts_its_resolver_out_of_a_ban_that_it_hears() {
	start_fleet 1 2 <<<''
	stop agent2
	succeeds on 1 weir ban 100.64.1.0/24
	echo 'nameserver 100.64.1.53' >/etc/resolv.conf
	start_member 2
	await shows '*except 100.64.1.53*' on 2 weir bans
	expect_logged 2 "100.64.1.53 is this host's DNS resolver"
	await shows '*except 100.64.1.53*' on 1 weir bans
}
