# shellcheck shell=bash disable=SC2154
# Pinned state that this weir cannot use. upgrades.sh has what it can.
# shellcheck source=lib/pins.sh
. "$ROOT/tests/e2e/lib/pins.sh"

variants test_an_unknown_layout_is_left_alone_but_can_be_taken_down 1 2 9
test_an_unknown_layout_is_left_alone_but_can_be_taken_down() {
	local command
	serve 53
	up <<<"$(dns_rules 5)"
	pin_blob manifest "{\"layout\":$1}"
	pin_blob former '{}'
	for command in up rollback status show bans top events reattach "why $CLIENT" "ban $OTHER" 'set dry-run true'; do
		# shellcheck disable=SC2086
		fails 1 "*has layout $1 *weir down*" weir $command
	done
	send 53 9
	expect_served 53 datagrams=5
	succeeds weir down
	expect_nothing_left server0
}

# form_of TABLE: fills `got`.
form_of() {
	succeeds bpftool -j map show pinned "$CURRENT/$1"
	read_json "$out"
}

variants test_a_table_of_another_form_is_refused {buckets,shared_buckets,budgets,sources,tree_nodes}-value \
	tree_slots-flags flows-type new_work-key bans-lost
test_a_table_of_another_form_is_refused() {
	local table=${1%-*} before command
	serve 53
	up <<<"deny: [$OTHER]"$'\n'"$(dns_rules 4)"
	succeeds weir set dns.each burst 5
	send 53 2
	form_of "$table"
	mv "$CURRENT/$table" /sys/fs/bpf/aside
	case ${1#*-} in
	value) got[bytes_value]=$((got[bytes_value] + 8)) ;;
	flags) got[flags]=0 ;;
	type) got[type]=percpu_array got[flags]=0 ;;
	key) got[type]=percpu_hash got[bytes_key]=8 ;;
	esac
	[[ $1 == *-lost ]] || bpftool map create "$CURRENT/$table" name other type "${got[type]}" \
		flags "${got[flags]}" key "${got[bytes_key]}" value "${got[bytes_value]}" \
		entries "${got[max_entries]}"
	before=$(ls -iR /sys/fs/bpf/weir && ip link show server0)
	for command in up rollback 'set dns.each burst 9' 'set capacity 1024'; do
		# shellcheck disable=SC2086
		fails 1 "*the running $table table *weir down*" weir $command
	done
	[[ $(ls -iR /sys/fs/bpf/weir && ip link show server0) == "$before" ]] ||
		fail "the pins or the program have changed"
	send 53 9
	mv /sys/fs/bpf/aside "$CURRENT/$table"
	succeeds weir up
	expect_counts dns 5 6
	expect_served 53 datagrams=5
}

variants test_a_lost_or_cut_table_is_refused manifest_{document,counters,registry} former_document list_summary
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

test_a_damaged_manifest_is_refused() {
	local command
	up <<<"$(dns_rules 4)"
	pin_blob manifest '{"layout":5,"memory_bytes":"many"}'
	for command in up status "ban $OTHER" 'set dry-run true'; do
		# shellcheck disable=SC2086
		fails 1 '*damaged*weir down*' weir $command
	done
	succeeds weir down
	expect_nothing_left server0
}

test_a_damaged_rollback_record_does_not_take_weir_down() {
	local text
	up <<<"$(dns_rules 4)"
	succeeds weir set dns.each burst 5
	for text in 'not JSON' '{"document":true,"interfaces":[1]}'; do
		pin_blob former "$text"
		fails 1 '*damaged*weir down*' weir rollback
	done
	succeeds weir status
	# A ban that cannot be read is no reason to keep bad rules.
	pin_blob former '{"document":true,"bans":[[1]]}'
	prints '*dns.each burst: 5 -> 4*' weir rollback
}
