# shellcheck shell=bash disable=SC2154
# A saturated limit of 60 packets/s, timed by the server's log. Warm, it passes 120 in two seconds;
# cold, in over four.

# Sets span_ms to the time that the log took from line FIRST to line LAST.
measure() {
	expect_served 53 "datagrams>$2"
	span_ms=$(awk -v first="$1" -v last="$2" \
		'NR == first { began = $1 } NR == last { print $1 - began }' arrivals)
}

test_a_reload_does_not_cool_it() {
	local first last
	serve 53 --log arrivals
	up <<-END
		services:
		  dns: {match: udp/53, limits: {all: {rate: 60 packets/s, warm-up: 6s}}}
		  web: {match: tcp/80, limits: {all: {rate: 5 connections/s}}}
	END
	start_flood 53 --rate 200
	measure 30 150
	expect "$span_ms > 3000"
	expect_served 53 'datagrams>300'
	first=${got[datagrams]}
	succeeds weir up
	succeeds weir set web.all rate '6 connections/s'
	last=$(($(wc -l <arrivals) + 120))
	measure "$first" "$last"
	expect "$span_ms < ($last - $first) * 1000 / 60 + 1200"
}
