# shellcheck shell=bash disable=SC2034,SC2154
# Who is sending: `weir top`, the sources in `weir status`, and colour.

frame_has() {
	weir_json top --interval 300ms
	has "$@"
}

# in_terminal COMMAND...: in one of 80 by 24, which `screen_shows` reads.
in_terminal() {
	tmux -f /dev/null -S /run/tmux new-session -d -x 80 -y 24 \
		"$(printf '%q ' "$@"); echo exited \$?; sleep 300"
}

screen_shows() {
	shows "$1" tmux -S /run/tmux capture-pane -p "${@:2}"
}

variants test_status_names_the_most_refused 4 6
test_status_names_the_most_refused() {
	use_family "$1"
	local heavy=$OTHER
	(($1 == 4)) || heavy=2001:db8:9000::/64
	up <<<"$(dns_rules 5)"
	send 53 10 --from "$CROWD" --sources 1 --rate 500
	send 53 3000 --from "$OTHER"
	expect_counts dns 10 3000
	expect_got sources.most_refused.0.{address="$heavy",service=dns,reason=each,packets\>2500} \
		sources.most_refused.1.packets=5
	succeeds weir set dns.each burst 6
	prints "*MOST REFUSED*"$'\n'"$heavy *dns.each *[23],??? *" weir status
}

test_status_says_for_how_long_it_has_counted() {
	up <<<"$(dns_rules 5)"
	expect_status 'counted_s>1'
	succeeds weir set dns dry-run true
	weir_json status
	expect_got 'counted_s>1'
	prints '*Counted since weir came up, +([0-9ms ]) ago.*' weir status
}

test_status_folds_to_fit_a_terminal_but_not_a_pipe() {
	local rule='1 packet/h per source and destination and port, sliding-window'
	# A router solicitation would add a row for its budget.
	on_client tee /proc/sys/net/ipv6/conf/client0/disable_ipv6 <<<1 >/dev/null
	up <<<'services: {dns: {match: udp/53, limits: {each-client:
  {per: [source, destination, port], rate: 1 packet/h, algorithm: sliding-window}}}}'
	send 53 5
	expect_counts dns 1 4
	prints "*each-client *$rule  * 4"$'\n*' weir status
	in_terminal weir status
	await screen_shows $'*\n  each-client  1 packet/h*port, +( )4\n+( )sliding-window\nall traffic*'
}

test_it_shows_rates_and_sources_without_an_agent() {
	up <<<"$(dns_rules 5)"
	start_flood 53 --from "$OTHER"
	start calm "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port 54 --rate 50 --count 15000
	await frame_has 'services.dns.refused_per_second=[1-9]??*' 'services.dns.passed_per_second=0*' \
		sources.refused.0.address="$OTHER" sources.admitted.0.address="$CLIENT"
	prints "*dns *MOST REFUSED*$OTHER *dns.each*MOST ADMITTED*$CLIENT*" weir top --interval 300ms
}

test_it_fits_a_small_terminal_and_outlives_down() {
	local i name=a-service-with-a-very-long-name-that-no-column-has-room-for
	use_family 6
	up < <(
		echo services:
		for i in {1..40}; do
			echo "  $name-$i: {match: udp/$i, limits: {each: {per: source, rate: 1 packet/h}}}"
		done
		echo '  last: {match: udp/53, limits: {each: {per: source, rate: 1 packet/h}}}'
	)
	start_flood 53 --from "$OTHER"
	in_terminal weir top
	await screen_shows $'weir: *\nSERVICE *SHED\nlast *quieter*all traffic*2001:db8:9000::/64 *MOST ADMITTED*q quits*'
	succeeds weir top --once --interval 100ms
	expect "$(wc -L <<<"$out") <= 80"
	succeeds weir down
	await screen_shows 'not running*'
	succeeds weir up
	await screen_shows 'weir: *'
	tmux -S /run/tmux send-keys q
	await screen_shows 'exited 0'
}

test_it_shows_breakers_latency_and_shedding() {
	arrange in-4
	respond 80
	supervise <<<'system: {rate: 1000 connections/s}
services: {web: {match: tcp/80, breaker: {error-count: 3, window: 5m}}}'
	request 80 200/20 2
	expect_observed web calls=2
	prints '*web * closed *[0-9].? ms *0%*' weir top --interval 100ms
}

variants test_colour_follows_the_terminal status top
test_colour_follows_the_terminal() {
	local red=$'*\e\\[31m*'
	up <<<"$(dns_rules 1)"
	start_flood 53
	expect_status 'refused>0'
	prints $'!(*\e*)' env TERM=xterm weir "$1"
	in_terminal weir "$1"
	await screen_shows "$red" -e
	tmux -S /run/tmux kill-server
	rm -f /run/tmux
	in_terminal env NO_COLOR=1 weir "$1"
	await screen_shows "*MOST REFUSED*$CLIENT*" -e
	expect_match "$out" "!($red)"
}

test_a_lifted_ban_keeps_its_culprit() {
	up <<<"$(dns_rules 5)"
	succeeds weir ban "$CLIENT"
	send 53 20 --rate 500
	expect_counts dns 0 20
	succeeds weir unban "$CLIENT"
	prints "*MOST REFUSED*$CLIENT *dns.ban *" weir status
}

test_a_long_wait_for_the_lock_is_explained() {
	up <<<"$(dns_rules 5)"
	start writer flock --no-fork /sys/fs/bpf/weir sh -c 'echo locked; exec sleep 300'
	await said writer locked
	in_terminal weir bans
	await screen_shows 'Waiting for another weir command*'
	kill_job writer
	await screen_shows '*exited 0'
}
