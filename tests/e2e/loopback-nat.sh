# shellcheck shell=bash disable=SC2034,SC2154
# Answers on loopback reach a caller whose connection NAT has changed.

# translate DIRECTION-FAMILY-KIND: calls to $CALLEE at $PORT reach $SERVER at port 80, by way of NAT.
translate() {
	local other=198.18.9.9 family=ip rule hook=output
	arrange "${1%-*}-lo"
	[[ $1 == *-4-* ]] || other=2001:db8:9::9 family=ip6
	ip address add "$other" dev lo
	PORT=80
	case ${1##*-} in
	port) PORT=81 rule='th dport 81 dnat to :80' ;;
	redirect) PORT=81 rule='th dport 81 redirect to :80' ;;
	address) CALLEE=$other rule="th dport 80 dnat to $SERVER" ;;
	source) hook=postrouting rule="th dport 80 snat to $other" ;;
	esac
	nft "table $family weir_test { chain nat {
		type nat hook $hook priority -100; meta l4proto { tcp, udp } $rule; }; }"
	[[ $1 != *-4-source ]] || echo 1 >/proc/sys/net/ipv4/conf/lo/accept_local
	URL=http://$CALLEE:$PORT
	[[ $family == ip ]] || URL="http://[$CALLEE]:$PORT"
}

variants test_a_request_gets_its_429 in-{4,6}-{port,redirect,address,source}
test_a_request_gets_its_429() {
	translate "$1"
	respond 80
	guard tcp/80 'rate: 1 requests/h' 'protocol: http'
	prints '200429 Too Many Requests?429' fetch --write-out '%{http_code}' "$URL/200/0" "$URL/200/0"
	prints '429 Too Many Requests*' fetch "$URL/200/0"
	await callee_has 0 established
}

variants test_a_lost_429_is_sent_again in-4-port in-6-address
test_a_lost_429_is_sent_again() {
	translate "$1"
	respond 80
	guard tcp/80 'rate: 0 requests/s' 'protocol: http'
	lose caller input 'tcp flags & fin == fin numgen inc mod 100 == 0'
	prints '429 Too Many Requests*' fetch "$URL/200/0"
}

# The second service is there to have both tc hooks attached.
variants test_rejections {in,out}-{4,6}-{port,address,source}
test_rejections() {
	translate "$1"
	up lo <<-END
		services:
		  app: {direction: $DIRECTION, match: [tcp/80, udp/80], refuse: reject, limits: {none: {rate: 0 pps}}}
		  other: {match: tcp/99, limits: {few: {concurrent: 9}}}
	END
	call ask "$PORT" --tcp
	expect_got rejected=1
	call ask "$PORT"
	expect_got rejected=1
	expect_status events.answered=2
}

# Handshakes that never complete leave grants overdue, so the next SYN is challenged.
variants test_a_challenge_is_answered in-4-port in-6-address
test_a_challenge_is_answered() {
	translate "$1"
	listen 80 --echo
	guard tcp/80 'rate: 2 connections/h, per: source'
	lose callee input 'tcp dport 80'
	call ask "$PORT" --tcp --count 2 --timeout-ms 900
	heal callee
	call ask "$PORT" --tcp --timeout-ms 4000
	expect_got answered=1
	expect_status 'events.challenged>0'
}

variants test_a_bound_caller_is_answered_without_nat in-4 out-6
test_a_bound_caller_is_answered_without_nat() {
	arrange "$1-lo"
	respond 80
	guard tcp/80 'rate: 0 requests/s' 'protocol: http'
	prints '429 Too Many Requests*' fetch --interface 'if!server0' "$URL/200/0"
}

# weir cannot tell their answers from another connection's, and must not take them to hang.
variants test_answered_calls_open_no_breaker {in,out}-{4-port,6-address}{,+http}
test_answered_calls_open_no_breaker() {
	local protocol=
	[[ $1 != *+http ]] || protocol='protocol: http,'
	translate "${1%+http}"
	respond 80
	supervise <<-END
		services:
		  web:
		    {direction: $DIRECTION, match: tcp/80, $protocol
		     breaker: {error-ratio: 50%, min-calls: 3, timeout: 300ms, cut: true}}
	END
	prints 200200200200200 fetch --rate 2/s --write-out '%{http_code}' "$URL"/200/0{,,,,}
	prints 200 fetch --write-out '%{http_code}' "$URL/200/0"
	status_has services.web.refused=0 || fail "$mismatch"
}
