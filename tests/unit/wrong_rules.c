// Each mistake in a rules file gets its place, and what to write instead.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/text_builder.h"
#include "messages.h"

#define SERVICE(keys) "services:\n  dns: {" keys "}\n"
#define LIMIT(keys) "services:\n  dns:\n    match: udp/53\n    limits:\n      l: {" keys "}\n"
#define TEN "abcdefghij"

Test(wrong_rules, at_the_top_level)
{
	static const refusal cases[] = {
		{ "^", "there are no rules here" },
		{ "^# only a comment\n", "there are no rules here" },
		{ "^interfaces: [eth0]\n", "there are no rules here" },
		{ "^- deny\n", "expected the keys of a rules file" },
		{ "^servces: {}",
		  "'servces' is not a key of a rules file; did you mean services?" },
		{ "^colour: red", "choose from interfaces, services, limits, system" },
		{ "deny: []\n^Deny: []", "'deny' is given twice" },
		{ "interfaces: ^[]", "this list is empty" },
		{ "interfaces: ^eth0, eth1", "several as a list like [eth0, eth1]" },
		{ "interfaces: [^" TEN "abcdef]", "cannot be an interface" },
		{ "interfaces: [eth0, eth1, ^eth0]", "eth0 is listed twice" },
		{ "allow: [198.18.0.1, ^nonsense]", "'nonsense' is not an address" },
		{ "deny:\n  - 198.18.0.1\n  - ^198.18.0.0/40", "needs a length from 0 to 32" },
		{ "proxies: [^[198.18.0.1]]", "expected one value here" },
		{ "deny: [2001:db8:^:, 198.18.0.1]", "IPv6 address in brackets needs quotes" },
		{ "allow-files: [^{a: b}]", "like blocklist.netset" },
		{ "deny-files: [^/nonexistent/list]", "cannot read /nonexistent/list: No such" },
		{ "dry-run: ^ture", "did you mean true?" },
		{ "dry-run: ^[true]", "expected one value here, like true" },
		{ "capacity: ^3", "a whole number from 4 to 67108864" },
		{ "capacity: ^1G", "a whole number from 4 to 67108864" },
		{ "capacity: ^4.5", "a whole number" },
		{ "capacity: ^32 MiB", "a whole number" },
		{ "capacity: ^[64]", "a whole number" },
		{ "stray: ^1 Mbit/s", "this budget counts packets" },
		{ "essential: ^100/s", "has no unit" },
		{ "services: ^[dns]", "expected each service under a name" },
		{ "services:^", "expected each service under a name" },
		{ "limits: ^100 pps", "expected each limit under a name" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_rules, in_what_narrows_a_service)
{
	static const refusal cases[] = {
		{ "interfaces: [^veth*]", "is a pattern, and weir takes only names; list each" },
		{ "interfaces: [eth0]\n" SERVICE("match: any, interface: ^eth1"),
		  "add it to 'interfaces'" },
		{ SERVICE("match: any, cgroup: ^a"), "add 'direction: out'" },
		{ SERVICE("match: any, replies: ^true"), "add 'from'" },
		{ SERVICE("cgroup: ^/"), "holds every process" },
		{ SERVICE("cgroup: ^/sys/fs/cgroup/a"), "leave out /sys/fs/cgroup/" },
		{ SERVICE("cgroup: [a, ^a/../b]"), "is not a cgroup's path" },
		{ SERVICE("cgroup: ^a/docker-*.scope"), "is a pattern" },
		{ "services:\n  a: {direction: out, match: any, cgroup: a}\n"
		  "  ^b: {direction: out, match: any, cgroup: a/b}",
		  "can never match" },
		{ SERVICE("match: ^proto/6"), "write tcp" },
		{ SERVICE("match: ^proto/44"), "is an extension header" },
		{ SERVICE("match: ^proto/256"), "needs a number up to 255" },
		{ SERVICE("match: ^proto"), "needs a number up to 255" },
		{ SERVICE("match: ^sctp/80"), "cannot match" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_rules, that_a_newcomer_would_guess)
{
	static const refusal cases[] = {
		{ SERVICE("^port: 80"), "'port' belongs in the match, like 'match: tcp/80'" },
		{ SERVICE("match: tcp, ^challenge: false"),
		  "'challenge' belongs at the top level" },
		{ SERVICE("match: tcp, ^burst: 5"), "'burst' belongs in a named limit" },
		{ LIMIT("rate: 1 pps, ^breaker: {}"), "'breaker' belongs in a service" },
		{ LIMIT("rate: 1 pps, per: ^IP"), "write 'per: source'" },
		{ "limits: {l: {rate: ^999G pps, warm-up: 1h}}",
		  "a warm-up spans over 400 trillion" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_rules, in_a_service)
{
	static const refusal cases[] = {
		{ "services: {^a.b: {match: tcp}}", "'a.b' cannot name a service" },
		{ "services: {^-a: {match: tcp}}", "cannot name a service" },
		{ "services: {^" TEN TEN TEN TEN TEN TEN "abcd: {match: tcp}}", "use up to 63" },
		{ "services: {a: {match: tcp}, ^A: {match: udp}}",
		  "a second service is named 'A'" },
		{ "services: {dns: ^udp/53}", "expected the keys of a service here" },
		{ "services: {^dns: {}}", "service 'dns' has no match" },
		{ SERVICE("^match:udp/53"), "put a space after the colon" },
		{ SERVICE("match: udp, ^limit: {}"), "did you mean limits?" },
		{ SERVICE("match: ^[]"), "this list is empty" },
		{ SERVICE("match: ^53"), "cannot match '53'; write tcp/80" },
		{ SERVICE("match: ^53/udp"), "cannot match '53/udp'" },
		{ SERVICE("match: [tcp, ^icmp/8]"), "cannot match 'icmp/8'" },
		{ SERVICE("match: ^udp/70000"), "'70000' is not a port" },
		{ SERVICE("match: ^udp/9-1"), "runs backwards" },
		{ SERVICE("match: udp, from: ^[]"), "this list is empty" },
		{ SERVICE("match: udp, to: [^here]"), "'here' is not an address" },
		{ SERVICE("match: udp, from-port: [1, ^ntp]"), "'ntp' is not a port" },
		{ SERVICE("match: udp, direction: ^egress"), "choose from in, out" },
		{ SERVICE("match: udp, dry-run: ^perhaps"), "choose from true, false" },
		{ SERVICE("match: icmp, limits: {l: {rate: 1 pps, per: ^port}}"),
		  "matches nothing with ports" },
		{ "services:\n  a: {match: udp}\n  ^b: {match: udp/53}",
		  "service 'b' can never match: the services above it" },
		{ "services: {^a: {match: udp, from: 198.18.0.1, to: '2001:db8::1'}}",
		  "give them a family in common" },
		{ "services: {^a: {match: icmp, from-port: 53}}", "ICMP has no ports" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_rules, in_a_limit)
{
	static const refusal cases[] = {
		{ "limits: {^rate: 100 pps}", "a limit is a name and its keys" },
		{ "limits: {^Ban: {rate: 1 pps}}", "reports use 'Ban' for a reason of their own" },
		{ "limits: {^deny: {rate: 1 pps}}",
		  "reports use 'deny' for a reason of their own" },
		{ "limits: {^l: {per: source}}", "limit 'l' has no rate" },
		{ "limits: {l: {rate: 1 pps}, ^l: {rate: 2 pps}}", "a second limit is named 'l'" },
		{ LIMIT("rate: 1 pps, ^brust: 2"), "not a key of a limit; did you mean burst?" },
		{ LIMIT("rate: ^100/s"), "write 100 packets/s, 100 connections/s" },
		{ LIMIT("rate: ^[1 pps]"), "expected one value here, like 100 packets/s" },
		{ LIMIT("rate: ^5 connections/s"), "service 'dns' matches no TCP" },
		{ LIMIT("rate: 1 MB/s, burst: ^1000"), "a byte rate's burst needs a unit" },
		{ LIMIT("rate: 1 pps, burst: ^1 kB"), "write the burst in packets too" },
		{ LIMIT("rate: 1 pps, burst: ^0"), "a burst is a whole number, at least 1" },
		{ LIMIT("rate: 1 pps, burst: ^1.5"), "a burst is a whole number" },
		{ LIMIT("rate: 1 kB/s, burst: ^7 bits"), "at least 1" },
		{ LIMIT("rate: 1 pps, burst: ^2 pps"), "is a rate; write an amount" },
		{ LIMIT("rate: 1 packet/d, burst: ^4000"), "over 10 years to refill" },
		{ LIMIT("rate: 1 pps, per: ^sorce"), "did you mean source?" },
		{ LIMIT("rate: 1 pps, per: [port, ^user]"), "choose from source, network" },
		{ LIMIT("rate: 1 pps, per: ^[]"), "per needs a value like source" },
		{ LIMIT("rate: 1 pps, per: ^[source, network]"), "a source is within its network" },
		{ LIMIT("rate: 1 pps, prefix: ^{v4: 24}"), "add 'per: destination'" },
		{ LIMIT("rate: 1 pps, per: source, prefix: ^24"), "like 'v4: ...'" },
		{ LIMIT("rate: 1 pps, per: source, prefix: {v4: ^33}"), "from 1 to 32" },
		{ LIMIT("rate: 1 pps, per: source, prefix: {v6: ^0}"), "from 1 to 128" },
		{ LIMIT("rate: 1 pps, per: source, prefix: {^ipv6: 56}"), "not a key of prefix" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

// Adds `count` entries of a map, named by their numbers, and marks the last.
static void add_entries(struct text *yaml, unsigned count, const char *value)
{
	for (unsigned i = 1; i <= count; i++)
		text_add(yaml, "%sn%u: %s,\n", i == count ? "^" : "", i, value);
}

Test(wrong_rules, with_too_many_of_something)
{
	static const struct {
		const char *before;
		unsigned count;
		const char *value;
		const char *after;
		const char *message;
	} cases[] = {
		{ "limits: {", MAX_TOP_LIMITS + 1, "{rate: 1 pps}", "}", "the most here is 4" },
		{ "services: {a: {match: tcp, limits: {", MAX_SERVICE_LIMITS + 1, "{rate: 1 pps}",
		  "}}}", "one limit too many; the most here is 8" },
		{ "services: {", MAX_SERVICES + 1, "{match: tcp}", "}", "one service too many" },
	};

	for_each_case(excess, cases) {
		AUTO_TEXT yaml = { 0 };

		text_add(&yaml, "%s", excess->before);
		add_entries(&yaml, excess->count, excess->value);
		text_add(&yaml, "%s", excess->after);
		expect_refusal(yaml.data, excess->message);
	}
}

Test(wrong_rules, with_too_many_interfaces_or_limits_in_all)
{
	AUTO_TEXT interfaces = { 0 };
	AUTO_TEXT limits = { 0 };

	text_add(&interfaces, "interfaces: ^[");
	for (unsigned i = 0; i <= MAX_INTERFACES; i++)
		text_add(&interfaces, "eth%u, ", i);
	text_add(&interfaces, "]");
	expect_refusal(interfaces.data, "too many interfaces; the most is 256");

	text_add(&limits, "services:\n");
	for (unsigned i = 0; i < MAX_LIMITS / 2; i++)
		text_add(&limits,
			 "  s%u: {match: tcp, limits: {a: {rate: 1 pps}, b: {rate: 1 pps}}}\n", i);
	text_add(&limits, "limits: {^last: {rate: 1 pps}}");
	expect_refusal(limits.data, "the most in all is 32000");
}

Test(wrong_rules, whose_services_multiply_each_other)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "services: ^{\n");
	for (unsigned i = 1; i <= 3000; i++)
		text_add(&yaml, "s%u: {match: tcp/%u-%u, from-port: %u},\n", i, i, i + 3000, i);
	text_add(&yaml, "}");
	expect_refusal(yaml.data, "too many services overlap");
}

Test(wrong_rules, never_print_control_characters)
{
	expect_refusal("deny: [^\"\\e[2Ja\\nb\"]", "'?[2Ja?b' is not an address");
}

Test(wrong_rules, that_are_near_misses)
{
	static const refusal cases[] = {
		{ SERVICE("match: udp/53, ^rate: 5 pps"), "'rate' belongs in a named limit" },
		{ LIMIT("rate: 5 pps, burst: 1,^000"), "a comma ends a value here" },
		{ "deny: [^blocklist.netset]", "a list file goes under deny-files" },
		{ "allow: [^office.example]", "names are not looked up" },
		{ "limits: {^repeat: {rate: 5 pps}}", "repeat" },
		{ LIMIT("rate: 5 pps, warm-up: ^1M"), "1M" },
		{ SERVICE("match: tcp/80, refuse: ^{divert: 80}"), "port 80 is the service's own" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}

Test(wrong_rules, in_a_ban_that_holds_everywhere)
{
#define BANNING(keys) "limits: {l: {per: source, rate: 1 pps, ban: {after: 1, for: 1h, " keys "}}}"
	static const refusal cases[] = {
		{ BANNING("unproven: true, everywhere: ^true"), "could shut anyone out" },
		{ SERVICE("match: tcp/53, direction: out, " BANNING("everywhere: ^true")),
		  "service 'dns' is outbound; remove everywhere" },
		{ SERVICE("match: udp/53, " BANNING("everywhere: ^true")),
		  "service 'dns' matches no TCP; remove everywhere" },
	};

	expect_refusals(cases, ARRAY_LENGTH(cases));
}
