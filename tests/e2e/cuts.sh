# shellcheck shell=bash disable=SC2154
# A breaker's `cut` frees the callers of a server that hangs.

readonly CUTTING='error-ratio: 50%, timeout: 300ms, cut: true, open: 1h'

variants test_callers_are_freed in-4-native in-6-generic out-4 out-6 in-4-lo out-6-lo in-4-tun
test_callers_are_freed() {
	local keys="direction: ${1%%-*}, breaker: {$CUTTING, min-calls: 100}" port
	arrange "$1"
	respond 80
	respond 81
	echo '{"items": []}' >/etc/weir/none.json
	supervise <<-END
		services:
		  plain: {match: tcp/80, $keys}
		  web:
		    {match: tcp/81, protocol: http, $keys,
		     routes: {spare: {path: /201/*, refuse: {busy: /etc/weir/none.json, status: 200}}}}
	END
	call request 80 --tcp --say $'no method /200/60000\r\n\r\n' --count 2 --callers 2 --timeout-ms 20000
	expect_got broken=2
	for port in 80 81; do
		prints '504 Gateway Timeout*' fetch "$URL:$port/200/60000"
	done
	prints '{"items": \[\]}?200' fetch --write-out '%{http_code}' "$URL:81/201/60000"
	await callee_has 0 established 80
	await callee_has 0 established 81
	expect_status services.plain.{reasons.breaker=3,observed.{errors=3,in_flight=0}} \
		services.web.observed.{errors=2,in_flight=0}
}

test_a_lost_504_is_sent_again() {
	arrange in-4
	respond 80
	supervise <<<"services: {web: {match: tcp/80, protocol: http, breaker: {$CUTTING}}}"
	lose caller input 'tcp flags & fin == fin numgen inc mod 100 == 0'
	prints '504 Gateway Timeout*' fetch "$URL/200/60000"
}

variants test_a_caller_that_is_still_connecting_is_refused out-4 out-6-lo
test_a_caller_that_is_still_connecting_is_refused() {
	arrange "$1"
	respond 80
	supervise <<<"services: {app: {direction: out, match: tcp/80, breaker: {$CUTTING}}}"
	lose callee input 'tcp dport 80'
	expect_requests refused=2 80 200 2 --callers 2 --timeout-ms 20000
}
