# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# `up --confirm-within`, the ways in which a trial ends, and `rollback`.

test_unconfirmed_rules_are_rolled_back_though_the_terminal_is_gone() {
	echo "$OTHER" >/etc/weir/feed.netset
	up <<<"deny-files: [feed.netset]"$'\n'"$(dns_rules 5)"
	send 53 3
	succeeds weir switch dns off
	rm /etc/weir/feed.netset
	write_rules <<<"deny: [$CLIENT]"
	start terminal setsid bash -c 'weir up --confirm-within 2s; kill -HUP 0'
	exits 129 wait "${job_ids[terminal]}"
	expect_match "$(</run/job-terminal)" '*Run `weir confirm` within 2s*'
	await shows '*feed.netset*burst: 5*' weir show
	expect_status services.dns.switch=off confirm_within_s=
	prints '*refused by deny*' weir why "$OTHER"
	fails 1 '*no rules are waiting*not confirmed in time' weir confirm
	prints '*not confirmed in time' weir events --past
	await has_no_timer
}

test_a_set_that_waits_for_a_pipe_holds_up_no_rollback() {
	up <<<"$(dns_rules 5)"
	up --confirm-within 1h <<<"$(dns_rules 6)"
	mkfifo feed
	start slow weir set deny-files feed
	exec 3>feed
	succeeds timeout 20 weir rollback
	echo "$OTHER" >&3
	exec 3>&-
	wait "${job_ids[slow]}"
	prints '*burst: 5*' weir show
	prints '*refused by deny*' weir why "$OTHER"
}

test_a_set_loses_no_list_that_changed_while_it_read() {
	up <<<"$(dns_rules 5)"
	mkfifo feed
	echo "$OTHER" >friends
	start slow weir set deny-files feed
	exec 3>feed
	succeeds timeout 20 weir set allow-files friends
	exec 3>&-
	wait "${job_ids[slow]}"
	expect_status list_entries=1
	prints '*friends*feed*' weir lists
}

test_an_unattended_set_leaves_the_way_back_and_outlasts_it() {
	up <<<"$(dns_rules 5)"
	succeeds weir set --unattended dns.each rate '7 packets/s'
	fails 1 '*no `up` or `set` to undo*' weir rollback
	succeeds weir set dns.each burst 6
	succeeds weir set --unattended dns.each rate '8 packets/s'
	succeeds weir rollback
	prints '*8 packets/s*burst: 5*' weir show
	up --confirm-within 3s <<<"$(dns_rules 6)"
	succeeds weir set --unattended dns.each rate '9 packets/s'
	await shows '*9 packets/s*burst: 5*' weir show
	# The former rules have no such service.
	up <<<'services: {web: {match: tcp/80}}'
	succeeds weir set --unattended web dry-run true
	succeeds weir rollback
	prints '*9 packets/s*burst: 5*' weir show
}

test_confirmed_rules_stay() {
	up <<<"$(dns_rules 5)"
	up --confirm-within 1h <<<"$(dns_rules 6)"
	prints '*Run `weir confirm` within @(1h|59m)*' weir status
	prints '*Run `weir confirm` within @(1h|59m)*' weir why "$OTHER"
	await shows weir cat "/proc/$(timer_id)/comm"
	prints 'The rules are confirmed*' weir confirm
	await has_no_timer
	prints '*burst: 6*' weir show
}

test_a_first_up_is_rolled_back_to_nothing() {
	up --confirm-within 500ms <<<"$(dns_rules 5)"
	await has_no_timer
	expect_nothing_left server0
}

test_edits_and_further_trials_go_back_to_the_confirmed_rules() {
	up <<<"$(dns_rules 5)"
	send 53 5
	up --confirm-within 1h --mode generic <<<"$(dns_rules 5)"
	succeeds weir set dns dry-run true
	succeeds weir ban "$OTHER"
	up --confirm-within 2h <<<"$(dns_rules 5)"$'\n  web: {match: tcp/80}'
	expect_status 'confirm_within_s>7000'
	prints 'The former rules are back*' weir rollback
	prints '!(*web*|*dry-run*)' weir show
	send 53 1
	expect_counts dns 5 1
	expect_got bans=1 interfaces.0.mode=native
}

