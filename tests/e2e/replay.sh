# shellcheck shell=bash disable=SC2154
# The replay command.

# 1,000 packets from one source over ten seconds, of which these rules admit 10 + 99.
readonly TEN_A_SECOND=(--match udp/53 --per-source '10 packets/s')

# capture FILE [OPTION...]
capture() {
	succeeds traffic frames --pcap "$1" --from "$CROWD" --to "$SERVER" --port 53 --count 1000 \
		--rate 100 "${@:2}"
}

variants test_runs_on_the_captures_clock 4 6
test_runs_on_the_captures_clock() {
	use_family "$1"
	capture flood.pcap
	weir_json replay flood.pcap "${TEN_A_SECOND[@]}"
	expect_got {,services.main.}{passed=109,refused=891} services.main.reasons.per-source=891
	prints 'SERVICE*main +( )udp/53 +( )109 +( )891*' weir replay flood.pcap "${TEN_A_SECOND[@]}"
	expect_match "$err" ''
	expect_nothing_left server0
}

test_leaves_a_running_weir_alone() {
	up <<<"$(dns_rules 5)"
	capture flood.pcap
	weir_json replay flood.pcap
	expect_got passed=5
	send 53 6 --from "$CROWD"
	expect_counts dns 5 1
}

test_write_saves_what_passed() {
	capture flood.pcap
	succeeds weir replay flood.pcap "${TEN_A_SECOND[@]}" --write passed.pcap
	prints '109 packets' tcpdump --count -r - udp dst port 53 <passed.pcap
	succeeds weir replay flood.pcap --total '1M pps' --write all.pcap
	cmp flood.pcap all.pcap
	fails 2 '*would destroy flood.pcap*' weir replay flood.pcap --total '1 pps' --write ./flood.pcap
	cmp flood.pcap all.pcap
	fails 1 '*cannot write*' weir replay flood.pcap --total '1 pps' --write /dev/full
}

test_local_sources_are_outbound() {
	capture flood.pcap --sources 4
	write_rules <<-END
		services:
		  arriving: {match: udp/53}
		  leaving: {direction: out, match: udp/53, limits: {all: {rate: 7 packets/h}}}
	END
	weir_json replay flood.pcap --local 100.64.0.1 --local 100.64.0.2/31
	expect_got services.arriving.passed=250 services.leaving.{passed=7,refused=743}
	fails 2 '*--local: *' weir replay flood.pcap --local nowhere
}

test_reads_a_pipe() {
	capture flood.pcap
	weir_json replay - "${TEN_A_SECOND[@]}" < <(cat flood.pcap)
	expect_got passed=109 refused=891
}

test_truncated_file_is_reported_up_to_the_cut() {
	capture flood.pcap
	head -c -10 flood.pcap >cut.pcap
	fails 1 '*cut.pcap cannot be read past packet 999*' \
		weir replay cut.pcap "${TEN_A_SECOND[@]}" --json
	read_json "$out"
	expect_got passed=109 refused=890
}

test_files_that_are_not_captures() {
	echo 'This is some other kind of file.' >text
	: >empty
	fails 1 '*cannot read absent.pcap: No such file*' weir replay absent.pcap --total '1 pps'
	fails 1 '*cannot read text as pcap or pcapng*' weir replay text --total '1 pps'
	fails 1 '*cannot read empty as pcap or pcapng*' weir replay empty --total '1 pps'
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
