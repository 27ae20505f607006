# shellcheck shell=bash disable=SC2154
# `make install`, and its systemd units under lib/systemctl.

# shellcheck source=lib/installed.sh
. "$ROOT/tests/e2e/lib/installed.sh"
# shellcheck source=lib/fleet.sh
. "$ROOT/tests/e2e/lib/fleet.sh"

readonly UNIT_DIR=/usr/local/lib/systemd/system

# Builds nothing, since other tests are using the checkout.
make_only() {
	succeeds make -C "$ROOT" --old-file=build/{weir,man/weir.8,man/weir.yaml.5} "$@"
}

install_units() {
	make_scratch_machine
	make_only install
	mkdir /etc/weir
}

test_install_keeps_to_its_folders_and_uninstall_undoes_it() {
	local places=(DESTDIR="$PWD/a stage" PREFIX=/opt/weir)
	make_scratch_machine
	make_only install "${places[@]}"
	prints '' find 'a stage' -type f ! -path 'a stage/opt/weir/*'
	prints '' find /run/layers -type f
	test -x 'a stage/opt/weir/sbin/weir'
	prints 'ExecStart=/opt/weir/sbin/weir up *' \
		grep ^ExecStart= 'a stage/opt/weir/lib/systemd/system/weir.service'
	make_only uninstall "${places[@]}"
	prints '' find 'a stage' -type f
}

test_the_installed_files_work() {
	install_units
	expect_files_under /usr/local
}

test_only_stop_lets_go() {
	install_units
	start_units_under_flood
	succeeds systemctl reload weir
	succeeds systemctl restart weir
	succeeds systemctl restart weir-agent
	write_rules <<<'servics: {}'
	exits 1 systemctl reload weir
	expect_there_was_no_gap
	succeeds systemctl stop weir
	exits 3 systemctl is-active weir-agent
	expect_nothing_left server0
}

test_the_agent_attaches_to_a_late_interface() {
	install_units
	write_rules <<<"interfaces: [server0, server1]"$'\n'"$(dns_rules 5)"
	succeeds systemctl start weir
	join_hosts 1
	expect_status interfaces.{0,1}.attached=true
}

