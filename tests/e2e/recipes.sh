# shellcheck shell=bash disable=SC2034,SC2154
# The recipes of docs/hosts.md, with the page's own rules.
# shellcheck source=lib/cgroups.sh
. "${BASH_SOURCE[0]%/*}/lib/cgroups.sh"
# shellcheck source=lib/containers.sh
. "${BASH_SOURCE[0]%/*}/lib/containers.sh"

# follow_recipe HEADING [OURS=THEIRS...]: loads the YAML under it, with this test's names in place of
# the page's.
follow_recipe() {
	local rules pair
	rules=$(sed -n "/^##* $1\$/,/^\`\`\`\$/p" "$ROOT/docs/hosts.md" | sed '1,/^```yaml$/d; $d')
	for pair in server0=eth0 "${@:2}"; do
		expect_match "$rules" "*${pair#*=}*"
		rules=${rules//"${pair#*=}"/${pair%%=*}}
	done
	up <<<"$rules"
}

# get PORT PATH COUNT HEADER [OPTION...]: fills `got` with the outcomes.
get() {
	call request "$1" --tcp --count "$3" --say "GET $2 HTTP/1.1"$'\r\n'"$4"$'\r\n\r\n' "${@:5}"
}

# The client serves as the dependency, and as the receiver of what is capped at 20 Mbit/s.
# expect_capped_and_broken SERVICE, where "${HELD[@]}" runs the sender that the rules name and
# "${FREE[@]}" another.
expect_capped_and_broken() {
	ON_CALLEE=("${ON_CLIENT[@]}") CALLEE=$CLIENT
	respond 8080
	listen 99
	start_agent

	ON_CALLER=("${FREE[@]}")
	call send 99 --bytes 1400 --count 100
	expect_requests failed=12 8080 500 12
	expect_status "services.$1.passed=0" "services.$1-api.breaker=closed"

	ON_CALLER=("${HELD[@]}")
	call send 99 --bytes 1400 --count 20000
	expect_status "services.$1.passed>1000" "services.$1.refused>1000" events.answered=0
	request 8080 500 12
	await request_gets refused=1 8080 500 1
	expect_status "services.$1-api.refused>0"

	ON_CALLER=("${FREE[@]}")
	expect_requests ok=1 8080 200 1
}

variants test_docker 4-native 6-generic
test_docker() {
	arrange_container "in-$1"
	publish 80 8000
	respond 8000
	follow_recipe Docker
	get 80 /200 100 'Host: test' --from "$CROWD"
	expect_got 'ok>19'
	expect_status 'services.web.limits.each-client.refused>0' services.web.concurrent=0
	expect_requests ok=20 80 200 20 --from "$OTHER"
	hold crowd 80 30
	expect_held crowd open=30
	call ask 80 --tcp --timeout-ms 200
	expect_status 'services.web.limits.open-per-client.refused>0'
}

test_what_one_container_sends() {
	arrange_container in-4
	HELD=("${IN_CONTAINER[@]}")
	follow_recipe 'What one container sends' "$CONTAINER=172.17.0.2"
	make_container 3
	FREE=("${IN_CONTAINER[@]}")
	expect_status interfaces.1.mode=tc
	expect_capped_and_broken crawler
}

test_what_one_container_serves() {
	arrange_container in-4
	publish 80 8000
	head -c 1000000 /dev/zero >page
	start page "${IN_CONTAINER[@]}" socat -U TCP-LISTEN:8000,fork OPEN:page
	follow_recipe 'What one container sends' "$CONTAINER=172.17.0.2"
	await on_client socat -u "TCP:$SERVER:80" CREATE:copy
	cmp page copy
	expect_status 'services.crawler.passed_bytes>1000000'
}

test_a_service_that_would_take_the_containers_calls_is_told_of() {
	make_container_network
	write_rules <<-END
		services:
		  web: {match: tcp/80}
		  mail: {match: tcp/25, interface: server0}
		  crawler: {match: any, interface: docker0, from: [198.19.1.2]}
	END
	succeeds weir up server0 docker0
	expect_match "$err" "Service web has no 'interface'*docker0*such as containers' own calls. Name its interfaces."
}

test_a_denial_of_the_containers_network_is_told_of() {
	local lists
	make_container_network
	echo 198.18.0.0/15 >/etc/weir/feed
	for lists in 'deny: 198.19.1.0/24' 'deny: 2001:db8::/32' 'deny-files: feed' \
		$'deny: 198.19.0.0/16\nallow: 198.18.0.0/15'; do
		up docker0 <<<"$lists"
		expect_match "$err" '*is denied, which cuts off the containers*on docker0. Put @(198.19.1.0/24|2001:db8:2::/64) under*'
		prints '*cuts off the containers*' weir status
	done
	for lists in 'deny: [198.19.1.2, fe80::/10]' $'deny: 198.19.1.0/24\nallow: 198.19.1.0/24' \
		$'deny-files: feed\nproxies: 198.0.0.0/8'; do
		up docker0 <<<"$lists"
		prints '!(*cuts off*)' weir status
	done
	up server0 <<<'deny: 198.19.1.0/24'
	prints '!(*cuts off*)' weir status
}

test_a_systemd_unit() {
	arrange out-4
	choose_slice
	mkdir -p "/sys/fs/cgroup/$SLICE/"{backup,other}.service
	HELD=("${IN_CGROUP[@]}" "$SLICE/backup.service") FREE=("${IN_CGROUP[@]}" "$SLICE/other.service")
	follow_recipe 'A systemd unit' "$SLICE=system.slice"
	expect_capped_and_broken backup
}

test_a_node_behind_a_balancer() {
	arrange_container in-4
	publish 30080 8000
	respond 8000
	follow_recipe 'A node behind a balancer' "$CLIENT=10.0.0.0/24"
	get 30080 /200 100 "X-Forwarded-For: $CROWD"
	expect_got 'ok>19'
	expect_status 'services.app.limits.each-client.refused>0'
	get 30080 /200 20 "X-Forwarded-For: $OTHER"
	expect_got ok=20
	get 30080 /200 100 'Host: health-check'
	expect_got ok=100
}

test_nat64() {
	local translator=2001:db8:8000::
	arrange in-6
	listen 443 --echo
	follow_recipe NAT64 "$translator=64:ff9b::"
	call ask 443 --tcp --count 30 --timeout-ms 20 --from "${translator}100.64.0.1"
	expect_status 'services.web-v4.limits.each-client.refused>0' services.web.passed=0
	succeeds weir ban "${translator}100.64.0.1"
	call ask 443 --tcp --count 20 --timeout-ms 900 --from "${translator}100.64.0.2"
	expect_got answered=20
	call ask 443 --tcp --count 30 --timeout-ms 20 --from "$OTHER"
	expect_status 'services.web.limits.each-client.refused>0'
}
