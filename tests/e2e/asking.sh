# shellcheck shell=bash disable=SC2154,SC2016
# The agent's --admit, asked directly, and by nginx and Caddy with the set-ups in packaging/asking/.

readonly ADMIT_SOCKET=/run/weir/admit.sock SET_UPS=$ROOT/packaging/asking

# start_admit [OPTION...]
start_admit() {
	(($#)) || set -- --admit "$ADMIT_SOCKET"
	start agent weir agent "$@" 2>log
	await test -S /run/weir/status.sock
}

admit_server() {
	await pgrep --exact weir-ask >/dev/null
	pgrep --exact weir-ask
}

# shop_rules [KEY...]: the keys are more of the service's.
shop_rules() {
	local keys
	printf -v keys '    %s\n' "$@"
	echo '{"sold": "out"}' >/etc/weir/sorry.json
	cat <<-END
		services:
		  plain: {match: tcp/80}
		  shop:
		    match: tcp/443
		    protocol: https
		$keys
		    routes:
		      buy: {method: POST, path: /200/:sku, limits: {each: {per: header X-User, rate: 1 request/h, burst: 2}}}
		      once: {path: [/once, /one%20two], limits: {each: {per: source, rate: 1 request/h, burst: 1}}}
		      sale: {host: sale.test, refuse: {busy: sorry.json, status: 404}, limits: {none: {rate: 0 requests/s}}}
		      paced: {path: /paced, limits: {even: {rate: 1 request/s, queue: 10s}}}
	END
}

# answer_is STATUS CURL_OPTION...: leaves the answer in the files `headers` and `body`.
answer_is() {
	matches "$("${@:2}" --dump-header headers --output body --write-out '%{http_code}')" "$1"
}

ask() {
	"${CURL[@]}" --unix-socket "$ADMIT_SOCKET" "http://weir/${SERVICE:-shop}" \
		--header "X-Forwarded-Uri: $1" --header "X-Forwarded-For: ${FROM:-$CROWD}" "${@:2}"
}

# asked STATUS URI [OPTION...]
asked() {
	answer_is "$1" ask "${@:2}" || fail "expected $1, but$mismatch: $(cat headers body)"
}

visit() {
	on_client "${CURL[@]}" --insecure --interface "${FROM:-$CROWD}" "https://$SERVER$1" "${@:2}"
}

# visited STATUS PATH [OPTION...]
visited() {
	answer_is "$1" visit "${@:2}" || fail "expected $1, but$mismatch: $(cat headers body)"
}

expect_header() {
	expect_match "$(<headers)" "*"$'\n'"$1"$'\r*'
}

test_the_programs_decide() {
	local buy=(/200/a --header 'X-Forwarded-Method: POST' --header)
	up <<<"$(shop_rules)"$'\n'"deny: [$OTHER]"
	prints '*No agent serves --admit*Nobody has asked about shop*' weir status
	start_admit
	prints '!(*No agent serves*)' weir status
	expect_status agent.admits=true agent.unasked.0=shop
	asked 200 "${buy[@]}" 'X-User: ann'
	expect_header 'Content-Length: 0'
	expect_header 'Weir-Route: shop.buy'
	prints '!(*Nobody has asked*)' weir status
	asked 200 "${buy[@]}" 'X-User: ann' --header "Cookie: $(printf '%070000d' 0)"
	asked 429 "${buy[@]}" 'X-User: ann'
	expect_header 'Retry-After: 3+([0-9])'
	expect_match "$(<body)" '429 Too Many Requests'
	SERVICE='SHOP?deny=403' asked 403 "${buy[@]}" 'X-User: ann'
	expect_header 'Weir-Status: 429'
	expect_header 'Content-Length: 0'
	FROM=unknown asked 429 "${buy[@]}" 'X-User: ann'
	asked 200 "${buy[@]}" 'X-User: bob'
	asked 200 /other
	expect_header 'Weir-Route: shop'
	asked 200 '/one two'
	asked 429 /x/../%6fnce
	FROM="$CROWD, 2001:db8:8000::1" asked 200 /once
	FROM=$OTHER asked 403 /other
	asked 404 / --header 'X-Forwarded-Host: sale.test'
	expect_header 'Content-Type: application/json'
	succeeds cmp body /etc/weir/sorry.json
	for SERVICE in plain shop.buy absent; do
		asked 404 /
		expect_match "$(<body)" "weir: no service of that name has 'protocol: https'*"
	done
}

test_it_follows_every_change_at_once() {
	start_admit
	asked 200 /once
	up <<<"$(shop_rules 'client-header: X-Real-IP' 'limits: {all: {rate: 1000 requests/s}}')"$'\n'"proxies: [$OTHER]"
	asked 200 /once
	asked 429 /once --header 'X-Real-IP: 100.64.0.7'
	FROM=$OTHER asked 429 /once --header "X-Real-IP: $CROWD"
	FROM="100.64.0.8, $OTHER" asked 429 /once --header "X-Real-IP: $CROWD"
	FROM=100.64.0.8 asked 200 /once
	succeeds weir set shop.all rate '0 requests/s'
	asked 429 /other
	succeeds weir switch shop off
	asked 503 /other
	up <<<"$(shop_rules | sed 's/shop:/store:/')"
	asked 404 /
	SERVICE=store asked 200 /once
	SERVICE=store asked 429 /once
	succeeds weir down
	SERVICE=store asked 200 /once
}

# strace fails the server's next run, as a signal would.
test_a_run_that_fails_admits_and_is_not_repeated() {
	up <<<"$(shop_rules)"
	start_admit
	start tracer strace -p "$(admit_server)" -e trace=bpf -e inject=bpf:error=EINTR:when=1 2>trace
	await grep -q attached trace
	asked 200 /once
	await grep -q 'admitted requests unchecked.*Interrupted' log
	asked 200 /once
	asked 429 /once
}

test_no_asker_holds_up_another() {
	up <<<"$(shop_rules)"
	start agent prlimit --nofile=128 weir agent --admit "$ADMIT_SOCKET" 2>log
	await test -S /run/weir/status.sock
	local process
	process=$(admit_server)
	succeeds python3 - "$ADMIT_SOCKET" "$process" <<-'END'
		import os, signal, socket, sys, time

		def connect(text=b""):
		    asker = socket.socket(socket.AF_UNIX)
		    asker.connect(sys.argv[1])
		    asker.settimeout(30)
		    asker.sendall(text)
		    return asker

		def question(uri=b"/", more=b""):
		    return b"GET /shop HTTP/1.1\r\nX-Forwarded-For: 100.64.0.1\r\nX-Forwarded-Uri: %s\r\n%s\r\n" % (uri, more)

		def statuses(asker):
		    asker.shutdown(socket.SHUT_WR)
		    return [line.split()[1].decode() for line in asker.makefile("rb") if line.startswith(b"HTTP/")]

		# These are decided together, and each gets its own verdict.
		os.kill(int(sys.argv[2]), signal.SIGSTOP)
		crowd = [connect(question(more=b"Cookie: %s\r\nX-Forwarded-Host: %s\r\n" % (
		    b"a" * i * i, b"sale.test" if i % 3 else b"shop.test"))) for i in range(64)]
		os.kill(int(sys.argv[2]), signal.SIGCONT)
		assert [statuses(asker) for asker in crowd] == [["404" if i % 3 else "200"] for i in range(64)]

		began = time.monotonic()
		queued = connect(question(b"/paced") * 2 + question(b"/once") * 2)
		deaf = connect(question() * 2000)
		assert statuses(deaf) == ["200"] * 2000
		stalled = [connect(question()[:i % 30]) for i in range(300)]
		split = connect(question()[:-1])
		assert statuses(connect(question())) == ["200"]
		split.sendall(b"\n")
		assert statuses(split) == ["200"]
		assert statuses(connect(b"\x16\x03\x01\r\n\r\n" + question())) == ["400"]
		assert statuses(connect(question(more=b"X-Forwarded-Method: PRI\r\n"))) == ["400"]
		assert statuses(connect(question(more=b"Content-Length: 44\r\n") + question())) == ["200"]
		assert statuses(connect(question(more=b"Cookie: " + b"a" * (3 << 20)))) == ["431"]
		assert (got := statuses(queued)) == ["200", "200", "200", "429"], got
		assert time.monotonic() - began > 0.95
	END
	prints "$process" admit_server
}

test_only_its_group_may_ask_and_it_holds_no_privilege() {
	local process as_nobody=(setpriv --reuid 65534 --clear-groups --regid)
	local question=("${CURL[@]}" --fail --unix-socket "$ADMIT_SOCKET" http://weir/shop)
	up <<<"$(shop_rules)"
	fails 2 '*anyone could ask*' weir agent --admit 0.0.0.0:9748
	fails 2 '*cannot guard a port*' weir agent --admit "$SERVER:9748" --admit-group nogroup
	fails 1 '*is no socket*' weir agent --admit "$RULES"
	start_admit --admit "$ADMIT_SOCKET" --admit-group nogroup
	fails 1 '*already running*' weir agent --admit "$ADMIT_SOCKET"
	succeeds "${as_nobody[@]}" 65534 "${question[@]}"
	exits 7 "${as_nobody[@]}" 65533 "${question[@]}"
	process=/proc/$(admit_server)
	prints $'Uid:+(\t65531)\nCapPrm:\t+(0)\nNoNewPrivs:\t1' grep -E '^(Uid|CapPrm|NoNewPrivs):' "$process/status"
	prints 'anon_inode:bpf-prog' bash -c "readlink $process/fd/* | grep inode:bpf"
	kill -KILL "$(admit_server)"
	asked 200 /once
	asked 429 /once
	kill_job agent
	expect_status agent.admits=false
	rm /run/weir/status.sock
	start_admit
	asked 429 /once
	stop agent
	[[ ! -e $ADMIT_SOCKET ]] || fail "the socket was left"
}

test_an_application_asks_at_an_address() {
	local ask_twice='from ask import refusal; print(*(refusal("shop", "GET", "/once", "100.64.0.1") for _ in "12"))'
	up <<<"$(shop_rules)"
	sed "s/127.0.0.1/$SERVER/" "$SET_UPS/ask.py" >ask.py
	prints 'None None' python3 -c "$ask_twice"
	start_admit --admit "$SERVER:9748"
	succeeds grep "warning: whoever can reach $SERVER" log
	prints "None (429, '3*', b'429 Too Many Requests?n')" python3 -c "$ask_twice"
}

# In front of a server that answers /STATUS/DELAY_MS, with these options.
prepare_proxy() {
	arrange in-4
	respond 8000 "$@"
	succeeds openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=shop.test \
		-keyout key.pem -out cert.pem
}

start_asking_nginx() {
	start_nginx <<-END
		include $SET_UPS/nginx-http.conf;
		error_log nginx-errors;
		server {
			listen $SERVER:443 ssl http2; ssl_certificate cert.pem; ssl_certificate_key key.pem;
			client_max_body_size 10m;
			set \$weir_service shop;
			include $SET_UPS/nginx-server.conf;
			access_log syslog:server=unix:$REPORT_SOCKET weir if=\$weir_route;
			location / { proxy_pass http://$SERVER:8000; }
			location /once { try_files /absent @again; }
			location @again { rewrite ^ /200 break; proxy_pass http://$SERVER:8000; }
			location /private { deny all; }
		}
	END
}

start_asking_caddy() {
	need_unpacked caddy
	sed "s,/var/lib/caddy,$PWD," "$SET_UPS/Caddyfile" >weir
	cat >Caddyfile <<-END
		{
			admin off
			auto_https off
			ocsp_stapling off
			default_sni shop.test
		}
		import weir
		https://:443 {
			bind $SERVER
			tls cert.pem key.pem
			route {
				import ask-weir shop
				rewrite /once /200
				respond /private 403
				header X-Route {header.Weir-Route}
				reverse_proxy $SERVER:8000
			}
		}
	END
	HOME=$PWD start caddy "$UNPACKED/caddy/usr/bin/caddy" run --config Caddyfile 2>caddy-log
	await grep -q 'serving initial configuration' caddy-log
}

variants test_a_proxy_asks nginx caddy
test_a_proxy_asks() {
	local buy=(/200/0 --header 'X-User: ann' --data)
	prepare_proxy
	up <<<"$(shop_rules 'observe: true')"
	start_admit
	"start_asking_$1"
	visited 200 "${buy[@]}" first
	visited 200 "${buy[@]}" second --http1.1
	visited 429 "${buy[@]}" third --header 'X-Forwarded-Uri: /' --header 'X-Forwarded-Method: GET'
	expect_header 'retry-after: 3+([0-9])'
	visited 200 /once --header 'Weir-Route: forged'
	[[ $1 != caddy ]] || expect_header 'x-route: shop.once'
	visited 429 '/once?deny=no' --header "X-Forwarded-For: $OTHER"
	FROM=$OTHER visited 200 /once
	visited 403 /403
	visited 403 /private
	visited 404 /200 --header 'Host: sale.test' --data order
	succeeds cmp body /etc/weir/sorry.json
	succeeds weir switch shop.paced off
	visited 503 /paced
	expect_status services.shop.once.requests.{passed=2,refused=1}
	# All of those came on one connection.
	prints 1 bash -c "ss -Hx src $ADMIT_SOCKET | wc -l"
	up <<<'services: {other: {match: tcp/80}}'
	visited 200 /once
	stop agent
	visited 200 /once
	visited 200 "${buy[@]}" fourth
}

test_nginx_reports_to_a_routes_breaker() {
	local from
	prepare_proxy
	up <<-END
		services:
		  shop:
		    match: tcp/443
		    protocol: https
		    routes:
		      pay: {path: /:status/0, breaker: {error-count: 3, min-calls: 3, open: 3s, probes: 1}}
		      none: {path: /none, observe: true, refuse: {busy: weir.yaml}, limits: {none: {rate: 0 requests/s}}}
	END
	start_admit
	start_asking_nginx
	visited '@(429|503)' /none
	for from in 100.64.0.{1..3}; do
		FROM=$from visited 500 /500/0
	done
	await answer_is 503 visit /200/0
	visited 200 /200
	expect_status services.shop.pay.{breaker=half-open,observed.total.errors=3}
	visited 200 /200/0
	expect_status services.shop.pay.breaker=closed services.shop.none.observed.total.calls=0
}

test_a_new_connection_leaves_the_probe_to_its_request() {
	prepare_proxy
	up <<<'services: {shop: {match: tcp/443, protocol: https, breaker: {error-count: 1, min-calls: 1, open: 1s, probes: 1}}}'
	start_admit
	start_asking_nginx
	report <<<'shop 500'
	expect_status services.shop.breaker=half-open
	visited 200 /200
	expect_status services.shop.breaker=closed
}

test_slow_answers_in_nginxs_log_shed_requests() {
	prepare_proxy --workers 2
	up <<<$'system: {latency: 100ms}\nservices: {shop: {match: tcp/443, protocol: https}}'
	start_admit
	start_asking_nginx
	start load "${ON_CLIENT[@]}" wrk --threads 1 --connections 40 --duration 30 "https://$SERVER:443/200/20"
	expect_status 'services.shop.requests.reasons.system>0'
	await bash -c "weir status | grep -q 'is shed first.* to shop'"
}
