# shellcheck shell=bash disable=SC2034,SC2154
# A container's port 8000, which DNAT publishes as 80, gets what a port of the host does.
# shellcheck source=lib/containers.sh
. "${BASH_SOURCE[0]%/*}/lib/containers.sh"
# shellcheck source=lib/floods.sh
. "${BASH_SOURCE[0]%/*}/lib/floods.sh"

publish_echo() {
	arrange_container "$1"
	publish 80 8000
	serve_in_container 8000 --echo
}

expect_call() {
	call ask 80 --tcp "${@:2}"
	expect_got "$1"
}

# Each draws a SYN-ACK or a reset from the container, which its sender does not use.
forge_handshakes() {
	local kind
	for kind in syn ack; do
		succeeds on_client traffic forge --interface client0 --mac "$SERVER_MAC" --to "$SERVER" \
			--port 80 --from "$1" --sources 1 --from-port 4000 --kind $kind --count 20 --rate 1000
	done
}

variants test_a_handshake_makes_a_client_known_and_forgery_does_not 4-native 6-generic
test_a_handshake_makes_a_client_known_and_forgery_does_not() {
	publish_echo "in-$1"
	prepare_floods "${1%-*}"
	guard tcp/80 'rate: 200 connections/s'
	forge_handshakes "$OTHER"
	hold silent 80 1 --from "$CROWD"
	await shows '*known:*' weir why "$CROWD"
	prints '!(*known:*)' weir why "$OTHER"
}

test_a_port_that_is_redirected_on_this_host_makes_clients_known() {
	arrange in-4
	listen 8000 --echo
	nft 'table ip nat { chain in {
		type nat hook prerouting priority dstnat; tcp dport 80 redirect to 8000; }; }'
	guard tcp/80 'rate: 200 connections/s'
	prints '!(*known:*)' weir why "$CROWD"
	expect_call answered=1 --from "$CROWD"
	prints '*known:*' weir why "$CROWD"
}

variants test_a_packet_rate_bans_the_sender_and_not_whom_it_forges 4-native 6-native
test_a_packet_rate_bans_the_sender_and_not_whom_it_forges() {
	publish_echo "in-$1"
	prepare_floods "${1%-*}"
	guard tcp/80 'per: source, rate: 10 packets/s, ban: {after: 5, for: 1h}'
	forge_handshakes "$OTHER"
	expect_status 'services.app.refused>10'
	start sender "${ON_CLIENT[@]}" traffic stream --to "$SERVER" --port 80 --from "$CROWD" \
		--bytes 1000 --rate 500 --count 5000
	await shows "*${CROWD%1}*" weir bans
	prints "!(*${OTHER%1}*)" weir bans
}

test_a_challenge_gets_a_client_in() {
	publish_echo in-4-native
	prepare_floods 4
	guard tcp/80 'rate: 100 connections/s'
	forge syn 80 5000
	expect_status 'events.challenged>2000'
	expect_call answered=5 --from "$NEWCOMERS" --sources 5 --count 5
	expect_status 'events.proved>0'
}

variants test_a_fallback_that_dnat_would_defeat_rejects 4-native 6-generic
test_a_fallback_that_dnat_would_defeat_rejects() {
	publish_echo "in-$1"
	serve 8080 --echo
	guard tcp/80 'per: source, rate: 1 connection/h, except: {'"'$OTHER'"': 0 connections/s}' \
		'refuse: {divert: 8080}'
	# Nothing has shown the port to be forwarded yet, so this is rejected at its second SYN.
	expect_call rejected=1 --from "$OTHER"
	expect_status events.{answered,no_fallback}=1
	expect_call answered=1
	expect_call rejected=1 --timeout-ms 900
	expect_status events.{answered,no_fallback}=2
	expect_served 8000 connections=1
	expect_served 8080 connections=0
}

variants test_concurrent_frees_only_the_places_of_a_container_that_is_gone in-4-native in-6-tun
test_concurrent_frees_only_the_places_of_a_container_that_is_gone() {
	publish_echo "$1"
	make_container 3
	publish 81 8001
	serve_in_container 8001 --echo
	guard '[tcp/80, tcp/81]' 'concurrent: 5' 'refuse: reject'
	start_agent
	hold lasting 80 2
	hold doomed 81 3
	expect_status services.app.concurrent=5
	expect_call rejected=1
	remove_container 3 port-8001
	[[ $1 == in-6-* ]] || make_container 3
	expect_status services.app.concurrent=2
	hold more 80 5
	expect_held more open=3 reset=2
	expect_held lasting open=2
}

test_concurrent_frees_the_requests_of_a_container_that_is_gone() {
	arrange_container in-4
	publish 80 8000
	serve_in_container 8000
	guard tcp/80 'concurrent: 2 requests' 'protocol: http'
	start_agent
	start_requests waiting 80 200 2 --callers 2 --timeout-ms 200000
	expect_status services.app.requests.in_flight=2
	remove_container 2 port-8000
	expect_status services.app.requests.in_flight=0
}

test_a_connection_that_crosses_two_of_weirs_interfaces_counts_once() {
	arrange_container in-4
	publish 80 80
	serve_in_container 80 --echo
	supervise <<-END
		interfaces: [server0, docker0]
		services:
		  app: {match: tcp/80, refuse: reject, limits: {open: {concurrent: 3}}}
	END
	hold crowd 80 5
	expect_held crowd open=3 reset=2
	expect_status services.app.concurrent=3
	remove_container 2 port-80
	expect_status services.app.concurrent=0
}

test_a_refused_request_gets_its_page() {
	arrange_container in-4
	publish 80 8000
	respond 8000
	echo -n later >"${RULES%/*}/page.txt"
	guard tcp/80 'rate: 1 request/h' 'protocol: http' 'refuse: {busy: page.txt}'
	expect_requests ok=1 80 200 1
	prints 'later 429' on_client curl -qs --noproxy '*' -m "$PATIENCE_SECONDS" -w ' %{http_code}' \
		"http://$SERVER/200"
}

test_a_connection_older_than_weir_is_counted_and_observed() {
	arrange_container in-4
	publish 80 8000
	respond 8000
	start_requests older 80 200 3000 --keep-alive --rate 20
	await callee_has 1 established 8000
	guard tcp/80 'concurrent: 5' 'observe: true'
	start_agent
	expect_status services.app.concurrent=1
	expect_observed app 'calls>0'
	kill_job older
	expect_status services.app.concurrent=0
}

test_a_breaker_opens() {
	arrange_container in-4
	publish 80 8000
	respond 8000
	supervise <<<'services: {app: {match: tcp/80, breaker: {error-ratio: 50%, open: 1h}}}'
	request 80 500 12 --from "$CROWD" --sources 12
	expect_status services.app.breaker=open
	expect_call rejected=1
}

test_queries_are_limited() {
	arrange_container in-4
	publish 53 53
	serve_in_container 53 --echo
	guard '[udp/53, tcp/53]' 'per: source, rate: 1 request/h' 'protocol: dns'
	local transport dig=(on_client dig -r +tries=1 +ignore "@$SERVER" example.com)
	for transport in +notcp +tcp; do
		prints '!(*flags: qr*)' "${dig[@]}" $transport
		prints '*flags: qr*' "${dig[@]}" $transport
	done
	expect_served 53 datagrams=1
}

test_a_queue_paces_connections() {
	publish_echo in-4
	guard tcp/80 'rate: 20 connections/s, queue: 900ms'
	start_agent
	hold crowd 80 5
	expect_held crowd open=5
	expect_served 8000 connections=5
	expect_status 'events.held>2' services.app.refused=0
}
