# shellcheck shell=bash disable=SC2154
# The agent's web server: where it listens, whom it answers, and what clients cannot do to it.
# shellcheck source=lib/web.sh
. "$ROOT/tests/e2e/lib/web.sh"

# answers STATUS PATH [OPTION...]
answers() {
	prints "$1" "${CURL[@]}" --output body --write-out '%{http_code}' "$SITE$2" "${@:3}"
}

# listens_on PATTERN
listens_on() {
	read_words "places=$(ss -Hltn | awk '{ print $4 }' | sort | paste -sd ,)"
	has "places=$1"
}

test_it_is_off_unless_asked_for() {
	up <<<"$(dns_rules 1)"
	start_agent
	listens_on '' || fail "$mismatch"
	exits 1 web_supervisor
}

test_a_bare_port_is_for_this_host_alone() {
	start_web --listen 9747
	listens_on 127.0.0.1:9747 || fail "$mismatch"
	exits 7 on_client "${CURL[@]}" "http://$SERVER:9747/metrics"
}

test_it_listens_on_ipv6_on_names_and_on_everything() {
	SITE='http://[2001:db8::2]:9747'
	start_web --listen '[2001:db8::2]:9747'
	exits 7 on_client "${CURL[@]}" "http://$SERVER:9747/metrics"
	prints '*weir_up 0*' on_client "${CURL[@]}" "$SITE/metrics"
	stop agent
	start_web --listen '[::]:9747'
	prints '*weir_up 0*' on_client "${CURL[@]}" "http://$SERVER:9747/metrics"
	stop agent
	printf '%s edge.test\n' "$SERVER" "$SERVER" 2001:db8::2 "$CLIENT" >/etc/hosts
	echo 'multi on' >/etc/host.conf
	start_web --listen edge.test:9747
	listens_on "$CLIENT:9747,$SERVER:9747,?2001:db8::2?:9747" || fail "$mismatch"
	answers 200 / --header 'Host: edge.test:9747'
}

variants test_it_waits_for_an_address_that_comes_late 4 6
test_it_waits_for_an_address_that_comes_late() {
	local address=198.18.0.9 host=198.18.0.9
	[[ $1 == 4 ]] || address=2001:db8::9 host='[2001:db8::9]'
	up <<<"$(dns_rules 1)"
	start agent weir agent --listen "$host:9747" 2>log
	expect_status agent.running=true
	expect_match "$(<log)" '*does not have yet*'
	ip address add "$address" dev server0
	SITE=http://$host:9747
	await metrics_have 'weir_up 1'
}

test_a_wrong_place_is_an_error_before_anything_starts() {
	serve 9747
	fails 1 'weir: cannot listen on 127.0.0.1:9747: Address already in use; *' weir agent --listen 9747
	fails 2 '*--listen*9747 for this host alone*' weir agent --listen :9747
	fails 2 '*with no port' weir agent --listen 9748 --listen-name edge.test:9748
	[[ ! -e /run/weir ]] || fail "the agent started"
}

test_it_checks_the_host_header() {
	local path
	up <<<"$(dns_rules 1)"
	start_web --listen 9747 --listen-name one.test --listen-name two.test
	for path in / /metrics /state.json /rules.yaml /bans.json /history.json; do
		answers 200 "$path" --header 'Host: localhost:8000'
		answers 200 "$path" --header 'Host: two.test'
		answers 403 "$path" --header 'Host: stranger.test:9747'
		expect_match "$(<body)" 'weir: the Host header*--listen-name*'
		# From version 1.0, libmicrohttpd refuses this itself.
		answers '40[03]' "$path" --header 'Host:'
		answers 403 "$path" --header 'Host:' --http1.0
	done
}

test_it_answers_queries_and_refuses_bad_ones() {
	up <<<"$(dns_rules 1)"
	succeeds weir ban 100.70.0.0/16 100.71.0.1
	start_web
	answers 200 '/bans.json?search=+100.70.3.4%20'
	read_json "$(<body)"
	expect_got total=2 matching=1 bans.0.address=100.70.0.0/16
	answers 200 '/bans.json?search=%ff%22'
	answers 400 '/bans.json?search'
	answers 400 "/bans.json?search=$(printf %02000d 0)"
	answers 200 '/history.json?services=dns,,%ff'
	answers 400 "/history.json?services=$(seq -s , 25)"
	expect_match "$(<body)" '*more than 24 services*'
}

