# shellcheck shell=bash disable=SC2034,SC2154
# An HTTP service on port 8000, the proxies that may stand before it, and its clients.

readonly FALLBACK='{"items": []}'

# shop_has KEYS [OTHER_RULES]: the only service is `shop`, with those keys.
shop_has() {
	printf %s "$FALLBACK" >/etc/weir/defaults.json
	up "${UP_OPTIONS[@]}" <<-END
		${2-}
		services: {shop: {direction: $DIRECTION, match: tcp/8000, protocol: http, ${1//$'\t'/ }}}
	END
}

# admit COUNT [KEYS]: so many requests in all, and no more while a test lasts.
admit() {
	shop_has "limits: {all: {rate: 1 request/h, burst: $1}}${2:+, $2}"
}

# tally [OPTION...] URLS, with curl's ranges: fills `got` with the number of each status.
tally() {
	succeeds fetch --no-globoff --insecure --no-progress-meter --output /dev/null \
		--write-out '%{http_code} HTTP/%{http_version}\n' "$@"
	read_words "$(awk '{ count[$1]++ } END { for (code in count) print code "=" count[code] }' <<<"$out")"
}

# listens PORT [COMMAND...]
listens() {
	[[ $("${@:2}" ss -Hltn sport "$1") ]]
}

# start_application [ADDRESS]: on the callee. See tests/tools/web/application.py.
# shellcheck disable=SC2120
start_application() {
	start application "${ON_CALLEE[@]}" web application "${1:-$CALLEE}" 8000
	await listens 8000 "${ON_CALLEE[@]}"
}

# handled_are COUNT [PATTERN]: the application has got that many whole requests.
handled_are() {
	read_words "handled=$(grep -c -- "${2-}" /run/job-application || true)"
	has "handled=$1"
}

expect_handled() {
	await handled_are "$@"
}

# asks CLAIM REQUEST... [OPTION...]: see tests/tools/web/call.py.
asks() {
	succeeds "${ON_CALLER[@]}" web call "$CALLEE" "${PORT:-8000}" "${@:2}" --fallback "$FALLBACK"
	read_words "$out"
	expect_got "$1"
}

# start_asking NAME REQUEST... [OPTION...]
start_asking() {
	start "$1" "${ON_CALLER[@]}" web call "$CALLEE" "${PORT:-8000}" "${@:2}"
}

# pause_asking NAME BYTE REQUEST... [OPTION...]: it has sent that much, and waits for `resume`.
pause_asking() {
	start_asking "$1" "${@:3}" --pause-at "$2"
	await said "$1" paused=1
}

# resume NAME CLAIM
resume() {
	kill -USR1 "${job_ids[$1]}"
	finish "$1"
	expect_got "$2"
}

# Puts the server's peer on a third host, for which the client is a router.
move_peer_behind_a_hop() {
	local far=(nsenter --net=/run/far) network=198.19.2. length=24 flags=
	[[ $SERVER != *:* ]] || network=2001:db8:3:: length=64 flags=nodad
	: >/run/far
	unshare --net=/run/far true
	if [[ $DIRECTION == in ]]; then ON_CALLER=("${far[@]}"); else ON_CALLEE=("${far[@]}") CALLEE=${network}2; fi
	on_client sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \
		net.ipv6.conf.default.accept_dad=0
	on_client ip -batch - <<-END
		link add hop0 address $CLIENT_MAC up type veth peer far0 address $SERVER_MAC netns /run/far
		address add ${network}1/$length dev hop0 $flags
		neighbour add ${network}2 lladdr $SERVER_MAC dev hop0
	END
	"${far[@]}" ip -batch - <<-END
		link set far0 up gso_max_segs 1
		address add ${network}2/$length dev far0 $flags
		neighbour add ${network}1 lladdr $CLIENT_MAC dev far0
		route add default via ${network}1
	END
	ip route add "${network}0/$length" via "$CLIENT"
}

# Forwards the server's port 8000 to the application, in a namespace of its own.
start_forwarded_application() {
	local family=ip length=24 flags=
	[[ $SERVER != *:* ]] || family=ip6 length=64 flags=nodad
	make_guest
	ip address add "${GUEST_NETWORK}1/$length" dev guest0 $flags
	sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
	nft "table $family nat { chain in {
		type nat hook prerouting priority dstnat; tcp dport 8000 dnat to $GUEST; }; }"
	ON_CALLEE=(nsenter --net=/run/guest)
	start_application "$GUEST"
}

# Prints nginx's server for port 443, with TLS and HTTP/2, and for port 80. One failure would make it
# give up port 8000 for good, and answer 502.
proxy_nginx() {
	cat <<-END
		client_max_body_size 0;
		upstream shop {
			server 127.0.0.1:8000 max_fails=1 fail_timeout=1h; server 127.0.0.1:1 backup; keepalive 8;
		}
		server {
			listen ${URL#http://}:443 ssl http2; listen ${URL#http://}:80;
			ssl_certificate shop.pem; ssl_certificate_key shop.pem; error_log proxy.log warn;
			location / {
				proxy_pass http://shop; proxy_http_version 1.1; proxy_set_header Connection "";
				proxy_set_header X-Forwarded-For \$proxy_add_x_forwarded_for;
				proxy_request_buffering off;
			}
		}
	END
}

make_certificate() {
	succeeds openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop \
		-keyout shop.pem -out shop.pem
}

# start_haproxy [send-proxy|send-proxy-v2]: like proxy_nginx. It names the client in one way only.
# shellcheck disable=SC2120
start_haproxy() {
	local naming='option forwardfor'
	[[ ${1-} ]] && naming=
	cat >haproxy.cfg <<-END
		global
			nbthread 1
			maxconn 100
		defaults
			mode http
			retries 0
			timeout connect 30s
			timeout client 1m
			timeout server 1m
		listen shop
			bind $SERVER:443 ssl crt shop.pem alpn h2,http/1.1
			bind $SERVER:80
			http-reuse always
			$naming
			server shop 127.0.0.1:8000 ${1-} check fall 1 observe layer4 error-limit 1 on-error mark-down
	END
	start haproxy haproxy -f haproxy.cfg 2>proxy.log
	await listens 443
}

expect_no_proxy_errors() {
	expect_match "$(<proxy.log)" ''
}
