# shellcheck shell=bash disable=SC2034,SC2154
# NSD with one zone, dnsdist in front of it, and resolvers that know only that zone. None of them
# asks anyone else. The servers run under "${ON_SERVER[@]}".

# shellcheck source=../../e2e/lib/hosts.sh
. "${BASH_SOURCE[0]%/*}/../../e2e/lib/hosts.sh"
# shellcheck source=../../e2e/lib/expect.sh
. "$ROOT/tests/e2e/lib/expect.sh"
# shellcheck source=../../e2e/lib/weir.sh
. "$ROOT/tests/e2e/lib/weir.sh"
# shellcheck source=../../e2e/lib/floods.sh
. "$ROOT/tests/e2e/lib/floods.sh"
# shellcheck source=../../e2e/lib/dns.sh
. "$ROOT/tests/e2e/lib/dns.sh"

readonly ZONE=example.com NAMES_IN_USE=50 BACKEND_PORT=5300
ON_SERVER=()

write_zone() {
	local text
	printf -v text '"%0250d" ' 1 2 3 4
	cat <<-END
		\$TTL 3600
		@ SOA ns hostmaster 1 3600 600 86400 3600
		@ NS ns
		ns A $SERVER
		www A 198.18.7.1
		large TXT $text
	END
	seq -f 'host%g A 198.18.7.1' "$NAMES_IN_USE"
}

# listens ADDRESS:PORT [COMMAND...]
listens() {
	[[ $("${@:2}" ss -Hlnt src "$1") ]]
}

# start_nsd PORT ANSWERS_PER_SECOND: the second is its own limit for a network, or 0 for none.
start_nsd() {
	write_zone >zone
	cat >nsd.conf <<-END
		server:
		  ip-address: $SERVER@$1
		  rrl-ratelimit: $2
		  rrl-whitelist-ratelimit: $2
		  tcp-count: 1000
		  username: ""
		  zonesdir: "$PWD"
		  xfrdir: "$PWD"
		  database: ""
		  pidfile: ""
		  xfrdfile: ""
		  zonelistfile: "$PWD/zones"
		  logfile: "$PWD/nsd.log"
		remote-control:
		  control-enable: yes
		  control-interface: $PWD/nsd.socket
		zone:
		  name: $ZONE
		  zonefile: zone
	END
	start nsd "${ON_SERVER[@]}" nsd -d -c nsd.conf 2>>nsd.log
	await grep -q 'nsd started' nsd.log
}

# Since the last call.
queries_at_nsd() {
	nsd-control -c nsd.conf stats | sed -n 's/^num.queries=//p'
}

# start_dnsdist <RULES, in Lua. The pool `nsd` has the server.
start_dnsdist() {
	cat >dnsdist.conf <<-END
		setSecurityPollSuffix("")
		setLocal("$SERVER:53")
		setACL("100.64.0.0/10")
		setUDPMultipleMessagesVectorSize(50)
		newServer({address = "$SERVER:$BACKEND_PORT", pool = "nsd"}):setUp()
		$(cat)
	END
	start dnsdist "${ON_SERVER[@]}" dnsdist --supervised --disable-syslog -C dnsdist.conf 2>dnsdist.log
	await listens "$SERVER:53" "${ON_SERVER[@]}"
}

# dnsdist_truncates RULE: what matches over UDP is sent to TCP, and the rest to the server.
dnsdist_truncates() {
	echo "addAction(AndRule({TCPRule(false), $1}), TCAction())"
	echo 'addAction(AllRule(), PoolAction("nsd"))'
}

# start_resolver ADDRESS, on the client. It caches nothing, so each query asks the server.
start_resolver() {
	write_unbound_config "$1" "$1" <<-END
		outgoing-interface: $1
		access-control: 100.64.0.0/10 allow
		do-ip6: no
		cache-max-ttl: 0
		cache-max-negative-ttl: 0
		qname-minimisation: no
		outgoing-range: 8192
		num-queries-per-thread: 4096
		outgoing-num-tcp: 100
		local-zone: "." refuse
		local-zone: "$ZONE" transparent
		stub-zone:
		  name: $ZONE
		  stub-addr: $SERVER
		  stub-prime: no
	END
	start "$1" "${ON_CLIENT[@]}" unbound -d -c "$1.conf" 2>"$1.log"
	await listens "$1:53" "${ON_CLIENT[@]}"
}
