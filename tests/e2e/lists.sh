# shellcheck shell=bash disable=SC2016,SC2154
# List files: `weir lists`, refreshing them, and starting when one has gone bad.

readonly FEED=/etc/weir/feed SECOND=/etc/weir/second
readonly GARBAGE=100.64.7.21100.64.8.3

# As weir.service does, after a reboot.
boot() {
	succeeds weir down
	succeeds weir up --unattended --allow-missing
}

# expect_denied ADDRESS... and expect_spared ADDRESS... ask the running programs.
expect_denied() {
	local address
	for address; do
		prints '*refused by deny*' weir why "$address"
	done
}

expect_spared() {
	local address
	for address; do
		prints '!(*refused by*)' weir why "$address"
	done
}

test_a_reload_touches_no_edit_rollback_or_trial() {
	echo 100.70.0.1 >$FEED
	up <<<"deny-files: feed"$'\n'"$(dns_rules 5)"
	up --confirm-within 1h <<<"deny-files: feed"$'\n'"$(dns_rules 6)"
	succeeds weir set dns.each burst 2
	send 53 2
	echo 100.70.0.2-100.70.0.4 | gzip >$FEED
	touch -d '3 hours ago' $FEED
	prints "FILE*$FEED*deny*2*3h*" weir lists reload
	prints '*feed is refreshed: 1 -> 2 entries' weir events --past
	send 53 1
	send 53 1 --from 100.70.0.3
	expect_status services.dns.{passed=2,refused=1} reasons.deny=1 'confirm_within_s>3000'
	prints '*burst: 2*' weir show
	prints '!(*list files*)' weir rollback
	prints '*burst: 5*' weir show
	expect_denied 100.70.0.4
	expect_spared 100.70.0.1
}

test_a_rollback_still_undoes_the_entries_that_its_change_brought() {
	echo 100.70.0.1 | tee $FEED >$SECOND
	up <<<"deny-files: [feed, second]"
	echo 100.70.0.2 >$FEED
	succeeds weir up --confirm-within 1h
	echo 100.70.0.3 >>$FEED
	echo 100.70.0.4 >$SECOND
	succeeds weir lists reload
	succeeds weir rollback
	expect_denied 100.70.0.{1,4}
	expect_spared 100.70.0.{2,3}
	rm $FEED
	boot
	expect_denied 100.70.0.1
}

test_a_bad_file_is_declined_while_the_others_are_refreshed() {
	local bad round=0
	echo 100.70.0.1 | tee $FEED >$SECOND
	up <<<"deny-files: [feed, second]"
	for bad in '# nothing=become empty' "100.70.0.2"$'\n'"$GARBAGE=feed:2:1*not an address" \
		'<html>=error page' '64.0.0.0/2=far more addresses'; do
		echo "${bad%=*}" >$FEED
		echo "100.71.0.$((++round))" >$SECOND
		fails 1 "*declined 1 of 2 list files*${bad#*=}*" weir lists reload
		prints "*A list is declined*last good entries*${bad#*=}*" weir status
		expect_denied 100.70.0.1 "100.71.0.$round"
		expect_spared 100.70.0.2
	done
	succeeds weir set allow-files $SECOND
	prints "*$FEED*declined*" weir lists
	printf '100.70.0.%s\n' 2 "$GARBAGE" 3 >$FEED
	prints '!(*declined*)' weir lists reload --force
	expect_denied 100.70.0.{2,3}
	: >$FEED
	succeeds weir lists reload --force
	expect_spared 100.70.0.2
	rm $FEED
	fails 1 '*cannot read*' weir lists reload --force
}

test_a_download_that_stops_in_an_address_is_declined() {
	local honest
	printf '100.70.0.%s\n' 5 123 200 >$SECOND
	cp $SECOND $FEED
	up <<<'deny-files: feed'
	printf '100.70.0.5\n100.70.0.12' >$FEED
	fails 1 '*seems cut off*' weir lists reload
	boot
	expect_denied 100.70.0.{123,200}
	expect_spared 100.70.0.12
	# Shortened, corrected in its last line, added to, and ended with a line end.
	for honest in '5 123' '5 123 20' '5 123 200 12' '5 123 12' $'5 12\n'; do
		cp $SECOND $FEED
		succeeds weir lists reload
		printf %s "100.70.0.${honest// /$'\n'100.70.0.}" >$FEED
		succeeds weir lists reload
	done
}

