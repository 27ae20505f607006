# shellcheck shell=bash disable=SC2153,SC2154
# Changing a limit's numbers under traffic.
# shellcheck source=lib/faults.sh
. "$ROOT/tests/e2e/lib/faults.sh"
# shellcheck source=lib/installed.sh
. "$ROOT/tests/e2e/lib/installed.sh"
# shellcheck source=lib/fleet.sh
. "$ROOT/tests/e2e/lib/fleet.sh"

# slow_rules N: each limit admits that many, and no more while a test lasts.
slow_rules() {
	cat <<-END
		services:
		  keyed: {match: udp/1, limits: {l: {per: source, rate: $1 packets/d}}}
		  shared: {match: udp/2, limits: {l: {rate: $1 packets/d}}}
		  sliding: {match: udp/3, limits: {l: {per: source, rate: $1 packets/d, algorithm: sliding-window}}}
		  honest: {match: udp/54, limits: {l: {per: source, rate: ${1}00000 packets/s}}}
	END
}

readonly SLOW=(keyed shared sliding)

# spend PASSED: OTHER's bucket is then idle, and the client's are flooded.
spend() {
	local port
	send 1 "$1" --from "$OTHER"
	for port in 1 2 3; do
		start "flood-$port" "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port $port \
			--rate 2000 --count 600000 --seconds 300
	done
	expect_status services.{keyed,shared,sliding}.'refused>0'
}

serve_all() {
	serve 1
	serve 2
	serve 3
}

# expect_no_more_passed PASSED
expect_no_more_passed() {
	local port
	send 1 9 --from "$OTHER"
	for port in 1 2 3; do
		stop "flood-$port"
	done
	expect_served 1 datagrams=$((2 * $1))
	expect_served 2 "datagrams=$1"
	expect_served 3 "datagrams=$1"
}

test_no_change_lets_a_fresh_burst_through_or_refuses_a_light_client() {
	local number name
	serve_all
	serve 54
	up <<<"$(slow_rules 5)"
	spend 5
	start welcome "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port 54 --rate 2000 \
		--count 600000 --seconds 300
	for number in 9 2 7 4 8; do
		for name in "${SLOW[@]}"; do
			succeeds weir set "$name.l" rate "$number packets/d"
		done
		succeeds weir set honest.l rate "${number}000 packets/s"
		succeeds weir set keyed.l burst "${number}0"
		up <<<"$(slow_rules $((number + 1)))"
		succeeds weir rollback
	done
	expect_no_more_passed 5
	expect_none_lost
}

# kill_each_step HARM FIRST STRIDE WORD...: N in the words is 6 and 7 by turns. Every other kill is
# left for the next command to put right.
kill_each_step() {
	local step round=0 words=("${@:4}")
	for ((step = $2; ; step += $3, round++)); do
		harmed "$1" "$step" "${words[@]/N/$((6 + round % 2))}"
		[[ $harm ]] || break
		((round % 4 < 2)) || unharmed reattach
	done
	expect "$round > 1"
}

test_a_killed_change_forgives_nothing() {
	local number
	need_saboteur
	serve_all
	for number in 6 7; do
		write_rules <<<"$(slow_rules $number)"
		cp "$RULES" $number.yaml
	done
	up <<<"$(slow_rules 5)"
	spend 5
	kill_each_step kill $((${WEIR_SEED:-1} % 17 + 100)) 17 set keyed.l rate 'N packets/d'
	kill_each_step kill-in-switch 1 1 set shared.l rate 'N packets/d'
	kill_each_step kill-in-switch 1 1 up -c N.yaml
	expect_whole
	expect_no_more_passed 5
}

test_the_buckets_of_layout_3_are_carried_to_other_numbers() {
	[[ -x $ROOT/build/layout-3/weir ]] ||
		skip "this needs the weir of layout 3, which \`make earlier-weir\` builds from git history"
	serve_all
	PATH=$ROOT/build/layout-3:$PATH up <<<"$(slow_rules 5)"
	spend 5
	up <<<"$(slow_rules 9)"
	expect_no_more_passed 5
}

test_a_fleets_revision_forgives_nothing() {
	serve_all
	start_redis
	up <<<"$FLEET"
	start_agent
	# shellcheck disable=SC2119
	push <<<"$(slow_rules 5)"
	expect_status services.keyed.passed=0
	spend 5
	# shellcheck disable=SC2119
	push <<<"$(slow_rules 9)"
	await shows '*9 packets/d*' weir show
	expect_no_more_passed 5
}

# Writes each of the recipe's files where its comment says.
follow_recipe() {
	mkdir -p /etc/systemd/system/weir.service.d
	awk '/^```/ { if (path) printf "%s", text >path; path = text = ""; next }
		/^# \// { path = $2 }
		{ text = text $0 "\n" }' "$ROOT/docs/choosing-limits.md"
	chmod +x /usr/local/sbin/weir-hours
}

# Moves to the zone in which it is half past that hour.
make_it() {
	local minutes=$(((10#$(date -u +%H) - $1) * 60 + 10#$(date -u +%M) - 30 + 1440))
	export TZ=UTC+$((minutes % 1440 / 60)):$((minutes % 60))
}

test_the_recipe_for_times_of_day() {
	local hour
	make_scratch_machine
	succeeds make -C "$ROOT" --old-file=build/{weir,man/weir.8,man/weir.yaml.5} install
	follow_recipe
	succeeds systemd-analyze verify weir.service weir-hours.{service,timer}
	expect_match "$out$err" ''
	prints '* 08,20:00:00*' systemd-analyze calendar \
		"$(sed -n s/^OnCalendar=//p /etc/systemd/system/weir-hours.timer)"
	mkdir /etc/weir
	write_rules <<<'services: {dns: {match: udp/53, limits: {each-client: {per: source, rate: 9 pps}}}}'
	make_it 12
	succeeds systemctl start weir
	prints '*200 packets/s*' weir show
	make_it 23
	succeeds systemctl reload weir
	prints '*50 packets/s*' weir show
	for hour in 8:200 20:50 19:200 7:50; do
		make_it "${hour%:*}"
		succeeds "$(sed -n s/^ExecStart=//p /etc/systemd/system/weir-hours.service)"
		prints "*${hour#*:} packets/s*" weir show
	done
	# A bad reload can be undone after another reload and the timer, and the hour's rate stays.
	echo "deny: [$OTHER]" >>/etc/weir/weir.yaml
	succeeds systemctl reload weir
	succeeds systemctl reload weir
	make_it 12
	succeeds weir-hours
	succeeds weir rollback
	prints '!(*deny*)' weir show
	prints '*200 packets/s*' weir show
	# The limit that the script names is gone, which must not take the others down.
	write_rules <<<"$(dns_rules 5)"
	succeeds systemctl restart weir
}
