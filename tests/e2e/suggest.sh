# shellcheck shell=bash disable=SC2154
# The suggest command.

# capture FILE [OPTION...]: ten seconds in which each of ten sources sends 100 queries a second.
capture() {
	succeeds traffic frames --pcap "$1" --from "$CROWD" --to "$SERVER" --port 53 --count 10000 \
		--rate 1000 --sources 10 "${@:2}"
}

# Fills `got`, which cannot hold the many lines of `rules`.
read_suggestion() {
	read_json "${1%%\"rules\": *}"'"rules": ""}'
}

variants test_its_rules_pass_the_capture_and_stop_a_flood 4 6
test_its_rules_pass_the_capture_and_stop_a_flood() {
	use_family "$1"
	capture calm.pcap
	prints "*guessed to be $SERVER,*match: udp/53*" weir suggest calm.pcap
	expect_match "$err" ''
	echo "$out" >rules.yaml
	capture flood.pcap --sources 1 --rate 100000 --count 20000
	weir_json replay flood.pcap -c rules.yaml
	expect_got dry_run=true refused=0 'would_refuse>10000'
	sed -i '/^dry-run:/d' rules.yaml
	weir_json replay calm.pcap -c rules.yaml
	expect_got dry_run=false services.dns.passed=10000 refused=0
	weir_json replay flood.pcap -c rules.yaml
	expect_got 'services.dns.reasons.each-client>10000'
}

test_reports_as_json() {
	capture calm.pcap
	prints '*"rules": "# Suggested*' weir suggest calm.pcap --local "$SERVER" --headroom 50x --json
	read_suggestion "$out"
	expect_got packets=10000 local_is_guessed=false services.dns.{peak=1000,peak_per_source=100} \
		services.dns.limits.{each-client.rate='5000 packets/s',total.rate='50000 packets/s'}
}

test_capacity_sets_the_total_and_warns_below_the_peak() {
	capture calm.pcap --tcp --port 443
	prints '*total: {rate: 3000 connections/s}*' weir suggest calm.pcap --capacity '4000 connections/s'
	expect_match "$err" ''
	prints '*WARNING*total: {rate: 750 connections/s}*' weir suggest calm.pcap --capacity tcp/443=1000
	expect_match "$err" '*750 connections/s, below the observed peak of 1000*'
	fails 2 '*twice for web*' weir suggest calm.pcap --capacity tcp/443=1000 --capacity web=9
	expect_match "$out" ''
}

test_a_pipe_gives_the_same_and_leaves_no_file() {
	capture calm.pcap
	mkdir spool
	succeeds weir suggest calm.pcap
	local from_file=${out#*services:}
	TMPDIR=spool succeeds weir suggest - < <(cat calm.pcap)
	expect_match "${out#*services:}" "$from_file"
	prints '' ls -A spool
	TMPDIR=absent fails 1 '*set TMPDIR*' weir suggest - <calm.pcap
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

test_a_files_name_stays_in_its_comment() {
	local name=$'a\ndeny: [0.0.0.0]\xc2\x85\xff'
	capture "$name"
	succeeds weir suggest "$name"
	echo "$out" >rules.yaml
	weir_json check rules.yaml
	expect_got services=1 list_entries=0
}

test_bad_input_is_explained() {
	capture calm.pcap
	echo 'This is some other kind of file.' >text
	head -c -10 calm.pcap >cut.pcap
	fails 1 '*neither a file nor an interface*' weir suggest absent0
	fails 1 '*did you mean server0?' weir suggest sevrer0
	fails 2 "*'10m'*write --for 10m" weir suggest server0 10m
	fails 1 '*cannot read text as pcap or pcapng*' weir suggest text
	fails 2 '*--for is for an interface*' weir suggest calm.pcap --for 1s
	fails 2 '*--for: *not a duration*' weir suggest server0 --for soon
	fails 2 '*--headroom: *' weir suggest calm.pcap --headroom 0.5
	fails 2 '*--local: *' weir suggest calm.pcap --local nowhere
	fails 1 '*cannot be read past packet 9999*' weir suggest cut.pcap
	expect_match "$out" '*match: udp/53*'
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

test_with_nothing_to_limit_it_prints_no_rules() {
	capture calm.pcap
	capture ssh.pcap --tcp --port 22
	TMPDIR=. exits 1 weir suggest server0 --for 100ms
	expect_match "$out$err" 'Watching*no service to limit*while it is in use'
	fails 1 '*no service to limit in 10000 packets*--local*' weir suggest calm.pcap --local "$OTHER"
	expect_match "$out" ''
	fails 1 '*no service to limit*' weir suggest ssh.pcap --json -o new/rules.yaml
	expect_match "$out" ''
	test ! -e new
}

test_it_writes_only_a_new_file() {
	capture calm.pcap
	umask 022
	prints 'Wrote a/b/rules.yaml.*' weir suggest calm.pcap -o a/b/rules.yaml
	weir suggest calm.pcap >printed
	succeeds cmp printed a/b/rules.yaml
	prints '644 a/b/rules.yaml' find a -type f -printf '%m %p'
	ln -s absent dangling
	mkdir locked
	mount -t tmpfs -o ro locked locked
	# Each is said before the watch begins.
	fails 1 '*a/b/rules.yaml exists*' weir suggest server0 -o a/b/rules.yaml
	fails 1 '*dangling exists*' weir suggest server0 -o dangling
	fails 1 '*cannot write locked/c/d: Read-only*' weir suggest server0 -o locked/c/d
	fails 1 '*cannot write printed/c: Not a directory*' weir suggest server0 -o printed/c
	fails 2 "*not a file's name*" weir suggest server0 -o c/
	succeeds cmp printed a/b/rules.yaml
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
	send 53 150000
	kill -CONT "${job_ids[watch]}"
	end_watching
	expect_got 'dropped>0'
	expect_match "$(<said)" '*dropped from the sample*'
}
