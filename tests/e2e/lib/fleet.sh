# shellcheck shell=bash disable=SC2034,SC2154
# Three weir hosts, each in namespaces of its own, and a Redis. The client reaches host N at
# 198.18.N.2, and runs Redis, so what the hosts say to it passes their own rules.

readonly HOSTS=(1 2 3) REDIS_ADDRESS=198.18.0.1
FLEET="fleet: {redis: \"redis://$REDIS_ADDRESS:6379\", name: edge}"
REDIS_CLI=(redis-cli -h "$REDIS_ADDRESS")

# Sets ON_HOST to what runs a command on that host.
aim_at() {
	ON_HOST=(nsenter "--net=/run/host$1/net" "--uts=/run/host$1/uts" env
		"WEIR_PIN_DIR=/sys/fs/bpf/host$1" "WEIR_RUN_DIR=/run/host$1/run"
		"WEIR_STATE_DIR=/run/host$1/state")
}

# on HOST COMMAND...
on() {
	aim_at "$1"
	"${ON_HOST[@]}" "${@:2}"
}

make_host() {
	local n=$1
	mkdir "/run/host$n"
	touch "/run/host$n/"{net,uts}
	unshare "--net=/run/host$n/net" "--uts=/run/host$n/uts" hostname "host$n"
	on "$n" ip -batch - <<-END
		link add eth0 address $SERVER_MAC type veth peer client$n address $CLIENT_MAC netns /run/client
		link set lo up
		link set eth0 up
		address add 198.18.$n.2/24 dev eth0
		neighbour add 198.18.$n.1 lladdr $CLIENT_MAC dev eth0
		route add 198.18.0.0/24 via 198.18.$n.1
		route add 100.64.0.0/10 via 198.18.$n.1
	END
	on_client ip -batch - <<-END
		link set client$n up
		address add 198.18.$n.1/24 dev client$n
		neighbour add 198.18.$n.2 lladdr $SERVER_MAC dev client$n
	END
}

redis() {
	"${REDIS_CLI[@]}" "$@"
}

client_listens() {
	[[ $(on_client ss -Hltn sport "$1") ]]
}

# start_redis [OPTION...]: it starts empty.
# shellcheck disable=SC2120
start_redis() {
	command -v redis-server >/dev/null || skip "this needs redis-server"
	start redis "${ON_CLIENT[@]}" redis-server --bind "$REDIS_ADDRESS" --protected-mode no \
		--save '' --logfile /run/redis.log "$@"
	await client_listens 6379
}

# Hosts that join afterwards reach Redis through it. It holds each answer back for as many seconds as
# /run/delay says. An exchange's answer is two lines, of which the first gives its length.
start_delaying_proxy() {
	echo 0 >/run/delay
	cat >/run/proxy <<-END
		socat - TCP:$REDIS_ADDRESS:6379,nodelay | while IFS= read -r line; do
			[[ \$line != '\$'* ]] || sleep "\$(</run/delay)"
			printf '%s\n' "\$line"
		done
	END
	start proxy "${ON_CLIENT[@]}" socat "TCP-LISTEN:6380,bind=$REDIS_ADDRESS,fork,nodelay" \
		'EXEC:bash /run/proxy'
	await client_listens 6380
	FLEET=${FLEET/6379/6380}
}

# host_up HOST [OPTION...] <RULES: its own file is those rules, with its interface and the fleet.
host_up() {
	printf 'interfaces: [eth0]\n%s\n%s\n' "$FLEET" "$(cat)" >"host$1.yaml"
	succeeds on "$1" weir up -c "host$1.yaml" "${@:2}"
}

# start_member HOST [VARIABLE=VALUE...]: its agent logs to agentHOST.log.
start_member() {
	aim_at "$1"
	start "agent$1" "${ON_HOST[@]}" "${@:2}" weir agent 2>>"agent$1.log"
}

# join HOST... <RULES
join() {
	local n rules
	rules=$(cat)
	for n; do
		[[ -e /run/host$n ]] || make_host "$n"
		host_up "$n" <<<"$rules"
		start_member "$n"
	done
}

