# shellcheck shell=bash disable=SC2034,SC2154
# A name server on the callee, and its clients.

# write_unbound_config NAME ADDRESS <MORE_LINES
write_unbound_config() {
	cat >"$1.conf" <<-END
		server:
		  interface: $2
		  module-config: iterator
		  username: ""
		  chroot: ""
		  pidfile: ""
		  directory: $PWD
		  use-syslog: no
		  verbosity: 0
		$(cat)
	END
}

# It answers from its own data, and so asks nobody.
start_name_server() {
	write_unbound_config server "$SERVER" <<-END
		access-control: $CLIENT allow
		local-zone: "." static
		local-data: "www.example.com. A 198.18.7.1"
		local-data: "mail.example.com. A 198.18.7.2"
		local-data: "ftp.example.com. A 198.18.7.3"
	END
	start name_server unbound -d -c server.conf 2>server.log
	await serves_dns
}

serves_dns() {
	[[ $("$@" ss -Hlnu 'sport = 53') ]]
}

# A resolver on the caller, which asks only the name server.
start_forwarder() {
	write_unbound_config resolver "$CLIENT" <<-END
		access-control: $CLIENT allow
		forward-zone:
		  name: "."
		  forward-addr: $SERVER
	END
	start resolver "${ON_CALLER[@]}" unbound -d -c resolver.conf 2>resolver.log
	await serves_dns "${ON_CALLER[@]}"
}

# digs PATTERN ARGUMENT...: dig prints that, when it asks the name server.
digs() {
	prints "$1" "${ON_CALLER[@]}" dig -r +tries=1 +time="$PATIENCE_SECONDS" "@$SERVER" "${@:2}"
}
