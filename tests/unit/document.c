// YAML in and out.
#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/random.h"
#include "../support/text_builder.h"
#include "messages.h"

#define AUTO_ARENA CLEANUP(arena_free) struct arena

Test(document, syntax_errors_have_a_place_and_a_cure)
{
	static const char *const cases[][2] = {
		{ "^```yaml\nservices: {}\n```", "delete the ``` lines" },
		{ "services:\n^\tdns: {}", "indent with spaces rather than tabs" },
		{ "deny: ^@home", "quote a value that starts with a symbol" },
		{ "deny: [198.18.0.1\nallow^: []", "from line 1; check the indentation, brackets" },
		{ "deny: \"198.18.0.1^", "quotes" },
		{ "deny: []\nallow: a^: b", "check the indentation" },
		{ "deny: []\n# caf^\xff\n", "save the file as UTF-8 text" },
		{ "deny: [^\"a\\0b\"]", "a NUL character" },
		{ "# a\u00a0note\ndry-run:^\u00a0true\ndeny: []", "a no-break space" },
		{ "deny: ^*bad", "*bad has no anchor" },
		{ "deny: &loop [^*loop]", "*loop has no anchor" },
		{ "a: &a 1\nb: &a [^*a]", "*a has no anchor" },

		{ "deny: ^!198.18.0.1", "does not mean \"not\"" },
		{ "deny: ^! [198.18.0.1]", "does not mean \"not\"" },
		{ "deny: [^!!binary MTk4]", "! starts a YAML tag" },
		{ "a: &a {}\nb: {^<<: *a}", "<< merges nothing" },
		{ "^[a]: b", "a key must be a plain word" },
		{ "deny: []\n---\n^allow: []", "a second YAML document" },
		{ "deny: [[[[[[[[[[[[[[[[^[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]",
		  "nested more than 16 deep" },
		{ "a: &a [[[[[[[[[x]]]]]]]]]\nb: [[[[[[[[[^*a]]]]]]]]]",
		  "nested more than 16 deep" },
	};

	for_each_case(bad, cases)
		expect_refusal((*bad)[0], (*bad)[1]);
}

static void expect_alias_bomb_refused(const char *seed, unsigned levels)
{
	AUTO_TEXT yaml = { 0 };

	text_add(&yaml, "a0: &a0 %s\n", seed);
	for (unsigned i = 0; i < levels; i++)
		text_add(&yaml, "a%u: &a%u [*a%u, *a%u, *a%u, *a%u]\n", i + 1, i + 1, i, i, i, i);
	text_add(&yaml, "last: [^*a%u]\n", levels);
	expect_refusal(yaml.data, "counting each alias as a copy");
}

Test(document, aliases_count_as_copies)
{
	AUTO_FREE char *long_word = format_text("%08000d", 0);

	expect_alias_bomb_refused("[x, y]", 9);
	expect_alias_bomb_refused(long_word, 5);
}

Test(document, aliases_and_stray_separators_are_welcome)
{
	AUTO_RULES rules = rules_of("---\n"
				    "---\n"
				    "services:\n"
				    "  a: {match: tcp/1, limits: &usual {l: {rate: 7 pps}}}\n"
				    "  b: {match: tcp/2, limits: *usual}\n"
				    "allow: ~\n"
				    "deny: null\n"
				    "---\n");
	AUTO_FREE char *shown = document_format(rules.document);

	expect_number(rules.services.items[1].limits.items->rate.amount.millionths, 7 * MILLIONTHS);
	expect_number(rules.inline_entries.count, 0);
	cr_expect(!strpbrk(shown, "&*"), "%s", shown);
}

static struct node *parsed(struct arena *arena, const char *yaml, struct error *error)
{
	// Without its NUL, as in a fleet's revision.
	AUTO_FREE char *exact = memcpy(allocate_zeroed(strlen(yaml), 1), yaml,
				       strlen(yaml)); // NOLINT(bugprone-not-null-terminated-result)

