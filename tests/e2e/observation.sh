# shellcheck shell=bash disable=SC2154
# What the agent sees of real servers, beside what their clients measured.

# observe MATCH [KEYS]: a breaker that never opens gives `app` a window as long as a test.
observe() {
	supervise <<<"services:
  app: {direction: $DIRECTION, match: $1, breaker: {error-count: 9999, window: 10m, ${2-}}}"
}

# expect_accuracy MEASURE CALLS ERRORS: `MEASURE DELAY_MS` makes the calls, and leaves the client's
# own mean in `client_us`. A machine too slow for one delay is given a longer one.
expect_accuracy() {
	local delay_ms client_us weir_us
	for delay_ms in 20 100 500 2000; do
		"$1" "$delay_ms"
		expect_observed app {,total.}{"calls=$2","errors=$3"} in_flight=0 hidden=false
		weir_us=$(printf '%.0f' "${got[services.app.observed.latency.mean_ms]}e3")
		echo "delay ${delay_ms}000 us, client $client_us us, weir $weir_us us"
		((client_us > delay_ms * 1090)) || break
		stop agent
		start_agent
	done
	expect "$weir_us * 10 >= $client_us * 9 && $weir_us * 10 <= $client_us * 11"
}

measure_http() {
	expect_requests ok=40 80 "200/$1" 40 --keep-alive --callers 4
	client_us=${got[mean_us]}
	expect_requests failed=10 80 "503/$1" 10 --keep-alive --callers 2
	client_us=$(((4 * client_us + got[mean_us]) / 5))
}

variants test_http_with_keep_alive in-4-native in-6-generic out-6 in-4-lo out-6-lo
test_http_with_keep_alive() {
	arrange "$1"
	respond 80
	observe tcp/80
	expect_accuracy measure_http 50 10
	prints '*app*600s*50*10*0*0* ms*' weir status
}

measure_udp() {
	expect_requests ok=20 udp/53 "200/$1" 20 --keep-alive --callers 2
	client_us=${got[mean_us]}
	expect_requests ok=20 udp/53 "200/$1" 20 --callers 4
	client_us=$(((client_us + got[mean_us]) / 2))
	stop port-53
	expect_requests refused=4 udp/53 200 4
	respond 53
}

variants test_udp in-6 out-4 in-4-lo
test_udp() {
	arrange "$1"
	respond 53
	# Or else the callee would ration its ICMP errors.
	"${ON_CALLEE[@]}" sysctl -q net.ipv4.icmp_ratemask=0 net.ipv6.icmp.ratelimit=0
	observe udp/53
	expect_accuracy measure_udp 44 4
}

measure_redis() {
	call request 6379 --tcp --keep-alive --count 20 \
		--say "$(printf 'DEBUG SLEEP %d.%03d' $(($1 / 1000)) $(($1 % 1000)))"$'\r\n'
	expect_got ok=20
	client_us=${got[mean_us]}
}

variants test_redis in-4 out-6 out-4-lo
test_redis() {
	arrange "$1"
	start redis "${ON_CALLEE[@]}" redis-server --bind "$CALLEE" --protected-mode no --save '' \
		--enable-debug-command yes
	await callee_has 1 listening 6379
	observe tcp/6379
	expect_accuracy measure_redis 20 0
	prints $'PONG\nPONG' "${ON_CALLER[@]}" redis-cli -h "$CALLEE" -r 2 ping
	expect_observed app calls=22 errors=0
}

# nginx on the callee: TLS on 443 and cleartext HTTP/2 on 81, in front of a responder.
start_https() {
	succeeds openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
		-config /dev/null -keyout key.pem -out certificate.pem
	respond 9000
	start_nginx "${ON_CALLEE[@]}" <<-END
		ssl_certificate certificate.pem; ssl_certificate_key key.pem;
		ssl_protocols TLSv1.2 TLSv1.3;
		server {
			listen [::]:443 ssl http2 ipv6only=off; listen [::]:81 http2 ipv6only=off;
			location / { proxy_pass $URL:9000; }
		}
	END
	HTTPS=${URL/http/https}
}

# One connection that is kept alive, and then one for each call.
measure_https() {
	local header
	for header in Connection:{keep-alive,close}; do
		fetch --insecure --http1.1 --tls-max "$TLS" --header "$header" --fail \
			--write-out '%{time_pretransfer} %{time_starttransfer}\n' "$HTTPS/200/$1/"{1..8}
	done >timings
	client_us=$(awk '{ sum += $2 - $1 } END { printf "%d", sum / NR * 1e6 }' timings)
}

