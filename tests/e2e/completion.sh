# shellcheck shell=bash disable=SC2154
# Completion of interfaces and running names. tests/unit/completion.c has the rest.

offers() {
	# From 2.12, bash-completion keeps its older functions in /etc, which the tests hide.
	local -x BASH_COMPLETION_COMPAT_DIR=/run/etc/bash_completion.d
	"$ROOT/tests/tools/offers" "$1"
}

test_interfaces() {
	touch session.pcap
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
