# shellcheck shell=bash disable=SC2154
# What a host keeps, brings and spares as it joins a fleet, reboots, moves and takes revisions.
# shellcheck source=lib/revisions.sh
. "${BASH_SOURCE[0]%/*}/lib/revisions.sh"

readonly STRANGLING_RULES="deny: $REDIS_ADDRESS
services: {calls: {direction: out, match: tcp, limits: {few: {rate: 1 packet/h, burst: 1}}}}"

test_a_forced_revision_outlives_a_reboot() {
	echo 'nameserver 100.64.0.53' >/etc/resolv.conf
	start_fleet 1 <<<''
	echo 'deny: 100.64.0.53' >pushed.yaml
	succeeds fleet push pushed.yaml --force --wait
	reboot_host 1
	expect_host 1 fleet.revision=1 list_entries=1
}

test_a_host_that_cannot_boot_into_its_revision_runs_its_own_rules() {
	start_fleet 1 <<<"$(dns_rules 3)"
	push <<<'deny: 100.64.0.53'
	expect_host 1 fleet.revision=1
	echo 'nameserver 100.64.0.53' >/etc/resolv.conf
	fails 2 '*DNS resolver*' on 1 weir up -c host1.yaml
	expect_host 1 fleet.revision=1
	reboot_host 1
	expect_host 1 fleet.revision=0
	expect_burst 1 3
	prints '*last revision cannot be used*DNS resolver*' on 1 weir events --past
	succeeds on 1 weir down
	succeeds on 1 weir up -c host1.yaml --confirm-within 1s
	await test ! -e /sys/fs/bpf/host1/current
}

test_what_a_joiner_brings_yields_to_the_fleet() {
	local rules='services: {dns: {match: udp/53}}'
	start_fleet 1 2 <<<"$rules"
	succeeds on 1 weir ban 100.64.1.1
	succeeds on 1 weir switch dns off
	expect_host 2 services.dns.switch=off
	expect_bans 100.64.1.1 2
	FLEET='' host_up 2 <<<"$rules"
	succeeds on 1 weir unban 100.64.1.1
	succeeds on 1 weir switch dns auto
	succeeds on 1 weir ban 100.64.1.2
	succeeds on 2 weir ban 100.64.1.2 --for 10m
	succeeds on 2 weir ban 100.64.1.3
	host_up 2 <<<"$rules"
	expect_bans '100.64.1.2 100.64.1.3' 1 2
	expect_host 1 services.dns.switch=auto
	expect_host 2 services.dns.switch=auto
	prints '!(*@(9m|10m)*)' on 1 weir bans
	prints '!(*@(9m|10m)*)' on 2 weir bans
}

test_a_local_dry_run_outlasts_every_revision() {
	start_redis
	push <<<"$(dns_rules 2)"
	make_host 1
	host_up 1 --dry-run <<<''
	start_member 1
	join 2 <<<'dry-run: true'
	join 3 <<<'dry-run: false'
	expect_every_host fleet.revision=1
	expect_host 1 dry_run=true
	push <<<"dry-run: true"$'\n'"$(dns_rules 2)"
	expect_every_host fleet.revision=2 dry_run=true
	push <<<"dry-run: false"$'\n'"$(dns_rules 2)"
	expect_host 1 fleet.revision=3 dry_run=true
	expect_host 2 fleet.revision=3 dry_run=true
	expect_host 3 fleet.revision=3 dry_run=false
	reboot_host 2
	expect_host 2 fleet.revision=3 dry_run=true
	host_up 1 <<<''
	expect_burst 1 2
}

start_other_redis() {
	start other "${ON_CLIENT[@]}" redis-server --bind "$REDIS_ADDRESS" --port 6380 \
		--protected-mode no --save '' --logfile /run/other.log
	await client_listens 6380
}

test_a_host_that_moves_to_an_empty_redis_takes_its_revision_along() {
	start_fleet 1 <<<''
	push <<<"$(dns_rules 4)"
	push <<<"$(dns_rules 5)"
	expect_host 1 fleet.revision=2
	FLEET=${FLEET/6379/6380}
	host_up 1 <<<''
	expect_match "$out" '*last revision from another Redis*'
	prints '*runs a revision from another Redis*' on 1 weir status
	expect_burst 1 5
	start_other_redis
	expect_fleet revision=2 hosts.0.health=ok
	join 2 <<<''
	expect_host 2 fleet.revision=2
	expect_burst 2 5
}

test_a_host_that_moves_to_another_redis_leaves_its_revision_behind() {
	local n production=$FLEET
	start_fleet 1 <<<''
	push <<<"$(dns_rules 5)"
	start_other_redis
	FLEET=${production/6379/6380}
	join 2 3 <<<''
	push <<<"$(dns_rules 9)"
	succeeds on 2 weir unban 100.64.1.1
	expect_every_host fleet.revision=1
	FLEET=$production
	succeeds on 1 weir ban 100.64.1.2
	succeeds on 2 weir unban 100.64.1.2
	succeeds on 2 weir ban 100.64.1.3
	expect_bans 100.64.1.3 3
	succeeds on 3 weir down
	for n in 2 3; do
		host_up "$n" <<<''
		expect_host "$n" fleet.revision=1 fleet.connected=true
		expect_burst "$n" 5
	done
	expect_bans '100.64.1.2 100.64.1.3'
	expect_fleet revision=1
	expect_burst 1 5
}

