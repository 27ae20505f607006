# shellcheck shell=bash disable=SC2154
# Breakers, between real callers and servers. An open time of an hour holds a breaker still, and a
# long timeout keeps its probes from being replaced.

# break_on KEYS [SERVICE_KEYS]: the breaker of `app`, on tcp/80 and udp/80.
break_on() {
	supervise <<<"services:
  app: {direction: $DIRECTION, match: [tcp/80, udp/80], breaker: {window: 10m, $1}, ${2-}}"
}

# Inbound, it takes three sources to open the breaker for all.
from_many() {
	SOURCES=()
	[[ $DIRECTION == out ]] || SOURCES=(--from "$CROWD" --sources 3)
}

# trip: three failures, which open a breaker of `$THREE_ERRORS`.
readonly THREE_ERRORS='error-count: 3, min-calls: 3'
trip() {
	from_many
	expect_requests failed=3 80 500 3 "${SOURCES[@]}"
	expect_breaker '*open'
}

# tripped VARIANT KEYS [SERVICE_KEYS]
tripped() {
	arrange "$1"
	respond 80
	break_on "$THREE_ERRORS, $2" "${3-}"
	trip
}

expect_breaker() {
	expect_status "services.app.breaker=$1"
}

variants test_each_trigger in-4-native in-6-generic out-4-lo
test_each_trigger() {
	local keys='window: 10m, open: 1h, min-calls: 6' port
	arrange "$1"
	from_many
	for port in {81..85}; do
		respond "$port"
	done
	supervise <<-END
		services:
		  ratio: {direction: $DIRECTION, match: tcp/81, breaker: {$keys, error-ratio: 50%}}
		  count: {direction: $DIRECTION, match: tcp/82, breaker: {$keys, error-count: 3}}
		  slow: {direction: $DIRECTION, match: tcp/83, breaker: {$keys, slow: 2s, slow-ratio: 50%}}
		  silent: {direction: $DIRECTION, match: udp/84, breaker: {$keys, timeout: 100ms, error-ratio: 50%}}
		  closing: {direction: $DIRECTION, match: tcp/85, breaker: {$keys, error-ratio: 100%}}
	END
	expect_requests ok=4 83 200 4
	start_requests waiting 83 200/120000 4 --callers 4 --timeout-ms 120000 "${SOURCES[@]}"
	expect_requests ok=4 81 200 4
	expect_requests failed=3 81 500 3 "${SOURCES[@]}"
	expect_requests failed=3 82 500 3 "${SOURCES[@]}"
	# Only a sender that has had an answer is owed another.
	expect_requests ok=4 udp/84 200 4 "${SOURCES[@]}"
	expect_requests late=3 udp/84 0 3 --callers 3 --timeout-ms 200 "${SOURCES[@]}"
	expect_requests broken=5 85 0 5 "${SOURCES[@]}"
	expect_status services.{ratio,count,silent,closing}.breaker=closed \
		services.{ratio,count,silent}.observed.errors=3 services.closing.observed.errors=5
	request 81 500 1 "${SOURCES[@]}"
	request 82 200 3
	request udp/84 0 1 --timeout-ms 200 "${SOURCES[@]}"
	request 85 0 1 "${SOURCES[@]}"
	expect_status services.{ratio,count,slow,silent,closing}.breaker=open \
		services.slow.observed.{slow,in_flight}=4
	for port in 81 82 83 udp/84 85; do
		expect_requests refused=2 "$port" 200 2
	done
	expect_served 81 requests=8
	expect_status services.ratio.{reasons.breaker=2,breaker_openings=1}
	prints '*The breaker of ratio is open, with probes in 3???s.*' weir status
}

test_a_udp_server_is_failed_by_its_hang_and_not_by_junk() {
	arrange in-4
	from_many
	respond 80
	break_on "$THREE_ERRORS, open: 1h, timeout: 100ms"
	expect_requests late=6 udp/80 0 6 --callers 3 --timeout-ms 400 "${SOURCES[@]}"
	expect_status services.app.{breaker=closed,observed.errors=0}
	kill -STOP "${job_ids[port-80]}"
	request udp/80 200 12 --callers 3 --timeout-ms 400 "${SOURCES[@]}"
	kill -CONT "${job_ids[port-80]}"
	expect_breaker open
}

