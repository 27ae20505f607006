# shellcheck shell=bash disable=SC2154
# Pinned state that this weir cannot use. upgrades.sh has what it can.

readonly CURRENT=/sys/fs/bpf/weir/current CHUNK_BYTES=4096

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
