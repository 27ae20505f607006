# shellcheck shell=bash disable=SC2154
# A container's CLOCK_MONOTONIC may be set apart from the kernel's, which the programs read.

# shift_clock SECONDS: commands under `SHIFTED` see the clock that much later.
shift_clock() {
	SHIFTED=(unshare --time "--monotonic=$1" --kill-child)
	"${SHIFTED[@]}" true || skip "this kernel has no time namespaces"
}

variants test_the_agents_lease_holds_until_it_is_killed ahead behind
test_the_agents_lease_holds_until_it_is_killed() {
	shift_clock "$([[ $1 == ahead ]] && echo 86400 || echo -2)"
	up <<<"$(dns_rules 5)"
	start agent "${SHIFTED[@]}" weir agent
	expect_status agent.running=true
	signal_agent KILL
	expect_status agent.running=false
}

test_a_ban_lasts_as_long_as_it_was_asked_to() {
	shift_clock 86400
	serve 53
	up <<<"$(dns_rules 5)"
	succeeds "${SHIFTED[@]}" weir ban "$CLIENT" --for 1s
	await is_served
}

is_served() {
	send 53 1
	served_has 53 'datagrams>0'
}
