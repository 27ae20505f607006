# shellcheck shell=bash disable=SC2154
# Honest clients. Each prints lines of "SERVED CALLS SECONDS", where the time is that of the served.
# One that has a single address calls from HOME_ADDRESS, and a crowd from FIRST_OF_CROWD.

readonly DEADLINE_SECONDS=5

# fetch_timed CURL_ARGUMENT...
fetch_timed() {
	{ fetch --http1.1 --no-globoff --cacert cert.pem --max-time "$DEADLINE_SECONDS" --fail \
		--output /dev/null --write-out '%{exitcode} %{time_total}\n' "$@" || true; } |
		awk '{ print !$1, 1, $1 ? 0 : $2 }'
}

# calls_timed COMMAND...: a `traffic request`.
calls_timed() {
	local log
	log=$(mktemp -p .)
	"$@" --log "$log" --timeout-ms $((DEADLINE_SECONDS * 1000)) >/dev/null
	awk '{ print $3 == "ok", 1, $3 == "ok" ? $2 / 1e6 : 0 }' "$log"
}

# call_at_rate [udp/]PORT RATE SECONDS [OPTION...]
call_at_rate() {
	local transport=(--tcp)
	[[ $1 != udp/* ]] || transport=()
	calls_timed "${ON_CLIENT[@]}" traffic request --to "$SERVER" --port "${1#udp/}" \
		"${transport[@]}" --say $'GET /index.html HTTP/1.0\r\n\r\n' --rate "$2" \
		--count $(($2 * $3)) --seconds $(($3 + 1)) --callers $(($2 / 4 + 1)) "${@:4}"
}

# step_up PORT RATE
step_up() {
	call_at_rate "$1" $(($2 / 20)) 1 --from "$FIRST_OF_CROWD" --sources 4000 --spread
	call_at_rate "$1" "$2" 2 --from "$FIRST_OF_CROWD" --sources 4000 --spread
}

# timed COMMAND...
timed() {
	local began=${EPOCHREALTIME/./}
	if timeout "$DEADLINE_SECONDS" "$@" >/dev/null 2>&1; then
		echo "1 1 $((${EPOCHREALTIME/./} - began))e-6"
	else
		echo 0 1 0
	fi
}

# together COUNT COMMAND...
together() {
	local i ids=()
	for ((i = 0; i < $1; i++)); do
		"${@:2}" &
		ids+=($!)
	done
	wait "${ids[@]}"
}

# load_pages H2LOAD_OPTION...: every request counts as taking until the last is done.
load_pages() {
	on_client h2load --connection-active-timeout "$DEADLINE_SECONDS" "$@" "https://$SERVER/" | awk '
		/^finished in/ { seconds = $3 / ($3 ~ /ms/ ? 1000 : 1) }
		/^requests:/ { print $8, $2, $8 * seconds }'
}

# A hundred browsers with six connections each.
client_office() {
	load_pages --h1 --clients 600 --requests 600
}

# The same with one connection each, for a page of thirty files.
client_office_http2() {
	load_pages --clients 100 --requests 3000 --max-concurrent-streams 30
}

client_balancer() {
	call_at_rate 80 400 3
}

client_download() {
	fetch_timed "https://$SERVER/large"
}

client_upload() {
	fetch_timed --upload-file large "https://$SERVER/upload"
	rm -f tmp.*/upload
}

# The answer takes two seconds. wsdump cannot end at an answer, so it waits for three.
talk_over_websocket() {
	{ on_client timeout "$DEADLINE_SECONDS" wsdump --nocert --raw --timings --text hello \
		--eof-wait 3 "wss://$SERVER/socket" </dev/null 2>/dev/null || true; } |
		awk '/hello/ { seconds = $1 + 0 } END { print (seconds > 0), 1, seconds + 0 }'
}

client_websockets() {
	together 4 talk_over_websocket
}

# Visitors to a server that is otherwise idle, but for calls that are meant to wait.
client_beside_long_polls() {
	together 8 fetch_timed "https://$SERVER/200/1500?[1-2]" >/dev/null &
	sleep 1.5
	call_at_rate 80 10 2 --from "$FIRST_OF_CROWD" --sources 4000 --spread
	wait $!
}

client_web_step() {
	step_up 80 2000
}

log_in_repeatedly() {
	for _ in {1..8}; do
		timed "${ON_CLIENT[@]}" ssh -F none -i user-key -o BatchMode=yes \
			-o IdentityAgent=none -o UserKnownHostsFile=known-hosts \
			-o KexAlgorithms=curve25519-sha256 "root@$SERVER" true
	done
}

client_ssh_script() {
	together 5 log_in_repeatedly
}

# resolve SOURCE RATE [DNSPERF_OPTION...]
resolve() {
	on_client dnsperf -s "$SERVER" -a "$1" -d queries -l 2 -t 3 -q 10000 -Q "${@:2}" 2>/dev/null | awk '
		/Queries sent:/ { calls = $3 }
		/Queries completed:/ { served = $3 }
		/Average Latency/ && !mean { mean = $4 }
		END { print served + 0, calls + 0, served * mean }'
}

client_resolver() {
	resolve "$HOME_ADDRESS" 2000
}

# Eight resolvers in one network.
client_resolver_farm() {
	local host ids=()
	for host in {11..18}; do
		resolve "${HOME_ADDRESS%.*}.$host" 1000 &
		ids+=($!)
	done
	wait "${ids[@]}"
}

client_office_over_tls() {
	resolve "$HOME_ADDRESS" 500 -m dot -c 100
}

# Sixteen players at 128 ticks a second.
client_lan_party() {
	call_at_rate udp/27015 2048 2
}

client_full_match() {
	call_at_rate udp/27015 4096 2 --from "$FIRST_OF_CROWD" --sources 32 --spread
}

client_console() {
	call_at_rate 27015 15 2
}

client_api_step() {
	step_up 8080 750
}

# Sixty connections of a pool, whose queries take longer than `latency`.
client_database() {
	calls_timed traffic request --to "$CLIENT" --port 5432 --tcp --keep-alive --callers 60 \
		--count 120 --say $'GET /200/800 HTTP/1.1\r\n\r\n'
}

client_payments() {
	# shellcheck disable=SC2034
	local ON_CALLER=()
	together 10 fetch_timed "https://$CLIENT:8443/?[1-40]"
}