# A search that has waited for a writer counts as a slow one.
test_slow_searches_are_rationed() {
	up <<<"$(dns_rules 1)"
	start_web
	start writer flock /sys/fs/bpf/weir bash -c 'echo held; sleep 2'
	await said writer held
	answers 200 /bans.json
	answers 429 '/bans.json?search=other'
	answers 200 /history.json
	answers 200 /metrics
}

test_it_only_reads() {
	up <<<"$(dns_rules 1)"
	start_web
	answers 405 /rules.yaml --request DELETE
	answers 413 /rules.yaml --data 'services: {}'
	answers 404 /../../etc/passwd --path-as-is
	answers 200 '/metrics?any=thing'
	answers 200 / --request-target "$SITE/metrics"
	answers 200 /rules.yaml
	weir show >shown
	succeeds cmp body shown
	prints "*Content-Security-Policy: default-src 'none'*" "${CURL[@]}" --head "$SITE/" "$SITE/"
}

test_it_ends_with_the_agent() {
	start_web
	stop agent
	listens_on '' || fail "$mismatch"
	start_web
	signal_agent KILL
	await listens_on ''
	start_web
	exits 1 weir agent --listen 9748
	expect_match "$err" '*already running*'
	listens_on 127.0.0.1:9747 || fail "$mismatch"
}

test_it_is_restarted_ever_more_slowly() {
	local pause victims=([1]=web_server web_reader)
	up <<<"$(dns_rules 1)"
	start_web 2>log
	for pause in 1 2; do
		kill -KILL "$("${victims[pause]}")"
		await grep -q "the web server has died (Killed); starting it again in $pause s" log
		answers 200 /metrics
	done
	kill -KILL "$(web_server)"
	await grep -q 'again in 4 s' log
	stop agent
	listens_on '' || fail "$mismatch"
}

test_the_agent_outlives_its_supervisor_and_says_so() {
	up <<<"$(dns_rules 1)"
	start_web 2>log
	kill -KILL "$(web_supervisor)"
	await grep -q 'supervisor has died' log
	await listens_on ''
	expect_status agent.running=true
	stop agent
}

# Linux 6.1 attaches to tc in another way.
variants test_it_sees_everything_with_no_privileges this-kernel 6.1
test_it_sees_everything_with_no_privileges() {
	[[ $1 == this-kernel ]] || export OLD_KERNEL=$1 LD_PRELOAD=$TOOLS/old-kernel.so
	arrange in-4
	serve 80
	up <<<'services: {web: {match: tcp/80, limits: {open: {concurrent: 5}}}}'
	start_web
	prints $'CapPrm:\t+(0)\nCapEff:\t+(0)\nNoNewPrivs:\t1' \
		grep -E '^(CapPrm|CapEff|NoNewPrivs):' "/proc/$(web_reader)/status"
	hold callers 80 2
	await metrics_have 'weir_interface_attached{interface="server0"} 1' 'weir_agent_running 1' \
		'weir_service_connections{service="web"} 2'
	start tracer strace -qq -e trace=bpf -o calls -p "$(web_reader)"
	await has_run_a_program
	exits 1 grep -E 'EPERM|EACCES' calls
}

# as_server COMMAND...: runs it with the ids of the process that speaks HTTP.
as_server() {
	local ids
	read -ra ids < <(ps -o uid=,gid= -p "$(web_server)")
	setpriv --reuid "${ids[0]}" --regid "${ids[1]}" --clear-groups "$@"
}

test_the_server_is_another_user_and_holds_nothing() {
	local process
	up <<<"$(dns_rules 1)"
	start agent setpriv --groups 0,4 --inh-caps +bpf --ambient-caps +bpf weir agent --listen 9747 \
		2>log 9>/var/lib/weir/left-open 99>/run/left-open
	await metrics_have 'weir_up 1'
	# One that is started again inherits nothing from the reading that has been done.
	kill -KILL "$(web_server)"
	await grep -q 'has died' log
	await metrics_have 'weir_up 1'
	answers 200 /state.json
	answers 200 /bans.json
	process=/proc/$(web_server)
	prints $'Uid:+(\t65530)\nGid:+(\t65530)\nGroups:*([[:blank:]])' grep -E '^(Uid|Gid|Groups):' "$process/status"
	prints $'+(Cap???:\t+(0)\n)NoNewPrivs:\t1' grep -E '^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs):' "$process/status"
	prints 'Max processes +( )0 +( )0 *' grep processes "$process/limits"
	prints / readlink "$process/cwd"
	# The two sockets are the listener and the reader's.
	await holds_at_most 5
	prints '/dev/null /dev/null /dev/null socket:* socket:*' \
		bash -c "readlink $process/fd/* | sort | paste -sd ' '"
	exits 1 grep -E '^[^ ]+ .w.s |bpf-map|/run/weir|/var/lib/weir' "$process/maps"
	exits 1 as_server strace -qq -p "$(web_server)"
	expect_match "$err" '*Operation not permitted*'
}

