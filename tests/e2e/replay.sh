# shellcheck shell=bash disable=SC2154
# The replay command beside a live host. tests/datapath/replay_command.c has the rest.

readonly TEN_A_SECOND=(--match udp/53 --per-source '10 packets/s')

# capture FILE [OPTION...]: 1,000 packets from one source over ten seconds.
capture() {
	succeeds traffic frames --pcap "$1" --from "$CROWD" --to "$SERVER" --port 53 --count 1000 \
		--rate 100 "${@:2}"
}

test_attaches_nothing_and_leaves_a_running_weir_alone() {
	capture flood.pcap
	succeeds weir replay flood.pcap "${TEN_A_SECOND[@]}"
	expect_nothing_left server0
	up <<<"$(dns_rules 5)"
	weir_json replay flood.pcap
	expect_got passed=5
	send 53 6 --from "$CROWD"
	expect_counts dns 5 1
}

# Repeats the capture's packets, after its 24-byte header, until weir has said something.
feed_until_progress() {
	local deadline=$((SECONDS + PATIENCE_SECONDS))
	cat flood.pcap
	until [[ -s /run/err ]] || ((SECONDS > deadline)); do
		tail -c +25 flood.pcap
		sleep 0.1
	done
}

test_long_replay_shows_progress() {
	capture flood.pcap --count 5000
	weir_json replay - "${TEN_A_SECOND[@]}" < <(feed_until_progress)
	expect_match "$err" 'replayed +([0-9]) packets*'
	expect "(${got[passed]} + ${got[refused]}) % 5000 == 0"
}
