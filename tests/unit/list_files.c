#include <sys/stat.h>

#include "../support/compile.h"
#include "../support/expect.h"
#include "../support/scratch.h"
#include "../support/text_builder.h"

TestSuite(list_files, .init = scratch_enter, .fini = scratch_remove);

static void expect_entries(const struct rules *rules, const char *expected)
{
	AUTO_TEXT text = { 0 };
	char prefix[PREFIX_TEXT_BYTES];

	text_add(&text, "%s", "");
	vector_for_each(entry, &rules->file_entries)
		text_add(&text, "%s%c%s", text.bytes ? " " : "",
			 entry->listing == LISTING_ALLOW ? '+' : '-',
			 prefix_format(&entry->prefix, prefix));
	expect_text(text.data, expected);
}

Test(list_files, are_read_as_feeds_publish_them)
{
	static const char *const feeds[] = {
		"198.18.0.0/24\n2001:db8::1\n",
		"198.18.0.0/24\n2001:db8::1",
		"#\n# Entries: 2\n#\n198.18.0.0/24\n\n2001:db8::1 # a scanner\n",
		"; Expires: soon\n198.18.0.0/24 ; REF123\n2001:db8::1/128;REF456\n",
		"\ufeff198.18.0.0/24\r\n\r\n\ufeff2001:DB8::1\r\n",
		"198.18.0.0/24\r2001:db8::1\r",
		" \t198.18.0.77/24\t\n \n2001:db8:0:0:0:0:0:1  \n",
		"# Latin-1 in a comment: caf\xe9\n::ffff:198.18.0.0/120\n2001:db8::1\n",
	};

	for_each_case(feed, feeds) {
		scratch_write("feed", *feed);

		AUTO_RULES rules = rules_of("deny-files: feed");

		expect_entries(&rules, "-198.18.0.0/24 -2001:db8::1");
	}
}

Test(list_files, lie_beside_the_rules_and_are_shown_by_their_full_paths)
{
	AUTO_FREE char *folder = realpath(".", NULL);
	AUTO_FREE char *yaml = format_text(
		"deny-files: [bad, empty, %s/elsewhere]\nallow-files: [../good]\n", folder);
	AUTO_FREE char *full_path = format_text("%s/etc/bad", folder);
	AUTO_RULES rules = { 0 };
	struct error error;

	cr_assert(mkdir("etc", 0700) == 0);
	scratch_write("etc/bad", "198.18.0.1\n");
	scratch_write("etc/empty", "");
	scratch_write("elsewhere", "198.18.0.2\n");
	scratch_write("good", "198.18.0.3\n");
	assert_succeeds(rules_parse_text(&rules, "text", yaml, &error), error);
	for (int reading = 0; reading < 2; reading++) {
		assert_succeeds(rules_read_files(&rules, "etc/weir.yaml", &error), error);
		expect_entries(&rules, "+198.18.0.3 -198.18.0.1 -198.18.0.2");
	}
	expect_text(node_item(node_get(rules.document, "deny-files"), 0)->text, full_path);
	cr_expect(key_names_files("Deny-Files") && !key_names_files("deny"));
}

Test(list_files, a_wrong_line_is_named)
{
	static const char *const cases[][2] = {
		{ "# list\r\n198.18.0.1\r\n  oops\r\n", "/feed:3:3: 'oops' is not an address" },
		{ "<!DOCTYPE html>\n", "/feed:1:1: '<!DOCTYPE html>' is not an address" },
		{ "198.18.0.1 198.18.0.2\n", "one to a line, with comments after # or ;" },
		{ "198.18.0.1\xc2\xa0\n", "'198.18.0.1<no-break space>' is not an address" },
		{ "\xe2\x80\x8b::1\n", "'<zero-width space>::1' is not an address" },
		{ "\n198.18.0.1-198.18.0.9\n", "/feed:2:1: '198.18.0.1-198.18.0.9' is a range" },
		{ "198.18.0.1\n198.18.7.0/2",
		  "/feed:2:1: the file seems cut off in '198.18.7.0/2'" },
		{ "2001:db8::7/12", "/feed:1:1: the file seems cut off in '2001:db8::7/12'" },
	};
	static const char gzip_start[] = { 0x1f, (char)0x8b, 8, 0 };
	struct error error;

	for_each_case(bad, cases) {
		scratch_write("feed", (*bad)[0]);
		cr_assert(try_check("deny-files: feed", &error), "accepted: %s", (*bad)[0]);
		expect_text_has(error.text, (*bad)[1]);
	}
	scratch_write_bytes("feed", gzip_start, sizeof(gzip_start));
	cr_assert(try_check("deny-files: feed", &error));
	expect_text_has(error.text, "/feed:1:1: this is not UTF-8 text; unpack it");
}

Test(list_files, a_last_line_that_is_whole_is_not_taken_for_cut_off)
{
	static const char *const feeds[] = {
		"198.18.7.0/2\n", "198.18.7.0/2 # wide", "192.0.0.0/2",
		"198.18.7.7/24",  "198.18.7.7/0",
	};
	struct error error;

	for_each_case(feed, feeds) {
		scratch_write("feed", *feed);
		assert_succeeds(try_check("deny-files: feed", &error), error);
	}
}

Test(list_files, hold_a_bounded_number_of_entries)
{
	AUTO_RULES rules = { 0 };
	struct error error;

	scratch_write("feed", "198.18.0.1\n198.18.0.2\n");
	assert_succeeds(rules_parse_text(&rules, "text", "deny-files: feed", &error), error);
	rules.inline_entries.count = MAX_LIST_ENTRIES - 1;
	cr_assert(rules_read_files(&rules, "weir.yaml", &error));
	expect_text_has(error.text,
			"/feed:2:1: one entry too many; the most in all lists is 4000000");
}
