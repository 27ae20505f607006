// What `weir replay` prints and writes.
#include "../support/scratch.h"
#include "../support/shell.h"
#include "fixture.h"

// 1,000 packets from one source over ten seconds, of which these rules admit 10 + 99.
#define CAPTURE "traffic frames --pcap flood.pcap --port 53 --count 1000 --rate 100 "
#define IPV4 "--from 100.64.0.1 --to 198.18.0.2 "
#define IPV6 "--from 2001:db8:8000::1 --to 2001:db8::2 "
#define TEN_A_SECOND " --match udp/53 --per-source '10 packets/s' "

TestSuite(replay_command, .init = scratch_enter, .fini = scratch_remove);

static void capture(const char *line)
{
	require_kernel();
	expect_shell(line);
}

static void expect_verdicts(const json_t *counts, uint64_t passed, uint64_t refused)
{
	expect_number(count_at_path(counts, "passed"), passed);
	expect_number(count_at_path(counts, "refused"), refused);
}

Test(replay_command, runs_on_the_captures_clock)
{
	static const char *const lines[] = { CAPTURE IPV4, CAPTURE IPV6 };

	for_each_case(line, lines) {
		capture(*line);

		json_auto_t *report = shell_json("weir replay flood.pcap --json" TEN_A_SECOND);

		expect_verdicts(report, 109, 891);
		expect_verdicts(value_at_path(report, "services.main"), 109, 891);
		expect_number(count_at_path(report, "services.main.reasons.per-source"), 891);
		expect_shell("weir replay flood.pcap" TEN_A_SECOND,
			     .out = "SERVICE*main +( )udp/53 +( )109 +( )891*", .err = "");
	}
}

Test(replay_command, writes_what_passed)
{
	static const struct shell_case cases[] = {
		{ .line = "weir replay flood.pcap --write passed.pcap" TEN_A_SECOND },
		{ "tcpdump --count -r - udp dst port 53 <passed.pcap", .out = "109 packets" },
		{ .line = "weir replay flood.pcap --total '1M pps' --write all.pcap" },
		{ .line = "cmp flood.pcap all.pcap" },
		{ "weir replay flood.pcap --total '1 pps' --write ./flood.pcap", 2,
		  .err = "*would destroy flood.pcap*" },
		{ .line = "cmp flood.pcap all.pcap" },
		{ "weir replay flood.pcap --total '1 pps' --write /dev/full", 1,
		  .err = "*cannot write*" },
	};

	capture(CAPTURE IPV4);
	expect_shell_cases(cases);
}

Test(replay_command, takes_local_sources_for_outbound)
{
	capture(CAPTURE IPV4 "--sources 4");
	scratch_write(
		"rules.yaml",
		"services:\n"
		"  arriving: {match: udp/53}\n"
		"  leaving: {direction: out, match: udp/53, limits: {all: {rate: 7 packets/h}}}");

	json_auto_t *report = shell_json("weir replay flood.pcap -c rules.yaml --json "
					 "--local 100.64.0.1 --local 100.64.0.2/31");

	expect_number(count_at_path(report, "services.arriving.passed"), 250);
	expect_verdicts(value_at_path(report, "services.leaving"), 7, 743);
	expect_shell("weir replay flood.pcap -c rules.yaml --local nowhere", 2,
		     .err = "*--local: *");
}

Test(replay_command, reads_a_pipe)
{
	capture(CAPTURE IPV4);

	json_auto_t *report = shell_json("cat flood.pcap | weir replay - --json" TEN_A_SECOND);

	expect_verdicts(report, 109, 891);
}

Test(replay_command, reports_a_truncated_file_up_to_the_cut)
{
	capture(CAPTURE IPV4 "&& head -c -10 flood.pcap >cut.pcap");

	json_auto_t *report = shell_json("weir replay cut.pcap --json" TEN_A_SECOND, 1,
					 .err = "*cut.pcap cannot be read past packet 999*");

	expect_verdicts(report, 109, 890);
}

Test(replay_command, explains_files_that_are_not_captures)
{
	static const char *const cases[][2] = {
		{ "weir replay absent.pcap --total '1 pps'",
		  "*cannot read absent.pcap: No such file*" },
		{ "weir replay text --total '1 pps'", "*cannot read text as pcap or pcapng*" },
		{ "weir replay empty --total '1 pps'", "*cannot read empty as pcap or pcapng*" },
	};

	require_kernel();
	scratch_write("text", "This is some other kind of file.\n");
	scratch_write("empty", "");
	for_each_case(bad, cases)
		expect_shell((*bad)[0], 1, .err = (*bad)[1]);
}

static void expect_suggested_rules_fit(const char *addresses, const char *server)
{
	AUTO_FREE char *captures =
		format_text("traffic frames --port 53 %s --pcap calm.pcap --count 10000 "
			    "--rate 1000 --sources 10\n" CAPTURE "%s --count 20000 --rate 100000",
			    addresses, addresses);
	AUTO_FREE char *rules = format_text("*guessed to be %s,*match: udp/53*", server);

	capture(captures);
	expect_shell("weir suggest calm.pcap | tee rules.yaml", .out = rules, .err = "");

	json_auto_t *dry = shell_json("weir replay flood.pcap -c rules.yaml --json");

	cr_expect(json_is_true(value_at_path(dry, "dry_run")));
	expect_number(count_at_path(dry, "refused"), 0);
	expect_between(count_at_path(dry, "would_refuse"), 10001, 20000);
	expect_shell("sed -i '/^dry-run:/d' rules.yaml");

	json_auto_t *calm = shell_json("weir replay calm.pcap -c rules.yaml --json");
	json_auto_t *flood = shell_json("weir replay flood.pcap -c rules.yaml --json");

	cr_expect(json_is_false(value_at_path(calm, "dry_run")));
	expect_number(count_at_path(calm, "services.dns.passed"), 10000);
	expect_number(count_at_path(calm, "refused"), 0);
	expect_between(count_at_path(flood, "services.dns.reasons.each-client"), 10001, 20000);
}

Test(replay_command, suggested_rules_pass_their_capture_and_stop_a_flood)
{
	expect_suggested_rules_fit(IPV4, "198.18.0.2");
	expect_suggested_rules_fit(IPV6, "2001:db8::2");
}
