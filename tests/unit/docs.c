// The manual, its examples and the man pages agree with weir, and with each other.
#include "../support/scratch.h"
#include "../support/shell.h"

// Plain text, with a paragraph to a line.
#define READ_MAN_PAGE(name) \
	"MANWIDTH=1000 man --warnings --config-file /dev/null --local-file \"$0\"/../man/" name \
	" >page"
#define LIST_COMMANDS "weir --help | awk '/^  [a-z]/ { print $1 }'"
#define LIST_OPTIONS "weir %s --help | sed -nE 's/^ +(-., )?(--[^ ]+).*/\\2/p'"

TestSuite(docs, .init = scratch_enter, .fini = scratch_remove);

#define for_each_line(line, text) \
	for (char *rest_##line = (text), *(line); ((line) = strsep(&rest_##line, "\n"));)

// With no examples, the pattern itself is checked, and fails.
static void expect_valid_examples(void)
{
	expect_shell("echo secret >redis-password; echo {} >defaults.json; mkdir feeds\n"
		     "echo 198.18.0.0/24 | tee office.txt "
		     "feeds/{drop.json,level1.netset,cdn.json,zz.csv}\n"
		     "sed -i s,/etc/weir/redis-password,redis-password, *.yaml\n"
		     "for example in *.yaml; do weir check -c $example; done");
}

// The man pages take their examples from these pages.
Test(docs, have_valid_examples)
{
	expect_shell(
		"for page in \"$ROOT\"/{README,docs/*}.md; do\n"
		"  awk -v page=\"${page##*/}\" '\n"
		"    /^ *```/ { file = /```ya?ml/ ? page \"-line-\" NR \".yaml\" : \"\"; next }\n"
		"    file { print >file }' \"$page\"\n"
		"done");
	expect_valid_examples();
}

Test(docs, have_valid_examples_in_weir_yaml_5)
{
	expect_shell(READ_MAN_PAGE("weir.yaml.5"), .err = "");
	expect_shell("awk '!NF { next }\n"
		     "  !/^           / { file = \"\" }\n"
		     "  /^           (interfaces|services|system|fleet|deny-files):/ && !file {\n"
		     "    file = NR \".yaml\"\n"
		     "  }\n"
		     "  file { print substr($0, 12) >file }' page");
	expect_valid_examples();
}

Test(docs, have_links_that_lead_somewhere)
{
	expect_shell("anchors_of() {\n"
		     "  sed -nE '/^```/,/^```/d\n"
		     "    /^#+ /{s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\\L&/p}' \"$1\"\n"
		     "}\n"
		     "cd \"$ROOT\"\n"
		     "for page in *.md docs/*.md docs/internals/*.md; do\n"
		     "  while read -r link; do\n"
		     "    target=$(dirname $page)/${link%%#*}\n"
		     "    [[ $link != '#'* ]] || target=$page\n"
		     "    if [[ ! -e $target ]]; then\n"
		     "      echo \"$page links to $link, which does not exist\"\n"
		     "    elif [[ $link == *'#'* ]] && ! grep -qxF -- \"${link#*#}\" <(anchors_of "
		     "$target); then\n"
		     "      echo \"$page links to $link, which has no such heading\"\n"
		     "    fi\n"
		     "    ((++links))\n"
		     "  done < <(grep -oP '\\]\\(\\K(?!https?:)[^)]+' $page)\n"
		     "done\n"
		     "((links))",
		     .out = "");
}

Test(docs, name_every_command_and_option)
{
	AUTO_FREE char *commands = shell_output(LIST_COMMANDS, .out = "?*");

	expect_shell(READ_MAN_PAGE("weir.8"), .err = "");
	for_each_line(command, commands) {
		AUTO_FREE char *list = format_text(LIST_OPTIONS, command);
		AUTO_FREE char *options = shell_output(list, .out = "--?*");
		AUTO_FREE char *cut = format_text("awk '/^(   )?[^ ]/ { inside = $1 == \"weir\" && "
						  "$2 == \"%s\" } inside' page",
						  command);
		AUTO_FREE char *outline = format_text("   weir %s *Examples:*", command);
		AUTO_FREE char *section = shell_output(cut, .out = outline);

		for_each_line(option, options) {
			AUTO_FREE char *word = format_text(" %s", option);
			AUTO_FREE char *search = format_text(
				"grep -qE -- '%s([^a-z-]|$)' \"$ROOT\"/docs/*.md", option);

			expect_shell(search);
			if (strcmp(option, "--help") != 0 && strcmp(option, "--json") != 0)
				expect_text_has(section, word, "In weir(8).");
		}
	}
}

// A named table's keys are defined under its heading, and any other key wherever it is used.
static char *search_for_key(const char *table, const char *key)
{
	static const char *const headings[][2] = {
		{ "top_keys", "Top-level keys" },   { "service_keys", "Service keys" },
		{ "limit_keys", "Limit keys" },	    { "breaker_keys", "Circuit breakers" },
		{ "system_keys", "Load shedding" }, { "fleet_keys", "Fleet keys" },
		{ "route_keys", "Route keys" },
	};

	for_each_case(heading, headings)
		if (strcmp((*heading)[0], table) == 0)
			return format_text(
				"awk '/^(   )?[^ ]/ { inside = $0 == \"   %s\" } inside' page |\n"
				"  grep -E '^ {7}([a-z-]+, )*%s(, [a-z-]+)*(: [^,]*)?$'",
				(*heading)[1], key);
	cr_expect(strcmp(table, "keys") == 0, "%s has no heading", table);
	return format_text("grep -E '[{ ]%s:|^ {7}%s$' page", key, key);
}

Test(docs, name_every_key_in_weir_yaml_5)
{
	AUTO_FREE char *keys = shell_output("awk -F '\"' '\n"
					    "  match($0, /struct key [a-z_]*keys\\[\\] =/) {\n"
					    "    table = substr($0, RSTART + 11, RLENGTH - 15)\n"
					    "  }\n"
					    "  table && NF > 2 { print table, $2 }\n"
					    "  /};/ { table = \"\" }' \"$ROOT\"/user/rules/*.c",
					    .out = "*\nlimit_keys rate\n*");

	expect_shell(READ_MAN_PAGE("weir.yaml.5"), .err = "");
	for_each_line(key, keys) {
		const char *table = strsep(&key, " ");
		AUTO_FREE char *search = search_for_key(table, key);

		expect_shell(search);
	}
}

// FILE:NAME is a live test, and SUITE/NAME one of the datapath.
static void expect_test_to_exist(char *name)
{
	bool is_live = strchr(name, ':');
	const char *group = strsep(&name, ":/");
	AUTO_FREE char *search =
		is_live ? format_text("grep -xF 'test_%s() {' \"$ROOT\"/tests/e2e/%s.sh", name,
				      group)
			: format_text("grep '^Test(%s, \\+%s' \"$ROOT\"/tests/datapath/*.c", group,
				      name);

	expect_shell(search);
}

Test(docs, name_tests_that_exist_for_each_promise)
{
	AUTO_FREE char *rows =
		shell_output("sed '/^## The long runs/q' \"$ROOT\"/docs/internals/promises.md |\n"
			     "  grep -P '^\\| (?!Fault)'");

	for_each_line(row, rows) {
		scratch_write("row", row);

		AUTO_FREE char *names =
			shell_output("sed -n 's/.* | \\(.*\\) |$/\\1/p' row |\n"
				     "  grep -oP '`\\K[a-z_-]+[:/][a-z_0-9*]+(?=`)' || true");

		cr_assert(names[0], "this row does not end with its tests: %s", row);
		for_each_line(name, names)
			expect_test_to_exist(name);
	}
}
