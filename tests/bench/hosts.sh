# shellcheck shell=bash
# Gives the benchmark that sources it the two hosts and the words of the end-to-end tests.

# shellcheck source=../e2e/lib/hosts.sh
. tests/e2e/lib/hosts.sh
(($$ == 1)) || exec "${ISOLATE[@]}" bash -euo pipefail "$0"
# shellcheck source=../e2e/lib/expect.sh
. tests/e2e/lib/expect.sh
# shellcheck source=../e2e/lib/weir.sh
. tests/e2e/lib/weir.sh
# shellcheck source=../e2e/lib/peers.sh
. tests/e2e/lib/peers.sh
# shellcheck source=../e2e/lib/calls.sh
. tests/e2e/lib/calls.sh

missed=0

# target DESCRIPTION CONDITION, in awk's arithmetic. The benchmark ends with `exit "$missed"`.
target() {
	awk "BEGIN { exit !($2) }" && return
	echo "MISSED: $1"
	# shellcheck disable=SC2034
	missed=1
}

calculate() {
	awk "BEGIN { print ($1) }"
}

# percentile PERCENT <NUMBERS
percentile() {
	sort -g | awk -v percent="$1" '{ sorted[NR] = $1 } END { print sorted[int((NR - 1) * percent / 100) + 1] }'
}

make_hosts
