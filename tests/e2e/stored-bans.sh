# shellcheck shell=bash disable=SC2154
# Bans and switches as live data: without a reload, from a pipe, and across a reboot.
# shellcheck source=lib/faults.sh
. "$ROOT/tests/e2e/lib/faults.sh"

readonly STATE=/var/lib/weir
readonly TWO_SERVICES='services:
  dns: {match: udp/53, limits: {each: {per: source, rate: 9 packets/h, ban: {after: 2, for: 1h, unproven: true}}}}
  risky: {match: udp/54}'

# The hooks go, and with them every table, while the files stay as they are.
crash() {
	rm -r "$PINS"
	await shows '!(*xdp*)' ip link show server0
}

banned() {
	weir bans --json | json-words | sed -n 's/.*\.address=//p' | xargs
}

# expect_served_from COUNT SOURCE...: of one datagram from each.
expect_served_from() {
	local source passed
	weir_json status
	passed=${got[services.dns.passed]}
	for source in "${@:2}"; do
		send 53 1 --from "$source"
	done
	send 53 1
	expect_status "services.dns.passed=$((passed + $1 + 1))"
}

# hosts COUNT [REST]: a line for each of so many addresses.
hosts() {
	awk -v count="$1" -v rest="${2-}" 'BEGIN {
		for (i = 0; i < count; i++) printf "100.%d.%d.%d %s\n", 70 + i / 65536, i / 256 % 256, i % 256, rest }'
}

test_they_load_no_program() {
	local generation
	up <<<"$TWO_SERVICES"
	generation=$(stat -c %i "$PINS/current")
	succeeds weir ban "$CROWD"
	succeeds weir switch risky off
	succeeds weir ban - < <(hosts 20000)
	succeeds weir unban 100.70.0.0/17
	expect "$(stat -c %i "$PINS/current") == $generation"
	expect_status bans=1 services.risky.switch=off
}

variants test_they_outlast crash keep
test_they_outlast() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.0/24 2001:db8:8000::/48 --reason 'a scraper'
	succeeds weir ban 100.64.2.1 --for 5h
	succeeds weir ban 100.64.2.2 --for 3600
	succeeds weir ban 100.64.2.3
	succeeds weir unban 100.64.2.3 100.64.1.7
	succeeds weir switch risky off
	send 53 12 --from "$OTHER"
	expect_status bans=5
	if [[ $1 == crash ]]; then crash; else succeeds weir down --keep; fi
	WRONG_BY_HOURS=2 LD_PRELOAD=$TOOLS/wrong-clock.so succeeds weir up
	prints '100.64.1.0/24 100.64.2.1 2001:db8:8000::/48' banned
	prints '*/24 *a scraper (except 100.64.1.7)*100.64.2.1 *@(2h 59m|3h)*' weir bans
	expect_served_from 3 100.64.1.{6,7} 100.64.2.{1,2,3}
	send 54 1
	expect_status services.risky.{switch=off,reasons.switch=1} unsaved=false
	succeeds weir down
	succeeds weir up
	expect_status bans=0 services.risky.switch=auto
	prints '' ls "$STATE"
}

test_automatic_bans_outlast_a_clean_stop_and_no_more() {
	up <<<"$TWO_SERVICES"
	send 53 12 --from "$OTHER"
	expect_status bans=1
	succeeds weir down --keep
	succeeds weir up
	prints "*$OTHER*dns.each*@(59m|1h)*" weir bans
	expect_served_from 0 "$OTHER"
	succeeds weir unban "$OTHER"
	crash
	succeeds weir up
	expect_status bans=0
}

test_down_forgets_them_though_weir_is_not_running() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban "$CROWD"
	succeeds weir down --keep
	prints 'weir was not running.' weir down --keep
	test -s "$STATE/bans"
	prints 'weir was not running.' weir down
	expect_match "$err" 'Bans forgotten: 1.*'
	succeeds weir up
	expect_status bans=0
}