# start_fleet [HOST...] <RULES
# shellcheck disable=SC2120
start_fleet() {
	local n hosts=("${@:-${HOSTS[@]}}")
	start_redis
	join "${hosts[@]}"
	for n in "${hosts[@]}"; do
		expect_host "$n" fleet.connected=true "fleet.hosts=${#hosts[@]}"
	done
}

host_has() {
	succeeds on "$1" weir status --json
	read_json "$out"
	has "${@:2}"
}

# expect_host HOST CLAIM...
expect_host() {
	await host_has "$@"
}

expect_every_host() {
	local n
	for n in "${HOSTS[@]}"; do
		expect_host "$n" "$@"
	done
}

# From the shell's own host, which runs no weir.
fleet() {
	echo "$FLEET" >operator.yaml
	weir fleet "$@" -c operator.yaml
}

# push <RULES
push() {
	cat >pushed.yaml
	succeeds fleet push pushed.yaml
}

fleet_has() {
	succeeds fleet status --json
	read_json "$out"
	has "$@"
}

expect_fleet() {
	await fleet_has "$@"
}

# cut_off HOST: from Redis alone, until `rejoin HOST`.
cut_off() {
	on "$1" nft "table inet partition {
		chain leaving { type filter hook output priority 0; tcp dport 6379 drop; }
		chain arriving { type filter hook input priority 0; tcp sport 6379 drop; }; }"
	expect_host "$1" fleet.connected=false
}

rejoin() {
	on "$1" nft delete table inet partition
	expect_host "$1" fleet.connected=true
}

# budget_rules KEYS: udp/53 has the one limit dns.all, which is the fleet's.
budget_rules() {
	echo "services: {dns: {match: udp/53, limits: {all: {scope: fleet, $1}}}}"
}

# offer HOST RATE [OPTION...]: datagrams to udp/53 from ever new sources, until `stop loadHOST`.
offer() {
	start "load$1" "${ON_CLIENT[@]}" traffic send --to "198.18.$1.2" --port 53 --from "$CROWD" \
		--sources 100000 --rate "$2" --count $(($2 * 280)) --seconds 280 "${@:3}"
}

# send_to HOST PORT COUNT [OPTION...]
send_to() {
	SERVER=198.18.$1.2 send "${@:2}"
}

now_us() {
	echo "${EPOCHREALTIME/./}"
}

admitted_by() {
	on "$1" weir status --json | json-words | sed -n 's/^services\.dns\.passed=//p'
}

# measure SECONDS HOST...: sets `total`, and `rate_of` each host, in packets a second, as the
# function named by $COUNTED_BY counts them.
measure() {
	local n count counts=() times=() counter=${COUNTED_BY:-admitted_by}
	total=0 rate_of=()
	for n in "${@:2}"; do
		counts[n]=$($counter "$n") times[n]=$(now_us)
	done
	sleep "$1"
	for n in "${@:2}"; do
		count=$($counter "$n")
		rate_of[n]=$((((count - counts[n]) * 2000000 / ($(now_us) - times[n]) + 1) / 2))
		total=$((total + rate_of[n]))
	done
}

# admits RATE HOST...: whether they do, together, to within 5%.
admits() {
	measure "${MEASURED_SECONDS:-2}" "${@:2}"
	mismatch=" they admit ${rate_of[*]}"
	((total * 100 >= $1 * 95 && total * 100 <= $1 * 105))
}

expect_total() {
	await admits "$@"
}

bans_on() {
	on "$1" weir bans --json | json-words | sed -n 's/.*\.address=//p' | xargs
}

has_bans() {
	mismatch=" host $1 bans '$(bans_on "$1")'"
	[[ $mismatch == *"'$2'" ]]
}

# expect_bans 'ADDRESS...' [HOST...]
expect_bans() {
	local n hosts=("${@:2}")
	for n in "${hosts[@]:-${HOSTS[@]}}"; do
		await has_bans "$n" "$1"
	done
}

# expect_logged HOST TEXT
expect_logged() {
	await grep -qF -- "$2" "agent$1.log"
}
