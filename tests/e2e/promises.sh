# shellcheck shell=bash disable=SC2016
# The page of promises under faults.

test_each_promise_names_tests_that_exist() {
	local row name names rows=0
	while read -r row; do
		[[ $row == *' |' ]] || fail "this row does not end: $row"
		names=$(grep -oP '`\K[a-z_-]+[:/][a-z_0-9*]+(?=`)' <<<"${row##* | }") ||
			fail "no test holds this promise: $row"
		for name in $names; do
			if [[ $name == *:* ]]; then
				grep -qxF "test_${name#*:}() {" "$ROOT/tests/e2e/${name%:*}.sh"
			else
				grep -q "^Test(${name%/*}, \+${name#*/}" "$ROOT"/tests/datapath/*.c
			fi || fail "there is no test $name"
		done
		rows=$((rows + 1))
	done < <(sed '/^## The long runs/q' "$ROOT/docs/internals/promises.md" | grep -P '^\| (?!Fault)')
	expect "$rows > 0"
}