variants test_a_list_that_spares_may_not_collapse proxies allow services
test_a_list_that_spares_may_not_collapse() {
	local bad use=$1 rules="$1-files: feed"
	[[ $1 != services ]] || rules='services: {home: {match: udp/53, from-files: feed}}'
	printf '100.70.%s.0/24\n' {0..199} | tee $FEED >$SECOND
	up <<<"deny-files: second"$'\n'"$rules"
	echo 100.70.0.0/24 >$SECOND
	for bad in '{"message":"Too many requests","ip":"198.18.0.2"}=lone address' \
		'100.70.0.0/24=shrunk from 200 entries to 1'; do
		echo "${bad%=*}" >$FEED
		fails 1 "*declined 1 of 2*${bad#*=}*" weir lists reload
		boot
		expect_match "$err" "*last good entries*${bad#*=}*"
		expect_status "lists.$use.$FEED.entries=200" "lists.deny.$SECOND.entries=1"
	done
	# Merged into wider prefixes, and then less two lines of three.
	printf '100.70.%s.0/17\n' 0 128 >$FEED
	echo 100.71.0.1 >>$FEED
	succeeds weir lists reload
	echo 100.71.0.1 >$FEED
	succeeds weir lists reload
	printf '100.71.0.%s\n' {1..9} >$FEED
	succeeds weir lists reload
	echo 100.71.0.1 >$FEED
	fails 1 '*shrunk*' weir lists reload
	succeeds weir lists reload --force
}

test_an_empty_allow_file_is_taken_and_named() {
	: >$FEED
	write_rules <<<$'allow-files: feed\ndeny: 198.18.0.0/15'
	boot
	expect_match "$err" "*$FEED is empty, so it allows nobody*"
	prints "*$FEED*allow*0*empty*" weir lists
	expect_denied "$CLIENT"
}

variants test_a_country_that_is_kept_out_leaves_out_the_proxies 4 6
test_a_country_that_is_kept_out_leaves_out_the_proxies() {
	use_family "$1"
	printf '%s\n' 198.18.0.0/15 100.64.0.0/10 2001:db8::/32 >$FEED
	echo "$CLIENT" >$SECOND
	up <<-END
		proxies-files: second
		services:
		  abroad: {match: udp/53, from-files: feed, limits: {none: {rate: 0 packets/s}}}
		  dns: {match: udp/53}
	END
	send 53 1
	send 53 1 --from "$OTHER"
	expect_status services.dns.passed=1 services.abroad.refused=1
	prints '!(*abroad*)' weir why "$CLIENT"
	# A rate that lets some through holds for a proxy too.
	succeeds weir set abroad.none rate '100 packets/s'
	send 53 1
	expect_status services.{dns,abroad}.passed=1
	succeeds weir set abroad.none rate '0 packets/s'
	echo "$OTHER" >$SECOND
	succeeds weir lists reload
	send 53 1
	send 53 1 --from "$OTHER"
	expect_status services.dns.passed=2 services.abroad.refused=2
	rm $SECOND /var/lib/weir/list-proxies-*
	boot
	send 53 1 --from "$OTHER"
	expect_counts abroad 1 0
}

test_a_file_that_would_lock_out_is_declined_alone() {
	echo 'nameserver 100.64.0.53' >/etc/resolv.conf
	echo 100.70.0.1 | tee $FEED >$SECOND
	up <<<"deny-files: [feed, second]"
	echo 100.64.0.0/24 >$FEED
	echo 100.70.0.2 >$SECOND
	fails 1 "*1 of 2*with $FEED, *DNS resolver*" weir lists reload
	expect_denied 100.70.0.{1,2}
	expect_spared 100.64.0.53
	boot
	expect_match "$err" '*last good entries*DNS resolver*'
	expect_denied 100.70.0.{1,2}
	succeeds weir lists reload --force
	expect_denied 100.64.0.53
	# Now even the copy would.
	boot
	expect_match "$err" '*no good copy*DNS resolver*'
	expect_denied 100.70.0.2
	expect_spared 100.64.0.53
}

test_a_new_file_that_would_lock_out_leaves_the_running_rules() {
	echo 'nameserver 100.64.0.53' >/etc/resolv.conf
	echo 100.70.0.1 >$FEED
	up <<<"deny-files: feed"
	printf '%s\n' 100.70.0.1 100.64.0.0/24 >$SECOND
	echo 'deny-files: second' | write_rules
	fails 2 '*DNS resolver*' weir up --unattended
	expect_denied 100.70.0.1
}

