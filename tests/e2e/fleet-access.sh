# shellcheck shell=bash disable=SC2154
# How a host reaches Redis: names, passwords and TLS.
# shellcheck source=lib/fleet.sh
. "${BASH_SOURCE[0]%/*}/lib/fleet.sh"

readonly PASSWORD='correct horse-battery'

# use_redis URL [KEYS]
use_redis() {
	FLEET="fleet: {redis: \"$1\", name: edge${2:+, $2}}"
}

expect_password_unseen() {
	{
		on 1 weir show
		on 1 weir status
		on 1 weir status --json
		on 1 weir events --past
		on 1 "${CURL[@]}" --fail http://127.0.0.1:9747/{,metrics}
		cat agent1.log
	} >seen
	exits 1 grep horse seen
}

test_a_password_is_used_and_never_shown() {
	start_redis --requirepass "$PASSWORD"
	fails 1 '*wants a password; add password-file*' fleet status
	use_redis "redis://$REDIS_ADDRESS" 'password-file: password'
	fails 1 '*cannot read /run/work/password*' fleet status
	echo >password
	fails 1 '*must hold the password on its first line*' fleet status
	printf '\xef\xbb\xbf%s \r\n' "$PASSWORD" >password
	succeeds fleet status
	echo 'wrong horse' >password
	fails 1 '*refuses the password; check password-file and user' fleet status
	make_host 1
	host_up 1 <<<''
	aim_at 1
	start agent1 "${ON_HOST[@]}" weir agent --listen 127.0.0.1:9747 2>agent1.log
	expect_host 1 'fleet.problem=*refuses the password*'
	expect_password_unseen
	echo "$PASSWORD" >password
	push <<<"$(dns_rules 1)"
	expect_host 1 fleet.connected=true fleet.revision=1
	fails 2 '!(*horse*)' on 1 weir set fleet "{redis: 'redis://:horse@$REDIS_ADDRESS', name: edge}"
	expect_password_unseen
}

test_a_server_that_quotes_the_password_is_not_quoted() {
	start_redis --rename-command AUTH ''
	echo "$PASSWORD" >password
	use_redis "redis://$REDIS_ADDRESS" 'password-file: password'
	fails 1 '*refuses the password; check password-file and user' fleet status
}

test_a_user_needs_only_the_fleets_keys() {
	start_redis --user default off --user weir on '>secret' '~weir:{edge}:*' \
		+eval +evalsha +time +del +@hash +@sortedset
	echo secret >password
	use_redis "redis://$REDIS_ADDRESS" 'user: weir, password-file: password'
	join 1 2 <<<''
	push <<<"$(budget_rules 'rate: 100 packets/s')"
	succeeds on 1 weir ban 100.64.1.1
	expect_host 2 fleet.revision=1 fleet.budgets.dns.all.leased=true
	expect_bans 100.64.1.1 2
}

test_a_server_that_is_set_up_wrongly_is_met_with_advice() {
	start_redis --protected-mode yes
	fails 1 '*protected mode; set requirepass*' fleet status
	kill_job redis
	start_redis
	use_redis "rediss://$REDIS_ADDRESS"
	fails 1 '*write redis://' fleet status
	use_redis "redis://$REDIS_ADDRESS"
	redis acl setuser default -time >/dev/null
	fails 1 '*does not let this user*+time*' fleet status
	redis acl setuser default -evalsha >/dev/null
	fails 1 '*does not let this user*+evalsha*' fleet status
}

# In protected mode, Redis objects unasked and hangs up. strace holds weir back until it has.
test_an_error_that_comes_with_the_connection_is_heard() {
	start_redis --protected-mode yes
	echo "$FLEET" >operator.yaml
	fails 1 '*protected mode; set requirepass*' strace -o /dev/null -e trace=connect \
		-e inject=connect:delay_exit=300ms weir fleet status -c operator.yaml
}

# certify NAME SUBJECT_NAMES: a certificate that is its own authority.
certify() {
	succeeds openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
		-days 1 -subj "/CN=$1" -addext "subjectAltName=$2" -keyout "$1.key" -out "$1.pem"
}

start_tls_redis() {
	start_redis --port 0 --tls-port 6379 --tls-auth-clients no \
		--tls-cert-file "$PWD/$1.pem" --tls-key-file "$PWD/$1.key"
}

