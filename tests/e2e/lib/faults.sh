# shellcheck shell=bash disable=SC2034,SC2154
# Harming commands at chosen system calls, under traffic, and judging what they leave.

readonly PINS=/sys/fs/bpf/weir SABOTAGE_LOG=/run/sabotage KILLED=137

# Both sets of rules hold the same two exhausted limits. The wide ones also need tc ingress, and
# name a second interface, so that a change from one to the other adds or removes hooks.
write_fault_rules() {
	local services
	services="$(dns_rules 5)
  leaving: {direction: out, match: udp/99, limits: {all: {rate: 5 packets/h}}}
  welcome: {match: udp/54, limits: {each: {per: source, rate: 1M packets/s}}}"
	printf '%s\n' 'interfaces: [server0]' "$services" >narrow.yaml
	printf '%s\n' 'interfaces: [server0, server1]' "$services" \
		'  web: {match: tcp/80, limits: {open: {concurrent: 9}}}' >wide.yaml
}

need_saboteur() {
	[[ -x $TOOLS/saboteur ]] || skip "the saboteur runs only on x86-64"
}

# prepare_faults preferred|clsact: tc is attached as this kernel prefers, or as on Linux 6.1.
prepare_faults() {
	need_saboteur
	[[ $1 != clsact ]] || export OLD_KERNEL=6.1 LD_PRELOAD=$TOOLS/old-kernel.so
	join_hosts 1
	write_fault_rules
	serve 53
	serve 54
	serve_on_client 99
	start welcome "${ON_CLIENT[@]}" traffic send --retry --to "$SERVER" --port 54 --rate 500 \
		--count 600000 --seconds 300
}