test_a_switch_goes_with_its_service() {
	up <<<"$TWO_SERVICES"
	succeeds weir switch risky off
	up <<<"${TWO_SERVICES/risky/other}"
	expect_status services.other.switch=auto
	succeeds weir rollback
	crash
	up <<<"$TWO_SERVICES"
	expect_status services.risky.switch=off
	up <<<"${TWO_SERVICES/risky/other}"
	crash
	up <<<"$TWO_SERVICES"
	expect_status services.risky.switch=auto
}

# A copy of the disk has only what has been written through to it.
test_they_outlast_a_power_cut() {
	truncate -s 8M disk
	mkfs.ext4 -q disk
	mount -o loop,commit=600 disk "$STATE" || skip "this needs a loop device"
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.1 100.64.1.2
	succeeds weir switch risky off
	succeeds weir ban 100.64.1.3
	succeeds weir unban 100.64.1.1
	cp disk after-the-cut
	crash
	mount -o loop after-the-cut "$STATE"
	succeeds weir up
	prints '100.64.1.2 100.64.1.3' banned
	expect_status services.risky.switch=off
}

variants test_a_damaged_store_is_set_aside line torn garbage empty folder later
test_a_damaged_store_is_set_aside() {
	local left=
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.1
	succeeds weir ban 100.64.1.2
	succeeds weir switch risky off
	crash
	case $1 in
	line) sed -i 's|100.64.1.1|100.64.1.0|' "$STATE/bans" && left=100.64.1.2 ;;
	torn) truncate -s -3 "$STATE/bans" && left=100.64.1.1 ;;
	garbage) head -c 100000 /dev/zero >"$STATE/bans" ;;
	empty) : >"$STATE/bans" ;;
	folder) rm "$STATE/bans" && mkdir "$STATE/bans" ;;
	later) sed -i '1s/weir 1/weir 2/' "$STATE/bans" ;;
	esac
	succeeds weir up
	expect_match "$err" "*$STATE/bans *set aside as $STATE/bans.damaged*"
	prints "$left" banned
	prints '*set aside*' weir status
	prints '*set aside*' weir events --past
	expect_status services.risky.switch=off
	succeeds weir ban 100.64.1.3
	crash
	succeeds weir up
	expect_match "$err" 'Stored bans restored: [12].'
	prints "${left:+$left }100.64.1.3" banned
	test -e "$STATE/bans.damaged"
}

test_a_full_disk_stops_no_ban_and_is_caught_up_with() {
	mount -o remount,size=64k "$STATE"
	up <<<"$TWO_SERVICES"
	exits 1 cp /dev/zero "$STATE/filler"
	fails 1 '*in force, but will not outlast a reboot*No space*' weir ban "$CROWD"
	fails 1 '*would come back at a reboot*No space*' weir unban 100.64.9.9
	fails 1 '*in force, but will not outlast a reboot*No space*' weir switch risky off
	succeeds weir up
	expect_served_from 0 "$CROWD"
	expect_status unsaved=true services.risky.switch=off
	prints '*could not be stored*' weir status
	rm "$STATE/filler"
	succeeds weir up
	expect_status unsaved=false
	crash
	succeeds weir up
	expect_status bans=1 services.risky.switch=off
}

test_the_file_stays_in_proportion_to_the_bans() {
	local round
	up <<<"$TWO_SERVICES"
	succeeds weir ban "$CROWD" --reason 'the first'
	hosts 1000 >offenders
	for round in {1..15}; do
		succeeds weir ban - --reason "round $round" <offenders
		succeeds weir unban - <offenders
	done
	expect "$(wc -l <"$STATE/bans") < 14000"
	crash
	succeeds weir up
	prints "*$CROWD*the first" weir bans
	expect_status bans=1
}

variants test_a_command_that_is_killed_at_any_call ban unban switch
test_a_command_that_is_killed_at_any_call() {
	local step words
	need_saboteur
	up <<<"$TWO_SERVICES"
	case $1 in
	ban) words=(ban 100.64.1.2) ;;
	unban) words=(unban 100.64.0.0/16) ;;
	switch) words=(switch risky off) ;;
	esac
	succeeds weir ban 100.64.1.1 "$OTHER"
	unharmed "${words[@]}"
	for ((step = calls; step > calls - 45; step--)); do
		succeeds weir ban 100.64.1.1
		succeeds weir unban 100.64.1.2
		succeeds weir switch risky auto
		saboteur kill "$step" /run/one-sabotage weir "${words[@]}" &>/dev/null || true
		succeeds weir ban 100.64.9.9
		# The file has caught up with what is in force.
		prints "$(banned)" stored_bans
	done
	expect_served_from 0 "$OTHER"
}