# Prints the system calls in these groups, as systemd has them.
system_calls_of() {
	[[ -e groups ]] || systemd-analyze syscall-filter >groups 2>/dev/null
	awk -v wanted="$*" '
		function expand(list,    names, i) {
			for (i = split(list, names); i > 0; i--)
				if (names[i] in members) expand(members[names[i]]); else print names[i]
		}
		/^@/ { group = $1 }
		/^ +[^# ]/ { members[group] = members[group] " " $1 }
		END { expand(wanted) }' groups
}

# expect_allowed KEY <WORDS: both units' KEY has each of them.
expect_allowed() {
	local unit
	sort -u >used
	test -s used
	for unit in "$UNIT_DIR"/weir*.service; do
		# shellcheck disable=SC2046
		prints '' comm -23 used <(system_calls_of $(sed -n "s/^$1=//p" "$unit") | sort -u)
	done
}

expect_trace_allowed() {
	sed -nE 's/^[0-9]+ +([a-z0-9_]+)\(.*/\1/p' "$SYSTEMCTL_TRACE" >calls
	expect_allowed SystemCallFilter <calls
	sed -nE 's/^[0-9]+ +socket(pair)?\((AF_[A-Z0-9]+).*/\2/p' "$SYSTEMCTL_TRACE" >families
	expect_allowed RestrictAddressFamilies <families
}

# Linux 6.1 attaches to tc in another way.
variants test_the_sandbox_allows_every_feature this-kernel 6.1
test_the_sandbox_allows_every_feature() {
	export SYSTEMCTL_TRACE=/run/weir/trace
	[[ $1 == this-kernel ]] || export OLD_KERNEL=$1 LD_PRELOAD=$TOOLS/old-kernel.so
	arrange in-4
	install_units
	echo 'WEIR_AGENT_OPTIONS="--report-group nogroup --listen 9747 --admit /run/weir/admit.sock --admit-group nogroup"' >/etc/default/weir
	echo first >/etc/weir/sorry.txt
	write_rules <<-END
		system: {cpu: 99%, load: 1000, dry-run: true}
		services:
		  busy: {match: tcp/80, refuse: {busy: sorry.txt}, limits: {none: {rate: 0 connections/s}}}
		  capped: {match: tcp/81, limits: {open: {concurrent: 1}}}
		  queued: {match: udp/53, limits: {even: {rate: 100 packets/s, queue: 10s}}}
		  called: {direction: out, match: tcp/82, breaker: {error-count: 1, min-calls: 1, open: 1h}}
	END
	serve 53
	succeeds systemctl start weir
	expect_status agent.running=true 'agent.inactive.0='

	send 53 20
	expect_served 53 datagrams=20
	await body_is first
	echo second >/etc/weir/sorry.txt
	succeeds systemctl reload weir-agent
	await body_is second
	report setpriv --reuid 65534 --regid 65534 --clear-groups <<<'called error'
	expect_status services.called.breaker=open 'system.signals.cpu.value=[0-9]*'
	prints '*weir_*' "${CURL[@]}" http://127.0.0.1:9747/metrics
	prints -10 cut -d ' ' -f 19 "/proc/$(agent_process)/stat"
	succeeds systemctl reload weir
	succeeds systemctl stop weir
	expect_nothing_left server0
	expect_trace_allowed
}

test_the_sandbox_allows_a_fleet() {
	export SYSTEMCTL_TRACE=/run/weir/trace
	install_units
	echo "$REDIS_ADDRESS redis.test" >/etc/hosts
	echo secret | install -m 600 /dev/stdin /etc/weir/password
	FLEET='fleet: {redis: "redis://redis.test", name: edge, password-file: /etc/weir/password}'
	write_rules <<<"$FLEET"
	start_redis --requirepass secret
	succeeds systemctl start weir
	# shellcheck disable=SC2119
	push <<<"$(dns_rules 5)"
	expect_status services.dns.passed=0
	stop redis
	succeeds systemctl stop weir
	succeeds systemctl start weir
	send 53 10
	expect_counts dns 5 5
	succeeds systemctl stop weir
	expect_trace_allowed
}

test_no_capability_is_spare() {
	local unit capabilities capability
	install_units
	echo 'WEIR_AGENT_OPTIONS="--report-group nogroup --listen 9747"' >/etc/default/weir
	write_rules <<<"$(dns_rules 5)"
	for unit in "$UNIT_DIR"/weir*.service; do
		cp "$unit" whole
		read -ra capabilities < <(sed -n s/^CapabilityBoundingSet=//p whole)
		for capability in "${capabilities[@]}"; do
			sed "s/$capability//" whole >"$unit"
			if [[ $capability != CAP_@(SETUID|SETGID|KILL) ]]; then
				exits 1 systemctl start "${unit##*/}"
				continue
			fi
			# The agent then runs without its web server.
			succeeds systemctl start "${unit##*/}"
			prints '' ss -Hltn sport 9747
			succeeds systemctl stop "${unit##*/}"
		done
		cp whole "$unit"
	done
	succeeds systemctl start weir weir-agent
	prints 'LISTEN*' ss -Hltn sport 9747
}

# log_in PORT: the client has a session, as logind records one, over a connection to that port.
log_in() {
	serve "$1"
	hold "login-$1" "$1" 1
	mkdir -p /run/systemd/sessions
	printf '%s\n' UID=0 STATE=active REMOTE=1 "REMOTE_HOST=$CLIENT" >/run/systemd/sessions/7
}

reload_with_closed_port() {
	write_rules <<<"services: {closed: {match: tcp/$1, limits: {none: {rate: 0 pps}}}}"
	systemctl reload weir
}

variants test_a_reload_locks_out_nobody_who_is_logged_in 4 6
test_a_reload_locks_out_nobody_who_is_logged_in() {
	arrange "in-$1"
	install_units
	write_rules <<<"$(dns_rules 5)"
	succeeds systemctl start weir
	log_in 2222
	exits 1 reload_with_closed_port 2222
	expect_match "$out$err" "*cut off a client that is logged in, $CLIENT;*"
	succeeds reload_with_closed_port 22
	succeeds reload_with_closed_port 80
	log_in 22
	exits 1 reload_with_closed_port 22
	write_rules <<<"deny: ['$CLIENT']"
	exits 1 systemctl reload weir
	write_rules <<<"deny: ['$OTHER']"
	succeeds systemctl reload weir
}

test_a_reload_confirms_no_trial() {
	install_units
	write_rules <<<"$(dns_rules 5)"
	succeeds systemctl start weir
	up --confirm-within 1h <<<"deny: [$CLIENT]"
	succeeds systemctl reload weir
	expect_status 'confirm_within_s>3000'
	succeeds weir rollback
	prints '*burst: 5*' weir show
}
