# shellcheck shell=bash disable=SC2034,SC2154
# What the client of a refused request reads, and what the application does not.
# shellcheck source=lib/shop.sh
. "${BASH_SOURCE[0]%/*}/lib/shop.sh"

readonly REFUSING='routes: {
	rate: {path: /rate, limits: {none: {rate: 0 requests/s}}},
	closed: {path: /closed},
	fallback: {path: /fallback, limits: {none: {rate: 0 requests/s}}, refuse: {busy: defaults.json, status: 200}}}'

refuse_three_routes() {
	shop_has "$REFUSING" 'proxies: [127.0.0.1]'
	succeeds weir switch shop.closed off
}

variants test_each_kind_of_answer in-4-{native,tc} in-6-generic in-4-tun in-6-lo out-4
test_each_kind_of_answer() {
	arrange "$1"
	start_application
	refuse_three_routes
	asks statuses=200,429,503,fallback,200,429,503,fallback {GET,HEAD}\ /{open,rate,closed,fallback}
	asks statuses=429,200,503,fallback 'POST /'{rate,open,closed,fallback}' 8000000'
	asks statuses=429,200,429 'POST /'{rate,open,rate}' 2000000' --chunked
	asks statuses=429,200,fallback 'POST /'{rate,open,fallback}' 100000' --expect
	expect_handled 5
	await callee_has 0 established 8000
}

# Handshakes are spared only because each loss of one takes a second.
variants test_with_loss before-4 after-6
test_with_loss() {
	local loss='meta l4proto tcp tcp flags & syn == 0 numgen random mod 100 < 5 counter drop'
	arrange "in-${1#*-}"
	move_peer_behind_a_hop
	start_application
	refuse_three_routes
	if [[ $1 == before-* ]]; then
		on_client nft "table inet loss { chain hop { type filter hook forward priority 0; $loss; }; }"
	else
		lose callee input "${loss% drop}"
	fi
	start_asking piped 'GET /open?bytes=20000' 'POST /open 9000' 'GET /rate' --pipeline --callers 20
	asks "statuses=+(200,429,503,fallback?(,))" 'GET /open' 'POST /rate 30000' 'HEAD /closed' \
		'GET /fallback' --callers 30 --header "Cookie: a=$(printf %03000d 0)"
	finish piped
	expect_got 200=40 429=20
	expect_handled 70
	[[ $1 == before-* ]] || ON_CLIENT=(env)
	prints '*counter packets [1-9]*' on_client nft list table inet loss
}

variants test_earlier_answers_are_whole in-4 in-6-lo out-6
test_earlier_answers_are_whole() {
	arrange "$1"
	start_application
	refuse_three_routes
	asks statuses=200,200,200,429 'GET /a?bytes=9' 'HEAD /b?bytes=9' 'POST /c 9' 'GET /rate' 'GET /d' \
		--pipeline
	start_asking large 'GET /e?bytes=20000000' 'GET /closed' --pipeline --read-after-ms 300
	start_asking slow 'GET /f?bytes=200000&chunked&pause-ms=30' 'POST /rate 9000' --pipeline
	start_asking jammed 'GET /g?bytes=20000000' 'POST /rate 20000000' --pipeline
	start_asking impatient 'GET /h?bytes=200000&chunked&pause-ms=200' 'GET /rate' --pipeline \
		--user-timeout-ms 1000
	finish impatient
	expect_got statuses=200,429
	finish large
	expect_got statuses=200,503
	finish slow
	expect_got statuses=200,429
	finish jammed
	expect_got statuses=200,429
	expect_handled 7
}

variants test_a_proxy_keeps_its_backend nginx haproxy
test_a_proxy_keeps_its_backend() {
	arrange in-4
	UP_OPTIONS=(lo)
	make_certificate
	start_application 127.0.0.1
	if [[ $1 == nginx ]]; then start_nginx <<<"$(proxy_nginx)"; else start_haproxy; fi
	refuse_three_routes
	tally --parallel --parallel-max 8 "https://$SERVER/{open,rate,closed,fallback}?[1-40]"
	expect_got 200=80 429=40 503=40
	head -c 4000000 /dev/zero >upload
	tally --data-binary @upload --header Expect: "$URL/rate?[1-3]"
	expect_got 429=3
	tally "$URL/open"
	expect_got 200=1
	expect_handled 41
	expect_no_proxy_errors
}

test_a_head_past_the_size_limit() {
	arrange in-4
	start_nginx <<<"large_client_header_buffers 64 128k; server { listen $SERVER:8000; return 200; }"
	admit 100
	asks statuses=200 'GET /' --filler-bytes 2000000
	asks statuses=431 'GET /' --filler-bytes 2200000
}
