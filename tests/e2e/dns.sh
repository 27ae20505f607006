# shellcheck shell=bash disable=SC2034,SC2154
# Real name servers, resolvers and dig, with weir between them.
# shellcheck source=lib/dns.sh
. "${BASH_SOURCE[0]%/*}/lib/dns.sh"

# dns_has KEYS
dns_has() {
	up "${UP_OPTIONS[@]}" <<<"services:
  dns: {match: [udp/53, tcp/53], protocol: dns, $1}"
}

variants test_dig_goes_on_over_tcp in-4-{native,tc} in-6-generic in-4-tun in-6-lo
test_dig_goes_on_over_tcp() {
	arrange "$1"
	start_name_server
	dns_has 'limits: {each: {per: source, rate: 3 requests/h, burst: 3}},
	  routes: {any: {type: ANY, zone: example.com, limits: {none: {rate: 0 requests/s}}}}'
	digs '*status: REFUSED*;WWW.Example.com.*ANY*(TCP)*' +notcp WWW.Example.com ANY
	digs '*198.18.7.1*198.18.7.2*198.18.7.3*(UDP)*' {www,mail,ftp}.example.com
	digs '*flags: qr tc rd ra; QUERY: 1, ANSWER: 0, AUTHORITY: 0, ADDITIONAL: 0*' +ignore \
		+padding=400 +ednsopt=65001:"$(printf %0400d 0)" www.example.com
	digs '*retrying in TCP*198.18.7.1*(TCP)*' www.example.com
	digs '*retrying in TCP*198.18.7.2*(TCP)*' +noedns +norecurse mail.example.com
	digs '*198.18.7.3*status: REFUSED*' +tcp +keepopen {ftp,www}.example.com
	succeeds weir why "$CLIENT" --name a.example.com --type any
	expect_match "$out" '*route dns.any*over UDP: 0 of 3*over TCP: 0 of 3*hottest*www.example.com*'
}

# The macvlan takes only generic XDP, and the veth under it finishes checksums as a card would.
variants test_answers_outlast_checksum_offload in-{4,6}
test_answers_outlast_checksum_offload() {
	arrange "$1"
	succeeds ethtool -K server0 tx off
	ip link add upper0 link server0 type macvlan || skip "this kernel has no macvlan devices"
	echo 1 >/proc/sys/net/ipv4/conf/server0/arp_ignore
	address_second_link upper0 client0
	UP_OPTIONS=(upper0)
	dns_has 'limits: {each: {per: source, rate: 0 requests/s}}'
	digs '*flags: qr tc*flags: qr tc*' +ignore {a,ab}.example.com
	digs '*flags: qr tc*flags: qr tc*' +ignore +noedns {a,ab}.example.com
}

has_captured_ends() {
	cp /run/job-capture dns.pcap
	[[ $(tcpdump --count -r - 'tcp[tcpflags] & tcp-fin != 0' <dns.pcap 2>/dev/null) == '2 packets' ]]
}

test_a_capture_is_sized_and_replayed_in_queries() {
	arrange in-4
	start_name_server
	start capture tcpdump --immediate-mode -U -i server0 -w - port 53 2>capture.log
	await grep -q listening capture.log
	digs '*198.18.7.3*' {www,mail,ftp}.example.com
	digs '*198.18.7.3*' +tcp +keepopen {www,mail,www,ftp}.example.com
	await has_captured_ends
	prints '*Observed requests: 7.*protocol: dns*' weir suggest dns.pcap --local "$SERVER"
	write_rules <<<'services:
  dns: {match: [udp/53, tcp/53], protocol: dns, limits: {each: {per: source, rate: 2 requests/h, burst: 2}}}'
	weir_json replay dns.pcap --local "$SERVER"
	expect_got services.dns.requests.{passed=4,refused=3} refused=1 services.dns.reasons.requests=1
}

variants test_a_resolver_whose_address_is_forged_resolves in-4-native in-6-native
test_a_resolver_whose_address_is_forged_resolves() {
	arrange "$1"
	start_name_server
	start_forwarder
	dns_has 'limits: {each: {per: source, rate: 2 requests/h, burst: 2}}'
	digs '*flags: qr tc*' +ignore {a,b,c}.example.com
	prints '*Only its UDP is refused*' weir why "$CLIENT"
	fails 2 '*give --name*' weir why "$CLIENT" --request 'example.com A'
	prints $'198.18.7.1\n198.18.7.2' on_client dig -r +short +tries=1 +time=1 "@$CLIENT" \
		{www,mail}.example.com
}

test_status_says_when_tcp_leads_nowhere() {
	arrange in-4
	up server0 <<<'services: {dns: {match: udp/53, protocol: dns}}'
	prints '*Service dns sends refused clients to TCP, but nothing on this host listens*' weir status
	start_name_server
	await shows '*but it matches no TCP*' weir status
	up server0 <<<'services: {dns: {match: udp/53, protocol: dns, refuse: drop,
  limits: {total: {rate: 9 requests/s, refuse: truncate}}}}'
	prints '*but it matches no TCP*' weir status
}

test_only_a_rule_that_may_publish_its_tcp_port_stands_for_a_listener() {
	local rule to='dnat to 198.19.1.2'
	arrange in-4
	up server0 <<<'services: {dns: {match: [udp/53, tcp/53], protocol: dns}}'
	nft 'table ip nat { chain in { type nat hook prerouting priority dstnat; }; }'
	for rule in 'tcp dport 80' 'udp dport 53' 'tcp dport 54-60' 'ip protocol udp'; do
		nft "add rule ip nat in $rule $to"
	done
	prints '*nothing on this host listens*' weir status
	for rule in "tcp dport 53 $to" "tcp dport 50-60 $to" "tcp dport { 53, 80 } $to" \
		"tcp dport != 80 $to" "tcp sport 80 $to" "$to" 'tcp dport 53 redirect to 5353'; do
		nft "flush chain ip nat in; add rule ip nat in $rule"
		prints '!(*nothing on this host listens*)' weir status
	done
}

test_pipelined_queries_are_all_counted() {
	arrange in-4
	start_name_server
	dns_has 'limits: {each: {per: name, rate: 1M requests/s}}'
	printf '%s.example.com A\n' www mail none >queries
	prints '*Queries completed: *3000 *' on_client dnsperf -s "$SERVER" -m tcp -d queries -n 1000 -q 200
	read_json "$(weir status --json)"
	expect_got services.dns.requests.passed=3000
	[[ $(weir status) != *'to TCP'* ]] || fail 'status finds fault with TCP'
}
