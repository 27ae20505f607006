# shellcheck shell=bash disable=SC2154
# System protection, by the two signals that do not depend on this machine's speed.

# protect THRESHOLDS: a service of each priority, on ports 81 to 84.
protect() {
	local port
	for port in {81..84}; do
		respond "$port" --workers 40
	done
	supervise <<-END
		allow: ['$OTHER']
		answers: 1M packets/s
		system: {$1}
		services:
		  low: {match: tcp/81, priority: low}
		  normal: {match: tcp/82}
		  high: {match: tcp/83, priority: high}
		  critical: {match: tcp/84, priority: critical}
	END
}

# offer PORT RATE
offer() {
	start_requests "offer-$1" "$1" 200 100000 --rate "$2" --callers 4
}

expect_untouched() {
	expect_requests ok=10 84 200 10 --rate 20
	expect_requests ok=10 81 200 10 --rate 20 --from "$OTHER"
	tell established 'GET /204 HTTP/1.1\r\n\r\n'
	await said established '*204*'
}

establish() {
	connect established 81
	tell established 'GET /200 HTTP/1.1\r\n\r\n'
	await said established '*200*'
}

variants test_rate_sheds_the_lowest_priority_first in-4 in-6
test_rate_sheds_the_lowest_priority_first() {
	arrange "$1"
	protect 'rate: 50 connections/s'
	establish
	offer 83 10
	offer 81 80
	expect_status system.{shedding=true,shed.{low='0.[3-6]*',normal=0.0,high=0.0}} \
		'services.low.reasons.system>20'
	offer 82 80
	expect_status system.shed.{low=1.0,normal='0.[3-6]*',high=0.0} \
		'system.signals.rate.value=[45][0-9].*'
	prints '*shedding new work: low 100%*rate: *, threshold 50*' weir status
	expect_untouched
	stop offer-81
	stop offer-82
	expect_status system.shedding=false
	expect_requests ok=5 81 200 5 --rate 10
}

test_concurrent_sheds_until_connections_close() {
	arrange in-4
	protect 'concurrent: 10'
	establish
	hold crowd 84 30
	expect_held crowd open=30
	offer 81 20
	offer 83 50
	expect_status system.shed.{low=1.0,high='0.[1-9]*'} 'system.signals.concurrent.value=3?.0'
	expect_untouched
	weir_json status
	local calls=services.high.observed.total.calls
	expect_status "$calls>$((${got[$calls]} + 5))"
	succeeds weir switch low on
	expect_requests ok=10 81 200 10
	expect_held crowd open=30
	stop crowd
	expect_status system.shedding=false
}

test_shedding_ends_with_the_agent() {
	arrange in-4
	protect 'rate: 1 connection/s'
	offer 83 50
	await request_gets refused=5 81 200 5
	signal_agent KILL
	await request_gets ok=20 81 200 20
}
