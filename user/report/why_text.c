// An answer of `weir why` as a person reads it.
#include <math.h>
#include <string.h>

#include "report/notices.h"
#include "report/why.h"

// Past this many findings, those that pass are left out.
enum { MAX_FINDINGS_IN_FULL = 30, MAX_NAMED_RULES = 4 };

static enum ruling ruling_of(const json_t *finding)
{
	enum ruling ruling = 0;

	while (ruling + 1 < RULING_COUNT &&
	       strcmp(json_text_at(finding, "verdict"), ruling_names[ruling]) != 0)
		ruling++;
	return ruling;
}

static char *name_of(const json_t *finding)
{
	const char *service = json_text_at(finding, "service");

	return format_text("%s%s%s", service ? service : "", service ? "." : "",
			   json_text_at(finding, "rule"));
}

static const char *wait_format(double seconds, char text[SECONDS_TEXT_BYTES])
{
	if (seconds >= 1)
		return seconds_format((uint64_t)ceil(seconds), text);
	snprintf(text, SECONDS_TEXT_BYTES, "%.0fms", ceil(seconds * 1000));
	return text;
}

// Prints nothing, and returns false, if no finding has that ruling.
static bool print_rules(const json_t *answer, enum ruling ruling, const char *verb, FILE *out)
{
	json_auto_t *named = json_object();
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(answer, "findings"), i, finding) {
		AUTO_FREE char *name = name_of(finding);

		if (ruling_of(finding) != ruling || json_object_get(named, name))
			continue;
		if (!json_object_size(named))
			fprintf(out, "%s %s %s", json_text_at(answer, "address"), verb, name);
		else if (json_object_size(named) < MAX_NAMED_RULES)
			fprintf(out, ", %s", name);
		json_object_set_new(named, name, json_true());
	}
	if (json_object_size(named))
		fputs(json_object_size(named) > MAX_NAMED_RULES ? " and more." : ".", out);
	return json_object_size(named);
}

// What has to happen before the address passes again.
static void print_prospect(const json_t *answer, FILE *out)
{
	bool has_end = true, awaits_close = false;
	char wait[SECONDS_TEXT_BYTES];
	const json_t *finding;
	double seconds = 0;
	size_t i;

	json_array_foreach(json_object_get(answer, "findings"), i, finding) {
		if (ruling_of(finding) != RULING_REFUSES)
			continue;
		if (json_flag_at(finding, "awaits_close"))
			awaits_close = true;
		else if (json_is_null(json_object_get(finding, "seconds_left")))
			has_end = false;
		seconds = fmax(seconds, json_real_at(finding, "seconds_left"));
	}
	if (!has_end)
		fputs("Waiting will not end that.\n", out);
	else if (seconds >= 1)
		fprintf(out, "It passes again in %s%s.\n", wait_format(seconds, wait),
			awaits_close ? ", if a connection has closed by then" : "");
	else if (awaits_close)
		fputs("It passes again when a connection closes.\n", out);
	else
		fputs("It passes again within a second of easing off.\n", out);
}

static void print_conclusion(const json_t *answer, FILE *out)
{
	if (!print_rules(answer, RULING_REFUSES, "is refused by", out)) {
		if (!print_rules(answer, RULING_WOULD_REFUSE,
				 "passes, but without the dry run would be refused by", out) &&
		    !print_rules(answer, RULING_UNSURE, "may be refused by", out))
			fprintf(out, "Nothing refuses %s now.", json_text_at(answer, "address"));
		fputc('\n', out);
		return;
	}
	fputc(' ', out);
	print_prospect(answer, out);
}

static void add_finding(struct table *table, const json_t *finding)
{
	static const enum style styles[RULING_COUNT] = { STYLE_GOOD, STYLE_WARNING, STYLE_WARNING,
							 STYLE_BAD };
	double seconds_left = json_real_at(finding, "seconds_left");
	AUTO_FREE char *name = name_of(finding);
	char wait[SECONDS_TEXT_BYTES];

	table_add(table, "%s", name);
	table_add(table, "%s%s%s", json_text_at(finding, "verdict"),
		  seconds_left > 0 ? " for " : "",
		  seconds_left > 0 ? wait_format(seconds_left, wait) : "");
	table_style(table, styles[ruling_of(finding)]);
	table_add(table, "%s", json_text_at(finding, "text"));
}

static void print_findings(const json_t *answer, FILE *out)
{
	static const char *const headings[] = { "RULE", "VERDICT", "BECAUSE" };
	const json_t *findings = json_object_get(answer, "findings"), *finding;
	struct table table = { .alignments = "lll" };
	size_t i, left_out = 0;

	if (!json_array_size(findings)) {
		fputs("No list, ban or limit bears on it.\n", out);
		return;
	}
	table_add_headings(&table, headings);
	json_array_foreach(findings, i, finding) {
		if (json_array_size(findings) > MAX_FINDINGS_IN_FULL &&
		    ruling_of(finding) == RULING_PASSES)
			left_out++;
		else
			add_finding(&table, finding);
	}
	fputc('\n', out);
	table_print(&table, out);
	if (left_out)
		fprintf(out, "%zu more rules let it pass; --port or --json shows them.\n",
			left_out);
}

void why_print(const json_t *answer, FILE *out)
{
	unprotected_print(json_object_get(answer, "interfaces"), out);
	interruption_print(answer, out);
	print_conclusion(answer, out);
	past_print_summary(answer, out);
	trial_print(answer, out);
	print_findings(answer, out);
	past_print(answer, out);
}
