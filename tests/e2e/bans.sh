# shellcheck shell=bash disable=SC2154
# Bans, by hand and automatic, and switches. None needs an agent.

bans_have() {
	weir_json bans
	has "$@"
}

# expect_calls ANSWERED REJECTED [OPTION...], to TCP port 80.
expect_calls() {
	call ask 80 --tcp --count $(($1 + $2)) "${@:3}"
	expect_got "answered=$1" "rejected=$2"
}

# ban_after_three VARIANT DURATION
ban_after_three() {
	arrange "$1"
	listen 80 --echo
	guard tcp/80 "per: source, rate: 2 connections/h, ban: {after: 3, for: $2}" 'refuse: reject'
}

variants test_by_hand in-{4,6}-native in-4-tc in-6-generic
test_by_hand() {
	arrange "$1"
	listen 53
	guard udp/53 'rate: 1000 packets/s'
	prints 'Nobody is banned.' weir bans
	prints "$CROWD is banned until*" weir ban "$CROWD"
	succeeds weir up
	send 53 3 --from "$CROWD"
	send 53 2 --from "$OTHER"
	expect_status bans=1 services.app.{passed=2,reasons.ban=3}
	prints "*$CROWD*by hand*until lifted" weir bans
	prints 'Bans lifted: 1.' weir unban "$CROWD"
	prints 'There was no such ban.' weir unban "$CROWD"
	send 53 4 --from "$CROWD"
	expect_served 53 datagrams=6
}

test_a_prefix_and_what_overrides_it() {
	serve 53
	up <<<"allow: [100.64.0.2]
$(dns_rules 10)"
	succeeds weir ban 100.64.0.0/24 --for 1h
	await bans_have bans.0.{address=100.64.0.0/24,'seconds_left>3300'}
	send 53 3 --from 100.64.0.1 --sources 3
	expect_counts dns 1 2
	fails 2 '*is in allow*' weir ban 100.64.0.2
	fails 2 '*' weir ban 100.64.0.300
	succeeds weir down
	succeeds weir up
	prints 'Nobody is banned.' weir bans
}

test_a_ban_by_hand_expires() {
	serve 53
	up <<<"$(dns_rules 6000)"
	succeeds weir ban "$CROWD" --for 1h
	start_flood 53 --from "$CROWD" --rate 20
	expect_status 'services.dns.reasons.ban>0' services.dns.passed=0
	succeeds weir ban "$CROWD" --for 2s
	expect_match "$err" '*keeps the longer ban*'
	succeeds weir unban "$CROWD"
	succeeds weir ban "$CROWD" --for 2s
	weir_json status
	expect_status bans=0 "services.dns.passed>${got[services.dns.passed]}"
}

variants test_automatic in-{4,6}-native in-4-tc in-6-generic
test_automatic() {
	ban_after_three "$1" 1h
	expect_calls 2 2 --from "$CROWD"
	expect_status bans=0
	expect_calls 0 5 --from "$CROWD"
	expect_calls 2 0 --from "$OTHER"
	expect_status bans=1 services.app.reasons.{only=3,ban=4}
	await bans_have "bans.0.address=@($CROWD|${CROWD%1}/64)" bans.0.{cause=app.only,'seconds_left>3300'}
	# Another algorithm starts afresh, so only the ban can refuse.
	succeeds weir set app.only algorithm sliding-window
	succeeds weir set app.only rate '3 connections/h'
	expect_calls 0 1 --from "$CROWD"
	prints 'Bans lifted: 1.' weir unban "$CROWD"
	expect_calls 3 0 --from "$CROWD"
}

ban_is_announced() {
	[[ $(weir events --past) == *'is banned everywhere by shop.each'* ]]
}

