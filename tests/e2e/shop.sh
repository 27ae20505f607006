# shellcheck shell=bash disable=SC2034,SC2154
# Limits on the requests of an unmodified server: directly, behind proxies, and outbound.
# shellcheck source=lib/shop.sh
. "${BASH_SOURCE[0]%/*}/lib/shop.sh"
# shellcheck source=lib/fleet.sh
. "${BASH_SOURCE[0]%/*}/lib/fleet.sh"

shop_rules() {
	cat <<'END'
interfaces: [server0, lo]
proxies: [127.0.0.1]
services:
  shop:
    match: tcp/8000
    protocol: http
    limits:
      each-client: {per: source, rate: 10 requests/s, burst: 21, ban: {after: 200, for: 10m, everywhere: true}}
    routes:
      seckill:
        method: POST
        path: /seckill/:sku
        limits:
          each-user: {per: header X-User-Id, rate: 1 request/s}
          paced: {rate: 100 requests/s, queue: 500ms}
      product:
        path: /product/:id
        limits:
          each-product: {per: param id, rate: 1000 requests/s, except: {hot-a: 100 requests/s}}
      orders:
        path: /order/*
        limits:
          total: {rate: 1000 requests/s, warm-up: 10s}
          in-flight: {concurrent: 50 requests}
        breaker: {error-ratio: 50%, timeout: 2s, cut: true}
      recommendations:
        path: /recommend
        priority: low
        refuse: {busy: defaults.json, status: 200}
END
}

# open_shop WAY-FAMILY: nginx is the application, and its clients call SITE. The way is in, out,
# nginx, haproxy, or haproxy with a PROXY header of version 1 or 2: proxy1, proxy2.
open_shop() {
	local way=${1%-*} address=127.0.0.1 options='' front=''
	if [[ $way == out ]]; then arrange "$1"; else arrange "in-${1#*-}"; fi
	SITE=https${URL#http}:443
	case $way in
	in | out) address=${URL#http://} SITE=$URL:8000 ;;
	nginx) front=$(proxy_nginx) ;;
	proxy?) options=proxy_protocol ;;
	esac
	[[ $SITE == http:* ]] || make_certificate
	start_nginx "${ON_CALLEE[@]}" <<-END
		log_format plain '\$request_method \$uri';
		server { listen $address:8000 $options; access_log /run/job-application plain; return 200 sold; }
		$front
	END
	case $way in
	haproxy) start_haproxy ;;
	proxy1) start_haproxy send-proxy ;;
	proxy2) start_haproxy send-proxy-v2 ;;
	esac
	[[ $SITE == http:* ]] || UP_OPTIONS=(lo)
	sysctl -qw net.ipv6.ip_nonlocal_bind=1
	on_client sysctl -qw net.ipv6.ip_nonlocal_bind=1
}

# The address of a numbered client. Outbound there is only one.
customer() {
	if [[ $DIRECTION == out ]]; then
		echo "$SERVER"
	elif [[ $SERVER == *:* ]]; then
		echo "2001:db8:8000:$1::1"
	else
		echo "100.64.0.$1"
	fi
}

# visit CUSTOMER COUNT PATH [OPTION...]: fills `got` with the number of each status, and sets `ms`.
visit() {
	local began=${EPOCHREALTIME/./}
	tally --interface "$(customer "$1")" "${@:4}" "$SITE$3?[1-$2]"
	ms=$(((${EPOCHREALTIME/./} - began) / 1000 + 10))
	[[ $SITE == http:* ]] || expect_match "$out" '* HTTP/2'
}

# gets ADMITTED REFUSED CUSTOMER PATH [OPTION...]
gets() {
	visit "$3" $(($1 + $2)) "${@:4}"
	expect "${got[200]-0} == $1 && ${got[429]-0} == $2"
}

# held_to BURST RATE CUSTOMER COUNT PATH [OPTION...]: and the application got no other requests.
held_to() {
	visit "${@:3}"
	expect "${got[200]} >= $1 && ${got[200]} <= $1 + $2 * $ms / 1000"
	expect "${got[200]} + ${got[429]} == $4"
	expect_handled "${got[200]}" " $5$"
}

variants test_the_shop in-{4,6} nginx-{4,6} haproxy-6 proxy1-4 proxy2-{4,6}
test_the_shop() {
	open_shop "$1"
	printf %s "$FALLBACK" >/etc/weir/defaults.json
	up < <(shop_rules)
	held_to 21 10 1 100 /about --header "X-Forwarded-For: $(customer 2)"
	gets 21 0 2 /product/cold
	held_to 1 1 3 15 /seckill/1 --data sku=1 --header 'X-User-Id: ann'
	gets 5 0 3 /order/1
	prints sold fetch --insecure "$SITE/recommend"
	succeeds weir switch shop.recommendations off
	prints '200 application/json*' fetch --insecure --output body \
		--write-out '%{http_code} %{content_type}' "$SITE/recommend"
	succeeds cmp body /etc/weir/defaults.json
	expect_handled 1 /recommend
	start greedy "${ON_CALLER[@]}" wrk --threads 1 --connections 16 --duration 1m "$SITE"
	await shows '!(Nobody*)' weir bans
	kill_job greedy
	exits 28 fetch --insecure --max-time 0.1 "$SITE"
	[[ $SITE == http:* ]] || expect_no_proxy_errors
	gets 3 0 5 /about
}

# An outbound service has one client, so it has no use for a ban everywhere, and is not shed.
variants test_the_shop_outbound out-{4,6}
test_the_shop_outbound() {
	open_shop "$1"
	printf %s "$FALLBACK" >/etc/weir/defaults.json
	up < <(shop_rules | sed 's/, ban: {.*}}/}/; /priority/d; s/^  shop:/&\n    direction: out/')
	succeeds weir switch shop.recommendations off
	succeeds fetch "$SITE/recommend"
	[[ $out == "$FALLBACK" ]] || fail "the fallback is $out"
	held_to 1 1 1 15 /seckill/1 --data sku=1 --header 'X-User-Id: ann'
	visit 1 100 /about
	expect "${got[200]} >= 15 && ${got[200]} <= 21 + $ms / 100"
	expect_handled "${got[200]}" /about
}

variants test_every_algorithm_needs_no_agent in-4 out-6 nginx-6
test_every_algorithm_needs_no_agent() {
	open_shop "$1"
	shop_has 'routes: {
		product: {path: /product/:id, limits: {each: {per: param id, rate: 5 requests/h, except: {hot-a: 2 requests/h}}}},
		login: {path: /login, limits: {each: {per: source, rate: 2 requests/h, ban: {after: 3, for: 1h}}}},
		sliding: {path: /sliding, limits: {all: {rate: 4 requests/h, algorithm: sliding-window}}},
		fixed: {path: /fixed, limits: {all: {rate: 3 requests/d, algorithm: fixed-window}}},
		cold: {path: /cold, limits: {all: {rate: 30 requests/h, warm-up: 1h}}}}' 'proxies: [127.0.0.1]'
	gets 2 3 1 /product/hot-a
	gets 5 2 1 /product/cold
	gets 0 1 2 /product/cold
	gets 4 3 1 /sliding
	gets 3 3 1 /fixed
	gets 10 20 1 /cold
	visit 1 8 /login
	expect_got 200=2 429=3 503=3
	expect_handled 26
}

variants test_a_queue_paces_requests in-6 out-4 nginx-4
test_a_queue_paces_requests() {
	open_shop "$1"
	shop_has 'routes: {
		paced: {path: /paced, limits: {all: {rate: 10 requests/s, queue: 5s}}},
		short: {path: /short, limits: {all: {rate: 1 request/h, queue: 1s}}}}' 'proxies: [127.0.0.1]'
	start_agent
	gets 6 0 1 /paced
	expect "$ms >= 500"
	gets 1 2 1 /short
	expect_handled 7
	expect_status 'events.held>0'
}

variants test_requests_in_flight in-4 out-6
test_requests_in_flight() {
	arrange "$1"
	start_application
	shop_has 'routes: {orders: {path: /order/*, limits: {in-flight: {concurrent: 3 requests}}}}'
	start_agent
	asks 200=10 'GET /order/1?bytes=100000&chunked' --count 10
	start_asking waiting 'GET /order/2?until=go' --callers 3
	expect_handled 3 /order/2
	asks statuses=200,503 'GET /about' 'GET /order/3'
	touch go
	finish waiting
	expect_got 200=3
	asks 200=3 'GET /order/4' --callers 3
	expect_handled 0 /order/3
}

variants test_a_switch_refuses_on_a_kept_connection in-6 out-4
test_a_switch_refuses_on_a_kept_connection() {
	local first=$'GET /order/1 HTTP/1.1\r\nHost: shop\r\n\r\n'
	arrange "$1"
	start_application
	shop_has 'routes: {orders: {path: /order/*}}'
	start_agent
	pause_asking route ${#first} 'GET /order/1' 'GET /about' 'GET /order/2'
	pause_asking service ${#first} 'GET /order/1' 'GET /about'
	succeeds weir switch shop.orders off
	resume route statuses=200,200,503
	succeeds weir switch shop off
	resume service statuses=200,503
	succeeds weir switch shop auto
	asks statuses=200,503 'GET /about' 'GET /order/2'
	expect_handled 4
}

test_a_route_has_one_budget_in_a_fleet() {
	local n admitted=0 began=$SECONDS
	ON_CALLER=("${ON_CLIENT[@]}")
	start_fleet 1 2 <<<'services: {shop: {match: tcp/8000, protocol: http, routes: {
	  orders: {path: /order/*, limits: {all: {scope: fleet, rate: 1 request/s, burst: 40}}}}}}'
	for n in 1 2; do
		aim_at $n
		ON_CALLEE=("${ON_HOST[@]}") CALLEE=198.18.$n.2
		start_application
		asks '429>0' 'GET /order/1' --count 60
		admitted=$((admitted + got[200]))
		asks 200=25 'GET /about' --count 25
	done
	expect "$admitted >= 20 && $admitted <= 42 + $SECONDS - $began"
}

variants test_a_forwarded_port in-4 in-6
test_a_forwarded_port() {
	arrange "$1"
	start_forwarded_application
	admit 4
	asks statuses=200,200 'POST /a 300000' 'GET /b?bytes=300000'
	asks statuses=200,200,429 'GET /c?bytes=300000' --count 4 --pipeline
	asks statuses=429,429 'POST /d 3000000' 'HEAD /e'
	expect_handled 4
	await callee_has 0 established 8000
}

variants test_only_a_proxy_names_the_client in-4 in-6
test_only_a_proxy_names_the_client() {
	open_shop "$1"
	shop_has 'limits: {each: {per: source, rate: 3 requests/h}}' "proxies: [\"$(customer 9)\"]"
	gets 3 1 1 /about --header "X-Forwarded-For: $(customer 2)"
	gets 0 1 1 /about --header "X-Forwarded-For: $(customer 3)"
	gets 2 0 2 /about
	gets 1 1 9 /about --header "X-Forwarded-For: $(customer 3), $(customer 2)"
	gets 3 1 9 /about --header "X-Forwarded-For: $(customer 3)"
}

# The short one that runs on older kernels too.
test_a_route_is_limited() {
	open_shop in-4
	shop_has 'routes: {cart: {path: /cart, limits: {each: {per: header X-User-Id, rate: 3 requests/h}}}}'
	gets 3 2 1 /cart --header 'X-User-Id: ann'
	gets 3 2 1 /cart --header 'X-User-Id: bob' --data @/proc/self/limits
	gets 5 0 1 /about
	expect_handled 11
}
