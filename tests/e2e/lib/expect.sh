# shellcheck shell=bash disable=SC2034
# Running commands, and saying what should have come of them.

readonly PATIENCE_SECONDS=${E2E_PATIENCE_SECONDS:-30}
# What the last command printed; `got` holds its NAME=VALUE words or its flattened JSON.
out='' err=''
declare -A got job_ids

fail() {
	local depth
	echo "$*"
	for ((depth = 1; depth < ${#FUNCNAME[@]}; depth++)); do
		[[ ${BASH_SOURCE[depth]} == */@(run|lib/*) ]] ||
			echo "  at ${BASH_SOURCE[depth]#"$ROOT/"}:${BASH_LINENO[depth - 1]}"
	done
	exit 1
} >&2

# exits CODE COMMAND...
exits() {
	local wanted=$1 code=0
	shift
	"$@" >/run/out 2>/run/err || code=$?
	out=$(</run/out) err=$(</run/err)
	((code == wanted)) || fail "\`$*\` exited with $code, not $wanted:"$'\n'"$out$err"
}

succeeds() {
	exits 0 "$@"
}

# fails CODE PATTERN COMMAND...: the command explains itself in one line on standard error.
fails() {
	exits "$1" "${@:3}"
	[[ $err != *$'\n'* ]] || fail "the error is more than one line: $err"
	expect_match "$err" "$2"
}

# prints PATTERN COMMAND...
prints() {
	succeeds "${@:2}"
	expect_match "$out" "$1"
}

# expect_match TEXT PATTERN, with the shell's * and ?.
expect_match() {
	# shellcheck disable=SC2053
	[[ $1 == $2 ]] || fail "expected: $2"$'\n'"but got:  $1"
}

# matches TEXT PATTERN: the same, as a condition.
matches() {
	mismatch=" got $1"
	# shellcheck disable=SC2053
	[[ $1 == $2 ]]
}

# shows PATTERN COMMAND...: `prints`, as a condition.
shows() {
	succeeds "${@:2}"
	matches "$out" "$1"
}

# expect ARITHMETIC
expect() {
	(($1)) || fail "not true: $1"
}

read_words() {
	local word
	got=()
	for word in $1; do
		got[${word%%=*}]=${word#*=}
	done
}

read_json() {
	local path value
	got=()
	json-words <<<"$1" >/run/words
	while IFS='=' read -r path value; do
		got[$path]=$value
	done </run/words
}

# has NAME=PATTERN or NAME>NUMBER...: whether `got` agrees. If not, `mismatch` says how.
has() {
	local claim name value
	mismatch=
	for claim; do
		name=${claim%%[=>]*}
		value=${got[$name]-}
		if [[ $claim == "$name>"* ]]; then
			((${value:-0} > ${claim#*>})) && continue
		else
			# shellcheck disable=SC2053
			[[ $value == ${claim#*=} ]] && continue
		fi
		mismatch+=" expected $claim, but got ${value:-nothing};"
	done
	[[ ! $mismatch ]]
}

expect_got() {
	has "$@" || fail "$mismatch"
}

# await COMMAND...: waits until it succeeds. A long wait polls less often, to leave the CPU to others.
await() {
	local deadline=$((SECONDS + PATIENCE_SECONDS)) tries=0
	mismatch=
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for \`$*\`:$mismatch"
		if ((++tries < 20)); then sleep 0.02; else sleep 0.1; fi
	done
}

# start NAME PROGRAM...: runs it in the background, until `finish NAME` or `stop NAME`.
start() {
	: >"/run/job-$1"
	"${@:2}" >"/run/job-$1" &
	job_ids[$1]=$!
}

finish() {
	wait "${job_ids[$1]}" || fail "$1 exited with $?"
	read_words "$(<"/run/job-$1")"
}

stop() {
	kill "${job_ids[$1]}" || fail "$1 ended early"
	finish "$1"
}

# kill_job NAME
kill_job() {
	kill -KILL "${job_ids[$1]}"
	wait "${job_ids[$1]}" 2>/dev/null || true
}

# said NAME PATTERN: all that it has printed so far.
said() {
	matches "$(<"/run/job-$1")" "$2"
}
