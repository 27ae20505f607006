# shellcheck shell=bash disable=SC2034,SC2154
# Requests within their limit work as without weir. Each test admits just as many as it makes, and
# ends with one more, to show that each was counted once.
# shellcheck source=lib/shop.sh
. "${BASH_SOURCE[0]%/*}/lib/shop.sh"

expect_spent() {
	asks statuses=429 'GET /'
}

variants test_bodies_cookies_and_websockets in-4-native in-6-generic in-4-lo out-6
test_bodies_cookies_and_websockets() {
	arrange "$1"
	start_application
	admit 14
	asks 200=4 'POST / 20000000' 'GET /?bytes=20000000' 'GET /?bytes=3000000&chunked' 'HEAD /?bytes=9'
	asks 200=3 'POST / 5000000' 'POST / 1' 'GET /' --chunked
	asks 200=3 'GET /' --count 3 --header "Cookie: $(printf 'c%d=%01020d; ' {1..32})"
	asks 200=2 'POST / 300000' --count 2 --expect
	expect_got connections=1
	asks 101=2 'GET /' --count 2 --websocket 20
	expect_spent
}

# Each pauses: in a head, in an upload, in a chunked one, between requests, and in a WebSocket.
pause_five_callers() {
	pause_asking head 9 'GET /' --count 2
	pause_asking upload 100000 'POST / 300000' 'GET /'
	pause_asking chunked 100000 'POST / 300000' 'GET /' --chunked
	pause_asking idle 30 'GET /' --count 3
	pause_asking websocket 10000 'GET /' --websocket 5
}

resume_five_callers() {
	local name
	for name in head upload chunked idle; do
		resume $name 'statuses=200,200?(,200)'
		expect_got connections=1
	done
	resume websocket statuses=101
}

variants test_a_reload_in_mid_request in-4 out-6
test_a_reload_in_mid_request() {
	arrange "$1"
	start_application
	admit 10
	pause_five_callers
	admit 10 'routes: {new: {path: /new, limits: {each: {per: cookie id, rate: 1 request/h}}}}'
	resume_five_callers
	expect_spent
}

test_down_in_mid_request() {
	arrange in-6
	start_application
	admit 4
	pause_five_callers
	succeeds weir down
	resume_five_callers
}

# The uploads quote requests, none of which may count.
variants test_connections_older_than_weir in-6 out-4 forwarded
test_connections_older_than_weir() {
	arrange "${1/forwarded/in-4}"
	if [[ $1 == forwarded ]]; then start_forwarded_application; else start_application; fi
	pause_five_callers
	pause_asking greedy 30 'GET /' 'GET /few' --count 4
	admit 1000 'routes: {few: {path: /few, limits: {all: {rate: 2 requests/h}}},
		quoted: {path: /order/1, limits: {none: {rate: 0 requests/s}}}}'
	resume_five_callers
	resume greedy statuses=200,200,200,200,200,200,200,429
}

# The first byte that weir sees of it is that of a quoted request.
variants test_an_older_upload_that_goes_on_with_a_quote in-4 out-6
test_an_older_upload_that_goes_on_with_a_quote() {
	local head=$'POST / HTTP/1.1\r\nHost: shop\r\nContent-Length: 300000\r\n\r\n' before_quote=4005
	arrange "$1"
	start_application
	pause_asking upload $((${#head} + before_quote)) 'POST / 300000' 'GET /' 'GET /'
	admit 1
	resume upload statuses=200,200,429
}

test_a_proxys_pool_that_is_older_than_weir() {
	arrange in-4
	UP_OPTIONS=(lo)
	make_certificate
	start_application 127.0.0.1
	start_nginx <<<"$(proxy_nginx)"
	PORT=80 pause_asking upload 100000 'POST / 300000' 'GET /'
	await callee_has 1 established 8000
	PORT=80 asks 200=1 'GET /'
	shop_has 'limits: {each: {per: source, rate: 4 requests/h}}' 'proxies: [127.0.0.1]'
	resume upload 200=2
	callee_has 2 established 8000 || fail "$mismatch"
	tally "$URL/?[1-4]"
	expect_got 200=3 429=1
	expect_no_proxy_errors
}

# counted NAME: the kernel's counter of that name has risen.
counted() {
	[[ $(nstat --ignore --noupdate "$1") == *"$1"* ]]
}

variants test_listeners_without_a_socket_yet full-queue-4 deferred-6 cookies-{4,6}
test_listeners_without_a_socket_yet() {
	local options counter
	arrange "in-${1##*-}"
	case ${1%-*} in
	full-queue) options=backlog=1 counter=TcpExtListenOverflows ;;
	deferred) options=deferred counter=TcpExtTCPDeferAcceptDrop ;;
	cookies) options='' counter=TcpExtSyncookiesRecv ;;
	esac
	[[ $1 != cookies-* ]] || sysctl -qw net.ipv4.tcp_syncookies=2
	start_nginx <<<"server { listen ${URL#http://}:8000 $options; return 200; }"
	admit 8
	kill -STOP "${job_ids[nginx]}"
	start_asking callers 'GET /' --count 2 --callers 4 --filler-bytes 3000
	await counted "$counter"
	kill -CONT "${job_ids[nginx]}"
	finish callers
	expect_got 200=8
	expect_spent
}

variants test_a_hop_that_fragments in out
test_a_hop_that_fragments() {
	arrange "$1-4"
	move_peer_behind_a_hop
	nsenter --net=/run/far sysctl -qw net.ipv4.ip_no_pmtu_disc=1
	on_client ip route add "$SERVER" dev client0 mtu lock 576
	start_application
	admit 4
	asks 200=3 'POST / 300000' 'GET /?bytes=300000' 'POST / 5000' --filler-bytes 4000
	asks statuses=200,429 'POST /?bytes=50000&chunked 50000' 'GET /' --chunked --pipeline
	expect_handled 4
	prints '*IpFragOKs*' on_client nstat --ignore --noupdate IpFragOKs
}

variants test_a_dry_run_refuses_nothing in-4 out-6
test_a_dry_run_refuses_nothing() {
	arrange "$1"
	start_application
	admit 2 'dry-run: true'
	asks 200=6 'POST / 300000' 'GET /?bytes=300000' --count 3 --pipeline
	expect_status services.shop.requests.{refused=0,would_refuse=4}
}