# harmed HARM N WORD...: runs weir. Sets `code`, `calls`, and `harm`, which is empty if it was spared.
harmed() {
	local lines
	code=0 harm=
	rm -f /run/one-sabotage
	saboteur "$1" "$2" /run/one-sabotage weir "${@:3}" >/run/out 2>/run/err || code=$?
	out=$(</run/out) err=$(</run/err)
	mapfile -t lines </run/one-sabotage
	printf '%s\n' "${lines[@]}" >>$SABOTAGE_LOG
	calls=${lines[-1]#calls }
	[[ ${lines[*]} != *harmed* ]] || harm="$1 $2 of \`weir ${*:3}\`"
	[[ $harm || $code == 0 ]] || fail "\`weir ${*:3}\` exited with $code after $last_harm: $err"
	last_harm=${harm:-${last_harm-}}
}

# unharmed WORD...: the same, for the log of what it makes.
unharmed() {
	harmed kill-in-switch 0 "$@"
}

start_refused_floods() {
	start_flood 53 --rate 500
	start leaving traffic send --to "$CLIENT" --port 99 --rate 500 --count 600000 --seconds 300
	expect_status services.{dns,leaving}.'refused>0'
}

# A gap or a forgotten debt would have let a sixth packet through.
expect_none_escaped() {
	stop flood
	stop leaving
	expect_served 53 datagrams=5
	expect_served 99 datagrams=5
}

expect_none_lost() {
	stop welcome
	expect_served 54 "datagrams=${got[sent]}"
}

# slot_of RELAY: prints the id of the program that it jumps to.
slot_of() {
	local bytes
	read -ra bytes < <(bpftool map lookup pinned "$1/slot" key 0 0 0 0 | grep -oP 'value: \K.*')
	echo $((16#${bytes[3]}${bytes[2]}${bytes[1]}${bytes[0]}))
}

# Prints the id of the program on each hook that weir has, whether or not it has a record of it.
attached_programs() {
	local pin id relay interface
	for pin in "$PINS"/hooks/*; do
		[[ ! -L $pin && -f $pin ]] || continue
		id=$(bpftool link show pinned "$pin" | grep -oP ' prog \K\d+') || true
		relay=${pin/xdp-/relay-}
		if [[ -d $relay && $(bpftool prog show pinned "$relay/program") == "$id:"* ]]; then
			slot_of "$relay"
		else
			echo "$id"
		fi
	done
	for interface in server0 server1; do
		tc filter show dev $interface ingress
		tc filter show dev $interface egress
	done | grep -oP ' id \K\d+' || true
}

# The hooks are those that the running rules need, each with the running program, or there is
# nothing at all.
is_whole() {
	local pin wanted='' found copies=1
	if [[ ! -e $PINS/current ]]; then
		mismatch=" after $last_harm, left $(ls -R $PINS 2>&1) $(attached_programs)"
		[[ ! -e $PINS && $(ip link show && tc qdisc show) != *@(xdp|clsact)* ]]
		return
	fi
	[[ $(weir show) != *server1* ]] || copies=2
	for pin in "$PINS"/current/weir_{xdp,in,out}; do
		[[ ! -e $pin ]] || wanted+="$copies $(bpftool prog show pinned "$pin" | grep -oP '^\d+')"$'\n'
	done
	found=$(attached_programs | sort | uniq -c | sed 's/^ *//' | sort)
	wanted=$(printf %s "$wanted" | sort)
	mismatch=" after $last_harm, programs ${found//$'\n'/, } for ${wanted//$'\n'/, } in $(ls $PINS)"
	[[ $found == "$wanted" && ! -e $PINS/next ]]
}

expect_whole() {
	is_whole || fail "$mismatch"
}

has_freed_every_object() {
	local kind
	mismatch=$(for kind in prog map link; do
		bpftool $kind show 2>/dev/null | grep -oP '^\d+(?=:)' | sed "s/^/$kind /"
	done | grep -Fxf $SABOTAGE_LOG) || true
	[[ ! $mismatch ]]
}

expect_nothing_leaked() {
	unharmed down
	expect_nothing_left server0 server1
	prints '*prog *' cat $SABOTAGE_LOG
	await has_freed_every_object
}

# Sets `drawn` to the next number below $1. Bash's own RANDOM differs between its releases.
draw() {
	seed=$(((seed * 1103515245 + 12345) % 2147483648))
	drawn=$((seed / 256 % $1))
}

# kill_somewhere WORD...: by turns at any system call, and at one of the switch-over. A command that
# ends first has shown how many calls it makes, which bounds the next draw.
declare -A calls_of
kill_somewhere() {
	local harms=(kill kill-in-switch) first_bounds=(900 8) key
	draw 2
	key="${harms[drawn]} $*"
	set -- "${harms[drawn]}" "${calls_of[$key]:-${first_bounds[drawn]}}" "$@"
	draw "$2"
	harmed "$1" $((drawn + 1)) "${@:3}"
	if [[ $harm ]]; then
		kills=$((kills + 1))
	elif ((calls)); then
		calls_of[$key]=$calls
	fi
}

# A first `up` that got no further than making the pin folder leaves it empty.
repair() {
	if [[ -e $PINS/next ]]; then
		unharmed reattach
	elif [[ -e $PINS && ! -e $PINS/current ]]; then
		unharmed down
	fi
	expect_whole
}

# A second kill may follow the first, and so hit the repair of what that one left.
repair_sometimes() {
	draw 3
	((drawn == 0)) || repair
}

# kill_reloads COUNT, while weir is up.
kill_reloads() {
	local goal=$((kills + $1)) commands=(
		'up -c narrow.yaml' 'up -c wide.yaml' 'set welcome.each burst '{5,6}0000 "ban $OTHER"
		'up -c wide.yaml --confirm-within 1h' rollback
	)
	while ((kills < goal)); do
		draw ${#commands[@]}
		# shellcheck disable=SC2086
		set -- ${commands[drawn]}
		[[ $1 != rollback ]] || unharmed up -c narrow.yaml --confirm-within 1h
		kill_somewhere "$@"
		succeeds weir status
		repair_sometimes
	done
	unharmed up -c narrow.yaml
	expect_whole
}

# kill_ups_and_downs COUNT
kill_ups_and_downs() {
	local goal=$((kills + $1))
	while ((kills < goal)); do
		if [[ -e $PINS/current ]]; then kill_somewhere down; else kill_somewhere up -c wide.yaml; fi
		repair_sometimes
		draw 2
		((drawn)) || [[ -e $PINS/current ]] || unharmed up -c wide.yaml
	done
}

# kill_agents COUNT: while it starts, or while it follows a reload.
kill_agents() {
	local goal=$((kills + $1))
	{
		cat narrow.yaml
		echo '  paced: {match: udp/55, limits: {all: {rate: 9 packets/s, queue: 1s}}}'
		echo '  web: {match: tcp/80, refuse: busy, breaker: {error-ratio: 50%}}'
	} >needy.yaml
	unharmed up -c needy.yaml
	for (( ; kills < goal; kills++)); do
		draw 500
		start reload saboteur kill-in-switch 0 $SABOTAGE_LOG weir ban "$OTHER" 2>/dev/null
		harmed kill $((drawn + 1)) agent --listen 9747
		expect "$code == $KILLED"
		finish reload
		# Its web server follows it.
		await has_no_listener 9747
	done
	start_agent
	stop agent
	prints '!(*weir-queue*)' ip link show
	expect_whole
}

has_no_listener() {
	[[ ! $(ss -Hltn sport "$1") ]]
}

# kill_at_random preferred|clsact SEED TENTH: kills ten times TENTH commands.
kill_at_random() {
	seed=$((${WEIR_SEED:-1} * 1000 + $2)) kills=0
	prepare_faults "$1"
	unharmed up -c narrow.yaml
	start_refused_floods
	kill_reloads $((7 * $3))
	kill_agents "$3"
	expect_none_escaped
	kill_ups_and_downs $((2 * $3))
	expect_none_lost
	expect_nothing_leaked
	echo "kills: $kills"
}

# refuse_memory FIRST STRIDE AFTERWARDS WORD...: refuses those of the command's calls, one in each
# run. The function AFTERWARDS judges the outcome further, and brings back the state to start from.
refuse_memory() {
	local call
	for ((call = $1; ; call += $2)); do
		harmed refuse-memory "$call" "${@:4}"
		((code <= 1)) || fail "$harm ended with $code: $err"
		((code == 0)) || expect_match "$harm: $err" "$harm: weir: +([!"$'\n'"])"
		local refused_code=$code refused_harm=$harm
		repair
		"$3" "$refused_code"
		[[ $refused_harm ]] || break
	done
	expect "$call > $1"
	echo "calls refused in \`weir ${*:4}\`: $(((call - $1) / $2))"
}

# back_to_narrow CODE: a command that has succeeded must have left the wide rules.
back_to_narrow() {
	if [[ $(weir show) == *server1* ]]; then unharmed up -c narrow.yaml; else expect "$1 != 0"; fi
}

# refuse_memory_to_reloads preferred|clsact FIRST STRIDE
refuse_memory_to_reloads() {
	prepare_faults "$1"
	unharmed up -c narrow.yaml
	start_refused_floods
	refuse_memory "$2" "$3" back_to_narrow up -c wide.yaml
	expect_none_escaped
	expect_none_lost
	expect_nothing_leaked
}
