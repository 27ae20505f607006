# shellcheck shell=bash disable=SC2154
# Revisions of a fleet's rules, on three hosts.
# shellcheck source=lib/revisions.sh
. "${BASH_SOURCE[0]%/*}/lib/revisions.sh"

test_a_push_reaches_every_host_with_its_files() {
	local n
	start_fleet <<<''
	mkdir lists
	echo '100.64.1.0/24 # the feed' >lists/bad.netset
	printf 'Back soon \xff\0.' >busy.html
	push <<-END
		interfaces: [not-here0]
		deny-files: lists/bad.netset
		$(dns_rules 5)
		  web: {match: tcp/80, refuse: {busy: busy.html}, limits: {none: {rate: 0 connections/s}}}
	END
	expect_match "$out" 'Fleet edge is at revision 1.*'
	rm -r lists
	mv busy.html expected.html
	expect_every_host fleet.revision=1 interfaces.0.name=eth0
	for n in "${HOSTS[@]}"; do
		expect_burst "$n" 5
		send_to "$n" 99 3 --from 100.64.1.7
		expect_host "$n" reasons.deny=3
	done
	succeeds on_client "${CURL[@]}" -o got.html http://198.18.2.2/
	cmp got.html expected.html
	expect_fleet revision=1 hosts.{0,1,2}.{revision=1,health=ok} hosts.2.host=host3
	prints '*revision 1.*HOST*REVISION*HEALTH*host1*1*ok*host2*host3*' fleet status
	expect_logged 3 'revision 1 is applied'
	prints '*-bad.netset*' on 1 weir why 100.64.1.7
	on 1 weir show >shown.yaml
	prints '*list entries: 1.' weir check shown.yaml
	push <<<"$(dns_rules 7)"
	expect_every_host fleet.revision=2
	prints 'This host runs revision 2.' on 1 weir fleet pull
	exits 1 compgen -G '/run/host1/state/pushed-*'
}

host2_answers() {
	[[ $(on_client "${CURL[@]}" "http://198.18.2.2$1") == "$2" ]]
}

test_a_route_travels_with_its_fallback_and_its_switch() {
	start_fleet 1 2 <<<''
	start_nginx nsenter --net=/run/host2/net <<<'server { listen 198.18.2.2:80; return 200 served; }'
	printf 'sold out' >fallback.txt
	push <<-END
		services:
		  shop:
		    match: tcp/80
		    protocol: http
		    routes: {sale: {path: /sale/:id, refuse: {busy: fallback.txt, status: 200}}}
	END
	rm fallback.txt
	expect_host 1 fleet.revision=1
	expect_host 2 fleet.revision=1
	host2_answers /sale/7 served
	succeeds on 1 weir switch shop.sale off
	await host2_answers /sale/7 'sold out'
	host2_answers /other served
}

test_a_host_that_was_away_catches_up() {
	start_fleet <<<"$(dns_rules 1)"
	cut_off 1
	stop agent2
	push <<<"$(dns_rules 2)"
	push <<<"$(dns_rules 3)"
	expect_host 3 fleet.revision=2
	expect_burst 1 1
	rejoin 1
	start_member 2
	expect_every_host fleet.revision=2
	expect_burst 1 3
	expect_burst 2 3
}

test_what_a_host_allows_stays_in_force() {
	start_redis
	echo 100.64.2.0/24 >friends.netset
	join 1 <<<$'allow: [100.64.1.0/24]\nallow-files: friends.netset'
	printf '100.64.1.8\n100.64.2.8\n100.64.4.8\n' >bad.netset
	push <<<$'allow: 100.64.3.1\ndeny: [100.64.1.7, 100.64.0.0/16]\ndeny-files: bad.netset\n'"$(dns_rules 1)"
	expect_host 1 fleet.revision=1
	succeeds on 1 weir set dns.each burst 2
	for source in 1.7 1.8 2.8 3.1 4.8; do
		send_to 1 53 10 --from "100.64.$source"
	done
	expect_host 1 services.dns.passed=40 reasons.deny=10
	# What only a revision allowed goes with it.
	push <<<'deny: 100.64.0.0/16'
	expect_host 1 fleet.revision=2
	prints '*allow: ?100.64.1.0/24?*' on 1 weir show
	expect_match "$out" '!(*100.64.3.1*)'
}

