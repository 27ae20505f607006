# shellcheck shell=bash disable=SC2034,SC2154
# Services that are narrowed to an interface or a cgroup.
# shellcheck source=lib/cgroups.sh
. "${BASH_SOURCE[0]%/*}/lib/cgroups.sh"

readonly CLOSED='limits: {none: {rate: 0 packets/s}}' TWO='limits: {two: {rate: 2 packets/h}}'

# send_from CGROUP COUNT, under the slice.
send_from() {
	succeeds "${IN_CGROUP[@]}" "$SLICE/$1" traffic send --to "$CLIENT" --port 99 --count "$2"
}

is_entered() {
	local id
	id=$(stat -c %i "/sys/fs/cgroup/$SLICE/$1")
	bpftool map dump pinned /sys/fs/bpf/weir/current/cgroups | grep -q "\"key\": $id,"
}

# Makes the cgroup anew, as systemd does.
restart_unit() {
	[[ ! -d /sys/fs/cgroup/$SLICE/$1 ]] || rmdir "/sys/fs/cgroup/$SLICE/$1"
	mkdir -p "/sys/fs/cgroup/$SLICE/$1"
	await is_entered "$1"
}

# The test's PID namespace holds no process that it did not start.
follower_id() {
	pgrep -f '^weir reattach --follow-cgroups'
}

has_no_follower() {
	! follower_id >/dev/null
}

variants test_an_interface native tc
test_an_interface() {
	join_hosts 1
	up --mode "$1" <<-END
		interfaces: [server0, server1]
		services:
		  inner: {match: udp/53, interface: server1, $TWO}
		  rest: {match: udp/53}
		  leaving: {direction: out, match: udp/99, interface: server0, $TWO}
	END
	send 53 5
	send 53 7 --to 198.18.1.2
	from_server send --port 99 --count 3
	from_server send --port 99 --count 9 --to 198.18.1.1
	expect_status services.inner.{passed=2,refused=5} services.rest.passed=5 \
		services.leaving.{passed=2,refused=1}
	prints '*refused by inner.two*' weir why 198.18.1.1 --port 53
	prints 'Nothing refuses*' weir why "$CLIENT" --port 53
	prints '*inner.two*' weir why "$CLIENT" --port 53 --interface server1

	export SSH_CONNECTION="$CROWD 50000 $SERVER 22"
	up <<<"{interfaces: [server0, server1], services: {s: {match: any, interface: server1, $CLOSED}}}"
	fails 2 '*cut off your SSH client*' weir set s interface server0
}

test_a_cgroup_is_followed_without_an_agent() {
	choose_slice
	up <<-END
		services:
		  app: {direction: out, match: udp/99, cgroup: $SLICE/app, $TWO}
		  slice: {direction: out, match: udp/99, cgroup: $SLICE}
		  rest: {direction: out, match: udp/99}
	END
	expect_match "$err" "*app waits for cgroup $SLICE/app*"
	restart_unit app
	mkdir "/sys/fs/cgroup/$SLICE/"{app/worker,other}
	send_from app/worker 3
	send_from other 5
	from_server send --port 99 --count 7
	expect_status services.app.{passed=2,refused=1} services.slice.passed=5 services.rest.passed=7
	prints "*may be refused by app.two*only for what $SLICE/app sends*" weir why "$CLIENT" -p 99

	rmdir "/sys/fs/cgroup/$SLICE/app/worker"
	succeeds weir set app.two rate '2 packets/2h'
	restart_unit app
	send_from app 4
	expect_counts app 2 5

	kill "$(follower_id)"
	await shows '*Nothing follows the cgroups*' weir status
	prints '*followed again*' weir reattach
	restart_unit app
	succeeds weir down
	await has_no_follower
}

test_a_cgroup_has_a_breaker_of_its_own() {
	arrange out-4
	choose_slice
	mkdir "/sys/fs/cgroup/$SLICE"
	respond 80
	supervise <<-END
		services:
		  app:
		    direction: out
		    match: tcp/80
		    cgroup: $SLICE
		    limits: {paced: {rate: 20 connections/s, queue: 1s}}
		    breaker: {window: 10m, error-count: 3, min-calls: 3, open: 1h}
	END
	expect_requests failed=4 80 500 4
	ON_CALLER=("${IN_CGROUP[@]}" "$SLICE")
	expect_requests ok=2 80 200 2
	expect_requests failed=3 80 500 3
	expect_status services.app.breaker=open services.app.observed.{calls=5,errors=3}
	expect_requests refused=1 80 200 1
	ON_CALLER=()
	expect_requests ok=1 80 200 1
}

test_the_cgroup_of_an_ssh_session_is_guarded() {
	choose_slice
	mkdir -p "/sys/fs/cgroup/$SLICE/"{ssh,app}
	start sshd "${IN_CGROUP[@]}" "$SLICE/ssh" socat -u TCP-LISTEN:22,bind="$SERVER" /dev/null
	await shows '*:22 *' ss -Hltn
	start ssh "${ON_CLIENT[@]}" socat -u "TCP:$SERVER:22,sourceport=50000" /dev/null
	await shows '*:50000*' ss -Htn state established
	export SSH_CONNECTION="$CLIENT 50000 $SERVER 22"
	up <<<"services: {s: {direction: out, match: any, cgroup: $SLICE/app, $CLOSED}}"
	fails 2 '*cut off your SSH client*' weir set s cgroup "$SLICE"
	kill "${job_ids[sshd]}"
	wait "${job_ids[sshd]}" || true
}

test_an_address_behind_nat_is_told_of() {
	join_hosts 1
	write_rules <<-END
		services:
		  guest: {direction: out, match: any, from: [198.18.1.0/24]}
		  own: {direction: out, match: any, from: [$SERVER]}
		  published: {match: tcp/80, to: [198.18.1.1]}
	END
	succeeds weir check
	expect_match "$err" ''
	nft -f - <<-END
		table ip nat {
			chain leaving { type nat hook postrouting priority srcnat; oif server0 masquerade; }
			chain arriving { type nat hook prerouting priority dstnat; tcp dport 80 dnat to 198.18.1.1; }
		}
	END
	succeeds weir up
	expect_match "$err" "Service guest *masquerades*'interface: server1, direction: in'.
Service published *DNAT*"
	prints '*Service guest will not match*' weir status
}
