# shellcheck shell=bash disable=SC2154
# Pinned state that another release left. With WEIR_OF_LAYOUT_2 naming a build of that release, one
# more test starts from its real state.

readonly CURRENT=/sys/fs/bpf/weir/current CHUNK_BYTES=4096

# blob_text PIN: of its first chunk.
blob_text() {
	printf '%b' "$(bpftool map lookup pinned "$CURRENT/$1" key 0 0 0 0 |
		sed '1,/^value/d' | tr -d ' \n' | sed 's/../\\x&/g')" | tr -cd '[:print:]'
}

# pin_blob PIN TEXT: a blob is a length of eight bytes, and then the bytes.
pin_blob() {
	local bytes
	read -ra bytes < <(printf "%-$((CHUNK_BYTES - 8))s" "$2" | od -An -v -tu1 | tr '\n' ' ' && echo)
	rm -f "$CURRENT/$1"
	bpftool map create "$CURRENT/$1" type array key 4 value $CHUNK_BYTES entries 1 \
		name blob flags 1024
	bpftool map update pinned "$CURRENT/$1" key 0 0 0 0 \
		value $((${#2} % 256)) $((${#2} / 256)) 0 0 0 0 0 0 "${bytes[@]}"
}

# become_layout 1|2: puts in place a manifest that layout 2 wrote, with this host's namespace,
# interface and tick. Each of its counters has counted 1 on each CPU.
become_layout() {
	local text entries i counter_bytes=$(($1 == 1 ? 32 : 48))
	text=$(sed -e "s/\"layout\":2/\"layout\":$1/" \
		-e "s/\"namespace\":0/$(blob_text manifest | grep -oP '"namespace":\d+')/" \
		-e "s/\"index\":0/\"index\":$(</sys/class/net/server0/ifindex)/" \
		-e "s/packets 0 4000000 /$(blob_text manifest_registry | grep -oP 'packets 0 \d+ ' | sed -n 1p)/g" \
		"$ROOT/tests/e2e/lib/manifest-layout-2.json")
	pin_blob manifest "$text"
	rm -f $CURRENT/{manifest_*,former*,list_summary,tree_*,counters}
	[[ $1 != 1 ]] || rm $CURRENT/{journal,sources,weir_inspect}
	entries=$(grep -o '"kind"' <<<"$text" | wc -l)
	bpftool map create $CURRENT/counters type percpu_array key 4 value "$counter_bytes" \
		entries "$entries" name counters
	for ((i = 0; i < entries; i++)); do
		# shellcheck disable=SC2046
		bpftool map update pinned $CURRENT/counters key $i 0 0 0 \
			value 1 $(printf '0 %.0s' $(seq 2 "$counter_bytes"))
	done
}

variants test_an_earlier_layout_is_read_and_carried_on_whole 1 2
test_an_earlier_layout_is_read_and_carried_on_whole() {
	local cpus shown
	cpus=$(($(grep -oP '\d+$' /sys/devices/system/cpu/possible) + 1))
	up <<<"$(dns_rules 5)"$'\n  web: {match: tcp/80}'
	shown=$(weir show)
	# The first time round gives the programs that manifest's ids and salts, to make debts under.
	become_layout "$1"
	succeeds weir up
	send 53 5
	expect_counts dns $((cpus + 5)) $((2 * cpus))
	become_layout "$1"
	expect_status bans=1 services.web.switch=off "services.dns.passed=$cpus"
	[[ $(weir show) == "$shown" ]] || fail "the rules have become: $(weir show)"
	[[ $1 != 1 ]] || fails 1 '*an earlier weir*weir up*' weir why "$CLIENT"
	start_agent
	succeeds weir set web dry-run true
	send 53 1
	expect_status bans=1 services.web.switch=off services.dns.{passed=$cpus,reasons.each=$((cpus + 1))}
	prints '*refused by*dns.each*' weir why "$CLIENT"
	succeeds weir rollback
	[[ $(weir show) == "$shown" ]] || fail "the rollback gave: $(weir show)"
}

# The earlier weir's timer cannot read what an edit leaves. The test's PID namespace holds no process
# that it did not start.
test_a_trial_of_an_earlier_layout_ends_though_it_is_edited() {
	up <<<"$(dns_rules 5)"
	up --confirm-within 3s <<<"$(dns_rules 6)"
	kill -KILL "$(timer_id)"
	become_layout 2
	pin_blob former '{"rules":"{interfaces: server0, deny: 100.70.0.9}","bans":[]}'
	bpftool map pin pinned $CURRENT/file_entries $CURRENT/former_file_entries
	succeeds weir ban "$OTHER"
	await shows '*deny: 100.70.0.9*' weir show
}

if [[ ${WEIR_OF_LAYOUT_2-} ]]; then
	variants test_real_layout_2_is_carried_on_under_traffic set ban up rollback
	test_real_layout_2_is_carried_on_under_traffic() {
		local before
		serve 53
		echo "$CROWD" >/etc/weir/feed
		write_rules <<-END
			deny-files: feed
			$(dns_rules 5)
			  ntp: {match: udp/123, limits: {each: {per: source, rate: 1 packet/h,
			    ban: {after: 2, for: 1h, unproven: true}}}}
			  web: {match: tcp/80, breaker: {error-ratio: 50%}, limits: {open: {concurrent: 9}}}
		END
		succeeds "$WEIR_OF_LAYOUT_2" up
		start_flood 53
		send 123 9
		succeeds "$WEIR_OF_LAYOUT_2" switch web off
		succeeds "$WEIR_OF_LAYOUT_2" set web.open concurrent 8
		before=$("$WEIR_OF_LAYOUT_2" show)
		[[ $(weir show) == "$before" ]] || fail "the rules have become: $(weir show)"
		expect_status bans=1 'services.dns.refused>0'
		prints '*refused by*dns.each*' weir why "$CLIENT"
		case $1 in
		set) succeeds weir set web.open concurrent 7 ;;
		ban) succeeds weir ban 198.18.9.9 && succeeds weir rollback ;;
		*) succeeds weir "$1" ;;
		esac
		[[ $1 == set ]] || prints '*concurrent: 9*' weir show
		succeeds weir set web.open concurrent 6
		stop flood
		expect_counts dns 5 $((got[sent] - 5))
		expect_served 53 datagrams=5
		send 53 3 --from "$CROWD"
		expect_status reasons.deny=3 services.web.switch=off services.ntp.passed=1
		prints "*$CLIENT*ntp.each*" weir bans
		fails 1 '*weir down*' "$WEIR_OF_LAYOUT_2" status
		fails 1 '*weir down*' "$WEIR_OF_LAYOUT_2" rollback
		succeeds "$WEIR_OF_LAYOUT_2" down
		expect_nothing_left server0
	}
fi

test_an_unknown_layout_is_left_alone_but_can_be_taken_down() {
	local command
	serve 53
	up <<<"$(dns_rules 5)"
	pin_blob manifest '{"layout":9}'
	pin_blob former '{}'
	for command in up rollback status show bans top events reattach "why $CLIENT" "ban $OTHER" 'set dry-run true'; do
		# shellcheck disable=SC2086
		fails 1 '*has layout 9*weir down*' weir $command
	done
	send 53 9
	expect_served 53 datagrams=5
	succeeds weir down
	expect_nothing_left server0
}

variants test_a_lost_or_cut_table_is_refused manifest_{document,counters,registry} former_document
test_a_lost_or_cut_table_is_refused() {
	local text
	serve 53
	up <<<"$(dns_rules 4)"
	succeeds weir set dns.each burst 5
	rm "$CURRENT/$1"
	fails 1 "*$1*weir down*" weir rollback
	for text in short 'longer than its trailer'; do
		pin_blob "$1" "$text"
		fails 1 '*damaged*weir down*' weir rollback
	done
	send 53 9
	expect_served 53 datagrams=5
	succeeds weir down
	expect_nothing_left server0
}
