// What `weir suggest` prints and writes for a capture file.
#include "../support/scratch.h"
#include "../support/shell.h"

// Ten seconds in which each of ten sources sends 100 queries a second.
#define CAPTURE \
	"traffic frames --from 100.64.0.1 --to 198.18.0.2 --port 53 --count 10000 --rate 1000 " \
	"--sources 10 --pcap "

static void capture_calm_traffic(void)
{
	scratch_enter();
	expect_shell(CAPTURE "calm.pcap");
}

TestSuite(suggest_command, .init = capture_calm_traffic, .fini = scratch_remove);

Test(suggest_command, gives_the_cure_for_a_capture_that_libpcap_refuses)
{
#define SECTION "0a0d0d0a 0000001c 1a2b3c4d 00010000 ffffffffffffffff 0000001c "
#define INTERFACE(type, snap) "00000001 00000014 " type "0000 0000" snap " 00000014 "
#define SUGGEST(hex) \
	"printf \"$(echo " hex " | tr -d ' ' | sed 's/../\\\\x&/g')\" >a; weir suggest a"
	static const struct shell_case cases[] = {
		{ SUGGEST(SECTION INTERFACE("0001", "0080") INTERFACE("0001", "0100")), 1,
		  .err = "*snapshot length*editcap -F pcap*" },
		{ SUGGEST(SECTION INTERFACE("0001", "0080") INTERFACE("0071", "0080")), 1,
		  .err = "*one link type at a time*" },
		{ ": >a; weir suggest a", 1, .err = "*it is empty*" },
		{ "seq 99 >a; weir suggest a", 1, .err = "*zcat*-w FILE*" },
	};

	expect_shell_cases(cases);
}

Test(suggest_command, reports_as_json)
{
	json_auto_t *report =
		shell_json("weir suggest calm.pcap --local 198.18.0.2 --headroom 50x --json",
			   .out = "*\"rules\": \"# Suggested*");
	const json_t *dns = value_at_path(report, "services.dns");

	expect_number(count_at_path(report, "packets"), 10000);
	cr_expect(json_is_false(value_at_path(report, "local_is_guessed")));
	expect_number(count_at_path(dns, "peak"), 1000);
	expect_number(count_at_path(dns, "peak_per_source"), 100);
	expect_text(json_string_value(value_at_path(dns, "limits.each-client.rate")),
		    "5000 packets/s");
	expect_text(json_string_value(value_at_path(dns, "limits.total.rate")), "50000 packets/s");
}

Test(suggest_command, capacity_sets_the_total_and_warns_below_the_peak)
{
	static const struct shell_case cases[] = {
		{ .line = CAPTURE "web.pcap --tcp --port 443" },
		{ "weir suggest web.pcap --capacity '4000 connections/s'",
		  .out = "*total: {rate: 3000 connections/s}*", .err = "" },
		{ "weir suggest web.pcap --capacity tcp/443=1000",
		  .out = "*WARNING*total: {rate: 750 connections/s}*",
		  .err = "*750 connections/s, below the observed peak of 1000*" },
		{ "weir suggest web.pcap --capacity tcp/443=1000 --capacity web=9", 2, .out = "",
		  .err = "*twice for web*" },
	};

	expect_shell_cases(cases);
}

Test(suggest_command, a_pipe_gives_the_same_and_leaves_no_file)
{
	AUTO_FREE char *from_file = shell_output("weir suggest calm.pcap", .out = "*services:*");
	AUTO_FREE char *from_pipe =
		shell_output("mkdir spool; cat calm.pcap | TMPDIR=spool weir suggest -");

	expect_text(strstr(from_pipe, "services:"), strstr(from_file, "services:"));
	expect_shell("ls -A spool", .out = "");
	expect_shell("TMPDIR=absent weir suggest - <calm.pcap", 1, .err = "*set TMPDIR*");
}

Test(suggest_command, a_files_name_stays_in_its_comment)
{
	static const struct shell_case cases[] = {
		{ .line = "name=$'a\\ndeny: [0.0.0.0]\\xc2\\x85\\xff'; mv calm.pcap \"$name\"\n"
			  "weir suggest \"$name\" >rules.yaml" },
		{ "weir check rules.yaml", .out = "*Services: 1,*list entries: 0.*" },
	};

	expect_shell_cases(cases);
}

Test(suggest_command, explains_bad_input)
{
	static const struct shell_case cases[] = {
		{ "weir suggest text", 1, .err = "*cannot read text as pcap or pcapng*" },
		{ "weir suggest absent0", 1, .err = "*neither a file nor an interface*" },
		{ "weir suggest calm.pcap --for 1s", 2, .err = "*--for is for an interface*" },
		{ "weir suggest calm.pcap --headroom 0.5", 2, .err = "*--headroom: *" },
		{ "weir suggest calm.pcap --local nowhere", 2, .err = "*--local: *" },
		{ .line = "head -c -10 calm.pcap >cut.pcap" },
		{ "weir suggest cut.pcap", 1, .out = "*match: udp/53*",
		  .err = "*cannot be read past packet 9999*" },
	};

	scratch_write("text", "This is some other kind of file.\n");
	expect_shell_cases(cases);
}

Test(suggest_command, with_nothing_to_limit_prints_no_rules)
{
	static const struct shell_case cases[] = {
		{ "weir suggest calm.pcap --local 100.100.0.1", 1, .out = "",
		  .err = "*no service to limit in 10000 packets*--local*" },
		{ .line = CAPTURE "ssh.pcap --tcp --port 22" },
		{ "weir suggest ssh.pcap --json -o new/rules.yaml", 1, .out = "",
		  .err = "*no service to limit*" },
		{ .line = "test ! -e new" },
	};

	expect_shell_cases(cases);
}

Test(suggest_command, writes_what_it_would_print_and_makes_the_folders)
{
	static const struct shell_case cases[] = {
		{ "umask 022; weir suggest calm.pcap -o a/b/rules.yaml",
		  .out = "Wrote a/b/rules.yaml.*" },
		{ .line = "weir suggest calm.pcap | cmp - a/b/rules.yaml" },
		{ "find a -type f -printf '%m %p'", .out = "644 a/b/rules.yaml" },
	};

	expect_shell_cases(cases);
}

Test(suggest_command, writes_only_a_new_file)
{
	static const struct shell_case cases[] = {
		{ .line = "echo mine >rules.yaml; ln -s absent dangling" },
		{ "weir suggest calm.pcap -o rules.yaml", 1, "", "*rules.yaml exists*" },
		{ "weir suggest calm.pcap -o dangling", 1, "", "*dangling exists*" },
		{ "weir suggest calm.pcap -o rules.yaml/c", 1, "",
		  "*cannot write rules.yaml/c: Not a directory*" },
		{ "weir suggest calm.pcap -o c/", 2, "", "*not a file's name*" },
		{ "cat rules.yaml", .out = "mine" },
	};

	expect_shell_cases(cases);
}
