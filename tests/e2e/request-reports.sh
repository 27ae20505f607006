# shellcheck shell=bash disable=SC2154
# What operators see of requests that are read from the wire.
# shellcheck source=lib/web.sh
. "$ROOT/tests/e2e/lib/web.sh"

up_with_routes() {
	up <<-END
		services:
		  shop:
		    match: tcp/80
		    protocol: http
		    limits: {client: {per: source, rate: 1000000 requests/s}}
		    routes:
		      sale:
		        path: /200
		        limits:
		          user: {per: header X-User-Id, rate: 1 request/h, burst: 2}
		          session: {per: cookie sid, rate: 1000000 requests/s}
		      slow: {path: /200/:delay, limits: {busy: {concurrent: 1 request}}}
		      gift:
		        path: /201
		        limits: {once: {per: source, rate: 1 request/h, ban: {after: 1, for: 1h, everywhere: $1}}}
	END
}

# buy USER TIMES
buy() {
	succeeds fetch --no-globoff --header "X-User-Id: $1" --cookie sid=open-sesame "$URL/200?[1-$2]"
}

test_status_and_why_tell_of_routes_and_keys() {
	arrange in-4
	respond 80
	up_with_routes false
	buy 7 5
	expect_status services.shop.requests.{passed=2,refused=3} services.shop.sale.service=shop \
		services.shop.sale.requests.reasons.user=3 refused=0 \
		keys.0.{limit=shop.sale.user,key=7,passed=2,refused=3} 'keys.1.key=#????????'
	prints '*REQUESTS*shop.sale */200 *2 *3*HOTTEST KEYS*7 *shop.sale.user*' weir status
	prints "*route shop.sale.*$CLIENT is refused by shop.sale.user.*0 of 2 requests*" \
		weir why "$CLIENT" --request /200 --header 'X-User-Id: 7'
	prints "*Nothing refuses*last refused*by shop.sale.user*2 of 2 requests*3 requests" \
		weir why "$CLIENT" --request 'GET /200' --header 'X-User-Id: 8'
	prints '*takes no route*' weir why "$CLIENT" --request /other
	fails 2 '*malformed*' weir why "$CLIENT" --request 'GET nothing'
	fails 2 '*--header is one line*' weir why "$CLIENT" --request / --header $'A: b\r\nC: d'
	fails 2 '*no service with a ?protocol?*' weir why "$CLIENT" --request / --port 81

	start_requests slow 80 200/20000 1
	expect_status services.shop.slow.requests.in_flight=1
	prints '*refused by shop.slow.busy*when a request is answered*' \
		weir why "$CLIENT" --request /200/1
	kill_job slow

	succeeds fetch --no-globoff "$URL/201?[1-3]"
	succeeds weir switch shop.slow off
	prints '*shop.gift.ban *refuses for*shop.sale.user *may refuse*--request*shop.slow.switch *refuses*' \
		weir why "$CLIENT"
	prints '*Nothing refuses*' weir why "$CLIENT" --request /other
	succeeds weir switch shop.slow auto
	up_with_routes true
	expect_status keys.0.key=7
	exits 0 weir unban "$CLIENT"
	fetch --no-globoff --max-time 1 "$URL/201?[1-2]" >/dev/null || true
	await shows '*is refused by ban*everywhere*' weir why "$CLIENT" --request /other
}

test_a_hot_key_stays_text_in_top_events_and_the_dashboard() {
	arrange in-4
	respond 80
	up_with_routes false
	start_web
	start buyer "${ON_CALLER[@]}" "${CURL[@]}" --output /dev/null --rate 400/s --no-globoff \
		--cookie sid=open-sesame \
		--header $'X-User-Id: <img>\xe2\x80\xae' "$URL/200?[1-12000]"
	await shows '*requests/s refused*its hottest key is "<img>\\xe2\\x80\\xae"*' weir events --past
	prints '*REQUESTS*shop.sale*HOTTEST KEYS*<img>\\xe2\\x80\\xae *shop.sale.user*' \
		weir top --once --interval 200ms
	await metrics_have 'weir_route_reason_refused_requests_total{service="shop.sale",reason="user"} [1-9][0-9]*'
	succeeds weir status --json
	expect_match "$(<metrics)" '!(*img*)'
	expect_match "$out$(<metrics)" '!(*sesame*)'
	open_page "$SITE/"
	expect_shown '#hot-keys' '*<img>*shop.sale.user*refused*'
	expect_shown '#services' '*shop requests · http*shop.sale requests · /200*Refused by user*'
	expect_clean_page
	kill_job buyer
}
