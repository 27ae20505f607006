# shellcheck shell=bash disable=SC2034,SC2154
# Calls of known outcome and delay, for the tests of observation, breakers and shedding.

readonly REPORT_SOCKET=/run/weir/report.sock

# respond PORT [OPTION...]: on the callee, until `stop port-PORT`.
respond() {
	rm -f "/run/port-$1"
	start "port-$1" "${ON_CALLEE[@]}" traffic respond --seconds 300 --report "/run/port-$1" \
		--port "$@"
	await test -e "/run/port-$1"
}

# make_request PORT STATUS[/DELAY_MS] COUNT [OPTION...]: leaves the command in `REQUEST`.
make_request() {
	local transport=(--tcp)
	[[ $1 != udp/* ]] || transport=()
	REQUEST=("${ON_CALLER[@]}" traffic request --to "$CALLEE" --port "${1#udp/}" "${transport[@]}"
		--say "GET /$2 HTTP/1.1"$'\r\nHost: test\r\n\r\n' --count "${@:3}")
}

# request [udp/]PORT STATUS[/DELAY_MS] COUNT [OPTION...]: fills `got` with the outcomes.
request() {
	make_request "$@"
	succeeds "${REQUEST[@]}"
	read_words "$out"
}

# start_requests NAME ...: the same, in the background.
start_requests() {
	make_request "${@:2}"
	start "$1" "${REQUEST[@]}"
}

# request_gets CLAIM ...: the same, as a condition.
request_gets() {
	request "${@:2}"
	has "$1"
}

# expect_requests CLAIM ...
expect_requests() {
	request "${@:2}"
	expect_got "$1"
}

# supervise <RULES: `up`, with an agent.
supervise() {
	up "${UP_OPTIONS[@]}"
	start_agent
}

# expect_observed SERVICE CLAIM...
expect_observed() {
	local claims=("${@:2}")
	expect_status "${claims[@]/#/services.$1.observed.}"
}

# connect NAME PORT: a connection from the caller, which `tell` and `hang_up` use. `said` gives all
# that has come back, and the reason if the connection broke.
connect() {
	mkfifo "/run/talk-$1"
	: >"/run/job-$1"
	# shellcheck disable=SC2016
	start "$1" "${ON_CALLER[@]}" bash -c 'exec socat -d -t 300 - "$1" <"$2" 2>&1' - \
		"TCP:${URL#http://}:$2,nodelay" "/run/talk-$1"
	# A writer that stays keeps the end of each `tell` from being the end of the input.
	start "$1-open" sleep 300 3<>"/run/talk-$1"
}

# tell NAME TEXT, with printf's escapes.
tell() {
	printf '%b' "$2" >"/run/talk-$1"
}

# Closes only the caller's half.
hang_up() {
	kill "${job_ids[$1-open]}"
}

# report [COMMAND...] <LINES: sends them to the agent, under that command.
report() {
	"$@" socat -u - "UNIX-SENDTO:$REPORT_SOCKET"
}