# strace holds weir back until Redis has sent its alert and reset the connection.
test_a_server_that_wants_a_certificate_is_met_with_advice() {
	certify numbered "IP:$REDIS_ADDRESS"
	start_redis --port 0 --tls-port 6379 --tls-ca-cert-file "$PWD/numbered.pem" \
		--tls-cert-file "$PWD/numbered.pem" --tls-key-file "$PWD/numbered.key"
	use_redis "rediss://$REDIS_ADDRESS" 'ca-file: numbered.pem'
	fails 1 '*tls-auth-clients no*' fleet status
	fails 1 '*tls-auth-clients no*' strace -o /dev/null -e trace=write \
		-e inject=write:delay_enter=100ms weir fleet status -c operator.yaml
}

test_a_full_server_is_not_said_to_refuse_the_password() {
	start_redis --maxclients 1
	await is_the_only_client
	echo secret >password
	use_redis "redis://$REDIS_ADDRESS" 'password-file: password'
	fails 1 '*as many clients as it takes; raise maxclients*' fleet status
}

is_the_only_client() {
	exec {only}<>"/dev/tcp/$REDIS_ADDRESS/6379"
	printf 'PING\r\n' >&"$only"
	[[ $(head -c 5 <&"$only") == +PONG ]]
}

test_tls_verifies_the_servers_name() {
	echo "$REDIS_ADDRESS redis.test other.test" >/etc/hosts
	certify named DNS:redis.test
	certify numbered "IP:$REDIS_ADDRESS"
	start_tls_redis named
	use_redis rediss://other.test 'ca-file: named.pem'
	fails 1 '*certificate is not trusted: hostname mismatch*' fleet status
	use_redis "rediss://$REDIS_ADDRESS" 'ca-file: named.pem'
	fails 1 '*certificate is not trusted: IP address mismatch*' fleet status
	use_redis rediss://redis.test 'ca-file: numbered.pem'
	fails 1 '*certificate is not trusted: self-signed*' fleet status
	use_redis rediss://redis.test
	fails 1 '*certificate is not trusted: self-signed*' fleet status
	use_redis rediss://redis.test 'ca-file: named.key'
	fails 1 '*cannot read certificates from /run/work/named.key*' fleet status
	use_redis redis://redis.test
	fails 1 'weir: Redis at redis.test:6379: *write rediss://' fleet status

	use_redis rediss://redis.test 'ca-file: named.pem'
	join "${HOSTS[@]}" <<<''
	printf '%s\n' 100.65.{0..255}.{0..255} >large.netset
	push <<<"deny-files: large.netset"
	expect_every_host fleet.revision=1 list_entries=65536
	kill_job redis
	start_tls_redis numbered
	expect_every_host 'fleet.problem=*certificate is not trusted*'
	use_redis "rediss://$REDIS_ADDRESS" 'ca-file: numbered.pem'
	host_up 1 <<<''
	expect_fleet revision=1 hosts.0.health=ok
}

test_each_address_of_a_name_is_tried_and_ipv6_works() {
	echo 'multi on' >/etc/host.conf
	printf '%s redis.test\n' 2001:db8::1 "$REDIS_ADDRESS" >/etc/hosts
	start_redis
	use_redis redis://redis.test:6379
	succeeds fleet status
	kill_job redis
	start_redis --bind 2001:db8::1
	succeeds fleet status
	use_redis 'redis://[2001:db8::1]:6379'
	succeeds fleet status
}

test_a_resolver_that_never_answers_does_not_hold_up_the_agent() {
	printf 'nameserver %s\noptions timeout:30\n' "$REDIS_ADDRESS" >/etc/resolv.conf
	serve_on_client 53
	use_redis redis://redis.test
	join 1 <<<"$(budget_rules 'rate: 1000 packets/s')"
	expect_served 53 'datagrams>0'
	expect_host 1 agent.running=true fleet.connected=false fleet.budgets.dns.all.rate=100
	stop agent1
}

test_a_server_that_is_not_redis_is_refused() {
	local greeting port=7000
	for greeting in 'HTTP/1.1 400 No' {'*',%}$'2000000000\r\n' $':1\r\n' $'$5\r\nhello\r\n'; do
		port=$((port + 1))
		printf %s "$greeting" >"greeting$port"
		start "mock$port" "${ON_CLIENT[@]}" socat "TCP-LISTEN:$port,bind=$REDIS_ADDRESS" \
			"SYSTEM:head -c 1 >/dev/null; cat greeting$port; cat >/dev/null"
		await client_listens "$port"
		use_redis "redis://$REDIS_ADDRESS:$port"
		fails 1 "*@(does not answer as Redis does|answer is not that of weir's script)" fleet status
	done
}