test_a_boot_uses_the_last_good_copy_and_says_so() {
	local spoil
	echo 100.70.0.1 >$FEED
	echo "$CLIENT" >$SECOND
	up <<<$'deny-files: feed\nallow-files: second\ndeny: 198.18.0.0/15'
	echo 100.70.0.2 >$FEED
	succeeds weir lists reload
	for spoil in "echo $GARBAGE | tee $FEED $SECOND" "truncate -s 0 $FEED $SECOND" \
		"truncate -s 257M $FEED $SECOND" "rm $FEED $SECOND" "echo ::/0 | tee $FEED $SECOND"; do
		succeeds bash -c "$spoil"
		boot
		expect_match "$err" '*last good entries*second*last good entries*feed*'
		expect_denied 100.70.0.2 198.18.0.9
		expect_spared "$CLIENT"
	done
	prints '*a list is declined, and its last good entries stay*' weir events --past
	weir_json lists
	expect_got "lists.deny.$FEED."{entries=1,declined=true,incomplete=false}
	start agent weir agent --listen 127.0.0.1:9747
	await matches_metrics "*weir_list_declined{use=\"deny\",file=\"$FEED\"} 1*"
	echo "$GARBAGE" >$FEED
	fails 2 '*not an address*' weir up
}

matches_metrics() {
	matches "$(curl -s http://127.0.0.1:9747/metrics)" "$1"
}

test_a_boot_without_a_copy_holds_its_limits_and_shuts_no_friend_out() {
	printf '%s\n' 100.70.0.1 "$GARBAGE" 100.70.0.2 >$FEED
	write_rules <<-END
		deny-files: feed
		allow-files: second
		deny: 198.18.0.0/15
		$(dns_rules 2)
		  closed: {match: udp/22, limits: {none: {rate: 0 packets/s}}}
	END
	boot
	succeeds weir set dns.each burst 3
	prints '*no good copy*NOT IN FORCE*' weir status
	prints '!(*declined*)' weir lists
	expect_match "$out" "*$SECOND*incomplete*$FEED*incomplete*"
	send 53 5
	send 22 1
	send 53 1 --from 100.70.0.2
	expect_status services.dns.{passed=3,refused=2} services.closed.passed=1 reasons.deny=1
	echo "$CLIENT" >$SECOND
	echo 100.70.0.1 >$FEED
	succeeds weir lists reload
	send 22 1 --from "$OTHER"
	expect_counts closed 1 1
	expect_denied 198.18.0.9
	# While rules run, they are a better stand-in than an empty list.
	echo 'deny-files: absent' | write_rules
	fails 2 '*cannot read*absent*' weir up --unattended
}

test_a_damaged_copy_is_not_used() {
	echo 100.70.0.1 >$FEED
	up <<<"deny-files: feed"
	printf x | dd of="$(echo /var/lib/weir/list-*)" bs=1 conv=notrunc status=none \
		seek=$(($(stat -c %s /var/lib/weir/list-*) - 17))
	rm $FEED
	boot
	expect_status "lists.deny.$FEED."{entries=0,incomplete=true}
}

test_a_copy_outlasts_other_rules_for_a_month() {
	echo 100.70.0.1 | tee $FEED >$SECOND
	up <<<"deny-files: feed"
	touch -d '29 days ago' /var/lib/weir/list-*
	up <<<"allow-files: second"
	prints '*list-allow-*list-deny-*' ls /var/lib/weir
	touch -d '31 days ago' /var/lib/weir/list-*
	succeeds weir lists reload
	prints 'list-allow-+([0-9a-f])' ls /var/lib/weir
}

test_a_country_is_kept_out_while_the_host_can_call_it() {
	awk 'BEGIN { for (n = 0; n < 100000; n++)
		printf "100.%d.%d.%d/28\n", 64 + n / 2048, n / 8 % 256, n % 8 * 32 }' >$FEED
	echo 198.18.0.0/24 >>$FEED
	up <<<'services: {abroad: {match: any, from-files: feed, limits: {none: {rate: 0 packets/s}}}}'
	succeeds weir set capacity 9000
	send 53 1
	send 53 1 --from 100.70.0.33
	send 53 1 --from 100.70.0.17
	expect_counts abroad 0 2
	serve_on_client 80 --echo
	from_server ask --port 80 --count 3 --tcp
	expect_got answered=3
	from_server ask --port 80 --count 3
	expect_got answered=3
	prints '*abroad*' weir why 100.70.0.33
	prints '!(*abroad*)' weir why 100.70.0.17
	echo 100.70.0.17 >$SECOND
	succeeds weir set abroad from-files $SECOND
	succeeds weir set capacity 5000
	send 53 1
	send 53 1 --from 100.70.0.17
	expect_counts abroad 0 3
	echo "$CLIENT" >$SECOND
	succeeds weir lists reload
	send 53 1
	expect_counts abroad 0 4
}