test_a_host_that_cannot_apply_a_revision_keeps_its_rules_and_says_why() {
	start_fleet <<<''
	push <<<"$(dns_rules 2)"
	expect_every_host fleet.revision=1
	stop agent2
	start_member 2 "SSH_CONNECTION=100.64.0.22 40000 198.18.2.2 22"
	push <<<"deny: 100.64.0.22"$'\n'"$(dns_rules 4)"
	expect_fleet hosts.{0,2}.{revision=2,health=ok} hosts.1.revision=1 hosts.1.health=failing \
		'hosts.1.problem=revision 2: *cut off your SSH client, 100.64.0.22*push it again with --force'
	expect_burst 2 2
	expect_logged 2 'revision 2 is refused'
	prints '*runs revision 1*Problem: *SSH*' on 2 weir status
	succeeds fleet restore 2 --force
	expect_fleet hosts.{0,1,2}.{revision=3,health=ok}
}

test_a_push_from_a_member_keeps_its_operator_in() {
	local from_denied=(env 'SSH_CONNECTION=100.64.0.22 40000 198.18.1.2 22')
	start_fleet 1 <<<'allow: 100.64.0.23'
	echo 'deny: 100.64.0.0/24' >lock.yaml
	fails 2 '*cut off your SSH client, 100.64.0.22;*--force' on 1 "${from_denied[@]}" weir fleet push lock.yaml
	succeeds on 1 env 'SSH_CONNECTION=100.64.0.23 40000 198.18.1.2 22' weir fleet push lock.yaml
	expect_host 1 fleet.revision=1
	succeeds on 1 "${from_denied[@]}" weir fleet push lock.yaml --force
}

test_a_revision_locks_out_nobody_who_is_logged_in() {
	start_fleet 1 <<<''
	aim_at 1
	start server "${ON_HOST[@]}" socat -u TCP-LISTEN:2222,bind=198.18.1.2 CREATE:/run/said
	start client "${ON_CLIENT[@]}" socat -u TCP:198.18.1.2:2222,retry=100,interval=0.1 STDOUT
	await test -e /run/said
	mkdir -p /run/systemd/sessions
	printf '%s\n' UID=0 STATE=active REMOTE=1 REMOTE_HOST=198.18.1.1 >/run/systemd/sessions/7
	echo 'services: {closed: {match: tcp/2222, limits: {none: {rate: 0 pps}}}}' >closed.yaml
	fails 1 '*host1 refuses revision 1: *logged in, 198.18.1.1*' fleet push closed.yaml --wait
}

test_invalid_rules_are_not_pushed() {
	start_redis
	echo 'services: {dns: {match: udp/53, limits: {all: {rate: 100/s}}}}' >bad.yaml
	fails 2 'bad.yaml:1:*' fleet push bad.yaml
	echo 'deny-files: bad.netset' >listed.yaml
	fails 2 'listed.yaml:1:13: cannot read*' fleet push listed.yaml
	echo nonsense >bad.netset
	fails 2 '*bad.netset:1:1: *' fleet push listed.yaml
	echo 'services: {a: {match: udp}, b: {match: udp/53}}' >shadowed.yaml
	fails 2 'shadowed.yaml:1:*' fleet push shadowed.yaml
	fails 2 '*no rules here to push*' fleet push
	fails 2 '*shadowed.yaml names no fleet*' weir fleet push shadowed.yaml
	printf 'interfaces: [eth0]\nallow: 100.64.1.1\n' >own.yaml
	fails 2 '*no rules here to push*--force*' fleet push own.yaml
	prints 'Nothing has been pushed to fleet edge.*No host has joined*' fleet status
	kill_job redis
	fails 2 'bad.yaml:1:*' fleet push bad.yaml
	fails 1 'weir: Redis at 198.18.0.1:6379: Connection refused' fleet status
}

test_an_earlier_revision_is_restored_with_its_lists() {
	local burst
	start_fleet <<<''
	echo 100.64.1.7 >bad.netset
	push <<<"deny-files: bad.netset"$'\n'"$(dns_rules 2)"
	rm bad.netset
	push <<<"$(dns_rules 9)"
	expect_every_host fleet.revision=2 list_entries=0
	prints '*revision 3, which replaces revision 2*' on 2 weir fleet restore 1
	expect_every_host fleet.revision=3 list_entries=1
	expect_burst 3 2
	prints '*REVISION*3*@host2*2*1*' fleet history
	for burst in {1..9}; do
		push <<<"$(dns_rules "$burst")"
	done
	fails 2 '*no revision 2;*' fleet restore 2
	succeeds fleet restore 3
}

