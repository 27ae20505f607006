# shellcheck shell=bash disable=SC2034,SC2154
# The action for fail2ban and the script for CrowdSec's bouncer, under the real programs.
# shellcheck source=lib/deciders.sh
. "$ROOT/tests/e2e/lib/deciders.sh"
# shellcheck source=lib/fleet.sh
. "$ROOT/tests/e2e/lib/fleet.sh"

open_service() {
	up <<<'{allow: [100.99.0.1], interfaces: [server0], services: {dns: {match: udp/53}}}'
}

# is_banned ADDRESS LEAST_SECONDS MOST_SECONDS REASON: -1 seconds is no end.
is_banned() {
	local key left
	weir_json bans
	mismatch=" got $out"
	for key in "${!got[@]}"; do
		[[ $key == *.address && ${got[$key]} == "$1" ]] || continue
		left=${got[${key%address}seconds_left]}
		[[ $left == [0-9]* ]] || left=-1
		((left >= $2 && left <= $3)) && [[ ${got[${key%address}reason]:-null} == "$4" ]]
		return
	done
	return 1
}

# is_not_banned ADDRESS
is_not_banned() {
	succeeds weir bans --json
	[[ $out != *"\"$1\""* ]]
}

# expect_crowd_dropped COUNT, from 100.64.0.1 on.
expect_crowd_dropped() {
	expect_status "bans=$1"
	send 53 $(($1 + 1)) --from 100.64.0.1 --sources $(($1 + 1))
	expect_counts dns 1 "$1"
}

test_fail2ban_drops_a_hundred_offenders_and_restores_their_bans() {
	prepare_fail2ban 'sshd:bantime = 1h'
	open_service
	start_fail2ban
	offend sshd 0 100.64.0.{1..100}
	expect_crowd_dropped 100
	succeeds fail2ban reload
	succeeds fail2ban set sshd unbanip 100.64.0.7
	expect_status bans=99
	offend sshd 1000 2001:db8:8000::1 100.65.0.0/24
	await is_banned 2001:db8:8000::1 2500 3601 "fail2ban [sshd@$(hostname)]"
	await is_banned 100.65.0.0/24 2500 3601 "fail2ban [sshd@$(hostname)]"
	succeeds weir ban 100.66.0.1
	succeeds fail2ban stop
	finish fail2ban
	expect_status bans=1

	# As if fail2ban had been stopped for 50 minutes.
	/usr/bin/python3 - <<-END
		import sqlite3
		with sqlite3.connect("fail2ban.db") as bans:
		    bans.execute("UPDATE bips SET timeofban = $EPOCHSECONDS - 3000")
	END
	start_fail2ban
	expect_status bans=102
	await is_banned 100.64.0.100 500 601 "fail2ban [sshd@$(hostname)]"
	succeeds fail2ban unban --all
	expect_status bans=1
	exits 1 grep ERROR fail2ban.out
}

test_a_jail_lifts_only_its_own_bans() {
	prepare_fail2ban 'sshd:bantime = 1h' 'sshd-long:bantime = -1' \
		'years:bantime = 3y\nbanaction = weir.py\naction = %(action_)s'
	open_service
	succeeds weir ban 100.64.0.2 100.65.0.0/24
	# As the same jail on another host of a fleet would make it.
	succeeds weir ban 100.64.0.9 --reason "fail2ban [sshd@$(hostname)2]"
	start_fail2ban
	offend sshd-long 0 100.64.0.{2,1}
	offend years 0 100.64.0.4
	await is_banned 100.64.0.1 3000000000 3153600000 "fail2ban [sshd-long@$(hostname)]"
	await is_banned 100.64.0.4 94000000 95000000 "fail2ban [years@$(hostname)]"
	offend sshd 0 100.64.0.{1,2} 100.65.0.1 100.99.0.1 100.64.0.3
	await is_banned 100.64.0.3 3500 3601 "fail2ban [sshd@$(hostname)]"
	succeeds fail2ban set sshd unbanip 100.64.0.{1,2} 100.65.0.1
	succeeds fail2ban stop sshd
	await is_not_banned 100.64.0.3
	send 53 3 --from 100.64.0.1 --sources 3
	send 53 1 --from 100.65.0.1
	expect_counts dns 1 3
	succeeds fail2ban stop sshd-long
	await is_not_banned 100.64.0.1
	await is_banned 100.64.0.2 -1 -1 null
	await is_banned 100.64.0.9 -1 -1 "fail2ban [sshd@$(hostname)2]"
	prints '*100.99.0.1 is in allow*' cat fail2ban.out
}

