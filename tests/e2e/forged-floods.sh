# shellcheck shell=bash disable=SC2034,SC2154
# Real clients under a flood from forged sources. The budgets are small, so that a slow machine can
# flood them; tests/bench/survival.bench has the real sizes.
# shellcheck source=lib/floods.sh
. "$ROOT/tests/e2e/lib/floods.sh"
# shellcheck source=lib/pins.sh
. "$ROOT/tests/e2e/lib/pins.sh"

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

variants test_answering_a_challenge_gets_a_client_in {4,6}-native 4-generic 6-tc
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

# Makes the client a router that translates the addresses of a third host, the home, from INSIDE on.
# A source is new only once, so each has a public address of its own, from NEWCOMERS on.
make_nat() {
	local family=ip link=198.19.2. length=24 flags='' inside=198.19.3. outside=100.65.0. block=24
	[[ $SERVER != *:* ]] || family=ip6 link=2001:db8:2:: length=64 flags=nodad \
		inside=2001:db8:3:: outside=2001:db8:8001:: block=48
	INSIDE=${inside}1 AT_HOME=(nsenter --net=/run/home) DOWNLOADERS=(198.19.3.{101..103})
	[[ $SERVER != *:* ]] || DOWNLOADERS=(2001:db8:3:{101..103}::1)
	: >/run/home
	unshare --net=/run/home ip link set lo up
	on_client ip -batch - <<-END
		link add router0 up address $CLIENT_MAC type veth peer home0 netns /run/home
		address add ${link}1/$length dev router0 $flags
		route add ${inside}0/$block via ${link}2
	END
	"${AT_HOME[@]}" ip -batch - <<-END
		link set home0 up
		address add ${link}2/$length dev home0 $flags
		route add local ${inside}0/$block dev lo
		route add default via ${link}1
	END
	on_client tee /proc/sys/net/ipv{4,6}/conf/all/forwarding <<<1 >/dev/null
	"${AT_HOME[@]}" tee /proc/sys/net/ipv6/ip_nonlocal_bind <<<1 >/dev/null
	on_client nft "table $family nat { chain out { type nat hook postrouting priority srcnat;
		$family saddr ${inside}0/$block snat $family prefix to ${outside}0/$block; }; }" ||
		skip "this kernel has no NAT"
	succeeds "${AT_HOME[@]}" ping -c 1 -w "$PATIENCE_SECONDS" -I "$INSIDE" "$SERVER"
}

# A NAT that took the challenge for the server's SYN-ACK would lose track of half of these.
variants test_clients_behind_a_nat_are_served {4,6}-native
test_clients_behind_a_nat_are_served() {
	local source proved
	flood_with_syns "$1"
	make_nat
	succeeds "${AT_HOME[@]}" traffic visit --to "$SERVER" --port 80 --tcp --from "$INSIDE" \
		--sources 40 --count 40 --rate 10 --timeout-ms $((PATIENCE_SECONDS * 1000))
	read_words "$out"
	expect_got answered=40
	# The rest were admitted by luck, as strangers.
	expect_status 'events.proved>29'
	proved=${got[events.proved]}

	stop port-80
	head -c 4M /dev/urandom >large
	start_nginx <<<"server { listen ${URL#http://}:80; }"
	for source in "${DOWNLOADERS[@]}"; do
		succeeds "${AT_HOME[@]}" "${CURL[@]}" --interface "$source" -o copy "$URL/large"
		cmp large copy
	done
	expect_status "events.proved>$proved"
}

variants test_status_describes_the_flood 4 6
test_status_describes_the_flood() {
	local network=100.100.0.0/24
	(($1 == 4)) || network=2001:db8:9000::/56
	prepare_floods "$1"
	serve 53 --echo
	supervise <<<"services: {dns: {match: udp/53, limits: {all: {rate: 200 packets/s}}}}"
	forge udp 53 10000 --from "$OTHER" --sources 255 --from-port 123 --bytes $((460 - IP_HEADER_BYTES))
	await shows "*dns.all is contested by a flood, and goes to the lightest senders first.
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
	expect_budget_has calm_from
}

test_those_known_to_a_dry_run_are_known_when_it_ends() {
	arrange in-4-native
	prepare_floods 4
	serve 80 --echo
	up <<-END
		services:
		  web: {match: tcp/80, limits: {all: {rate: 20 connections/s, burst: 80, dry-run: true}}}
		  dns: {match: udp/53, limits: {all: {rate: 200 packets/s}}}
	END
	five_newcomers_connect
	succeeds weir set web.all dry-run false
	forge syn 80 5000 --bytes 0
	expect_status contests.web.all.flooded=true
	five_newcomers_connect
	expect_status 'events.proved=@(0|)' contests.web.all.tiers.known.passed=5
}
