# shellcheck shell=bash disable=SC2154
# The words in which tests drive weir and its traffic.

readonly RULES=/etc/weir/weir.yaml

# Writes standard input as the rules, for server0 unless it names the interfaces.
write_rules() {
	local text
	IFS= read -rd '' text || true
	[[ $text == *interfaces:* ]] || text="interfaces: [server0]"$'\n'$text
	printf '%s' "$text" >"$RULES"
}

# up [OPTION...] <RULES. WEIR_TEST_MODE=tc takes the place of any mode that a test asks for.
up() {
	write_rules
	local words=()
	while (($#)); do
		if [[ $1 == --mode && ${WEIR_TEST_MODE-} ]]; then shift; else words+=("$1"); fi
		shift
	done
	succeeds weir up "${words[@]}" ${WEIR_TEST_MODE:+--mode "$WEIR_TEST_MODE"}
}

# dns_rules BURST: each source gets that many packets on udp/53, and no more while a test lasts.
dns_rules() {
	echo "services:"
	echo "  dns: {match: udp/53, limits: {each: {per: source, rate: 1 packet/h, burst: $1}}}"
}

# weir_json COMMAND...: fills `got`.
weir_json() {
	succeeds weir "$@" --json
	read_json "$out"
}

status_has() {
	weir_json status
	has "$@"
}

# Waits, since packets may still be on their way.
expect_status() {
	await status_has "$@"
}

# expect_counts SERVICE PASSED REFUSED
expect_counts() {
	expect_status "services.$1.passed=$2" "services.$1.refused=$3"
}

# played_by RELEASE COMMAND...: as on that older Linux.
played_by() {
	OLD_KERNEL=$1 LD_PRELOAD=$TOOLS/old-kernel.so "${@:2}"
}

# The id of the running rules' XDP program.
program_id() {
	bpftool prog show pinned /sys/fs/bpf/weir/current/weir_xdp | grep -oP '^\d+'
}

# The id of the one that the driver has.
attached_id() {
	ip link show server0 | grep -o 'prog/xdp id [0-9]*'
}

is_unloaded() {
	! bpftool prog show id "$1" &>/dev/null
}

expect_no_pins() {
	[[ ! -e /sys/fs/bpf/weir ]] || fail "left pinned: $(find /sys/fs/bpf/weir)"
}

# expect_nothing_left INTERFACE...
expect_nothing_left() {
	local interface
	expect_no_pins
	for interface; do
		prints '!(*xdp*)' ip link show "$interface"
		prints '!(*clsact*)' tc qdisc show dev "$interface"
	done
}

# from_client and from_server run a traffic command towards the other host, and fill `got`.
from_client() {
	succeeds on_client traffic "$1" --to "$SERVER" "${@:2}"
	read_words "$out"
}

from_server() {
	succeeds traffic "$1" --to "$CLIENT" "${@:2}"
	read_words "$out"
}

# send PORT COUNT [OPTION...]: every one of the datagrams reaches the server's interface.
send() {
	from_client send --retry --port "$1" --count "$2" "${@:3}"
}

# start_flood PORT [OPTION...]: until `stop flood`.
start_flood() {
	start flood "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port "$1" \
		--rate 2000 --count 600000 --seconds 300 "${@:2}"
}

# serve PORT [OPTION...], on the server. The two hosts' ports must differ.
serve() {
	start "port-$1" ${host:+"${ON_CLIENT[@]}"} traffic serve --seconds 300 \
		--report "/run/port-$1" --port "$@"
	await test -e "/run/port-$1"
}

serve_on_client() {
	local host=client
	serve "$@"
}

served_has() {
	read_words "$(<"/run/port-$1")"
	has "${@:2}"
}

# expect_served PORT CLAIM...
expect_served() {
	await served_has "$@"
}

# The process that ends a trial. The test's PID namespace holds no process that it did not start.
timer_id() {
	pgrep -f '^weir rollback --when-due'
}

has_no_timer() {
	! timer_id >/dev/null
}
