// The lines that keep bans and switches across a reboot.
#include "plan/ops.h"
#include "../support/expect.h"
#include "../support/hosts.h"

#define UNIX_MS 1800000000000ULL
#define HOUR_MS 3600000ULL

static const struct clocks made = { 5 * NS_PER_HOUR, UNIX_MS };

static bool parse(const char *text, const struct clocks *now, struct op *op)
{
	static char line[OP_LINE_BYTES];

	snprintf(line, sizeof(line), "%s", text);
	return op_parse(line, strlen(line), now, op);
}

// Later releases must read these, so they never change.
Test(ops, are_read_and_written_in_the_first_format)
{
	static const char *const lines[] = {
		"2a8b88e0 ban hand 7 18000000000000 1800000000000 21600000000000 0 198.18.0.0/16 "
		"ssh: née\n",
		"7f3575b3 lift fleet 1800000000001 18000000000000 1800000000000 never "
		"99999999999999 2001:db8::1 \n",
		"2b297000 switch brought 0 18000000000000 1800000000000 never 0 off web\n",
		"57638172 imposed hand 0 18000000000000 1800000000000 21600000000000 0 198.18.0.1 "
		"dns.each\n",
	};
	char written[OP_LINE_BYTES];
	struct op op;

	for_each_case(line, lines) {
		cr_assert(parse(*line, NULL, &op), "%s", *line);
		expect_number(op.kind, line - lines);
		op_format(&op, made, written);
		expect_text(written, *line);
	}
	cr_assert(parse(lines[0], NULL, &op));
	expect_text(op.text, "ssh: née");
	expect_number(op.ends_ns, 6 * NS_PER_HOUR);
	expect_number(op.stamp, 7);
}

Test(ops, with_any_byte_changed_or_cut_short_are_damaged)
{
	struct op ban = { OP_BAN, .prefix = address("198.18.0.0/24"), .ends_ns = BAN_NEVER_ENDS },
		  op;
	char line[OP_LINE_BYTES];
	size_t bytes = op_format(&ban, made, line);

	for (size_t i = 0; i < bytes; i++) {
		AUTO_FREE char *cut = format_text("%.*s", (int)i, line);

		cr_expect(!parse(cut, NULL, &op), "%s", cut);
		line[i] ^= 1;
		cr_expect(!parse(line, NULL, &op), "%s", line);
		line[i] ^= 1;
	}
}

Test(ops, after_a_reboot_have_the_time_left_that_the_wall_clock_gives)
{
	static const struct {
		uint64_t unix_ms, left_ns;
	} boots[] = {
		{ UNIX_MS, 3 * NS_PER_HOUR },
		{ UNIX_MS + HOUR_MS, 2 * NS_PER_HOUR },
		{ UNIX_MS + 3 * HOUR_MS, 0 },
		{ UNIX_MS * 9, 0 },
		// The clock has yet to be set.
		{ 1000, 3 * NS_PER_HOUR },
	};
	struct op ban = { OP_BAN, .prefix = address("198.18.0.1"), .made_ns = made.monotonic_ns,
			  .ends_ns = made.monotonic_ns + 3 * NS_PER_HOUR },
		  op;
	char line[OP_LINE_BYTES];

	op_format(&ban, made, line);
	for_each_case(boot, boots) {
		cr_assert(parse(line, &(struct clocks){ NS_PER_SECOND, boot->unix_ms }, &op));
		expect_number(op.ends_ns, boot->left_ns ? NS_PER_SECOND + boot->left_ns : 0);
	}
}
