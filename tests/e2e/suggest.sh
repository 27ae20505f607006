# shellcheck shell=bash disable=SC2154
# The suggest command on interfaces and mounts. tests/unit/suggest_command.c has the rest.

# capture FILE [OPTION...]: ten seconds in which each of ten sources sends 100 queries a second.
capture() {
	succeeds traffic frames --pcap "$1" --from "$CROWD" --to "$SERVER" --port 53 --count 10000 \
		--rate 1000 --sources 10 "${@:2}"
}

# Fills `got`, which cannot hold the many lines of `rules`.
read_suggestion() {
	read_json "${1%%\"rules\": *}"'"rules": ""}'
}

test_a_pipe_does_not_fill_the_disk() {
	capture calm.pcap
	mkdir small
	mount -t tmpfs -o size=256k small small
	TMPDIR=small fails 1 '*half of the free space in small*' weir suggest - <calm.pcap
	expect_match "$out" '*match: udp/53*'
}

test_only_an_interface_needs_privileges() {
	local powerless=(setpriv --bounding-set=-all --inh-caps=-all)
	capture calm.pcap
	prints '*match: udp/53*' "${powerless[@]}" weir suggest calm.pcap
	fails 1 '*needs CAP_NET_RAW*' "${powerless[@]}" weir suggest server0
}

test_a_wrong_interface_or_duration_is_explained() {
	fails 1 '*did you mean server0?' weir suggest sevrer0
	fails 2 '*--for: *not a duration*' weir suggest server0 --for soon
	ip link set server0 down
	fails 1 '*cannot watch server0: *not up*' weir suggest server0
}

# Until `end_watching`, which fills `got`.
start_watching() {
	TMPDIR=. start watch weir suggest server0 --for 5m --json 2>said
	await grep -q Watching said
}

end_watching() {
	kill -INT "${job_ids[watch]}"
	finish watch
	read_suggestion "$(</run/job-watch)"
}

variants test_watches_an_interface_until_interrupted 4 6
test_watches_an_interface_until_interrupted() {
	use_family "$1"
	serve 53 --echo
	serve_on_client 8000 --echo
	start_watching
	prints '*promiscuity 0*' ip -details link show server0
	from_server ask --port 8000 --count 10
	from_server ask --port 8000 --count 10 --tcp
	send 7777 20
	from_client ask --port 53 --count 20
	from_client ask --port 53 --count 7 --tcp
	end_watching
	expect_got interface=server0 dropped=0 services.dns.seen=20 services.dns-tcp.seen=7
	prints 2 grep -c '^services\.[^.]*\.match=' /run/words
}

test_a_watch_counts_requests_and_finds_a_proxy_behind_long_headers() {
	local cookie
	printf -v cookie 'Cookie: %01200d' 0
	arrange in-4
	respond 8000
	respond 9000
	start_watching
	request 8000 200 30 --keep-alive
	request 9000 200 5 --say $'GET /200 HTTP/1.1\r\n'"$cookie"$'\r\nX-Forwarded-For: 100.64.7.7\r\n\r\n'
	end_watching
	expect_got services.tcp-8000.{protocol=http,requests=30,limits.each-client-requests.per=source}
	expect_got services.tcp-9000.requests=5
	prints 0 awk '/^services.tcp-9000.limits.each/ { n++ } END { print n + 0 }' /run/words
}

test_a_watch_ends_by_itself_with_rules_that_attach() {
	serve 53 --echo
	start_flood 53
	await served_has 53 'datagrams>0'
	TMPDIR=. prints '*interfaces: \["server0"\]*' weir suggest server0 --for 2s
	echo "$out" >rules.yaml
	weir_json up -c rules.yaml
	expect_got dry_run=true
}

test_a_watch_lasts_longer_than_its_packets() {
	serve 53 --echo
	start_watching
	sleep 1
	from_client ask --port 53 --count 1
	end_watching
	expect_got 'seconds=[1-9]*' refused_by_weir=0
}

test_a_watch_outlives_a_wrong_capacity() {
	serve 53 --echo
	start_flood 53
	await served_has 53 'datagrams>0'
	TMPDIR=. exits 2 weir suggest server0 --for 2s --capacity absent=100 -o rules.yaml
	expect_match "$err" "*no service 'absent' was seen*"
	expect_match "$out" '*match: udp/53*'
	test ! -e rules.yaml
}

test_an_idle_watch_prints_no_rules() {
	TMPDIR=. exits 1 weir suggest server0 --for 100ms
	expect_match "$out$err" 'Watching*no service to limit*while it is in use'
}

test_a_file_that_cannot_be_written_is_named_before_the_watch() {
	mkdir locked
	mount -t tmpfs -o ro locked locked
	fails 1 '*cannot write locked/c/d: Read-only*' weir suggest server0 -o locked/c/d
}

test_a_file_that_appears_during_the_watch_is_kept() {
	serve 53 --echo
	TMPDIR=. start watch weir suggest server0 --for 5m -o rules.yaml 2>said
	await grep -q Watching said
	from_client ask --port 53 --count 5
	echo mine >rules.yaml
	kill -INT "${job_ids[watch]}"
	exits 1 wait "${job_ids[watch]}"
	prints mine cat rules.yaml*
	expect_match "$(</run/job-watch)" '*match: udp/53*'
}

test_says_what_a_running_weir_refused_meanwhile() {
	serve 53 --echo
	up <<<"$(dns_rules 10)"
	send 53 15 --from "$OTHER"
	expect_counts dns 10 5
	start_watching
	send 53 30
	expect_counts dns 20 25
	end_watching
	expect_got refused_by_weir=20
	expect_match "$(<said)" '*refused 20 packets during the sample*'
}

test_says_when_packets_were_dropped() {
	serve 53
	start_watching
	kill -STOP "${job_ids[watch]}"
	send 53 300000
	kill -CONT "${job_ids[watch]}"
	end_watching
	expect_got 'dropped>0'
	expect_match "$(<said)" '*dropped from the sample*'
}