test_the_servers_user_can_change_nothing() {
	local pin=/sys/fs/bpf/weir/current/counters path
	chmod 755 /var/lib/weir # as weir makes it
	up <<<"$(dns_rules 1)"
	succeeds weir ban "$OTHER"
	start_web --listen 9747 --report-group nogroup
	expect_status agent.running=true
	succeeds bpftool map show pinned "$pin"
	exits 255 as_server strace -qq -e trace=bpf bpftool map freeze pinned "$pin"
	expect_match "$err" '*BPF_OBJ_GET*= -1 EACCES*'
	for path in /sys/fs/bpf/weir /run/weir /var/lib/weir; do
		exits 1 as_server mkdir "$path/new"
		exits 1 as_server mv "$path" "$path-moved"
	done
	find /sys/fs/bpf/weir /run/weir /var/lib/weir >paths
	# shellcheck disable=SC2016
	prints '' as_server bash -c 'while read -r path; do [[ ! -w $path ]] || echo "$path"; done' <paths
	exits 1 as_server kill -0 "$(web_reader)"
	exits 1 setpriv --reuid 65534 --regid 65534 --clear-groups kill -0 "$(web_server)"
}

# Anyone may make a directory in a BPF filesystem that was mounted with no mode.
test_the_servers_user_cannot_own_the_pins_by_coming_first() {
	start_web
	succeeds as_server mkdir /sys/fs/bpf/weir
	write_rules <<<"$(dns_rules 1)"
	fails 1 '*/sys/fs/bpf/weir belongs to user 65530*' weir up
	rmdir /sys/fs/bpf/weir
	succeeds weir up
}

variants test_the_agent_runs_without_a_capability_that_only_it_needs setuid setgid kill
test_the_agent_runs_without_a_capability_that_only_it_needs() {
	up <<<"$(dns_rules 1)"
	start agent setpriv --bounding-set "-$1" weir agent --listen 9747 2>log
	expect_status agent.running=true
	succeeds grep 'no dashboard: --listen needs CAP_SETUID, CAP_SETGID and CAP_KILL' log
	listens_on '' || fail "$mismatch"
}

test_only_the_supervisor_can_change_user_or_kill() {
	local kill_setgid_setuid=0xe0 held
	up <<<"$(dns_rules 1)"
	start_web
	expect_status agent.running=true
	prints $'CapPrm:\t+(0)e0' grep CapPrm "/proc/$(web_supervisor)/status"
	held=0x$(awk '/^CapPrm/ { print $2 }' "/proc/${job_ids[agent]}/status")
	((held && !(held & kill_setgid_setuid))) || fail "the agent has the capabilities $held"
}

test_a_server_that_cannot_start_leaves_the_port_closed() {
	up <<<"$(dns_rules 1)"
	mkdir broken
	touch broken/libmicrohttpd.so.12
	start agent env "LD_LIBRARY_PATH=$PWD/broken" weir agent --listen 9747 2>log
	await grep -q 'libmicrohttpd' log
	await listens_on ''
	expect_status agent.running=true
}

test_a_connection_serves_many_requests() {
	start_web
	prints '1 0 0 ' "${CURL[@]}" --write-out '%{num_connects} ' --output page "$SITE/metrics" \
		--output page "$SITE/nothing" --output page "$SITE/"
}

has_run_a_program() {
	answers 200 /metrics
	grep -qs 'BPF_PROG_TEST_RUN.* = 0$' calls
}

test_a_stopped_server_does_not_stall_the_breaker() {
	arrange in-4
	respond 80
	up <<<'services: {web: {match: tcp/80, breaker: {open: 1h, window: 10m, error-count: 3, min-calls: 3}}}'
	start_web
	expect_status agent.running=true
	kill -STOP "$(web_server)"
	expect_requests failed=3 80 500 3 --from "$CROWD" --sources 3
	expect_status services.web.breaker=open agent.running=true
	stop agent
}