# The second ban is prolonged as soon as it is made, since it gains only five seconds.
test_fail2ban_prolongs_a_ban() {
	prepare_fail2ban 'sshd:bantime = 2\nbantime.increment = true\nbantime.formula = ban.Time + 5 * ban.Count'
	open_service
	start_fail2ban
	offend sshd 0 100.64.0.1
	await shows '*Unban*' cat fail2ban.out
	await is_not_banned 100.64.0.1
	offend sshd 0 100.64.0.1
	await is_banned 100.64.0.1 4 8 "fail2ban [sshd@$(hostname)]"
}

decide() {
	succeeds cscli decisions add "$@"
}

variants test_crowdsec_bans_and_lifts true false
test_crowdsec_bans_and_lifts() {
	# shellcheck disable=SC2016
	local scenario='$(touch hacked) `touch hacked` "x" --force' crowd=100
	# Without feed_via_stdin, each decision starts Python.
	[[ $1 == true ]] || crowd=5
	open_service
	start_crowdsec
	{ echo value,duration && seq -f 100.64.0.%g,1h "$crowd"; } >crowd.csv
	succeeds cscli decisions import -i crowd.csv
	start_bouncer "$1"
	expect_crowd_dropped "$crowd"

	succeeds weir ban 100.66.0.1
	decide --ip 100.67.0.1 --type captcha
	decide --scope country --value XX
	decide --ip 100.99.0.1
	decide --ip 100.66.0.1
	decide --ip 100.65.0.9 --duration 5h --reason inside
	decide --range 100.65.0.0/24 --duration 20000h --reason wide
	decide --ip 2001:db8:8000::1 --duration 90m --reason "$scenario"$'\n100.68.0.1 \e[2J'
	await is_banned 2001:db8:8000::1 5300 5400 "crowdsec [$(hostname)]: $scenario?100.68.0.1 ?[2J"
	await is_banned 100.65.0.0/24 71000000 72000000 "crowdsec [$(hostname)]: wide"
	expect_status bans=$((crowd + 4))
	test ! -e hacked

	succeeds cscli decisions delete --ip 100.66.0.1
	succeeds cscli decisions delete --scenario wide
	succeeds cscli decisions delete --ip 2001:db8:8000::1
	await is_not_banned 2001:db8:8000::1
	await is_not_banned 100.65.0.0/24
	await is_banned 100.65.0.9 17000 18000 "crowdsec [$(hostname)]: inside"
	await is_banned 100.66.0.1 -1 -1 null
}

test_the_bouncers_script_goes_on_past_bad_decisions() {
	local ban='"action": "add", "type": "ban", "scope": "Ip"'
	open_service
	exits 1 "$ROOT/packaging/crowdsec/crowdsec-bouncer" <<-END
		{"action": "add"
		[]
		{$ban, "value": "100.64.0.1 -1", "duration": "1h"}
		{$ban, "value": "100.64.0.2", "duration": "soon"}
		{$ban, "value": "100.64.0.3", "duration": "-1.5s"}
		{$ban, "value": "100.64.0.4", "duration": "1h", "simulated": true}
		{$ban, "value": "100.64.6.7/2", "duration": "1h"}

		{$ban, "value": "100.64.0.5", "duration": "1h2m3.5s", "scenario": "last"}
	END
	expect "$(wc -l <<<"$err") >= 5"
	await is_banned 100.64.0.5 3700 3724 "crowdsec [$(hostname)]: last"
	expect_status bans=1
}

test_a_lift_by_reason_reaches_the_fleet_and_spares_other_bans() {
	start_fleet 1 2 <<<'services: {dns: {match: udp/53}}'
	succeeds on 1 weir ban 100.64.0.1 100.65.0.1 --reason 'mine: all'
	succeeds on 1 weir ban 100.64.0.2 100.65.0.0/24 --reason theirs
	expect_host 2 bans=4
	prints 'Bans lifted: 2.*' on 1 weir unban --reason mine:
	expect_match "$err" '100.65.0.1 overlaps another ban*'
	expect_host 1 bans=2
	expect_host 2 bans=3
}
