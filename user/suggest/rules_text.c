// Writes a proposal as a rules file, with the evidence in its comments.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "suggest/proposal.h"

enum { LINE_COLUMNS = 80 };

// The text must be printable ASCII, since YAML also ends a comment at some other characters.
static void print_comment(FILE *out, const char *indent, const char *text)
{
	while (*text) {
		int column = fprintf(out, "%s#", indent);

		do {
			int length = (int)strcspn(text, " ");

			column += fprintf(out, " %.*s", length, text);
			text += length;
			text += strspn(text, " ");
		} while (*text && column + (int)strcspn(text, " ") < LINE_COLUMNS);
		fputc('\n', out);
	}
}

static void print_remarks(FILE *out, const char *indent, const char *label, const json_t *remarks)
{
	for (size_t i = 0; i < json_array_size(remarks); i++) {
		AUTO_FREE char *text =
			format_text("%s%s", label, json_string_value(json_array_get(remarks, i)));

		print_comment(out, indent, text);
	}
}

static void print_guess(FILE *out, const json_t *local)
{
	const char *first = json_string_value(json_array_get(local, 0));
	const char *second = json_string_value(json_array_get(local, 1));

	if (!first)
		return;

	AUTO_FREE char *text = format_text(
		"This host is guessed to be %s%s%s, which most packets are from or to. If that is "
		"wrong, give --local PREFIX.",
		first, second ? " and " : "", second ? second : "");

	print_comment(out, "", text);
}

static void print_preface(FILE *out, const json_t *proposal)
{
	AUTO_FREE char *origin = format_text(
		"Suggested by weir from %s: %" PRIu64 " packets in %.1f s. Limits are at least %gx "
		"the busiest second, rounded up, unless a load test sets them.",
		json_text_at(proposal, "source"), json_count_at(proposal, "packets"),
		json_real_at(proposal, "seconds"), json_real_at(proposal, "headroom"));

	print_comment(out, "", origin);
	if (json_flag_at(proposal, "local_is_guessed"))
		print_guess(out, json_object_get(proposal, "local"));
	print_remarks(out, "", "", json_object_get(proposal, "notes"));
	print_remarks(out, "", "WARNING: ", json_object_get(proposal, "warnings"));
	fprintf(out, "#\n# Load them with: weir up%s -c FILE\n\n",
		json_object_get(proposal, "interface") ? "" : " INTERFACE");
}

static void print_limit(FILE *out, const char *name, const json_t *limit)
{
	fprintf(out, "      # %s\n      %s: {", json_text_at(limit, "reason"), name);
	if (json_text_at(limit, "per"))
		fprintf(out, "per: %s, ", json_text_at(limit, "per"));
	fprintf(out, "rate: %s", json_text_at(limit, "rate"));
	if (json_count_at(limit, "burst"))
		fprintf(out, ", burst: %" PRIu64, json_count_at(limit, "burst"));
	fputs("}\n", out);
}

static void print_service(FILE *out, const char *name, const json_t *service)
{
	json_t *limits = json_object_get(service, "limits"), *limit;
	const char *limit_name, *match = json_text_at(service, "match");

	print_remarks(out, "  ", "", json_object_get(service, "notes"));
	fprintf(out, strchr(match, ',') ? "  %s:\n    match: [%s]\n" : "  %s:\n    match: %s\n",
		name, match);
	if (json_object_size(limits))
		fputs("    limits:\n", out);
	json_object_foreach(limits, limit_name, limit)
		print_limit(out, limit_name, limit);
}

char *proposal_as_rules(const json_t *proposal)
{
	json_t *services = json_object_get(proposal, "services"), *value;
	const json_t *interface = json_object_get(proposal, "interface");
	const char *name, *gap = "";
	char *text = NULL;
	size_t bytes;
	FILE *out = must_exist(open_memstream(&text, &bytes));

	print_preface(out, proposal);
	if (interface) {
		// A JSON string is a YAML one.
		AUTO_FREE char *quoted = must_exist(json_dumps(interface, JSON_ENCODE_ANY));

		fprintf(out, "interfaces: [%s]\n\n", quoted);
	}
	print_comment(out, "",
		      "Refuses nothing, and counts what it would. Delete it once `weir status` "
		      "shows no real client there.");
	fputs("dry-run: true\n\n", out);
	fputs(json_object_size(services) ? "services:\n" : "services: {}\n", out);
	json_object_foreach(services, name, value) {
		fputs(gap, out);
		print_service(out, name, value);
		gap = "\n";
	}
	fclose(out);
	return must_exist(text);
}
