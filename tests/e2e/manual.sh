# shellcheck shell=bash disable=SC2154
# The manual, its examples and the man pages.

make_the_files_that_examples_name() {
	echo secret >/etc/weir/redis-password
	echo '{}' >defaults.json
	mkdir feeds
	echo 198.18.0.0/24 | tee office.txt feeds/{drop.json,level1.netset,cdn.json} >feeds/zz.csv
}

# The man pages take their examples from these pages.
test_every_yaml_example_is_valid() {
	local page example
	for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
		awk -v page="${page##*/}" '
			/^ *```/ { file = /```ya?ml/ ? page "-line-" NR ".yaml" : ""; next }
			file { print >file }' "$page"
	done
	make_the_files_that_examples_name
	# With no examples, the pattern itself is checked, and fails.
	for example in *.yaml; do
		succeeds weir check -c "$example"
	done
}

# Prints the anchor that each heading of a page gets.
# shellcheck disable=SC2016 # The backticks are Markdown.
anchors_of() {
	sed -nE '/^```/,/^```/d; /^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p}' "$1"
}

test_every_link_leads_somewhere() {
	local page link target links=0
	for page in "$ROOT"/*.md "$ROOT"/docs/*.md "$ROOT"/docs/internals/*.md; do
		while read -r link; do
			target=${page%/*}/${link%%#*}
			[[ $link != '#'* ]] || target=$page
			[[ -e $target ]] || fail "$page links to $link, which does not exist"
			[[ $link != *'#'* ]] || grep -qxF -- "${link#*#}" <(anchors_of "$target") ||
				fail "$page links to $link, which has no such heading"
			((++links))
		done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
	done
	((links)) || fail "no links were found"
}

test_the_pages_for_users_name_every_option() {
	local command option
	for command in $(weir --help | awk '/^  [a-z]/ { print $1 }'); do
		for option in $(weir "$command" --help | sed -nE 's/^ +(-., )?(--[^ ]+).*/\2/p'); do
			succeeds grep -qE -- "$option([^a-z-]|$)" "$ROOT"/docs/*.md
		done
	done
	expect_match "$option" '--?*'
}

# read_manual PAGE: as plain text in `out`, a paragraph to a line.
read_manual() {
	ln -s /run/etc/groff /etc
	succeeds env MANWIDTH=1000 man --warnings --config-file /dev/null --local-file "$ROOT/build/man/$1"
	expect_match "$err" ''
}

test_every_example_in_weir_yaml_5_is_valid() {
	local example
	read_manual weir.yaml.5
	awk '!NF { next }
		!/^           / { file = "" }
		/^           (interfaces|services|system|fleet|deny-files):/ && !file { file = NR ".yaml" }
		file { print substr($0, 12) >file }' <<<"$out"
	make_the_files_that_examples_name
	for example in *.yaml; do
		succeeds weir check -c "$example"
	done
}

test_the_example_files_load_as_they_are_and_as_they_advise() {
	local example
	echo 'nameserver 100.64.0.53' >/etc/resolv.conf
	export SSH_CONNECTION="$CLIENT 40000 $SERVER 22"
	for example in "$ROOT"/examples/*.yaml; do
		weir_json up server0 -c "$example"
		expect_got dry_run=true
		sed -E '/^dry-run:/d; s/^# ([a-z]+: \[)/\1/' "$example" >edited.yaml
		weir_json up server0 -c edited.yaml
		expect_got dry_run=false
	done
}

test_weir_8_has_every_command_and_option() {
	local command option section
	read_manual weir.8
	for command in $(weir --help | awk '/^  [a-z]/ { print $1 }'); do
		section=$(awk -v name="$command" '/^(   )?[^ ]/ { inside = $1 == "weir" && $2 == name } inside' <<<"$out")
		expect_match "$section" "   weir $command *Examples:*"
		for option in $(weir "$command" --help | sed -nE 's/^ +(-., )?(--[^ ]+).*/\2/p'); do
			[[ $option == --@(help|json) ]] || expect_match "$section" "* $option*"
		done
	done
	expect_match "$section" '?*'
}

# Prints "TABLE KEY" for each key that the parser reads. TABLE is NAME for one called NAME_keys, and
# otherwise "-".
parsed_keys() {
	awk -F '"' '
		match($0, /struct key [a-z_]*keys\[\] =/) {
			table = toupper(substr($0, RSTART + 11, RLENGTH - 20))
			inside = 1
		}
		inside && NF > 2 { print table ? table : "-", $2 }
		/};/ { inside = 0 }' "$ROOT"/user/rules/*.c
}

# A named table's keys are defined under its heading, and any other key wherever it is used.
test_weir_yaml_5_has_every_key() {
	local section key
	local -A headings=([TOP]='Top-level keys' [SERVICE]='Service keys' [LIMIT]='Limit keys'
		[BREAKER]='Circuit breakers' [SYSTEM]='Load shedding' [FLEET]='Fleet keys'
		[ROUTE]='Route keys')
	read_manual weir.yaml.5
	parsed_keys >keys
	grep -qx 'LIMIT rate' keys
	while read -r section key; do
		if [[ $section == - ]]; then
			grep -qE "[{ ]$key:|^ {7}$key$" <<<"$out" || fail "weir.yaml(5) lacks '$key'"
		else
			awk -v heading="   ${headings[$section]}" '/^(   )?[^ ]/ { inside = $0 == heading } inside' \
				<<<"$out" >text
			grep -qE "^ {7}([a-z-]+, )*$key(, [a-z-]+)*(: [^,]*)?$" text ||
				fail "weir.yaml(5) lacks '$key' under $section"
		fi
	done <keys
}