test_a_push_tells_what_it_changed_and_who_took_it() {
	start_redis
	echo 100.64.1.7 >bad.netset
	push <<<"deny-files: bad.netset"$'\n'"$(dns_rules 2)"
	expect_match "$out" '*No host has joined it*'
	fails 1 '*no host is in touch*' fleet restore 1 --wait
	make_host 1
	host_up 1 <<<'allow: 100.64.1.1'
	expect_match "$out" "*own rules (services: 0) until fleet edge*"
	start_member 1 "SSH_CONNECTION=100.64.0.22 40000 198.18.1.2 22"
	expect_fleet hosts.0.revision=2
	echo "deny: 100.64.0.22" >pushed.yaml
	fails 1 '*host1 refuses revision 3: *SSH*' fleet push pushed.yaml --wait
	echo "allow: 100.64.1.1"$'\n'"$(dns_rules 3)" >pushed.yaml
	prints '*restore 3*deny: 100.64.0.22*dns: added*Every host in touch runs it: 1.' fleet push pushed.yaml --wait
	prints '!(*100.64.1.1*100.64.1.1*)' on 1 weir show
	prints 'deny-files: *bad.netset (11 bytes*burst: 2*' fleet show 1
	echo 'services: {}' >pushed.yaml
	succeeds fleet push pushed.yaml --force --wait
}

test_commands_on_a_member_say_how_far_they_reach() {
	start_fleet 1 <<<''
	push <<<"$(dns_rules 2)"
	expect_host 1 fleet.revision=1
	prints '*on this host only, until the next revision*' on 1 weir set dns.each burst 3
	prints '*every host of fleet edge.' on 1 weir ban 100.64.1.1
	host_up 1 <<<"capacity: 64"$'\n'"$(dns_rules 1)"
	expect_match "$out" '*are ignored: capacity, services.*'
	cut_off 1
	prints '*here only, until*' on 1 weir unban 100.64.1.1
	prints '*here only, until*' on 1 weir switch dns off
	FLEET='' host_up 1 <<<"$(dns_rules 1)"
	expect_match "$out" '*has left fleet edge*'
}

test_of_two_pushes_at_once_one_is_told_that_it_lost() {
	start_redis
	push <<<"$(dns_rules 1)"
	# The first is held up reading its list, after it has seen revision 1.
	mkfifo slow.netset
	printf 'deny-files: slow.netset\ndeny: 100.64.1.1\n' >slow.yaml
	start slow weir fleet push slow.yaml -c operator.yaml 2>slow.err
	exec 3>slow.netset
	push <<<"$(dns_rules 2)"
	rm slow.netset
	touch slow.netset
	exec 3>&-
	exits 1 wait "${job_ids[slow]}"
	expect_match "$(<slow.err)" '*nothing was pushed, because the fleet is at revision 2, not 1*'
	fails 1 '*at revision 2, not 1*' fleet push pushed.yaml --replacing 1
	prints '*revision 3*' fleet push pushed.yaml --replacing 2
}

test_up_set_and_a_reboot_never_go_back_to_older_rules() {
	start_fleet 1 <<<"$(dns_rules 1)"
	push <<<"$(dns_rules 5)"
	expect_host 1 fleet.revision=1
	succeeds on 1 weir set dns.each burst 6
	expect_fleet hosts.0.health=edited
	expect_burst 1 6
	kill_job redis
	host_up 1 <<<"allow: 100.64.1.1"$'\n'"$(dns_rules 1)"
	expect_match "$out" '*It runs revision 1 of fleet edge*'
	expect_burst 1 5
	reboot_host 1
	expect_burst 1 5
	prints '*100.64.1.1*' on 1 weir show
	host_up 1 --dry-run <<<''
	expect_host 1 dry_run=true fleet.revision=1
	# Only leaving the fleet does.
	FLEET='' host_up 1 <<<"$(dns_rules 1)"
	expect_burst 1 1
	expect_host 1 fleet.name=
}

