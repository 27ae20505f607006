// Reads what `ipset save` prints, for one set of addresses or networks.
#include <string.h>

#include "base/text.h"
#include "rules/feed_reader.h"

struct ipset {
	const char *name;
	unsigned long netmask; // the length that each address stands for, or 0
};

// The text of a comment is one word.
static char *take_word(char **rest)
{
	char *word = *rest + strspn(*rest, " \t");
	bool is_quoted = *word == '"';
	char *end = word + is_quoted + strcspn(word + is_quoted, is_quoted ? "\"" : " \t");

	*rest = end + (*end != '\0');
	*end = '\0';
	return word;
}

static int fail_for_more_than_addresses(struct feed_reader *reader, const char *text)
{
	return fail_at(reader->error, &reader->place,
		       "this ipset has '%.60s', and a list cannot hold ports or anything else but "
		       "addresses; save a set of type hash:ip or hash:net",
		       text);
}

static int read_create(struct feed_reader *reader, struct ipset *set, char *rest)
{
	const char *type = take_word(&rest);

	if (strcmp(type, "hash:ip") != 0 && strcmp(type, "hash:net") != 0 &&
	    strcmp(type, "bitmap:ip") != 0)
		return fail_for_more_than_addresses(reader, type);
	for (const char *option; *(option = take_word(&rest));)
		if (strcmp(option, "bitmask") == 0 ||
		    (strcmp(option, "netmask") == 0 &&
		     !text_to_number(take_word(&rest), family_bits(FAMILY_V6), &set->netmask)))
			return fail_for_more_than_addresses(reader, option);
	return 0;
}

static int read_add(struct feed_reader *reader, const struct ipset *set, char *rest)
{
	const char *member = take_word(&rest);
	struct span span;
	const char *end = span_scan(member, &span);

	if (end && *end == ',')
		return fail_for_more_than_addresses(reader, member);
	if (!end || *end)
		return feed_fail_span(reader, member, strlen(member));
	if (!*rest && feed_check_whole(reader, bytes_of_text(member), &span))
		return -1;
	for (const char *option; *(option = take_word(&rest));)
		if (strcmp(option, "nomatch") == 0)
			return fail_at(
				reader->error, &reader->place,
				"nomatch takes %s out of the set, which a list cannot do; "
				"remove the line, and put the address under allow if need be",
				member);
	if (set->netmask && set->netmask < span.first.length && !span.is_range)
		prefix_shorten(&span.first, (unsigned)set->netmask);
	return feed_add(reader, &span);
}

int feed_read_ipset(struct feed_reader *reader, char *line)
{
	struct ipset set = { 0 };

	for (; line; line = feed_take_line(reader)) {
		const char *command = take_word(&line), *name = take_word(&line);
		bool adds = strcmp(command, "add") == 0;

		if (!adds && strcmp(command, "create") != 0)
			return fail_at(reader->error, &reader->place,
				       "`ipset save` prints only create and add, not '%.60s'; save "
				       "the set again",
				       command);
		if (set.name && strcmp(set.name, name) != 0)
			return fail_at(reader->error, &reader->place,
				       "there are several sets here, '%.40s' and '%.40s'; save one "
				       "to a file, with `ipset save NAME`",
				       set.name, name);
		set.name = name;
		if (adds ? read_add(reader, &set, line) : read_create(reader, &set, line))
			return -1;
	}
	return 0;
}