	return document_parse(arena, "given", true, exact, strlen(yaml), error);
}

Test(document, tags_and_aliases_mean_what_yaml_says)
{
	AUTO_ARENA arena = { 0 };
	struct error error;
	struct node *list =
		parsed(&arena, "[!!str null, !!null x, &a [&a 1], *a, &b {k: v}, *b]", &error);

	cr_assert(list, "%s", error.text);
	node_set(&arena, list->children[4], "k", NULL);

	AUTO_FREE char *shown = document_format(list);

	expect_text(shown, "- 'null'\n-\n- [1]\n- 1\n- {}\n- k: v\n");
	cr_expect(!parsed(&arena, "[a: b: c", &error));
	cr_expect(!parsed(&arena, "a: b\r# \u00e9\xff", &error));
	expect_text_has(error.text, "given:2:4: ");
}

Test(document, a_message_stays_utf8_wherever_it_cuts_a_value)
{
	struct error error;

	fail(&error, "%.3s|\u00e9\u20ac|\xc2\x9b|\xed\xa0\x80", "\u00e9\u00e9");
	expect_text(error.text, "\u00e9?|\u00e9\u20ac|??|???");
}

Test(document, what_libyaml_is_slow_over_is_refused)
{
	AUTO_FREE char *gap = format_text("deny: a^%4097sb", "");
	AUTO_TEXT directives = { 0 };

	expect_refusal(gap, "more than 4096 bytes in a row are blank");
	for (unsigned i = 0; i <= 16; i++)
		text_add(&directives, "%s%%TAG !t%u! x\n", i == 16 ? "^" : "", i);
	expect_refusal(directives.data, "no use for %TAG");
}

Test(document, an_edit_cannot_outgrow_what_can_be_read_back)
{
	AUTO_RULES rules = rules_of("services: {}");
	AUTO_FREE char *longest = format_text("%0*d", DOCUMENT_MAX_BYTES, 0);
	struct error error;

	cr_assert(rules_edit(&rules, NULL, "deny", longest, &error));
	expect_text_has(error.text, "more than 2000000 values or 16 MiB");
}

static struct node *random_scalar(struct arena *arena)
{
	static const char *const texts[] = {
		"plain", "100 packets/s", "2001:db8::",	 "::/0",    "null",   "~",   "a: b", "# no",
		"a #b",	 "[x]",		  "*star",	 "it's",    "\"q\"",  "- x", "a,b",  "---",
		"",	 "two\nlines",	  "caf\xc3\xa9", "\x1b[0m", "back\\",
	};

	return node_new_scalar(arena, RANDOM_ITEM(texts), "random");
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static struct node *random_container(struct arena *arena, unsigned depth)
{
	struct node *node = node_new(arena, random_one_in(2) ? NODE_MAP : NODE_LIST, "random");

	for (unsigned i = random_between(0, 6); i; i--) {
		if (node->kind == NODE_MAP)
			node_append(arena, node, random_scalar(arena));
		node_append(arena, node,
			    depth && random_one_in(3) ? random_container(arena, depth - 1)
						      : random_scalar(arena));
	}
	return node;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by the document's depth
static bool are_equal(const struct node *a, const struct node *b)
{
	if (a->kind != b->kind || a->count != b->count || strcmp(a->text, b->text) != 0)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (!are_equal(a->children[i], b->children[i]))
			return false;
	return true;
}

Test(document, what_is_written_reads_back_the_same)
{
	for (int round = 0; round < 500; round++) {
		AUTO_ARENA arena = { 0 };
		struct error error;
		const struct node *original = random_container(&arena, 3);
		AUTO_FREE char *yaml = document_format(original);
		const struct node *copy =
			document_parse(&arena, "shown", true, yaml, strlen(yaml), &error);

		cr_assert(copy, "%s:\n%s", error.text, yaml);
		cr_assert(are_equal(original, copy), "this reads back changed:\n%s", yaml);
	}
}
