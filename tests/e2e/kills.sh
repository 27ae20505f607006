# shellcheck shell=bash disable=SC2154
# Commands that are killed, that are refused memory, or that run at once.
# shellcheck source=lib/faults.sh
. "$ROOT/tests/e2e/lib/faults.sh"

# After clearing the hook, and pinning the relay and its slot, a first `up` pins its link.
readonly FIRST_ATTACH_STEP=4

variants test_at_random preferred clsact
test_at_random() {
	kill_at_random "$1" 0 1
}

# kill_at_each_step FROM WORD...: the command runs on the rules in that file, or on none.
kill_at_each_step() {
	local step
	for ((step = 1; ; step++)); do
		if [[ $1 == none ]]; then
			unharmed down
		elif [[ $(weir show 2>&1) != "${shown-}" || $step == 1 ]]; then
			unharmed up -c "$1"
			shown=$(weir show)
		fi
		harmed kill-in-switch "$step" "${@:2}"
		[[ $harm ]] || break
		unharmed reattach
		expect_whole
	done
	expect "$step > 3"
}

variants test_at_each_step_of_a_reload preferred clsact
test_at_each_step_of_a_reload() {
	prepare_faults "$1"
	unharmed up -c narrow.yaml
	start_refused_floods
	kill_at_each_step narrow.yaml up -c wide.yaml
	kill_at_each_step wide.yaml up -c narrow.yaml
	expect_none_escaped
	expect_none_lost
	expect_nothing_leaked
}

test_at_each_step_of_a_change_of_mode() {
	prepare_faults preferred
	unharmed up -c narrow.yaml
	local step
	for step in 1 2; do
		harmed kill-in-switch "$step" up -c narrow.yaml --mode tc
		unharmed reattach
		expect_whole
		unharmed up -c narrow.yaml --mode tc
		harmed kill-in-switch $((FIRST_ATTACH_STEP + step - 1)) up -c narrow.yaml --mode native
		unharmed reattach
		expect_whole
		unharmed up -c narrow.yaml --mode native
	done
	expect_none_lost
	expect_nothing_leaked
}

variants test_at_each_step_of_up_and_down preferred clsact
test_at_each_step_of_up_and_down() {
	prepare_faults "$1"
	sed -i 's/, server1//' wide.yaml
	kill_at_each_step none up -c narrow.yaml
	kill_at_each_step wide.yaml down
	expect_none_lost
	expect_nothing_leaked
}

test_new_numbers_that_were_committed_come_into_force() {
	prepare_faults preferred
	unharmed up -c narrow.yaml
	harmed kill-in-switch 1 set dns.each burst 7
	expect "$code == $KILLED"
	prints 'What an interrupted command left is cleared up.' weir reattach
	send 53 9
	expect_counts dns 7 2
}

# kill_after_the_switch [OPTION...]: the one hook is left on rules that deny the client.
kill_after_the_switch() {
	write_rules <<<"deny: [$CLIENT]"
	harmed kill-in-switch 1 up "$@"
	expect "$code == $KILLED"
}

is_answered() {
	on_client ping -c 1 -W 1 "$SERVER" >/dev/null
}

test_status_tells_of_a_killed_command_and_the_agent_undoes_it() {
	prepare_faults preferred
	up <<<"$(dns_rules 5)"
	kill_after_the_switch
	exits 1 is_answered
	prints '*was interrupted*weir reattach*' weir status
	expect_status interrupted=true
	start_agent
	await is_answered
	expect_status interrupted=false
	prints '*a command was interrupted*' weir events --past
	kill_after_the_switch
	await is_answered
}

test_why_and_bans_tell_of_a_killed_command_and_unban_undoes_it() {
	prepare_faults preferred
	up <<<"$(dns_rules 5)"
	kill_after_the_switch
	exits 1 is_answered
	prints '*was interrupted*' weir why "$CLIENT"
	prints '*was interrupted*' weir bans
	succeeds weir unban "$CLIENT"
	is_answered
}

test_status_tells_of_a_killed_first_up() {
	prepare_faults preferred
	write_rules <<<"deny: [$CLIENT]"
	harmed kill-in-switch "$FIRST_ATTACH_STEP" up
	fails 1 '*was interrupted*weir down*' weir status
	start agent weir agent
	await is_whole
	is_answered
}

variants test_a_killed_trial_locks_nobody_out first reload
test_a_killed_trial_locks_nobody_out() {
	prepare_faults preferred
	if [[ $1 == first ]]; then
		write_rules <<<"deny: [$CLIENT]"
		harmed kill-in-switch "$FIRST_ATTACH_STEP" up --confirm-within 1h
	else
		up <<<"$(dns_rules 5)"
		kill_after_the_switch --confirm-within 1h
	fi
	await is_answered
}

variants test_memory_refused preferred clsact
test_memory_refused() {
	refuse_memory_to_reloads "$1" $((${WEIR_SEED:-1} % 23 + 1)) 23
}

# keep_running WORD...: three times. It may fail only by saying what is `tolerated`.
keep_running() {
	local said
	for _ in {1..3}; do
		said=$(saboteur kill-in-switch 0 $SABOTAGE_LOG weir "$@" 2>&1) ||
			[[ ${tolerated-} && $said == *"$tolerated"* ]] || fail "\`weir $*\` failed: $said"
	done
}

at_once() {
	local n commands=("$@")
	for n in "${!commands[@]}"; do
		# shellcheck disable=SC2086
		start "writer-$n" keep_running ${commands[n]}
	done
	for n in "${!commands[@]}"; do
		finish "writer-$n"
	done
	last_harm="running at once"
	expect_whole
}

variants test_commands_at_once preferred clsact
test_commands_at_once() {
	prepare_faults "$1"
	unharmed up -c narrow.yaml
	start_agent
	start_refused_floods
	at_once 'up -c '{narrow,wide}.yaml 'set welcome.each burst 50000' "ban $OTHER" status
	expect_none_escaped
	tolerated='not running' at_once 'up -c '{narrow,wide}.yaml down "ban $OTHER" status
	stop agent
	expect_none_lost
	expect_nothing_leaked
}

# The job has a process group of its own, as in a terminal.
test_ctrl_z_does_not_stop_a_command_with_the_lock() {
	up <<<'services: {app: {match: tcp/80, observe: true}}'
	set -m
	start again bash -c 'while weir up &>/dev/null; do :; done'
	set +m
	await is_locked
	kill -TSTP -- "-${job_ids[again]}"
	succeeds timeout "$PATIENCE_SECONDS" weir down
}

is_locked() {
	! flock --nonblock --shared $PINS true
}
