#include "messages.h"

#include "../support/compile.h"
#include "../support/expect.h"

void expect_refusal(const char *marked_yaml, const char *message_part)
{
	int before = (int)strcspn(marked_yaml, "^"), line = 1, column = 1;
	struct error error;

	cr_assert(marked_yaml[before], "no ^ in %.200s", marked_yaml);
	for (int i = 0; i < before; i++) {
		line += marked_yaml[i] == '\n';
		column = marked_yaml[i] == '\n' ? 1 : column + 1;
	}

	AUTO_FREE char *yaml = format_text("%.*s%s", before, marked_yaml, marked_yaml + before + 1);
	AUTO_FREE char *place = format_text("rules.yaml:%d:%d: ", line, column);

	cr_assert(try_check(yaml, &error), "accepted: %.200s", yaml);
	expect_text_has(error.text, place, "For %.200s", marked_yaml);
	expect_text_has(error.text, message_part, "For %.200s", marked_yaml);
	cr_expect(error.invalid_input && error.located);
}

void expect_refusals(const refusal *cases, size_t count)
{
	for (size_t i = 0; i < count; i++)
		expect_refusal(cases[i][0], cases[i][1]);
}
