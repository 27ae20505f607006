# shellcheck shell=bash disable=SC2154
# That /metrics follows the running weir. tests/unit/metrics.c has its format, names and alerts.
# shellcheck source=lib/web.sh
. "$ROOT/tests/e2e/lib/web.sh"

readonly ALERTS=$ROOT/packaging/prometheus/weir.rules

test_they_tell_of_limits_bans_breakers_and_floods() {
	arrange in-4
	respond 80
	echo "$OTHER" >/etc/weir/feed
	up <<-END
		deny-files: feed
		system: {concurrent: 5000}
		fleet: {redis: "redis://127.0.0.1:6379", name: unreachable}
		services:
		  dns:
		    match: udp/53
		    limits:
		      each: {per: source, rate: 1 packet/h, burst: 3, ban: {after: 2, for: 1h, unproven: true}}
		      trial: {rate: 1 packet/h, dry-run: true}
		  ntp: {match: udp/123, limits: {all: {rate: 100 packets/s, scope: fleet}}}
		  web: {match: tcp/80, breaker: {window: 10m, open: 1h, error-count: 3, min-calls: 3}}
	END
	start_web
	expect_status agent.running=true
	send 53 10
	send 53 4 --from "$OTHER"
	expect_requests failed=3 80 500 3 --from "$CROWD" --sources 3
	start_flood 123 --from "$CROWD" --sources 5000
	await metrics_have 'weir_tier_refused_packets_total{limit="ntp.all",.*} [1-9].*' \
		'weir_service_breaker_state{service="web",state="open"} 1' 'weir_shedding 0'
	stop flood
	await metrics_have 'weir_up 1' 'weir_agent_running 1' 'weir_bans 1' 'weir_fleet_connected 0' \
		'weir_interface_attached{interface="server0"} 1' \
		'weir_service_passed_packets_total{service="dns"} 3' \
		'weir_service_refused_packets_total{service="dns"} 7' \
		'weir_service_reason_refused_packets_total{service="dns",reason="each"} 2' \
		'weir_service_reason_refused_packets_total{service="dns",reason="ban"} 5' \
		'weir_service_would_refuse_packets_total{service="dns"} 2' \
		'weir_reason_refused_packets_total{reason="deny"} 4' \
		'weir_service_failed_calls_total{service="web"} 3' \
		'weir_signal_threshold{signal="concurrent"} 5000'
}

test_they_follow_up_reloads_and_down() {
	start_web
	metrics_have 'weir_up 0' || fail "$mismatch"
	up <<<"$(dns_rules 1)"
	send 53 3
	await metrics_have 'weir_up 1' 'weir_service_refused_packets_total{service="dns"} 2'
	succeeds weir set dns.each burst 2
	send 53 3 --from "$OTHER"
	await metrics_have 'weir_service_refused_packets_total{service="dns"} 3'
	succeeds weir down
	await metrics_have 'weir_up 0'
	expect_nothing_left server0
}

test_they_show_an_agent_that_is_stuck() {
	up <<<'services: {web: {match: tcp/80, breaker: {error-ratio: 50%}}}'
	start_web
	await metrics_have 'weir_agent_running 1'
	signal_agent STOP
	await metrics_have 'weir_agent_running 0' 'weir_up 1'
}

test_a_prometheus_on_another_host_scrapes_by_address() {
	up <<<"$(dns_rules 1)"
	SITE=http://$SERVER:9747
	start_web --listen "$SERVER:9747"
	send 53 3
	cat >prometheus.yml <<-END
		rule_files: [$ALERTS.yml]
		scrape_configs: [{job_name: weir, scrape_interval: 1s, static_configs: [{targets: ['$SERVER:9747']}]}]
	END
	start prometheus "${ON_CLIENT[@]}" prometheus --config.file prometheus.yml --log.level error \
		--storage.tsdb.path data --web.listen-address "$CLIENT:9090"
	await prometheus_has 'weir_service_refused_packets_total' 2
}

prometheus_has() {
	[[ $("${CURL[@]}" "http://$CLIENT:9090/api/v1/query?query=$1") == *",\"$2\"]"* ]]
}

# Prints the nanoseconds for which a process has run, and how many times.
runs_of() {
	cut -d ' ' -f 1,3 "/proc/$1/schedstat"
}

runs_of_web() {
	echo "$(runs_of "$(web_server)") $(runs_of "$(web_reader)")"
}

# Leaves in `cost_ns` the agent's CPU time over a second. Unlike a latency, that hardly depends on
# what else the machine is doing.
measure_agent() {
	local before after
	before=$(runs_of "${job_ids[agent]}")
	sleep 1
	after=$(runs_of "${job_ids[agent]}")
	cost_ns=$((${after% *} - ${before% *}))
}

# is_idle IDLE_NS: the agent costs about what it did before, and the server does not run at all.
is_idle() {
	local server_before
	server_before=$(runs_of_web)
	measure_agent
	mismatch=" the agent took $cost_ns ns against $1; the server went from $server_before to $(runs_of_web)"
	((cost_ns <= 3 * $1)) && [[ $(runs_of_web) == "$server_before" ]]
}

# Prints the KiB that the manual gives for the tables that all rules, `ban` and a limit on a source's
# connections need.
documented_kib() {
	awk -F '|' '$3 ~ /^ All rules |`ban`|source.s connections/ && $4 ~ /MiB/ { kib += $4 * 1024 }
		END { printf "%d", kib }' "$ROOT/docs/internals/architecture.md"
}

# Prints the KiB that the kernel counts for the pinned maps.
pinned_kib() {
	local pin
	for pin in /sys/fs/bpf/weir/current/*; do
		bpftool map show pinned "$pin" 2>/dev/null || true
	done | grep -o 'memlock [0-9]*' | awk '{ bytes += $2 } END { printf "%d", bytes / 1024 }'
}

test_a_full_table_costs_no_cpu_no_memory_and_no_bans() {
	local sources=400000 idle_ns empty_kib documented reported
	up <<-END
		services:
		  dns:
		    match: udp/53
		    limits:
		      each: {per: source, rate: 1 packet/h, ban: {after: 1, for: 1h, unproven: true}}
		  web:
		    match: tcp/80
		    limits:
		      each: {per: source, rate: 1 connection/h, ban: {after: 1, for: 1h}}
	END
	start_web
	expect_status agent.running=true
	measure_agent
	idle_ns=$cost_ns empty_kib=$(pinned_kib)
	send 53 "$sources" --from "$CROWD" --sources "$sources"
	await metrics_have "weir_service_passed_packets_total{service=\"dns\"} $sources" \
		'weir_service_refused_packets_total{service="dns"} 0' 'weir_bans 0' \
		'weir_table_slots 262144' 'weir_table_evictions_total [1-9][0-9]\{5\}'
	await is_idle "$idle_ns"

	documented=$(documented_kib)
	reported=$(awk '$1 == "weir_memory_bytes" { printf "%d", $2 / 1024 }' metrics)
	expect "$(pinned_kib) == $empty_kib"
	expect "$reported * 100 >= $documented * 97 && $reported * 100 <= $documented * 103"
	expect "$empty_kib * 100 <= $documented * 103"

	# The full table still holds a newcomer to its limit.
	send 53 3 --from "$OTHER"
	await metrics_have 'weir_bans 1' 'weir_service_refused_packets_total{service="dns"} 2'
}