test_no_rule_ban_or_switch_cuts_a_host_off_from_redis() {
	start_fleet 1 <<<''
	push <<<"$STRANGLING_RULES"
	expect_host 1 fleet.revision=1
	succeeds on 1 weir switch calls off
	prints '*by deny. *calls.fleet *passes*' on 1 weir why "$REDIS_ADDRESS" --port 6379
	prints '*by deny, calls.switch*' on 1 weir why "$REDIS_ADDRESS" --port 6380
	succeeds on 1 weir ban 198.18.0.0/24
	push <<<'limits: {few: {rate: 1 packet/h, burst: 1}}'
	expect_host 1 fleet.revision=2
	push <<<"$STRANGLING_RULES"
	expect_host 1 fleet.revision=3
	reboot_host 1
	start_member 1
	expect_host 1 fleet.connected=true
}

test_nothing_else_from_the_address_of_redis_is_spared() {
	make_host 1
	host_up 1 <<<"deny: $REDIS_ADDRESS"
	send_to 1 53 3 --from "$REDIS_ADDRESS" --from-port 6379
	expect_host 1 reasons.deny=3
	exits 28 on_client "${CURL[@]}" --max-time 1 --interface "$REDIS_ADDRESS" --local-port 6379 http://198.18.1.2/
	host_has 1 'reasons.deny=?*'
	expect "${got[reasons.deny]} > 3"
}

test_redis_is_spared_wherever_its_name_moves() {
	echo "$REDIS_ADDRESS redis.test" >/etc/hosts
	FLEET='fleet: {redis: "redis://redis.test", name: edge}'
	start_fleet 1 <<<''
	push <<<"${STRANGLING_RULES/$REDIS_ADDRESS/198.18.0.0/24}"
	expect_host 1 fleet.revision=1
	on_client ip address add 198.18.0.9/32 dev lo
	echo "198.18.0.9 redis.test" >/etc/hosts
	kill_job redis
	expect_host 1 fleet.connected=false
	start_redis --bind 198.18.0.9
	expect_host 1 fleet.connected=true fleet.fleet_revision=1
}

# The first revision after the `set` keeps the programs, and the second loads new ones.
test_a_rollback_never_goes_back_past_a_revision() {
	start_fleet 1 <<<''
	push <<<"$(dns_rules 2)"
	expect_host 1 fleet.revision=1
	succeeds on 1 weir set dns.each burst 3
	push <<<"$(dns_rules 9)"
	expect_host 1 fleet.revision=2
	fails 1 '*weir fleet restore*' on 1 weir rollback
	succeeds on 1 weir set dns.each burst 3
	push <<<"deny: 100.64.1.1"$'\n'"$(dns_rules 9)"
	expect_host 1 fleet.revision=3
	kill_job redis
	fails 1 '*weir fleet restore*' on 1 weir rollback
	succeeds on 1 weir set dns.each burst 4
	succeeds on 1 weir rollback
	expect_burst 1 9
}

test_the_local_allow_still_wins_when_lists_are_read_again() {
	start_redis
	touch friends.netset more.netset
	join 1 <<<$'allow: [100.64.1.0/24]\nallow-files: friends.netset'
	printf '100.64.1.8\n100.64.4.8\n' >bad.netset
	push <<<$'deny: 100.64.2.8\ndeny-files: bad.netset\n'"$(dns_rules 20)"
	expect_host 1 fleet.revision=1
	echo 100.64.2.0/24 >friends.netset
	succeeds on 1 weir set allow-files '[friends.netset, more.netset]'
	for source in 1.8 2.8 4.8; do
		send_to 1 53 10 --from "100.64.$source"
	done
	expect_host 1 services.dns.passed=20 reasons.deny=10
	rm friends.netset
	succeeds on 1 weir set allow-files more.netset
}

bytes_sent_by_redis() {
	redis info stats | tr -d '\r' | sed -n 's/^total_net_output_bytes://p'
}

test_a_refused_revision_is_downloaded_once() {
	local before
	echo 'nameserver 100.64.0.53' >/etc/resolv.conf
	start_redis
	make_host 1
	host_up 1 <<<''
	printf '100.64.0.53 #%01000000d\n' 0 >bad.netset
	push <<<'deny-files: bad.netset'
	fails 2 '*revision 1: *DNS resolver*' on 1 weir fleet pull
	before=$(bytes_sent_by_redis)
	fails 2 '*revision 1: *DNS resolver*' on 1 weir fleet pull
	: >/etc/resolv.conf
	prints 'This host runs revision 1.' on 1 weir fleet pull
	prints 'This host runs revision 1.' on 1 weir fleet pull
	expect "$(bytes_sent_by_redis) - $before < 100000"
	prints '!(*refused*)' ls /run/host1/state
}

test_a_revision_keeps_the_last_good_entries_of_the_hosts_allow_file() {
	start_redis
	echo 100.64.2.0/24 >friends.netset
	join 1 <<<'allow-files: friends.netset'
	: >friends.netset
	echo '{"prefixes": ["100.64.0.0/16"]}' | gzip >abroad.json.gz
	push <<<'services: {abroad: {match: udp/53, from-files: abroad.json.gz, limits: {none: {rate: 0 pps}}}}'
	expect_host 1 fleet.revision=1
	stop agent1
	echo '<html>' >friends.netset
	fails 1 '*declined 1 of 2*' on 1 weir lists reload
	succeeds on 1 weir down
	prints '*It runs revision 1*' on 1 weir up --unattended -c host1.yaml
	send_to 1 53 1 --from 100.64.2.8
	send_to 1 53 2 --from 100.64.3.8
	expect_host 1 services.abroad.{passed=1,refused=2}
}
