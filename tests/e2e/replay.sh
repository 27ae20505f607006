# shellcheck shell=bash disable=SC2154
# The replay command beside a live host. tests/datapath/replay_command.c has the rest.
# shellcheck source=lib/containers.sh
. "${BASH_SOURCE[0]%/*}/lib/containers.sh"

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

has_last_datagram() {
	cp "/run/job-$1" "$1.pcap"
	[[ $(tcpdump --count -r - 'udp dst port 9' <"$1.pcap" 2>/dev/null) == [1-9]* ]]
}

# The client calls container 2, which calls the client and container 3, all at port 80.
variants test_a_capture_of_all_interfaces_reads_as_the_outer_one 4-SLL2 6-SLL2 4-SLL
test_a_capture_of_all_interfaces_reads_as_the_outer_one() {
	local neighbour name
	arrange "in-${1%-*}"
	make_container_network
	make_container 3
	neighbour=$CONTAINER
	serve_in_container 80 --echo
	make_container 2
	publish 80 8000
	serve_in_container 8000 --echo
	serve_on_client 80 --echo
	start any tcpdump --immediate-mode -s 200 -Ui any -y "LINUX_${1#*-}" -w - tcp or udp 2>any.log
	start outer tcpdump --immediate-mode -s 200 -Ui server0 -w - tcp or udp 2>outer.log
	await grep -q listening any.log
	await grep -q listening outer.log
	for name in "$CLIENT" "$neighbour"; do
		succeeds "${IN_CONTAINER[@]}" traffic ask --to "$name" --port 80 --tcp --count 5
		succeeds "${IN_CONTAINER[@]}" traffic ask --to "$name" --port 80 --count 5
	done
	call ask 80 --tcp --count 3
	call ask 80 --count 2
	send 9 1
	write_rules <<<'services:
  calls: {match: tcp/80, limits: {total: {rate: 2 connections/h}}}
  datagrams: {match: udp/80}
  sent: {match: udp/80, direction: out}
  inner: {match: [tcp/8000, udp/8000]}'
	for name in outer any; do
		await has_last_datagram $name
		weir_json replay $name.pcap --local "$SERVER"
		expect_got services.{calls.refused=1,datagrams.passed=2,sent.passed=5,inner.passed=0}
		weir suggest $name.pcap | grep -E 'Observed|match:|guess' >$name.txt
	done
	expect_match "$err" "*behind this host's NAT*"
	prints '' diff outer.txt any.txt
}