stored_bans() {
	awk '$2 == "ban" { ends[$9] = $7 } END { for (a in ends) if (ends[a] != 0) print a }' "$STATE/bans" |
		sort -V | xargs
}

test_a_stream_applies_each_line_as_it_comes() {
	up <<<"allow: 100.64.9.9
$TWO_SERVICES"
	mkfifo lines
	weir ban - --for 2h <lines >said 2>complaints &
	exec 3>lines
	printf '\xef\xbb\xbf100.64.1.1\r\n# a comment\n\n' >&3
	expect_status bans=1
	# It holds no lock while it waits, and follows the rules.
	succeeds weir set allow '[100.64.9.8]'
	printf '%s\n' '  100.64.1.2	600  sshd: 5 failures' '100.64.1.3 -1' $'100.64.1.4 \e[2Jscan' \
		100.64.9.8 nobody '100.64.1.5 10x' '100.64.1.6 100.64.1.7' 100.64.6.7/2 \
		"$(head -c 300000 /dev/zero | tr '\0' x)" >&3
	printf '100.64.9.9 1d ; no newline' >&3
	exec 3>&-
	exits 2 wait $!
	prints 'Bans made: 5.' cat said
	prints '*:7: *is in allow*' cat complaints
	prints '*:8: *nobody*:9: *not a duration*:10: *two addresses*:12: *over 4096*left out: 6*' cat complaints
	prints '*1.1 *@(1h 59m|2h)*1.2 *@(9m|10m)*sshd: 5 failures*1.3 *until lifted*1.4 *[?][[]2Jscan*9.9 *@(23h|1d)*' \
		weir bans
	prints 'Bans lifted: 2.' weir unban - <<<$'100.64.1.1\n100.64.1.2 600 sshd'
}

test_reasons_are_shown_and_searched() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.0/24 --for 600 --reason "Zürich's $(printf 'é%.0s' {1..200})"
	succeeds weir ban "$OTHER" --for -1
	prints "*by hand (Zürich's éé*é); *" weir why 100.64.1.9
	prints "*100.64.1.0/24 is banned by hand, for 10m 0s: Zürich's é*" weir events --past
	prints "!(*$OTHER*)" weir bans "ZüRICH"
	expect_match "$out" '*100.64.1.0/24*'
	prints '*100.64.1.0/24*' weir bans 100.64.1.9
	prints 'No ban matches.' weir bans 100.64.2.0/24
}

test_an_address_is_lifted_out_of_a_prefix() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.0.0/16
	prints 'Bans lifted: 1.' weir unban 100.64.1.1
	expect_match "$err" '100.64.1.1 is lifted out of the ban of 100.64.0.0/16*'
	expect_served_from 1 100.64.1.{1,2}
	prints '*lifted out of the ban of 100.64.0.0/16*' weir why 100.64.1.1
	prints 'There was no such ban.' weir unban 100.64.1.1
	succeeds weir ban 100.64.0.0/16
	expect_served_from 1 100.64.1.{1,2}
	succeeds weir unban 100.64.0.0/16
	succeeds weir ban 100.64.0.0/16
	expect_served_from 0 100.64.1.1
}

test_what_would_harm_honest_clients_needs_force() {
	echo 100.64.5.0/24 >/etc/weir/feed
	up <<<"proxies: [100.64.8.0/24]
deny: [100.64.4.4]
deny-files: [feed]
$TWO_SERVICES"
	fails 2 '*behind the proxy 100.64.8.0/24*--force' weir ban 100.64.8.1
	fails 2 '*behind the proxy*' weir ban "$CROWD" 100.64.8.0/22
	fails 2 '*100.64.6.7/2 stands for all of 64.0.0.0/2*--force' weir ban 100.64.6.7/2
	expect_status bans=0
	succeeds weir ban 100.64.8.1 100.64.6.7/24 --force
	succeeds weir unban 100.64.5.1 100.64.4.4
	expect_match "$err" '100.64.5.1 is still dropped*a feed*100.64.4.4 is still dropped*since ?deny? lists*'
}