variants test_probes_are_exact in-6 out-4
test_probes_are_exact() {
	tripped "$1" 'open: 1s, probes: 4, timeout: 2m'
	expect_breaker half-open
	expect_requests ok=3 80 200 3
	start_requests probes 80 200/3000 12 --callers 12
	expect_status services.app.{reasons.breaker=11,breaker=closed}
	finish probes
	expect_got ok=1
	# Inbound, the rest are reset after their handshakes, which a client may notice only later.
	expect "${got[refused]} + ${got[broken]} == 11"
	expect_requests ok=10 80 200 10
}

test_failed_probes_double_the_open_time() {
	local seconds failed_us
	tripped out-4 'open: 1s, max-open: 3s, probes: 1'
	for seconds in 2 3; do
		expect_breaker half-open
		failed_us=${EPOCHREALTIME/./}
		expect_requests failed=1 80 500 1
		expect_status "services.app.breakers.0.seconds_left=?([1-$seconds])"
		expect_breaker half-open
		expect "${EPOCHREALTIME/./} - $failed_us >= $seconds * 1000000"
	done
	expect_requests ok=1 80 200 1
	expect_breaker closed
}

# So early in an hour's recovery, a tenth is admitted: 40 of 400, give or take six.
test_recovery_is_gradual() {
	tripped in-4 'open: 1s, probes: 1, recover: 1h'
	await request_gets ok=1 80 200 1
	expect_status services.app.{breaker=closed,breakers.0.state=recovering}
	request 80 200 400 --rate 200
	expect "${got[ok]} >= 10 && ${got[ok]} <= 90 && ${got[ok]} + ${got[refused]} == 400"
}

test_recovery_ends() {
	tripped out-6 'open: 1s, probes: 1, recover: 2s'
	await request_gets ok=1 80 200 1
	expect_status services.app.breakers.0.state=
	expect_requests ok=30 80 200 30
}

variants test_per_destination out-4 out-6
test_per_destination() {
	arrange "$1"
	respond 80
	break_on "$THREE_ERRORS, open: 1h, per: destination"
	expect_requests failed=2 80 500 2 --to "$OTHER"
	trip
	expect_got "services.app.breakers.0.destination=$CALLEE" services.app.breakers.1.state=
	expect_requests refused=2 80 200 2
	expect_requests ok=2 80 200 2 --to "$OTHER"
}

variants test_two_sources_shut_only_themselves_out in-4 in-6
test_two_sources_shut_only_themselves_out() {
	arrange "$1"
	respond 80
	break_on 'error-count: 4, min-calls: 4, open: 1h'
	expect_requests failed=4 80 500 4 --from "$CROWD" --sources 2
	expect_status services.app.{breaker=closed,breakers.{0,1}.state=open}
	expect_requests refused=2 80 200 2 --from "$CROWD" --sources 2
	expect_requests ok=5 80 200 5
	expect_requests failed=1 80 500 1 --from "$OTHER"
	expect_breaker open
	expect_requests refused=1 80 200 1
}

variants test_open_diverts_or_answers_busy in-4 in-6-generic out-4
test_open_diverts_or_answers_busy() {
	arrange "$1"
	respond 80
	serve 8080 --echo
	break_on "$THREE_ERRORS, open: 1h" 'refuse: {divert: 8080}'
	trip
	call ask 80 --tcp --count 3
	expect_got answered=3
	expect_served 8080 connections=3
	succeeds weir set app refuse busy
	prints '503 3???' fetch --output body --write-out '%{http_code} %header{retry-after}' "$URL/200"
	expect_served 80 requests=3
	expect_observed app total.{calls,errors}=3
}

variants test_open_connections in-4 out-6 in-6-lo out-4-lo
test_open_connections() {
	local keys="error-count: 1, min-calls: 1, open: 1h" name
	arrange "$1"
	respond 80
	listen 81 --echo
	listen 82 --echo
	supervise <<-END
		services:
		  http: {direction: $DIRECTION, match: tcp/80, breaker: {$keys}}
		  spared: {direction: $DIRECTION, match: tcp/81, breaker: {$keys}}
		  cut: {direction: $DIRECTION, match: tcp/82, breaker: {$keys, cut: true}}
	END
	connect http 80
	connect spared 81
	connect cut 82
	for name in http spared cut; do
		tell "$name" 'GET /200 HTTP/1.1\r\n\r\n'
		await said "$name" '*200*'
		report <<<"$name error"
	done
	expect_status services.{http,spared,cut}.breaker=open
	for name in http spared cut; do
		tell "$name" 'GET /204 HTTP/1.1\r\n\r\n'
	done
	await said spared '*204*'
	await said http '*reset by peer*'
	await said cut '*reset by peer*'
	await callee_has 0 established 80
	await callee_has 0 established 82
	expect_served 80 requests=1
}