test_it_gives_up_the_priority_of_the_agent() {
	start agent nice -n -20 weir agent --listen 9747
	await metrics_have 'weir_up 0'
	prints $'0\n0' cut -d ' ' -f 19 "/proc/$(web_server)/stat" "/proc/$(web_reader)/stat"
}

descriptors_of() {
	find "/proc/$1/fd" -mindepth 1 | wc -l
}

holds_at_most() {
	read_words "descriptors=$(descriptors_of "$(web_server)")"
	mismatch=" ${got[descriptors]} descriptors"
	((got[descriptors] <= $1))
}

test_a_crowd_of_silent_clients_shuts_nobody_out() {
	local resting
	arrange in-4
	up <<<"$(dns_rules 1)"
	SITE=http://$SERVER:9747
	start_web --listen "$SERVER:9747" 2>log
	resting=$(descriptors_of "$(web_server)")
	as_server prlimit --pid "$(web_server)" --nofile=100
	hold crowd 9747 400
	answers 200 /metrics
	expect_match "$(<body)" '*weir_up 1*'
	await holds_at_most $((resting + 64))
	stop crowd
	await holds_at_most "$resting"
	exits 1 grep -i 'too many' log
}

# ask_for PATH: leaves in `connection` a descriptor on which the answer is not being read.
ask_for() {
	exec {connection}<>/dev/tcp/127.0.0.1/9747
	printf 'GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n' "$1" >&"$connection"
}

# With a thousand services the answers are large, and small windows leave them with the server.
serve_large_answers() {
	echo 4096 4096 4096 >/proc/sys/net/ipv4/tcp_rmem
	up <<<"$(many_services 1000)"
	start_web
}

expect_cut_off() {
	exits 1 timeout "$PATIENCE_SECONDS" env --ignore-signal=PIPE \
		bash -c "head -c 64M /dev/zero >&$connection"
}

test_a_client_that_does_not_stop_is_cut_off() {
	serve_large_answers
	exec {connection}<>/dev/tcp/127.0.0.1/9747
	expect_cut_off
	answers 200 /metrics
}

test_a_client_is_not_read_while_its_answer_waits() {
	serve_large_answers
	ask_for /metrics
	exits 124 timeout 1 bash -c "exec head -c 64M /dev/zero >&$connection"
	read_words "unread=$(ss -Htn state established sport 9747 | awk '{ print $1 }')"
	expect_got 'unread>0'
	answers 200 /metrics
}

variants test_a_client_that_closes_its_side_gets_the_whole_answer 1.0 1.1
test_a_client_that_closes_its_side_gets_the_whole_answer() {
	serve_large_answers
	printf 'GET /metrics HTTP/%s\r\nHost: localhost\r\n\r\n' "$1" |
		timeout "$PATIENCE_SECONDS" socat -t 300 - TCP:127.0.0.1:9747 >page
	succeeds grep '^weir_memory_bytes ' page
}

test_a_client_that_left_before_it_was_read_is_let_go() {
	start_web
	await holds_at_most 5
	kill -STOP "$(web_server)"
	printf 'GET /met' | socat -u - TCP:127.0.0.1:9747
	kill -CONT "$(web_server)"
	answers 200 /metrics
	await holds_at_most 5
}

test_many_clients_at_once_get_whole_answers() {
	serve_large_answers
	succeeds "${CURL[@]}" --fail --no-globoff --parallel --parallel-immediate --parallel-max 50 \
		--output 'page-#1' "$SITE/metrics?[1-50]"
	expect "$(grep -l '^weir_memory_bytes ' page-* | wc -l) == 50"
}

test_answers_that_nobody_reads_do_not_pile_up() {
	local n first
	serve_large_answers
	answers 200 /metrics
	for ((n = 1; n <= 16 * 1024 * 1024 / $(stat -c %s body) + 2; n++)); do
		send 10001 1 --from "100.64.0.$n"
		await metrics_have "weir_service_passed_packets_total{service=\"s1\"} $n"
		ask_for /metrics
		first=${first:-$connection}
	done
	succeeds timeout "$PATIENCE_SECONDS" cat <&"$first"
	[[ $out == HTTP* && $out != *weir_memory_bytes* ]] || fail "the oldest answer was kept"
	succeeds timeout "$PATIENCE_SECONDS" grep -q '^weir_memory_bytes ' <&"$connection"
}
