# shellcheck shell=bash disable=SC2154
# The guards against rules that would cut off the operator.

variants test_ssh_client 4 6
test_ssh_client() {
	use_family "$1"
	export SSH_CONNECTION="$CROWD 50000 $SERVER 22"
	fails 2 "*cut off your SSH client, $CROWD;*--force" weir up server0 --deny "$CROWD"
	fails 2 '*cut off your SSH client*' weir up server0 --match tcp/22 --total '0 pps'
	write_rules <<<'services: {low: {match: tcp/1-100, protocol: http}}'
	fails 2 '*cut off your SSH client*' weir up
	expect_nothing_left server0
	succeeds weir up server0 --deny '0.0.0.0/0,::/0' --allow "$CROWD"
	fails 2 '*cut off your SSH client*' weir set allow "['$OTHER']"
	succeeds weir up server0 --deny "$CROWD" --dry-run
	succeeds weir up server0 --deny "$CROWD" --force
	send 53 3 --from "$CROWD"
	expect_status refused=3
}

# As under sudo, only an ancestor has the variable.
test_ssh_client_behind_a_cleared_environment() {
	fails 2 "*cut off your SSH client, $CROWD;*" env SSH_CONNECTION="$CROWD 50000 $SERVER 22" \
		bash -c "env -u SSH_CONNECTION weir up server0 --deny $CROWD; exit"
	expect_nothing_left server0
}

variants test_resolver 4 6
test_resolver() {
	use_family "$1"
	printf '# nameserver %s\nsearch example\nnameserver %s\n' "$CROWD" "$OTHER" >/etc/resolv.conf
	fails 2 "*cut off this host's DNS resolver, $OTHER;*--force" weir up server0 --deny "$OTHER"
	expect_nothing_left server0
	succeeds weir up server0 --deny "$CROWD"
	succeeds weir up server0 --match udp --total '0 pps'
	succeeds weir up server0 --deny "$OTHER" --force
}

test_resolver_behind_a_local_stub() {
	echo 'nameserver 127.0.0.53' >/etc/resolv.conf
	succeeds weir up server0 --deny 0.0.0.0/0
	mkdir -p /run/systemd/resolve
	echo "nameserver $OTHER" >/run/systemd/resolve/resolv.conf
	fails 2 "*DNS resolver, $OTHER;*" weir up server0 --deny 0.0.0.0/0
}

test_outbound_rules() {
	local closed='limits: {none: {rate: 0 packets/s}}'
	export SSH_CONNECTION="$CROWD 50000 $SERVER 22"
	echo "nameserver $OTHER" >/etc/resolv.conf
	write_rules <<<"services: {out: {direction: out, match: tcp, $closed}}"
	fails 2 "*cut off your SSH client, $CROWD;*" weir up
	write_rules <<<"services: {out: {direction: out, match: udp/53, $closed}}"
	fails 2 "*DNS resolver, $OTHER;*" weir up
	expect_nothing_left server0
	up <<<'services: {out: {direction: out, match: tcp, limits: {none: {rate: 0 connections/s}}}}'
}

test_what_was_forced_is_not_asked_again() {
	echo "nameserver $OTHER" >/etc/resolv.conf
	export SSH_CONNECTION="$CLIENT 50000 $SERVER 22"
	up --force <<<"deny: [$OTHER]"$'\n'"$(dns_rules 1)"
	succeeds weir ban "$CROWD"
	succeeds weir unban "$CROWD"
	succeeds weir switch dns off
	succeeds weir set dns.each burst 2
	fails 2 '*cut off your SSH client*' weir ban "$CLIENT"
	fails 2 '*DNS resolver*' weir up
}

test_one_peer_that_was_forced_hides_no_other() {
	printf 'nameserver %s\n' "$OTHER" "$CROWD" >/etc/resolv.conf
	up --force <<<"deny: [$OTHER]"
	fails 2 "*resolver, $OTHER; also *resolver, $CROWD;*" weir set deny "[$OTHER, $CROWD]"
	succeeds weir set deny "[$OTHER, $CROWD]" --force
	succeeds weir set deny "[$CROWD]"
	fails 2 "*resolver, $OTHER;*" weir set deny "[$OTHER, $CROWD]"
}

# log_in_without_logind: the client has a connection, and an entry in utmp.
log_in_without_logind() {
	serve 22
	hold login 22 1
	printf '[7] [01234] [ts/0] [root] [pts/0] [%s] [0.0.0.0] [2027-01-01T00:00:00,0+00:00]\n' "$CLIENT" |
		utmpdump --reverse >/run/utmp 2>/dev/null
}

variants test_logins_are_guarded_without_logind 4 6
test_logins_are_guarded_without_logind() {
	arrange "in-$1"
	up <<<"$(dns_rules 1)"
	log_in_without_logind
	fails 2 "*a client that is logged in, $CLIENT;*" weir set --unattended deny "['$CLIENT']"
	succeeds weir set --unattended deny "['$OTHER']"
}

variants test_a_multiplexer_may_be_attached_from_any_login TMUX STY ZELLIJ
test_a_multiplexer_may_be_attached_from_any_login() {
	arrange in-4
	up <<<"$(dns_rules 1)"
	log_in_without_logind
	export SSH_CONNECTION="$OTHER 50000 $SERVER 22"
	fails 2 "*a client that is logged in, $CLIENT;*" env "$1=0" weir ban "$CLIENT"
	fails 2 "*a client that is logged in, $CLIENT;*" env "$1=0" \
		bash -c "env -u $1 weir set deny $CLIENT; exit"
	succeeds weir ban "$CLIENT"
}