test_rules_that_expose_the_operator_to_a_ban_are_declined() {
	export SSH_CONNECTION="$CROWD 50000 $SERVER 22"
	up <<<"allow: $CROWD"
	succeeds weir ban 100.64.0.0/16
	write_rules <<<'services: {}'
	fails 2 '*with the bans*cut off your SSH client*' weir up
	succeeds weir up --force
	# Neither a later change nor a boot is held up by it.
	succeeds weir up
	crash
	succeeds weir up --unattended
}

bans_are_locked() {
	! flock --nonblock "$PINS/current" true
}

test_a_switch_waits_for_no_ban() {
	up <<<"$TWO_SERVICES"
	# As a ban that is being stored holds them.
	start holder flock --shared "$PINS" flock "$PINS/current" sleep 60
	await bans_are_locked
	succeeds timeout 30 weir switch risky off
}

test_two_weirs_keep_their_own() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban "$CROWD"
	join_hosts 1
	WEIR_PIN_DIR=/sys/fs/bpf/second succeeds weir up server1
	WEIR_PIN_DIR=/sys/fs/bpf/second prints 'Nobody is banned.' weir bans
	WEIR_PIN_DIR=/sys/fs/bpf/second succeeds weir down
	crash
	succeeds weir up
	prints "$CROWD" banned
}

variants test_a_boot_with_the_clock_behind_shortens_no_ban crash keep
test_a_boot_with_the_clock_behind_shortens_no_ban() {
	local behind=(env WRONG_BY_HOURS=-9000 "LD_PRELOAD=$TOOLS/wrong-clock.so")
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.1 --for 5h
	crash
	succeeds "${behind[@]}" weir up
	if [[ $1 == crash ]]; then
		crash
	else
		succeeds "${behind[@]}" weir ban 100.64.1.2 --for 5h
		succeeds weir down --keep
	fi
	succeeds weir up
	prints '*100.64.1.1 *@(4h 59m|5h)*' weir bans
	[[ $1 == crash ]] || expect_match "$out" '*100.64.1.2 *@(4h 59m|5h)*'
}

variants test_a_boot_with_the_clock_ahead_loses_no_ban agent reboot
test_a_boot_with_the_clock_ahead_loses_no_ban() {
	local ahead=(env WRONG_BY_HOURS=3)
	export LD_PRELOAD=$TOOLS/wrong-clock.so SYNCHRONISED_IF=/run/synchronised
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.0/24 100.64.2.{1..3} --for 2h --reason 'a scraper'
	succeeds weir ban 100.64.3.{1..3} --for 5h --reason jail
	succeeds weir unban 100.64.1.7 100.64.2.1
	send 53 12 --from "$OTHER"
	expect_status bans=7
	succeeds weir down --keep
	succeeds "${ahead[@]}" weir unban 100.64.3.2
	succeeds "${ahead[@]}" weir up
	succeeds "${ahead[@]}" weir unban 100.64.2.2
	succeeds "${ahead[@]}" weir unban 100.64.3.3 --reason jail
	prints 100.64.3.1 banned
	if [[ $1 == agent ]]; then
		start_agent
		touch $SYNCHRONISED_IF
	else
		crash
		succeeds "${ahead[@]}" weir up
		crash
		touch $SYNCHRONISED_IF
		succeeds weir up
	fi
	await shows bans ls $STATE
	expect_status bans=4
	prints "*$OTHER*dns.each*@(59m|1h)*" weir bans
	prints '*/24 *a scraper (except 100.64.1.7)*@(1h 59m|2h)*' weir bans
	prints '*100.64.3.1 *@(4h 59m|5h)*' weir bans
	expect_served_from 5 100.64.1.{6,7} 100.64.2.{1..3} 100.64.3.{1..3} "$OTHER"
}

test_bans_that_a_right_clock_has_ended_stay_ended() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.1 --for 2h
	crash
	export LD_PRELOAD=$TOOLS/wrong-clock.so SYNCHRONISED_IF=/run/synchronised WRONG_BY_HOURS=3
	succeeds weir up
	touch $SYNCHRONISED_IF
	succeeds weir reattach
	expect_status bans=0
	prints '' ls $STATE
}