variants test_everywhere in-4-native in-6-generic
test_everywhere() {
	arrange "$1"
	listen 8000 --echo
	listen 80 --echo
	listen 22 --echo
	up "${UP_OPTIONS[@]}" <<-END
		services:
		  shop:
		    match: tcp/8000
		    refuse: reject
		    limits:
		      each: {per: source, rate: 2 connections/h, ban: {after: 3, for: 1h, everywhere: true}}
		  web: {match: tcp/80, refuse: reject}
		  ssh: {match: tcp/22}
	END
	start_agent
	call ask 8000 --tcp --count 5 --from "$CROWD"
	expect_calls 0 1 --from "$CROWD"
	call ask 22 --tcp --count 1 --from "$CROWD"
	expect_got answered=1
	prints '*shop.each (everywhere)*' weir bans
	await ban_is_announced
	stop agent
	prints '*is refused by ban*by shop.each, everywhere*' weir why "$CROWD" --port 80
	prints 'Nothing refuses*' weir why "$CROWD" --port 22
	succeeds weir set shop.each rate '3 connections/h'
	succeeds weir down --keep
	succeeds weir up "${UP_OPTIONS[@]}"
	expect_calls 0 1 --from "$CROWD"
	expect_status bans=1 services.web.reasons.ban=1
	prints 'Bans lifted: 1.' weir unban "$CROWD"
	expect_calls 1 0 --from "$CROWD"
}

test_an_automatic_ban_expires() {
	ban_after_three in-4 3s
	expect_calls 2 4
	expect_status bans=0 services.app.reasons.{only=3,ban=1}
	expect_calls 0 1
	expect_status services.app.reasons.{only=4,ban=1}
}

variants test_forged_syns_frame_nobody in-4 in-6
test_forged_syns_frame_nobody() {
	ban_after_three "$1" 1h
	call frames 80 --tcp --interface client0 --mac "$SERVER_MAC" --from "$CROWD" --count 50 --retry
	expect_status services.app.reasons.only=48 bans=0
}

test_an_unproven_ban_holds_for_udp() {
	up <<<'services: {dns: {match: udp/53, limits: {each:
  {per: source, rate: 2 packets/h, ban: {after: 3, for: 1h, unproven: true}}}}}'
	send 53 10
	expect_status bans=1 services.dns.{passed=2,reasons.each=3,reasons.ban=5}
}

variants test_switch in-4-native in-6-generic out-{4,6}
test_switch() {
	arrange "$1"
	listen 80 --echo
	guard tcp/80 'rate: 1000 connections/s'
	start older "${ON_CALLER[@]}" traffic stream --to "$CALLEE" --port 80 --rate 20 --count 6000
	expect_served 80 connections=1
	prints 'app is off*' weir switch app off
	succeeds weir up
	expect_calls 0 2
	expect_status services.app.{switch=off,refused=2,reasons.switch=2}
	served_has 80
	expect_served 80 "stream_bytes>${got[stream_bytes]}"
	succeeds weir switch app on
	expect_calls 1 0
	succeeds weir switch app auto
	expect_calls 1 0
	expect_status services.app.{switch=auto,refused=2}
}

test_wrong_switches() {
	fails 1 '*weir up*' weir switch dns off
	up <<<"$(dns_rules 1)"
	fails 2 "*no service is named 'dnss'*dns*" weir switch dnss off
}

variants test_lock_out_guard 4 6
test_lock_out_guard() {
	use_family "$1"
	up <<<'services: {ssh: {match: tcp/22}, web: {match: tcp/80}}'
	export SSH_CONNECTION="$CROWD 50000 $SERVER 22"
	echo "nameserver $OTHER" >/etc/resolv.conf
	fails 2 "*cut off your SSH client, $CROWD;*--force" weir ban "$CROWD"
	fails 2 "*DNS resolver, $OTHER;*--force" weir ban "$OTHER"
	fails 2 '*cut off your SSH client*' weir switch ssh off
	expect_status bans=0 services.ssh.switch=auto
	succeeds weir switch web off
	succeeds weir switch ssh off --force
	succeeds weir ban "$CROWD" --force
	expect_status bans=1 services.ssh.switch=off
	# The way back needs no force, even while something else still shuts the caller out.
	succeeds weir switch ssh auto
	succeeds weir unban "$CROWD"
}
