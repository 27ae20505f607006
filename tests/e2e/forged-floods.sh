# shellcheck shell=bash disable=SC2034,SC2154
# Real clients under a flood from forged sources. The budgets are small, so that a slow machine can
# flood them; tests/bench/survival.bench has the real sizes.
# shellcheck source=lib/floods.sh
. "$ROOT/tests/e2e/lib/floods.sh"

# flood_with_syns FAMILY-MODE
flood_with_syns() {
	arrange "in-$1"
	prepare_floods "${1%-*}"
	serve 80 --echo
	up "${UP_OPTIONS[@]}" <<<"services: {web: {match: tcp/80, limits: {all: {rate: 20 connections/s, burst: 80}}}}"
	forge syn 80 5000 --bytes 0
	expect_status contests.web.all.flooded=true
}

five_newcomers_connect() {
	visit newcomers 80 "$NEWCOMERS" 5 5 5 --tcp --timeout-ms $((PATIENCE_SECONDS * 1000))
	finish newcomers
	expect_got answered=5
}

tcp_sysctls() {
	grep -r '' /proc/sys/net/ipv4/tcp_* /proc/sys/net/core/somaxconn
}

variants test_answering_a_challenge_gets_a_client_in {4,6}-{native,generic}
test_answering_a_challenge_gets_a_client_in() {
	tcp_sysctls >sysctls
	flood_with_syns "$1"
	five_newcomers_connect
	# A client may also be admitted by luck, as a stranger.
	expect_status agent.running=false 'events.proved=[1-5]' 'contests.web.all.tiers.known.passed>0'
	prints '*SYNs answered with a challenge: *Sources that proved their address*' weir status
	tcp_sysctls | diff sysctls -
}

variants test_a_client_whose_answer_is_lost_gets_in {4,6}-native
test_a_client_whose_answer_is_lost_gets_in() {
	flood_with_syns "$1"
	lose caller output 'tcp flags rst'
	five_newcomers_connect
	expect_status 'events.proved=@(0|)' 'contests.web.all.tiers.retrying strangers.passed>0'
}

variants test_status_describes_the_flood 4 6
test_status_describes_the_flood() {
	local network=100.100.0.0/24
	(($1 == 4)) || network=2001:db8:9000::/56
	prepare_floods "$1"
	serve 53 --echo
	supervise <<<"services: {dns: {match: udp/53, limits: {all: {rate: 200 packets/s}}}}"
	forge udp 53 10000 --from "$OTHER" --sources 255 --from-port 123 --bytes $((460 - IP_HEADER_BYTES))
	await shows "*dns.all is contested by a flood, and is spent in order of trust.
  The flood's packets are: from $network, source port 123, 468 bytes, TTL 64.*" weir status
	visit newcomers 53 "$NEWCOMERS" 5 5 5 --tries 10
	finish newcomers
	expect_got answered=5
	await shows '*WHILE CONTESTED*PASSED*REFUSED*  strangers *suspects *' weir status
	stop flood
	await shows '*dns.all was contested, and is calm now.*' weir status
}

test_a_reload_keeps_the_contest() {
	flood_with_syns 4-native
	stop flood
	succeeds weir set web.all rate '30 connections/s'
	prints '*"calm_from": [1-9]*' bpftool map dump pinned /sys/fs/bpf/weir/current/contests
}
