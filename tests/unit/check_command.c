// What `weir check` says of rules and list files, and of pipes in their place.
#include "../support/scratch.h"
#include "../support/shell.h"

TestSuite(check_command, .init = scratch_enter, .fini = scratch_remove);

Test(check_command, points_at_the_mistake)
{
	static const struct shell_case cases[] = {
		{ "weir check bad.yaml", 2, .err = "bad.yaml:4:5: *limtis*did you mean*limits*" },
		{ "weir check absent.yaml", 2, .err = "*absent.yaml*No such file*" },
		{ "weir check spaces.yaml", 2,
		  .err = "spaces.yaml:2:1: this is a no-break space*" },
	};

	scratch_write("bad.yaml", "services:\n  dns:\n    match: udp/53\n    limtis: {}\n");
	scratch_write("spaces.yaml", "services:\n\u00a0\u00a0dns: {match: udp/53}\n");
	expect_shell_cases(cases);

	json_auto_t *verdict =
		shell_json("weir check -c bad.yaml --json", 2, .err = "bad.yaml:4:5: *");
	const char *error = json_string_value(value_at_path(verdict, "error"));

	cr_expect(json_is_false(value_at_path(verdict, "valid")));
	cr_expect(strstr(error, "bad.yaml:4:5: ") == error, "%s", error);
}

Test(check_command, warns_of_an_outbound_limit_per_network)
{
	scratch_write("rules.yaml", "services: {leaving: {direction: out, match: any, "
				    "limits: {each: {per: network, rate: 1 pps}}}}");
	expect_shell("weir check rules.yaml", .out = "The rules are valid*",
		     .err = "Limit leaving.each is outbound*'per: destination, prefix: *");
}

Test(check_command, counts_what_it_read)
{
	scratch_write("feed.netset", "# a feed\n100.64.0.0/24 ; listed\n100.65.0.1\n");
	scratch_write(
		"rules.yaml",
		"deny-files: [feed.netset]\n"
		"services: {dns: {match: udp/53, limits: {each: {per: source, rate: 1 pps}}}}");

	json_auto_t *verdict = shell_json("weir check rules.yaml --json");

	cr_expect(json_is_true(value_at_path(verdict, "valid")));
	expect_number(count_at_path(verdict, "services"), 1);
	expect_number(count_at_path(verdict, "limits"), 1);
	expect_number(count_at_path(verdict, "list_entries"), 2);
}

Test(check_command, counts_routes_apart_and_holds_a_fallback_to_one_segment)
{
	static const struct shell_case cases[] = {
		{ .line = "head -c 65536 /dev/zero >page.html; head -c 1024 /dev/zero >few.json" },
		{ "weir check rules.yaml", .out = "*Services: 1, routes: 2, limits: 1, list*" },
		{ .line = "echo >>few.json" },
		{ "weir check rules.yaml", 2,
		  .err = "rules.yaml:7:36: *few.json has 1025 bytes*at most 1024*" },
	};

	scratch_write("rules.yaml", "services:\n"
				    "  shop:\n"
				    "    match: tcp/80\n"
				    "    protocol: http\n"
				    "    limits: {new: {rate: 5 cps, refuse: {busy: page.html}}}\n"
				    "    routes:\n"
				    "      a: {path: /a, refuse: {busy: few.json}}\n"
				    "      b: {path: /b}\n");
	expect_shell_cases(cases);
}

Test(check_command, takes_no_pipe_without_a_writer_for_an_empty_list)
{
	static const struct shell_case cases[] = {
		{ .line = "mkfifo feed" },
		{ "weir check rules.yaml", 2, .err = "*feed is a pipe that nothing writes to*" },
		{ "weir check feed", 2, .err = "*feed is a pipe that nothing writes to*" },
	};

	scratch_write("rules.yaml", "deny-files: feed");
	expect_shell_cases(cases);
}

// The pause outlasts the wait for a writer to come.
Test(check_command, reads_a_pipe_with_a_slow_or_silent_writer)
{
	static const struct shell_case cases[] = {
		{ "weir check <(sleep 1.5 && echo 'deny: [100.100.0.1, 100.64.0.1]')",
		  .out = "*list entries: 2." },
		{ "sleep 1.5 | weir check rules.yaml", .out = "*list entries: 0." },
		{ ": | weir check rules.yaml", .out = "*list entries: 0." },
	};

	scratch_write("rules.yaml", "deny-files: /dev/stdin");
	expect_shell_cases(cases);
}

Test(check_command, wants_leave_to_ban_for_udp)
{
	scratch_write("rules.yaml",
		      "services: {dns: {match: udp/53, limits: {each: "
		      "{per: source, rate: 2 packets/h, ban: {after: 3, for: 1h}}}}}");
	expect_shell("weir check rules.yaml", 2, .err = "*unproven*");
}

Test(check_command, wants_a_fleets_password_file)
{
	scratch_write("rules.yaml",
		      "fleet: {redis: 'redis://r/0', name: edge, password-file: absent}");
	expect_shell("weir check rules.yaml", 2, .err = "rules.yaml:1:*there is no */absent*");
	expect_shell("touch absent; weir check rules.yaml");
}

// ASan reserves far more address space than that, so this runs the plain build.
Test(check_command, refuses_an_endless_list_within_a_gibibyte)
{
	expect_shell("ulimit -v $((1 << 20)); \"$0\"/../weir check <(echo 'deny-files: /dev/zero')",
		     2, .err = "*/dev/zero is larger than the 256 MiB*");
}
