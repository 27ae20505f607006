# shellcheck shell=bash
# Putting other things in the place of what weir has pinned.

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

# expect_budget_has MEMBER: that member of some struct budget is not zero.
expect_budget_has() {
	local -A offsets=([calm_from]=24 [flooded_until_ns]=176)
	local bytes at budget_bytes=464
	read -ra bytes < <(bpftool map lookup pinned "$CURRENT/budgets" key 0 0 0 0 |
		sed '1,/^value/d' | xargs)
	for ((at = offsets[$1]; at < ${#bytes[@]}; at += budget_bytes)); do
		[[ ${bytes[*]:at:8} != *[1-9a-f]* ]] || return 0
	done
	fail "no budget has $1"
}