test_switches_override_it() {
	tripped in-4 'open: 1h'
	succeeds weir switch app on
	expect_requests failed=9 80 500 9 "${SOURCES[@]}"
	expect_observed app 'total.errors>8'
	expect_requests ok=1 80 200 1
	succeeds weir switch app off
	expect_requests refused=1 80 200 1
	succeeds weir switch app auto
	expect_requests ok=1 80 200 1
	trip
	succeeds weir switch app auto
	expect_requests ok=1 80 200 1
}

variants test_a_dead_dependency out-4 out-6-lo
test_a_dead_dependency() {
	arrange "$1"
	break_on "$THREE_ERRORS, open: 1s, max-open: 1s"
	expect_requests refused=3 80 200 3
	expect_status services.app.{breaker='*open',observed.total.errors=3}
	respond 80
	await request_gets ok=10 80 200 10
	expect_breaker closed
}

variants test_a_blackholed_dependency out-4 out-6
test_a_blackholed_dependency() {
	arrange "$1"
	respond 80
	break_on "$THREE_ERRORS, open: 1h"
	lose callee input 'tcp dport 80'
	hold early 80 3
	expect_breaker open
	expect_requests refused=5 80 200 5
	# Their next SYNs are refused too.
	expect_held early reset=3
}

test_a_lost_probe_is_replaced() {
	tripped out-4 'open: 1s, probes: 1'
	expect_breaker half-open
	hold silent 80 1
	expect_held silent open=1
	await request_gets ok=1 80 200 1
	expect_status services.app.{breaker=closed,breaker_openings=1}
}

test_a_limit_wastes_no_probe() {
	tripped in-4 'open: 1s, probes: 1, timeout: 2m' \
		'refuse: reject, limits: {each: {per: source, rate: 1 connection/h}}'
	expect_breaker half-open
	expect_requests refused=3 80 200 3 "${SOURCES[@]}"
	expect_requests ok=1 80 200 1
	expect_breaker closed
}

# A responder answers a request when its last byte comes. weir times a POST whose headers are split,
# since it cannot tell where that ends.
variants test_an_old_call_is_no_probe 200 500
test_an_old_call_is_no_probe() {
	arrange out-4
	respond 80
	break_on "$THREE_ERRORS, open: 1s, probes: 1, timeout: 2m"
	connect old 80
	tell old "POST /$1 HTTP/1.1\r\n"
	expect_observed app in_flight=1
	trip
	expect_breaker half-open
	connect probe 80
	tell probe 'POST /200 HTTP/1.1\r\n'
	expect_observed app in_flight=2
	tell old '\r\n'
	expect_status services.app.{observed.total.calls=4,breaker=half-open,breaker_openings=1}
	tell probe '\r\n'
	expect_breaker closed
}

test_reloads_and_the_agents_end() {
	tripped in-4 'open: 1h'
	succeeds weir up "${UP_OPTIONS[@]}"
	expect_requests refused=1 80 200 1
	succeeds weir set app.breaker open 2h
	expect_requests ok=1 80 200 1
	trip
	stop agent
	expect_requests ok=1 80 200 1
	start_agent
	trip
	signal_agent KILL
	await request_gets ok=1 80 200 1
	prints '*No agent is running*' weir status
	start_agent
	expect_requests ok=1 80 200 1
	trip
}

has_captured() {
	cp /run/job-capture live.pcap
	[[ $(tcpdump --count -r - 'tcp[tcpflags] & tcp-fin != 0' <live.pcap 2>/dev/null) == "$1 packets" ]]
}

test_replay_of_a_live_capture() {
	arrange in-4
	respond 80
	start capture tcpdump --immediate-mode -U -s 256 -i server0 -w - tcp 2>capture.log
	await grep -q listening capture.log
	expect_requests ok=4 80 200/20 4
	expect_requests failed=4 80 500/20 4 --from "$CROWD" --sources 4
	expect_requests ok=5 80 200 5
	await has_captured 26
	write_rules <<<'services:
  app: {match: tcp/80, breaker: {error-ratio: 50%, min-calls: 8, window: 10m, open: 1h}}'
	weir_json replay live.pcap --local "$SERVER"
	expect_got services.app.{breaker=open,reasons.breaker=5,observed.{calls=8,errors=4}}
}
