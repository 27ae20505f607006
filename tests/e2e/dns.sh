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
	expect_match "$out" '*route dns.any*hottest*www.example.com*over UDP: 0 of 3*over TCP: 0 of 3*'
}

variants test_a_resolver_whose_address_is_forged_resolves in-4-native in-6-native
test_a_resolver_whose_address_is_forged_resolves() {
	arrange "$1"
	start_name_server
	start_resolver
	dns_has 'limits: {each: {per: source, rate: 2 requests/h, burst: 2}}'
	digs '*flags: qr tc*' +ignore {a,b,c}.example.com
	prints $'198.18.7.1\n198.18.7.2' on_client dig -r +short +tries=1 +time=1 "@$CLIENT" \
		{www,mail}.example.com
}

test_status_says_when_tcp_leads_nowhere() {
	arrange in-4
	up server0 <<<'services: {dns: {match: udp/53, protocol: dns}}'
	prints '*Service dns sends refused clients to TCP, but nothing on this host listens*' weir status
	start_name_server
	await shows '*but it matches no TCP*' weir status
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
