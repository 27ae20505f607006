# shellcheck shell=bash disable=SC2154
# The agent's HTTP answers.

busy_for_all() {
	guard tcp/80 'rate: 0 connections/s' "refuse: ${1:-busy}"
	start_agent
}

# expect_answer STATUS RETRY_AFTER [OPTION...]
expect_answer() {
	prints "$1 $2" fetch --output body --write-out '%{http_code} %header{retry-after}' "$URL" "${@:3}"
}

variants test_a_rate_is_429 in-{4,6}-native in-4-tc in-6-generic in-4-{tun,lo} out-{4,6}
test_a_rate_is_429() {
	arrange "$1"
	listen 80 --echo
	guard tcp/80 'rate: 6 connections/h, burst: 1' 'refuse: busy'
	start_agent
	call ask 80 --tcp
	expect_got answered=1
	expect_answer 429 600
	expect_match "$(<body)" '429 Too Many Requests'
}

test_a_dry_run_has_no_say_in_retry_after() {
	arrange in-4
	listen 80 --echo
	up <<-END
		services:
		  app:
		    match: tcp/80
		    refuse: busy
		    limits:
		      real: {rate: 6 connections/h, burst: 1}
		      tried: {rate: 1 connection/d, burst: 1, dry-run: true}
	END
	start_agent
	call ask 80 --tcp
	expect_answer 429 600
}

variants test_anything_else_is_503 in-4 in-6
test_anything_else_is_503() {
	arrange "$1"
	listen 80
	guard tcp/80 'concurrent: 1' 'refuse: busy'
	start_agent
	hold seated 80 1
	expect_served 80 connections=1
	expect_answer 503 '[1-9]*'
	stop seated
	succeeds weir switch app off
	expect_answer 503 30
	succeeds weir switch app auto
	succeeds weir ban "$CLIENT" --for 1h
	expect_answer 503 '3[3-6]??'
}

# The agent closes first, and so keeps each connection's ports in TIME-WAIT.
variants test_a_client_that_reuses_its_port_is_answered in-{4,6}-{native,generic} out-4
test_a_client_that_reuses_its_port_is_answered() {
	arrange "$1"
	listen 80 --echo
	busy_for_all
	for _ in {1..20}; do
		expect_answer 429 '*' --local-port 40000 --ignore-content-length
	done
	expect_served 80 connections=0
}

test_the_operators_body() {
	arrange in-4
	seq 12000 >/etc/weir/sorry.html
	busy_for_all '{busy: sorry.html}'
	prints 'text/html*' fetch --output body --write-out '%{content_type}' "$URL"
	succeeds cmp body /etc/weir/sorry.html
	echo changed >/etc/weir/sorry.html
	succeeds weir up
	await body_is changed
	echo 'changed again' >/etc/weir/sorry.html
	signal_agent HUP
	await body_is 'changed again'
}

variants test_a_spent_packet_rate_lets_the_answer_through in-4 out-6
test_a_spent_packet_rate_lets_the_answer_through() {
	arrange "$1"
	guard tcp/80 'rate: 1 packet/h' 'refuse: busy'
	start_agent
	is_rejected
	expect_answer 429 '3???'
}

# curl would not show a body that followed the headers.
test_head_has_no_body() {
	arrange in-4
	busy_for_all
	prints $'HTTP/1.1 429 *Content-Length: 22\r\n*\r\n\r' on_client bash -c \
		"exec 3<>/dev/tcp/$SERVER/80; printf 'HEAD / HTTP/1.0\r\n\r\n' >&3; cat <&3"
}

variants test_a_large_post_is_answered in-4 out-6
test_a_large_post_is_answered() {
	arrange "$1"
	busy_for_all
	head -c 2000000 /dev/zero >upload
	expect_answer 429 '*' --data-binary @upload
	expect_answer 429 '*' --data-binary @upload --header Expect:
}

is_rejected() {
	call ask 80 --tcp --timeout-ms 1000
	has rejected=1
}

variants test_without_an_agent_it_rejects KILL STOP TERM
test_without_an_agent_it_rejects() {
	arrange in-4
	listen 80 --echo
	guard tcp/80 'rate: 0 connections/s' 'refuse: busy'
	is_rejected
	start_agent
	expect_answer 429 '*'
	signal_agent "$1"
	await is_rejected
	expect_served 80 connections=0
}

test_silent_clients_cannot_exhaust_it() {
	local descriptors
	arrange in-4
	busy_for_all
	hold silent 80 900
	expect_held silent waiting=0
	expect_answer 429 '*'
	descriptors=("/proc/${job_ids[agent]}/fd"/*)
	expect "${#descriptors[@]} < 512 + 32"
	expect_held silent open=0 waiting=0
	expect_answer 429 '*'
}

variants test_a_fallback_has_its_status in-4 out-6
test_a_fallback_has_its_status() {
	arrange "$1"
	echo '{}' >/etc/weir/none.json
	busy_for_all '{busy: /etc/weir/none.json, status: 200}'
	expect_answer 200 ''
	expect_match "$(<body)" '{}'
}
