# shellcheck shell=bash disable=SC2034,SC2154
# Real clients and servers, for tests that run in either direction and over any link. The caller
# opens connections and the callee takes them: inbound, the client calls the server.

# Joins the hosts by a pair of tuns, as 198.19.0.2 and 2001:db8:1::2 (the server) and .1 and ::1.
make_tunnel() {
	ip tuntap add tunnel0 mode tun
	ip tuntap add tunnel1 mode tun
	ip link set tunnel1 up
	start relay traffic relay --tun tunnel0 --interface tunnel1 --seconds 300
	await grep -qx 1 /sys/class/net/tunnel1/carrier
	ip link set tunnel1 netns /run/client
	address_second_link tunnel0 tunnel1
}

make_vlan() {
	ip link add vlan7 link server0 type vlan id 7 || skip "this kernel has no VLAN devices"
	on_client ip link add vlan7 link client0 type vlan id 7
	address_second_link vlan7 vlan7
}

# A third host, GUEST, at the far end of guest0. It serves port 80, under the name `guest`, and its
# gateway is the first address of its network.
make_guest() {
	local guest=(nsenter --net=/run/guest) flags=
	GUEST_NETWORK=198.19.1. GUEST_PREFIX_LENGTH=24
	[[ $SERVER != *:* ]] || GUEST_NETWORK=2001:db8:2:: GUEST_PREFIX_LENGTH=64 flags=nodad
	GUEST=${GUEST_NETWORK}2
	: >/run/guest
	unshare --net=/run/guest true
	ip link add guest0 up type veth peer guest1 netns /run/guest
	"${guest[@]}" ip -batch - <<-END
		link set guest1 up
		address add $GUEST/$GUEST_PREFIX_LENGTH dev guest1 $flags
		route add default via ${GUEST_NETWORK}1
	END
	start guest "${guest[@]}" traffic serve --seconds 300 --report /run/port-guest --port 80 --echo
	await test -e /run/port-guest
}

# address_second_link SERVER_END CLIENT_END
address_second_link() {
	local network=198.19.0. length=24 flags=
	[[ $SERVER != *:* ]] || network=2001:db8:1:: length=64 flags=nodad
	SERVER=${network}2 CLIENT=${network}1
	ip link set "$1" up
	ip address add "$SERVER/$length" dev "$1" $flags
	on_client ip link set "$2" up
	on_client ip address add "$CLIENT/$length" dev "$2" $flags
	succeeds on_client ping -c 1 -w "$PATIENCE_SECONDS" "$SERVER"
}

# arrange DIRECTION-FAMILY[-LINK], where a link is native, generic or tc (a mode on the veth), tun,
# lo, vlan (the VLAN device) or trunk (the veth under it).
arrange() {
	local family link
	IFS=- read -r DIRECTION family link <<<"$1"
	use_family "$family"
	ON_CALLER=("${ON_CLIENT[@]}") ON_CALLEE=() UP_OPTIONS=(server0)
	# Without it, a veth loses what native XDP sends back.
	on_client ethtool -K client0 gro on
	case $link in
	native | generic | tc) UP_OPTIONS+=(--mode "$link") ;;
	tun) make_tunnel; UP_OPTIONS=(tunnel0) ;;
	vlan) make_vlan; UP_OPTIONS=(vlan7) ;;
	trunk) make_vlan ;;
	lo) ON_CALLER=() CLIENT=$SERVER UP_OPTIONS=(lo) ;;
	esac
	CALLEE=$SERVER
	if [[ $DIRECTION == out ]]; then
		ON_CALLEE=("${ON_CALLER[@]}") ON_CALLER=() CALLEE=$CLIENT
	fi
	URL=http://$CALLEE
	((family == 4)) || URL="http://[$CALLEE]"
}

# guard MATCH LIMIT [KEY...]: the only rule is `app.only`. The keys are the service's.
guard() {
	local keys
	printf -v keys ', %s' "${@:3}"
	up "${UP_OPTIONS[@]}" <<<"services:
  app: {direction: $DIRECTION, match: $1, limits: {only: {$2}}$keys}"
}

# listen PORT [OPTION...]: `serve`, on the callee.
listen() {
	local host=${ON_CALLEE[*]}
	rm -f "/run/port-$1"
	serve "$@"
}

# call COMMAND PORT [OPTION...]: a traffic command, from the caller.
call() {
	succeeds "${ON_CALLER[@]}" traffic "$1" --to "$CALLEE" --port "${@:2}"
	read_words "$out"
}

# hold NAME PORT COUNT [OPTION...]: opens silent connections at once, until `stop NAME`.
hold() {
	rm -f "/run/port-$1"
	start "$1" "${ON_CALLER[@]}" traffic hold --to "$CALLEE" --report "/run/port-$1" \
		--seconds 300 --port "$2" --count "${@:3}"
	await test -e "/run/port-$1"
}

# expect_held NAME CLAIM...
expect_held() {
	expect_served "$@"
}

# callee_has COUNT STATE [PORT]
callee_has() {
	read_words "sockets=$("${ON_CALLEE[@]}" ss -Htn state "$2" sport "${3:-80}" | wc -l)"
	has "sockets=$1"
}

# lose caller|callee input|output MATCH: that host loses such packets, until `heal`.
lose() {
	local -n on_host=ON_${1^^}
	"${on_host[@]}" nft "table inet loss {
		chain $2 { type filter hook $2 priority 0; $3 drop; }; }"
}

heal() {
	local -n on_host=ON_${1^^}
	"${on_host[@]}" nft delete table inet loss
}

# start_nginx [COMMAND...] <HTTP_BLOCK, on the server or under that command. Its files are those of
# the working folder.
start_nginx() {
	cat >nginx.conf <<-END
		daemon off; master_process off; user root; pid nginx.pid;
		events { worker_connections $(($(ulimit -n) < 8192 ? 512 : 8192)); }
		http {
			access_log off; root .;
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
			uwsgi_temp_path tmp; scgi_temp_path tmp;
			$(cat)
		}
	END
	start nginx "$@" nginx -p "$PWD" -c nginx.conf -e stderr
	await test -s nginx.pid
}

readonly UNPACKED=$ROOT/build/unpacked

need_unpacked() {
	[[ -d $UNPACKED/$1 ]] || skip "this needs Debian's $1, which \`scripts/setup test\` unpacks"
}

CURL=(curl --disable --silent --globoff --noproxy '*' --max-time "$PATIENCE_SECONDS")

fetch() {
	"${ON_CALLER[@]}" "${CURL[@]}" "$@"
}

body_is() {
	[[ $(fetch "$URL") == "$1" ]]
}

# catches_term ID
catches_term() {
	(($(sed -n 's/^SigCgt:\s*/0x/p' "/proc/$1/status") >> 14 & 1)) && [[ $(<"/proc/$1/comm") == weir ]]
}

# The lease of an agent that was killed may still be running, so that alone does not show it ready.
start_agent() {
	start agent weir agent
	await catches_term "${job_ids[agent]}"
	expect_status agent.running=true
}

# signal_agent SIGNAL
signal_agent() {
	kill "-$1" "${job_ids[agent]}"
	[[ $1 != KILL ]] || exits 137 wait "${job_ids[agent]}"
}