variants test_an_operator_is_not_cut_off_by_a_stored ban switch
test_an_operator_is_not_cut_off_by_a_stored() {
	up <<<'services: {ssh: {match: tcp/22}}'
	if [[ $1 == ban ]]; then
		succeeds weir ban 100.64.0.0/16
		succeeds weir unban 100.64.1.2
		succeeds weir down --keep
		SSH_CONNECTION="100.64.1.2 50000 $SERVER 22" succeeds weir up
	else
		succeeds weir switch ssh off
	fi
	succeeds weir down --keep
	export SSH_CONNECTION="100.64.1.1 50000 $SERVER 22"
	fails 2 '*stored bans and switches*cut off your SSH client*' weir up
	succeeds weir down
	succeeds weir up
}

# A search of the whole table for each line would take minutes.
test_many_prefixes_are_lifted_from_a_pipe() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban - < <(hosts 200000)
	hosts 199998 | awk 'NR % 2 { print $1 "/31" }' >forgiven
	prints 'Bans lifted: 199998.' timeout 100 weir unban - <forgiven
	prints '100.73.13.62 100.73.13.63' banned
}

test_stored_bans_are_listed_and_lifted_while_weir_is_down() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.0/24 --for 5h --reason scraper
	succeeds weir ban 100.64.2.{1,2} --reason jail
	send 53 12 --from "$OTHER"
	expect_status bans=4
	succeeds weir down --keep
	prints "*100.64.1.0/24*scraper*100.64.2.1*jail*$OTHER*dns.each*" weir bans
	prints 'Bans lifted: 1.*not running*' weir unban --reason jail - <<<100.64.2.1
	prints 'Bans lifted: 2.*' weir unban 100.64.1.7 "$OTHER"
	prints '100.64.1.0/24 100.64.2.2' banned
	expect_nothing_left server0
	succeeds weir up
	expect_match "$err" '*Stored bans restored: 2.*'
	prints '*@(4h 59m|5h)*scraper (except 100.64.1.7)*' weir bans
	expect_served_from 3 100.64.1.{6,7} 100.64.2.{1,2} "$OTHER"
}

test_a_lift_is_not_lost_to_an_up_at_the_same_time() {
	local host
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.{1..4}
	for host in {1..4}; do
		succeeds weir down --keep
		weir up &>/dev/null &
		succeeds weir unban "100.64.1.$host"
		wait $!
		expect_status "bans=$((4 - host))"
	done
}

test_the_resolver_is_not_cut_off_by_a_stored_ban() {
	up <<<"$TWO_SERVICES"
	succeeds weir ban 100.64.1.0/24
	succeeds weir down --keep
	echo 'nameserver 100.64.1.53' >/etc/resolv.conf
	fails 2 '*stored bans*DNS resolver, 100.64.1.53;*' weir up
	succeeds weir up --unattended
	succeeds weir down --keep
	succeeds weir unban 100.64.1.53
	succeeds weir up
}

test_a_duration_of_several_words_is_wrong_and_cr_ends_a_line() {
	up <<<"$TWO_SERVICES"
	printf '%s\r' '100.64.1.1 1h first' '100.64.1.2 10 minutes' $'\n100.64.1.3 1h 30m' \
		'100.64.1.4 1h 5 failures' >lines
	exits 2 weir ban - <lines
	expect_match "$err" "*:2: *goes on after '10'*:3: *goes on after '1h'*left out: 2*"
	prints '100.64.1.1 100.64.1.4' banned
}

# A search of the whole table for each line would take minutes.
test_many_prefixes_are_renewed_from_a_pipe() {
	up <<<"$TWO_SERVICES"
	hosts 200000 | awk 'NR % 2 { print $1 "/31" }' >networks
	succeeds weir ban - --for 1h <networks
	succeeds weir unban 100.70.0.1
	prints 'Bans made: 100000.' timeout 100 weir ban - --for 2h <networks
	prints '*@(1h 59m|2h)*except 100.70.0.1*' weir bans 100.70.0.0/31
}
