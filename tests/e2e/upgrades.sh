# shellcheck shell=bash disable=SC2154
# This weir takes over from a real build of the release that wrote layout 3.
# shellcheck source=lib/faults.sh
. "$ROOT/tests/e2e/lib/faults.sh"
# shellcheck source=lib/pins.sh
. "$ROOT/tests/e2e/lib/pins.sh"
# shellcheck source=lib/fleet.sh
. "$ROOT/tests/e2e/lib/fleet.sh"

readonly EARLIER=$ROOT/build/layout-3

# earlier COMMAND...: in which `weir` is that release.
earlier() {
	[[ -x $EARLIER/weir ]] ||
		skip "this needs the weir of layout 3, which \`make earlier-weir\` builds from git history"
	PATH=$EARLIER:$PATH "$@"
}

expect_layout_3() {
	earlier succeeds weir show
}

expect_upgraded() {
	earlier fails 1 '*reads 1 to 3*' weir show
}

# Keeps the plan's tables of the running generation, for plan_rows() to read after it has gone.
keep_plan() {
	mkdir /sys/fs/bpf/kept
	ln "$PINS"/current/{services,limits,limit_by_id,refusals} /sys/fs/bpf/kept
}

plan_rows() {
	local table
	for table in /sys/fs/bpf/kept/*; do
		bpftool -j map dump pinned "$table"
	done | cksum
}

readonly SPENT=(keyed shared fixed sliding queued)

# Leaves state of most kinds, with a flood under way. Each service of SPENT has passed all it will.
use_earlier_weir() {
	local port
	arrange in-4
	serve 53
	listen 80 --echo
	echo 100.70.0.0/16 >/etc/weir/feed
	earlier up <<-END
		deny-files: feed
		$(dns_rules 5)
		  keyed: {match: udp/1, limits: {l: {per: [source, port], rate: 3 packets/d}}}
		  shared: {match: udp/2, limits: {l: {rate: 3 packets/d}}}
		  fixed: {match: udp/3, limits: {l: {per: source, rate: 3 packets/24h, algorithm: fixed-window}}}
		  sliding: {match: udp/4, limits: {l: {per: source, rate: 3 packets/h, algorithm: sliding-window}}}
		  queued: {match: udp/5, limits: {l: {per: source, rate: 3 packets/h, burst: 3, queue: 1s}}}
		  ntp: {match: udp/123, limits: {each: {per: source, rate: 1 packet/h,
		    ban: {after: 3, for: 1h, unproven: true}}}}
		  closed: {match: udp/7}
		  web: {match: tcp/80, refuse: reject, observe: true, limits: {open: {concurrent: 2}}}
		  spare: {match: udp/9, limits: {l: {per: source, rate: 9 packets/s}}}
	END
	start_flood 53
	for port in "${!SPENT[@]}"; do
		send $((port + 1)) 4
	done
	send 123 4 --from "$OTHER"
	send 123 3 --from "$CROWD"
	hold both 80 2
	earlier succeeds weir ban 100.71.0.0/16 --for 1h
	earlier succeeds weir switch closed off
	earlier succeeds weir set spare.l rate '8 packets/s'
}

expect_state_is_read() {
	local name
	for name in "${SPENT[@]}"; do
		expect_status "services.$name."{passed=3,refused=1}
	done
	expect_status bans=2 services.closed.switch=off services.web.concurrent=2 list_entries=1 \
		services.dns.passed=5 interrupted=false "sources.most_refused.0.address=$CLIENT"
	succeeds weir why "$CLIENT" --local "$SERVER"
	for name in 'dns.each *refuses for *0 of 5' {keyed,shared,fixed,sliding}'.l *refuses for *0 of 3' \
		'web.open *refuses *0 of 2 connections' 'spare.l *passes *? of ? packets'; do
		expect_match "$(grep "^${name%% *} " <<<"$out")" "$name*"
	done
	prints '*100.70.0.0/16 is in*feed*' weir why 100.70.0.1
	prints "*$OTHER*ntp.each*" weir bans
	expect_match "$out" '*100.71.0.0/16*'
	prints '*the rules were loaded*100.71.0.0/16 is banned*' weir events --past
	weir_json top --interval 300ms
	expect_match "$out" "*$CLIENT*"
}

expect_state_holds() {
	local port
	stop flood
	expect_counts dns 5 $((got[sent] - 5))
	expect_served 53 datagrams=5
	for port in "${!SPENT[@]}"; do
		send $((port + 1)) 1
		expect_counts "${SPENT[port]}" 3 2
	done
	send 9 1 --from 100.70.0.1
	send 9 1 --from 100.71.0.1
	send 7 1
	expect_status reasons.deny=1 services.spare.passed=0 services.closed.refused=1
	# The third strike, after two under the earlier weir.
	send 123 1 --from "$CROWD"
	expect_status bans=3 services.ntp.passed=2
	hold third 80 1
	expect_held third open=0 reset=1
	stop both
	expect_status services.web.concurrent=0
}

test_layout_3_is_read_and_supervised_as_it_is() {
	local program
	use_earlier_weir
	program=$(attached_id)
	earlier succeeds weir show
	[[ $(weir show) == "$out" ]] || fail "the rules have become: $(weir show)"
	start_agent
	expect_state_is_read
	prints 'No interface is waiting*' weir reattach
	expect_state_holds
	call ask 80 --tcp
	expect_observed web 'calls>0'
	prints "$program" attached_id
	expect_layout_3
	succeeds weir down
	expect_nothing_left server0
}

variants test_a_change_carries_all_state_on up set ban unban switch rollback
test_a_change_carries_all_state_on() {
	local rows
	use_earlier_weir
	[[ $1 != unban ]] || earlier succeeds weir ban 100.72.0.1
	keep_plan
	rows=$(plan_rows)
	start_agent
	case $1 in
	set) succeeds weir set spare.l rate '7 packets/s' ;;
	ban) succeeds weir ban 100.71.0.0/16 --for 2h ;;
	unban) succeeds weir unban 100.72.0.1 ;;
	switch) succeeds weir switch web on ;;
	*) succeeds weir "$1" ;;
	esac
	expect_upgraded
	prints "$rows" plan_rows
	expect_state_is_read
	expect_state_holds
	expect_status agent.running=true
	if [[ $1 == @(ban|unban|switch) ]]; then
		prints '*8 packets/s*' weir show
		succeeds weir rollback
		prints '*9 packets/s*' weir show
	fi
	succeeds weir down
	expect_nothing_left server0
}

variants test_bans_and_switches_outlast_a_reboot upgraded stopped
test_bans_and_switches_outlast_a_reboot() {
	earlier up <<<"$(dns_rules 5)"
	earlier succeeds weir ban 100.71.0.0/16 --for 1h
	earlier succeeds weir ban 2001:db8:8000::1
	earlier succeeds weir switch dns off
	if [[ $1 == upgraded ]]; then
		succeeds weir up
		rm -r "$PINS"
		await shows '!(*xdp*)' ip link show server0
	else
		succeeds weir down --keep
	fi
	succeeds weir up
	prints '*100.71.0.0/16*@(59m|1h)*2001:db8:8000::1*until lifted' weir bans
	expect_status services.dns.switch=off
}

# Host 2 misses a lift and a switch, and has a ban and a lift of its own that no agent has passed on.
test_a_fleet_is_upgraded_one_host_at_a_time() {
	earlier start_fleet 1 2 <<<'services: {dns: {match: udp/53}, ntp: {match: udp/123}}'
	earlier succeeds on 1 weir ban 100.64.1.{1,2,3}
	earlier succeeds on 1 weir ban 100.64.1.4 --for 1h
	earlier succeeds on 1 weir switch dns off
	earlier succeeds on 1 weir switch ntp off
	expect_bans '100.64.1.1 100.64.1.2 100.64.1.3 100.64.1.4' 2
	expect_host 2 services.{dns,ntp}.switch=off
	stop agent2
	earlier succeeds on 1 weir unban 100.64.1.1
	earlier succeeds on 1 weir switch ntp auto
	earlier succeeds on 2 weir unban 100.64.1.2
	earlier succeeds on 2 weir ban 100.64.1.5
	start_member 2
	expect_bans '100.64.1.3 100.64.1.4 100.64.1.5' 1 2
	expect_host 2 services.dns.switch=off services.ntp.switch=auto
	earlier fails 1 '*reads 1 to 3*' on 2 weir show
	prints '*100.64.1.4*@(59m|1h)*' on 2 weir bans
	# The earlier agent cannot read a reason, so that ban waits for its upgrade.
	succeeds on 2 weir ban 100.64.1.6 --reason scraping
	succeeds on 2 weir unban 100.64.1.3
	expect_bans '100.64.1.4 100.64.1.5' 1
	stop agent1
	start_member 1
	expect_bans '100.64.1.4 100.64.1.5 100.64.1.6' 1 2
	expect_host 1 services.dns.switch=off services.ntp.switch=auto
}

test_a_change_says_that_the_earlier_agent_must_be_restarted() {
	arrange in-4
	echo 'services: {web: {match: tcp/80, refuse: busy, limits: {l: {rate: 1 cps}}}}' >rules.yaml
	earlier succeeds weir up server0 -c rules.yaml
	earlier start_agent
	prints '*from before an upgrade*inactive: busy. Restart it.*' bash -c 'weir ban 100.70.0.1 2>&1'
}

# Between them, these answers use every member of an inquiry.
test_why_answers_as_the_earlier_weir_does() {
	local address answer
	earlier up <<-END
		deny: [$CROWD]
		proxies: [$OTHER]
		services:
		  dns:
		    match: udp/53
		    limits:
		      each: {per: source, rate: 1 packet/d, burst: 3, except: {$CLIENT: 9 packets/d}}
		      none: {rate: 0 packets/s}
		  leaving: {direction: out, match: udp/99, limits: {l: {per: destination, rate: 5 packets/d}}}
	END
	from_server send --port 99 --count 2
	for address in "$CROWD:is in the rules" "$OTHER:not for proxies" \
		"$CLIENT:with an exception*3 of 5 packets"; do
		earlier prints "*${address#*:}*" weir why "${address%:*}"
		answer=$out
		succeeds weir why "${address%:*}"
		out=$(grep -v '^No refusal of it is on record' <<<"$out")
		[[ $out == "$answer" ]] || fail "expected: $answer"$'\n'"but got:  $out"
	done
}

test_debts_are_copied_to_a_table_of_another_size() {
	earlier up <<<"$(dns_rules 5)"
	send 53 9
	expect_counts dns 5 4
	succeeds weir set capacity 100000
	expect_upgraded
	send 53 1
	expect_counts dns 5 5
}

test_a_lost_hook_is_put_back() {
	earlier up <<<"$(dns_rules 5)"
	send 53 9
	expect_counts dns 5 4
	bpftool link detach pinned "$PINS"/hooks/xdp*
	prints 'server0 is attached.' weir reattach
	send 53 1
	expect_counts dns 5 5
}

# Cold, a bucket holds a third of its burst.
is_warm() {
	shows '*dns.all *of 60 packets*dns.each *of 60 packets*' weir why "$CLIENT"
}

test_warmth_is_carried_on() {
	earlier up <<-END
		services:
		  dns:
		    match: udp/53
		    limits:
		      all: {rate: 60 packets/s, warm-up: 4s}
		      each: {per: source, rate: 60 packets/s, warm-up: 4s}
	END
	prints '*dns.all *of 20 packets*dns.each *of 20 packets*' weir why "$CLIENT"
	start_flood 53 --rate 200
	await is_warm
	succeeds weir up
	is_warm || fail "it has cooled:$mismatch"
	expect_upgraded
}

test_known_sources_and_contests_are_carried_on() {
	serve 80 --echo
	earlier up <<-END
		services:
		  web: {match: tcp/80, limits: {all: {rate: 100 connections/s}}}
		  dns: {match: udp/53, limits: {all: {rate: 100 packets/s}}}
	END
	from_client ask --tcp --port 80
	start_flood 53 --from "$CROWD" --sources 50000
	expect_status contests.dns.all.flooded=true
	prints '*tier *known: *' weir why "$CLIENT"
	stop flood
	succeeds weir up
	expect_upgraded
	prints '*tier *known: *' weir why "$CLIENT"
	prints '*tier *a stranger: *' weir why "$OTHER"
	expect_budget_has flooded_until_ns
}

test_a_diverted_connection_goes_on() {
	arrange in-4
	listen 8080 --echo
	earlier guard tcp/80 'rate: 0 connections/s' 'refuse: {divert: 8080}'
	connect talk 80
	tell talk before
	await said talk before
	succeeds weir up
	expect_upgraded
	tell talk ' after'
	await said talk 'before after'
}

# The reply comes before the host has sent anything under the new programs.
test_a_flow_that_the_host_opened_is_remembered() {
	earlier up <<<'services: {rest: {match: udp, limits: {none: {rate: 0 pps}}}}'
	from_server send --port 7 --from-port 40000
	succeeds weir up
	expect_upgraded
	serve 40000
	send 40000 2 --from-port 7
	send 40000 3 --from-port 8
	expect_status services.rest.refused=3
	expect_served 40000 datagrams=2
}

# A trial's pin is a blob of eight bytes, the time at which it ends.
end_trial_now() {
	# shellcheck disable=SC2046
	bpftool map update pinned "$PINS/current/trial" key 0 0 0 0 \
		value 8 0 0 0 0 0 0 0 1 $(printf '0 %.0s' {10..4096})
}

# The earlier weir's timer runs on, but cannot read what an edit leaves.
variants test_a_trial_ends_though_it_is_carried_on edited half-retuned
test_a_trial_ends_though_it_is_carried_on() {
	earlier up <<<"$(dns_rules 5)"
	earlier up --confirm-within 1h <<<"$(dns_rules 6)"
	if [[ $1 == edited ]]; then
		succeeds weir ban "$OTHER"
	else
		kill -KILL "$(timer_id)"
		leave_half_retuned
		succeeds weir reattach
	fi
	expect_upgraded
	expect_status 'confirm_within_s>3000'
	end_trial_now
	await shows '*burst: 5*' weir show
	await has_no_timer
}

test_a_trial_is_confirmed() {
	earlier up <<<"$(dns_rules 5)"
	earlier up --confirm-within 1h <<<"$(dns_rules 6)"
	succeeds weir confirm
	await has_no_timer
	prints '*burst: 6*' weir show
}

# The earlier weir commits a burst of 7, and is killed before it writes a row.
leave_half_retuned() {
	need_saboteur
	earlier harmed kill-in-switch 1 set dns.each burst 7
	expect "$code == $KILLED"
}

# The same, but it stops with its services sent to the spare rows, at one of its last system calls.
leave_on_spare_rows() {
	local call
	need_saboteur
	earlier succeeds weir set dns.each burst 6
	earlier harmed refuse-memory 0 set dns.each burst 7
	for ((call = calls; call > 0; call--)); do
		earlier succeeds weir set dns.each burst 5
		earlier harmed refuse-memory "$call" set dns.each burst 7
		[[ $err != *'the new rules run'*'packets in flight'* ]] || return 0
	done
	fail "it was never stopped between the halves"
}

variants test_numbers_that_a_killed_weir_committed_come_into_force reattach spare-rows agent ban set \
	failure kill
test_numbers_that_a_killed_weir_committed_come_into_force() {
	local rows
	earlier up <<<"$(dns_rules 5)"$'\n  ntp: {match: udp/123, limits: {all: {rate: 3 packets/h}}}'
	send 123 4
	if [[ $1 == spare-rows ]]; then leave_on_spare_rows; else leave_half_retuned; fi
	keep_plan
	rows=$(plan_rows)
	expect_status interrupted=true
	case $1 in
	reattach | spare-rows) prints 'What an interrupted command left is cleared up.' weir reattach ;;
	agent) start_agent ;;
	ban) succeeds weir ban "$OTHER" ;;
	set) succeeds weir set ntp match '[udp/123, udp/124]' ;;
	failure) fails 1 '*absent0*' weir up absent0 ;;
	kill)
		harmed kill-in-switch 1 reattach
		expect "$code == $KILLED"
		succeeds weir reattach
		;;
	esac
	expect_status interrupted=false
	expect_upgraded
	prints "$rows" plan_rows
	send 53 9
	send 123 1
	expect_status services.dns.{passed=7,refused=2} services.ntp.{passed=3,refused=2}
	succeeds weir rollback
	[[ $1 == set ]] || prints '*burst: 5*' weir show
}

test_a_killed_upgrade_leaves_layout_3_whole() {
	local step
	prepare_faults preferred
	earlier unharmed up -c narrow.yaml
	earlier unharmed set welcome.each burst 50000
	start_refused_floods
	for ((step = 1; ; step++)); do
		harmed kill-in-switch "$step" up -c wide.yaml
		unharmed reattach
		expect_whole
		[[ $(weir show) != *server1* ]] || break
		expect_layout_3
	done
	expect "$step > 3"
	expect_none_escaped
	expect_none_lost
	expect_nothing_leaked
}

test_a_rollback_record_in_yaml_brings_its_rules_back() {
	earlier up <<<"$(dns_rules 5)"
	earlier succeeds weir set dns.each burst 6
	rm "$PINS/current/former_document"
	pin_blob former '{"rules":"{interfaces: server0, deny: 100.70.0.9}","bans":[]}'
	succeeds weir ban "$OTHER"
	succeeds weir rollback
	prints '*deny: 100.70.0.9*' weir show
}

test_lists_that_do_not_say_their_files_are_refreshed_or_kept() {
	echo 100.70.0.1 >/etc/weir/one
	echo 100.70.0.2 >/etc/weir/two
	echo 100.70.0.3 >/etc/weir/friends
	earlier up <<<$'deny-files: [one, two]\nallow-files: friends\ndeny: 100.70.0.0/30'
	earlier succeeds weir set capacity 5000
	prints '*friends*allow*1*unknown*' weir lists
	rm /etc/weir/two /etc/weir/friends
	echo 100.70.0.9 >/etc/weir/one
	fails 1 '*declined 2 of 3*' weir lists reload
	succeeds weir rollback
	prints '*100.70.0.9 is in /etc/weir/one*' weir why 100.70.0.9
	prints '*100.70.0.2 is in*' weir why 100.70.0.2
	prints 'Nothing refuses*' weir why 100.70.0.3
}