test_a_revision_waits_for_a_trial_and_survives_its_rollback() {
	start_fleet 1 <<<''
	push <<<"$(dns_rules 5)"
	expect_host 1 fleet.revision=1
	FLEET='' host_up 1 --confirm-within 4m <<<"$(dns_rules 1)"
	succeeds on 1 weir rollback
	expect_host 1 fleet.revision=1 fleet.connected=true
	host_up 1 --confirm-within 4m <<<'allow: 100.64.1.1'
	push <<<"$(dns_rules 7)"
	expect_fleet hosts.0.revision=1 'hosts.0.problem=*on trial*'
	succeeds on 1 weir rollback
	expect_fleet hosts.0.revision=2 hosts.0.health=ok
	prints '!(*100.64.1.1*)' on 1 weir show
}

test_an_emptied_redis_gets_the_newest_revision_back() {
	start_fleet <<<''
	push <<<"$(dns_rules 2)"
	expect_every_host fleet.revision=1
	cut_off 1
	push <<<"$(dns_rules 3)"
	expect_fleet hosts.{1,2}.revision=2
	cut_off 2
	cut_off 3
	kill_job redis
	start_redis
	rejoin 1
	expect_fleet revision=1
	rejoin 2
	expect_fleet revision=2
	rejoin 3
	expect_every_host fleet.revision=2
	expect "$(cat agent{2,3}.log | grep -c 'revision 1 is applied') == 2"
	expect_burst 1 3
}

test_a_push_to_an_emptied_redis_is_newer_than_what_the_hosts_run() {
	start_fleet 1 <<<''
	push <<<"$(dns_rules 2)"
	push <<<"$(dns_rules 3)"
	expect_host 1 fleet.revision=2
	cut_off 1
	redis flushall >/dev/null
	push <<<"$(dns_rules 4)"
	expect_match "$out" '*revision 1.*'
	rejoin 1
	expect_fleet revision=3 hosts.0.revision=3 hosts.0.health=ok
	expect_burst 1 4
}

# plant BUNDLE: as the next revision.
plant() {
	local number
	number=$(($(redis hget 'weir:{edge}:state' number) + 1))
	printf %s "$1" | redis -x hset 'weir:{edge}:bundles' "$number" >/dev/null
	redis hset 'weir:{edge}:state' number "$number" \
		stamp $(($(redis hget 'weir:{edge}:state' stamp) + 1)) >/dev/null
}

plant_rules() {
	plant "{\"format\":1,\"fleet\":\"edge\",\"author\":\"x\",\"bytes\":[${#1}]}"$'\n'"$1"
}

test_bad_data_in_redis_is_refused_like_a_bad_file() {
	start_fleet 1 <<<''
	push <<<"$(dns_rules 2)"
	expect_host 1 fleet.revision=1
	plant 'nonsense'
	expect_host 1 'fleet.problem=revision 2 is damaged*'
	plant_rules 'services: {dns: {match: udp/99999}}'
	expect_host 1 'fleet.problem=revision 3: *99999*'
	plant_rules ''
	expect_host 1 'fleet.problem=revision 4 holds no rules*'
	echo 100.64.1.1 >private.netset
	plant_rules "deny-files: $PWD/private.netset"
	expect_host 1 'fleet.problem=revision 5: *a file that did not come with it*'
	plant_rules "services: {web: {match: tcp/80, refuse: {busy: $PWD/private.netset}}}"
	expect_host 1 'fleet.problem=revision 6: *a file that did not come with it*' fleet.revision=1
	expect_burst 1 2
	plant_rules "interfaces: lo"$'\n'"fleet: {redis: 'redis://198.18.0.1:1', name: other}"$'\n'"$(dns_rules 3)"
	expect_host 1 fleet.revision=7 fleet.name=edge interfaces.0.name=eth0 fleet.problem=null
	redis zadd 'weir:{edge}:seen' 99999999999999 odd >/dev/null
	redis hset 'weir:{edge}:reports' odd '{"host":"\u001b[2Jodd","budgets":[1],"revision":"x"}' >/dev/null
	prints '*[?]?2Jodd*' fleet status
}

test_the_demo_tells_its_story() {
	succeeds "${ISOLATE[@]}" "$ROOT/scripts/demo-fleet"
	expect_match "$out" '*revision 1*host3*dns.total*100.100.0.0/24*by hand*fallback share of 33.3%*'
}
