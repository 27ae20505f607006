# shellcheck shell=bash disable=SC2034,SC2154
# The equivalents in docs/choosing-limits.md. nginx limits its port 81, and weir its port 80.

# start_callers NAME PORT SOURCE: ten requests at once, each on its own connection.
start_callers() {
	local urls=()
	while ((${#urls[@]} < 30)); do
		urls+=(--output /dev/null "$URL:$2/page")
	done
	start "$1" "${ON_CALLER[@]}" bash -c '"$@" 2>&1 || true' - "${CURL[@]}" --parallel \
		--parallel-immediate --no-progress-meter --interface "$3" --header 'Connection: close' \
		--max-time 120 --write-out '%{stderr}%{http_code}\n' "${urls[@]}"
}

# codes_are NAME PATTERN COUNT
codes_are() {
	read_words "$2=$(grep -cxE "$2" "/run/job-$1" || true)"
	[[ ${got[$2]} == "$3" ]] || ! mismatch=" got $(xargs <"/run/job-$1")"
}

# Two sources, which a key must keep apart.
add_second_source() {
	SECOND=198.18.0.3
	if [[ $CLIENT == *:* ]]; then
		SECOND=2001:db8::3
		on_client ip address add "$SECOND/64" dev client0 nodad
	else
		on_client ip address add "$SECOND/24" dev client0
	fi
}

variants test_limit_req {plain,nodelay,queue,delay}-{4,6}
test_limit_req() {
	local rate theirs ours admitted port source
	case ${1%-*} in
	plain) rate=1 theirs='' ours='burst: 1' admitted=1 ;;
	nodelay) rate=1 theirs='burst=4 nodelay' ours='burst: 5' admitted=5 ;;
	queue) rate=20 theirs='burst=2' ours='queue: 6s' admitted=3 ;;
	delay) rate=20 theirs='burst=4 delay=2' ours='burst: 3, queue: 6s' admitted=5 ;;
	esac
	arrange "in-${1#*-}"
	add_second_source
	echo hello >page
	start_nginx <<-END
		limit_req_zone \$binary_remote_addr zone=each:1m rate=${rate}r/m;
		limit_req_status 429; limit_req_log_level info;
		server { listen [::]:80 ipv6only=off; }
		server { listen [::]:81 ipv6only=off; limit_req zone=each $theirs; }
	END
	guard tcp/80 "per: source, prefix: {v6: 128}, rate: $rate connections/min, $ours" 'refuse: busy'
	start_agent
	for port in 80 81; do
		for source in "$CLIENT" "$SECOND"; do
			start_callers "$port-$source" "$port" "$source"
			await codes_are "$port-$source" 429 $((10 - admitted))
		done
	done
	for source in {80,81}-{"$CLIENT","$SECOND"}; do
		await codes_are "$source" 200 "$admitted"
	done
}

# Ten requests from each of two sources, on connections that are kept for as long as they may be.
variants test_limit_req_kept_alive plain-4 nodelay-6 user-4
test_limit_req_kept_alive() {
	local key=binary_remote_addr per='source, prefix: {v6: 128}' burst=5 port source counts=()
	[[ $1 != plain-* ]] || burst=1
	[[ $1 != user-* ]] || key=http_x_user_id per='header X-User-Id'
	arrange "in-${1#*-}"
	add_second_source
	echo hello >page
	start_nginx <<-END
		limit_req_zone \$$key zone=each:1m rate=1r/m;
		limit_req_status 429; limit_req_log_level info;
		server { listen ${URL#http://}:80; }
		server { listen ${URL#http://}:81; limit_req zone=each $( ((burst == 1)) || echo burst=4 nodelay); }
	END
	guard tcp/80 "per: $per, rate: 1 request/min, burst: $burst" 'protocol: http'
	for port in 80 81; do
		for source in "$CLIENT" "$SECOND"; do
			counts[port]+=$(fetch --interface "$source" --header 'X-User-Id: ann' --output /dev/null \
				--no-globoff --write-out '%{http_code} ' "$URL:$port/page?[1-10]")
		done
	done
	expect_match "${counts[81]}" '200 *429 '
	expect_match "${counts[80]}" "${counts[81]}"
}

# Requests stay open until the upstream, which never answers, is stopped.
variants test_limit_conn in-4 in-6
test_limit_conn() {
	local port source
	arrange "$1"
	add_second_source
	serve 9000
	start_nginx <<-END
		limit_conn_zone \$binary_remote_addr zone=each:1m;
		limit_conn_log_level info; proxy_read_timeout 5m;
		server { listen [::]:80 ipv6only=off; location / { proxy_pass http://198.18.0.2:9000; } }
		server {
			listen [::]:81 ipv6only=off; limit_conn each 4;
			location / { proxy_pass http://198.18.0.2:9000; }
		}
	END
	guard tcp/80 'per: source, prefix: {v6: 128}, concurrent: 4' 'refuse: reject'
	for port in 80 81; do
		for source in "$CLIENT" "$SECOND"; do
			start_callers "$port-$source" "$port" "$source"
			await codes_are "$port-$source" '000|503' 6
		done
	done
	expect_served 9000 connections=16
	stop port-9000
	for source in {80,81}-{"$CLIENT","$SECOND"}; do
		await codes_are "$source" 502 4
	done
}
