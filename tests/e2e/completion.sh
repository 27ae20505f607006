# shellcheck shell=bash disable=SC2154
# Completion in bash.

# Prints what Tab would offer at the end of the line $1.
offers() {
	# From 2.12, bash-completion keeps its older functions in /etc, which the tests hide.
	local -x BASH_COMPLETION_COMPAT_DIR=/run/etc/bash_completion.d
	# shellcheck disable=SC2016
	bash -c '. /usr/share/bash-completion/bash_completion; . "$0"
		COMP_LINE=$1 COMP_POINT=${#1}
		spaced=${1//=/ = }
		read -ra COMP_WORDS <<<"${spaced//:/ : }"
		[[ $1 != *" " ]] || COMP_WORDS+=("")
		COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
		_weir weir
		printf "%s\n" "${COMPREPLY[@]}"' "$ROOT/packaging/completion.bash" "$1" | sort -u | paste -sd ' '
}

test_commands_and_options() {
	prints 'ban bans' offers 'weir ba'
	prints 'down' offers 'weir help dow'
	prints '--version' offers 'weir --v'
	prints '--per-network --per-source' offers 'weir up --per'
	prints '--force --help --json --keep' offers 'weir down -'
	prints 'generic native tc' offers 'weir up --mode '
	prints 'native' offers 'weir up --mode=n'
	prints 'pull push' offers 'weir fleet pu'
	prints 'nogroup' offers 'weir agent --report-group nogr'
	prints '' offers 'weir up --total '
	prints '' offers 'weir nonsense '
}

test_files_and_interfaces() {
	touch rules.yaml monday.pcap session.pcap
	prints 'rules.yaml' offers 'weir up -c ru'
	prints 'rules.yaml' offers 'weir check ru'
	prints 'monday.pcap' offers 'weir replay -c rules.yaml --dry-run mo'
	prints 'server0' offers 'weir up se'
	prints 'server0 session.pcap' offers 'weir suggest se'
	prints 'server0' offers 'weir up lo --force se'
}

test_a_strange_name_stays_text() {
	# shellcheck disable=SC2016
	ip link add '$(>ran)' type veth
	succeeds offers 'weir up '
	expect_match "$out" '*\\$\\(\\>ran\\)*'
	test ! -e ran
}

test_running_names() {
	prints '' offers 'weir switch '
	up <<-END
		limits: {everyone: {rate: 1000 pps}}
		$(dns_rules 5)
		  web: {match: tcp/80, protocol: http, routes: {a: {path: /a, limits: {all: {rate: 5 rps}}}}}
	END
	succeeds weir ban 100.64.0.7 2001:db8:9000::7
	prints 'dns web web.a' offers 'weir switch '
	prints 'off on' offers 'weir switch web o'
	prints 'dns dns.each everyone web web.a web.a.all' offers 'weir set '
	prints '100.64.0.7' offers 'weir unban 1'
	prints '9000::*' offers 'weir unban 2001:db8:9'
}