test_a_plain_up_ends_the_trial() {
	up <<<"$(dns_rules 5)"
	up --confirm-within 1h <<<"$(dns_rules 6)"
	prints '*these rules stay.' weir up
	await has_no_timer
	prints '*burst: 6*' weir show
}

test_the_agent_rolls_back_if_the_timer_is_killed() {
	up <<<"$(dns_rules 5)"
	up --confirm-within 3s <<<"$(dns_rules 6)"
	kill -KILL "$(timer_id)"
	await shows '*time to confirm these rules is up*weir rollback*' weir status
	start agent weir agent
	await shows '*burst: 5*' weir show
}

test_a_failed_up_starts_no_trial() {
	write_rules <<<"$(dns_rules 5)"
	fails 1 '*no interface*' weir up absent0 --confirm-within 1s
	await has_no_timer
	expect_nothing_left server0
}

test_the_last_change_is_named_and_can_be_undone() {
	up <<<"allow: [$OTHER]"$'\n'"$(dns_rules 5)"
	fails 1 '*no `up` or `set` to undo*' weir rollback
	prints "*allow: removed $OTHER"$'\n'"  allow: added $CROWD" weir set allow "$CROWD"
	succeeds weir ban 100.70.0.1
	succeeds weir rollback
	prints "*$OTHER*" weir show
	fails 1 '*to undo*' weir rollback
	prints '*dns.each burst: 5 -> 7' weir set dns.each burst 7
	prints '*Changes*allow: removed*dns: removed*deny: added*' weir up server0 --deny "$CROWD"
	succeeds weir up server0 --deny "$CROWD"
	succeeds weir rollback
	prints '*burst: 7*' weir show
	expect_status bans=1
}

test_a_list_file_is_a_change_only_if_its_entries_change() {
	echo "$OTHER" >/etc/weir/feed
	up <<<"deny-files: feed"
	: >/etc/weir/feed
	prints '*Changes*list files: entries changed, 1 -> 0' weir up
	prints '*list files: entries changed, 0 -> 1' weir rollback
	expect_status list_entries=1
	echo "$OTHER" >/etc/weir/feed
	succeeds weir set dry-run true
	prints '!(*list files*)' weir set deny-files /etc/weir/feed
	prints '*dry-run: true*' weir rollback
	prints '!(*dry-run*)' weir show
	echo "$CROWD" >/etc/weir/feed
	prints '*list files: entries changed, 1 -> 1' weir set deny-files /etc/weir/feed
}

test_a_rollback_by_hand_is_guarded() {
	export SSH_CONNECTION="$CROWD 50000 $SERVER 22"
	succeeds weir up server0 --deny "$CROWD" --force
	succeeds weir set capacity 5000
	succeeds weir rollback
	succeeds weir up server0 --deny "$OTHER"
	fails 2 '*cut off your SSH client*--force' weir rollback
	prints "*deny: added $CROWD*" weir rollback --force
}

banning_rules() {
	echo "services: {$1: {match: udp/53, limits: {each: {per: source, rate: 1 packet/h, burst: $2,
  ban: {after: 1, for: 1h, unproven: true}}}}}"
}

variants test_a_rollback_lifts_the_trials_bans_and_keeps_the_earlier dns misspelt
test_a_rollback_lifts_the_trials_bans_and_keeps_the_earlier() {
	up <<<"$(banning_rules dns 5)"
	send 53 6 --from "$OTHER"
	expect_status bans=1
	up --confirm-within 1h <<<"$(banning_rules "$1" 1)"
	send 53 2
	await status_has "services.$1.reasons.each>0"
	prints "*$CLIENT*" weir bans
	succeeds weir rollback
	weir_json bans
	expect_got bans.0.{address="$OTHER",seconds_left\>3500} bans.1.address=
}

test_each_interface_gets_its_own_mode_back() {
	ip link add br0 type bridge
	up server0 br0 <<<"$(dns_rules 5)"
	up server0 br0 --mode generic --confirm-within 1h <<<"$(dns_rules 6)"
	succeeds weir rollback
	expect_status interfaces.0.mode=native interfaces.1.mode=generic
}
