# shellcheck shell=bash disable=SC2154
# What a broad rule never starves.

readonly REFUSE_EVERYTHING='services: {rest: {match: any, limits: {none: {rate: 0 pps}}}}'

forget_neighbours() {
	ip neighbour flush dev server0 nud all
	on_client ip neighbour flush dev client0 nud all
}

# echoes TEXT, on the connection at descriptor 3.
echoes() {
	local answer
	echo "$1" >&3
	read -r -t "$PATIENCE_SECONDS" answer <&3 || fail "no answer to '$1'"
	expect_match "$answer" "$1"
}

# The allowed peer is behind the client's own address, which is denied, as a router's would be.
variants test_neighbours_recover_under_a_default_deny 4 6
test_neighbours_recover_under_a_default_deny() {
	use_family "$1"
	serve 80 --echo
	up <<<"{interfaces: [server0], allow: ['$OTHER'], deny: [0.0.0.0/0, '::/0']}"
	forget_neighbours
	from_client ask --tcp --port 80 --from "$OTHER"
	expect_got answered=1
	from_client ask --port 80 --timeout-ms 200
	expect_got answered=0
	expect_status 'reasons.deny>0'
}

test_neighbours_recover_while_echo_is_limited() {
	use_family 6
	serve 80 --echo
	up <<-END
		allow: ["$OTHER"]
		services:
		  ping: {match: icmp, limits: {all: {rate: 1 packet/h}}}
		  rest: {match: any, limits: {none: {rate: 0 pps}}}
	END
	start pings "${ON_CLIENT[@]}" ping -q -i 0.01 -w 100 "$SERVER"
	expect_status services.ping.passed=1 'services.ping.refused>5'
	forget_neighbours
	from_client ask --tcp --port 80 --from "$OTHER"
	expect_got answered=1
	expect_status services.ping.passed=1 'budgets.neighbour-discovery.passed>0'
}

variants test_replies_to_the_hosts_own_flows_pass 4 6
test_replies_to_the_hosts_own_flows_pass() {
	use_family "$1"
	serve 80 --echo
	serve_on_client 7 --echo
	up <<<"$REFUSE_EVERYTHING"
	from_server ask --port 7 --count 5
	expect_got answered=5
	from_server ask --port 7 --count 5 --tcp
	expect_got answered=5
	from_server ask --port 7 --from "$SERVER" --from-port 123
	expect_got answered=1
	succeeds ping -c 3 -i 0.01 -w "$PATIENCE_SECONDS" "$CLIENT"
	# Fragmented answers, too.
	from_server ask --port 7 --bytes 4000
	expect_got answered=1

	from_client ask --port 80 --tcp --timeout-ms 200
	expect_got answered=0
	# It looks like a reply, but nobody asked.
	serve 40000
	weir_json status
	local refused=${got[refused]}
	send 40000 5 --from-port 53
	expect_status "refused>$((refused + 4))"
	expect_served 40000 datagrams=0
}

# The server is behind with its answers when the rule comes, so it speaks before its client is heard.
variants test_a_client_older_than_weir_is_no_reply 4 6
test_a_client_older_than_weir_is_no_reply() {
	use_family "$1"
	serve 53 --echo --work-us 100
	start_flood 53 --rate 20000
	expect_served 53 'datagrams>100'
	up <<<'limits: {each: {per: source, rate: 100 pps}}'
	expect_status 'reasons.each>1000'
}

test_a_client_on_an_added_interface_is_no_reply() {
	local limits='limits: {each: {per: source, rate: 100 pps}}'
	serve 53 --echo --work-us 100
	start_flood 53 --rate 20000
	expect_served 53 'datagrams>100'
	up <<<"interfaces: [lo]"$'\n'"$limits"
	up <<<"$limits"
	expect_status 'reasons.each>1000'
}

variants test_connection_older_than_weir_goes_on 4 6
test_connection_older_than_weir_goes_on() {
	use_family "$1"
	serve_on_client 7 --echo
	exec 3<>"/dev/tcp/$CLIENT/7"
	echoes before
	up <<<"$REFUSE_EVERYTHING"
	echoes after
	succeeds weir up
	echoes reloaded
}

test_connection_older_than_weir_hears_its_server_speak_first() {
	local answer
	mkfifo /run/news
	exec 4<>/run/news
	start publisher "${ON_CLIENT[@]}" socat -u OPEN:/run/news "TCP-LISTEN:7,bind=$CLIENT"
	await shows '*LISTEN*' on_client ss -Htln
	exec 3<>"/dev/tcp/$CLIENT/7"
	up <<<"$REFUSE_EVERYTHING"
	echo news >&4
	read -r -t "$PATIENCE_SECONDS" answer <&3 || fail "nothing came"
	expect_match "$answer" news
}

# As an NFS client's is.
test_connection_older_than_weir_from_a_reserved_port_goes_on() {
	local range=/proc/sys/net/ipv4/ip_local_port_range usual
	usual=$(<"$range")
	serve_on_client 7 --echo
	echo 700 >/proc/sys/net/ipv4/ip_unprivileged_port_start
	echo 700 701 >"$range"
	exec 3<>"/dev/tcp/$CLIENT/7"
	echo "$usual" >"$range"
	up <<<"$REFUSE_EVERYTHING"
	echoes after
}

test_a_tcp_servers_clients_are_no_replies() {
	serve 80 --echo
	up <<<'services: {rest: {match: tcp, limits: {all: {rate: 1M pps}}}}'
	from_client ask --tcp --port 80 --count 5
	expect_status 'services.rest.passed>19'
}

test_deny_holds_even_for_replies() {
	serve_on_client 7 --echo
	up <<<"deny: [$CLIENT]"$'\n'"$REFUSE_EVERYTHING"
	from_server ask --port 7 --timeout-ms 200
	expect_got answered=0
	expect_status reasons.deny=1
}

test_icmp_errors_pass_a_default_deny() {
	up <<<"deny: [0.0.0.0/0, '::/0']"
	from_server send --port 9
	use_family 6
	from_server send --port 9
	expect_status budgets.icmp-errors.passed=2
}