variants test_https 1.2-in-4 1.2-out-6 1.3-in-6 1.3-out-4 1.3-in-4-lo
test_https() {
	TLS=${1%%-*}
	arrange "${1#*-}"
	start_https
	observe tcp/443
	expect_accuracy measure_https 16 0
}

test_http2_is_reported_as_hidden() {
	local options
	arrange in-4
	start_https
	observe '[tcp/81, tcp/443]'
	for options in "--tls-max 1.2 $HTTPS" "--tls-max 1.3 $HTTPS" "--http2-prior-knowledge $URL:81"; do
		expect_observed app hidden=false
		# shellcheck disable=SC2086
		prints 2 fetch --insecure --write-out '%{http_version}' $options/200/200
		expect_observed app hidden=true errors=0 in_flight=0
		prints '*HTTP/2 or QUIC hides*' weir status
		stop agent
		start_agent
	done
}

# The waits are longer than the second after which an unanswered SYN is an error.
variants test_healthy_silence_is_no_error in-4 out-6
test_healthy_silence_is_no_error() {
	arrange "$1"
	respond 80
	respond 25 --greeting $'220 ready\r\n'
	listen 514
	supervise <<-END
		services:
		  poll: {direction: $DIRECTION, match: tcp/80, breaker: {error-count: 1, min-calls: 1, window: 10m}}
		  mail: {direction: $DIRECTION, match: tcp/25, breaker: {error-count: 1, min-calls: 1, window: 10m}}
		  logs: {direction: $DIRECTION, match: udp/514, breaker: {error-count: 1, min-calls: 1, window: 10m}}
	END
	call send 514 --count 20 --retry
	connect socket 80
	tell socket 'GET /101 HTTP/1.1\r\nUpgrade: websocket\r\n\r\n'
	await said socket '*101*'
	tell socket '\x81\x16HTTP/1.1 500 in a frame'
	await said socket '*in a frame'
	connect greeted 25
	await said greeted '220 ready*'
	hang_up greeted
	finish greeted
	connect mail 25
	await said mail '220 ready*'
	connect upload 80
	tell upload 'POST /200 HTTP/1.1\r\nContent-Length: 8\r\n\r\nslow'
	start_requests abandoned 80 200/60000 1 --timeout-ms 300
	expect_requests ok=1 80 200/5500 1 --timeout-ms 60000
	tell upload body
	tell mail 'GET /250 \r\n\r\n'
	await said upload '*200*'
	await said mail '*250*'
	expect_served 514 datagrams=20
	stop port-80
	await callee_has 0 established
	expect_observed mail calls=1 errors=0
	expect_observed logs calls=0 errors=0 in_flight=0
	expect_observed poll calls=3 errors=0 in_flight=0
}

test_an_upload_is_timed_from_its_last_byte() {
	local before_us
	arrange in-4
	respond 80
	observe tcp/80
	connect upload 80
	tell upload 'POST /200 HTTP/1.1\r\n'
	expect_observed app in_flight=1
	tell upload 'Content-Length: 8\r\n\r\nslow'
	before_us=${EPOCHREALTIME/./}
	tell upload body
	await said upload '*200*'
	local waited_ms=$(((${EPOCHREALTIME/./} - before_us) / 1000))
	expect_observed app calls=1 errors=0 in_flight=0
	expect "${got[services.app.observed.latency.mean_ms]%[.e]*} <= $waited_ms"
}

test_the_report_socket() {
	local as_member=(setpriv --reuid 65534 --regid nogroup --clear-groups)
	arrange out-4
	respond 80
	supervise <<<'services:
  app: {direction: out, match: tcp/80, breaker: {error-count: 3, min-calls: 1, window: 10m, open: 1h}}'
	fails 1 '*Permission denied*' report "${as_member[@]}" <<<'app error'
	stop agent
	fails 2 "*no group 'absent'*" weir agent --report-group absent
	start agent weir agent --report-group nogroup
	expect_status agent.running=true
	fails 1 '*Permission denied*' report setpriv --reuid 65534 --regid 65533 --clear-groups \
		<<<'app error'
	report "${as_member[@]}" <<-END
		app ok 10ms
		app maybe
		other error
		app error soon
		app error 30ms $CALLEE
	END
	expect_observed app calls=2 errors=1 reported=true latency.mean_ms=20.0
	expect_requests ok=3 80 200 3
	report <<<$'app error\napp error'
	expect_status services.app.{breaker=open,observed.calls=4}
	expect_requests refused=1 80 200 1
}
