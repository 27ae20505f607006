// An explanation as a person reads it.
#include <string.h>
#include <sys/param.h>

#include "report/notices.h"
#include "report/table.h"
#include "report/why/why.h"

// Past this many findings, those that pass are left out.
enum { MAX_FINDINGS_IN_FULL = 30, MAX_NAMED_RULES = 4, MAX_NAMED_FLOODS = 3 };
// The step under way is not in the history yet, and a restart of the agent takes a moment.
enum { UNWRITTEN_S = 2 * HISTORY_STEP_S };

static const char *name_format(const struct finding *finding, char text[RULE_TEXT_BYTES])
{
	snprintf(text, RULE_TEXT_BYTES, "%s%s%s", finding->service ? finding->service->name : "",
		 finding->service ? "." : "", finding->rule);
	return text;
}

static const char *wait_format(uint64_t wait_ns, char text[SECONDS_TEXT_BYTES])
{
	if (wait_ns >= NS_PER_SECOND)
		return seconds_format(whole_seconds_until(wait_ns, 0), text);
	snprintf(text, SECONDS_TEXT_BYTES, "%llums", howmany(wait_ns, NS_PER_MS));
	return text;
}

// Prints nothing, and returns false, if no finding has that verdict.
static bool print_rules(const struct findings *findings, enum why_verdict verdict,
			const char *address, const char *verb, FILE *out)
{
	char names[MAX_NAMED_RULES + 1][RULE_TEXT_BYTES];
	size_t count = 0;

	vector_for_each(finding, &findings->all) {
		if (finding->verdict != verdict || count > MAX_NAMED_RULES)
			continue;

		size_t same = 0;

		name_format(finding, names[count]);
		while (strcmp(names[same], names[count]) != 0)
			same++;
		count += same == count;
	}
	if (!count)
		return false;
	fprintf(out, "%s %s %s", address, verb, names[0]);
	for (size_t i = 1; i < MIN(count, MAX_NAMED_RULES); i++)
		fprintf(out, ", %s", names[i]);
	fputs(count > MAX_NAMED_RULES ? " and more." : ".", out);
	return true;
}

// What has to happen before the address passes again.
static void print_prospect(const struct findings *findings, FILE *out)
{
	char wait[SECONDS_TEXT_BYTES];
	const char *if_closed = findings->awaits_answer ? ", if a request has been answered by then"
							: ", if a connection has closed by then";

	if (findings->is_endless)
		fputs(" Waiting will not end that.", out);
	else if (findings->wait_ns >= NS_PER_SECOND)
		fprintf(out, " It passes again in %s%s.", wait_format(findings->wait_ns, wait),
			findings->awaits_close ? if_closed : "");
	else if (findings->awaits_close)
		fprintf(out, " It passes again when %s.",
			findings->awaits_answer ? "a request is answered" : "a connection closes");
	else
		fputs(" It passes again within a second of easing off.", out);
	vector_for_each(finding, &findings->all)
		if (finding->verdict == WHY_REFUSES && !finding->is_only_of_udp)
			return;
	fputs(" Only its UDP is refused; it can still ask over TCP.", out);
}

static void print_conclusion(const struct explanation *explanation, FILE *out)
{
	const struct findings *findings = &explanation->findings;
	char address[PREFIX_TEXT_BYTES];

	prefix_format(&explanation->findings.client, address);
	if (print_rules(findings, WHY_REFUSES, address, "is refused by", out))
		print_prospect(findings, out);
	else if (!print_rules(findings, WHY_WOULD_REFUSE, address,
			      "passes, but without the dry run would be refused by", out) &&
		 !print_rules(findings, WHY_MAY_REFUSE, address, "may be refused by", out))
		fprintf(out, "Nothing refuses %s now.", address);
	fputc('\n', out);
}

static void print_routes(const struct findings *findings, FILE *out)
{
	vector_for_each(service, &findings->services) {
		if ((*service)->parent)
			fprintf(out, "The request takes the route %s.\n", (*service)->name);
		else if (findings_taker(findings, *service) == *service)
			fprintf(out, "The request goes to %s, and takes no route.\n",
				(*service)->name);
	}
}

// Whether it only says that some request of a route might be refused.
static bool awaits_request(const struct findings *findings, const struct finding *finding)
{
	return !findings->has_request && finding->verdict == WHY_MAY_REFUSE &&
	       finding->is_of_requests && finding->service->parent;
}

static void print_findings(const struct findings *findings, FILE *out)
{
	static const char *const headings[] = { "RULE", "VERDICT", "BECAUSE" };
	static const enum style styles[WHY_VERDICT_COUNT] = { STYLE_GOOD, STYLE_WARNING,
							      STYLE_WARNING, STYLE_BAD };
	char name[RULE_TEXT_BYTES], wait[SECONDS_TEXT_BYTES];
	struct table table = { .alignments = "lll" };
	size_t left_out = 0, undecided = 0, rules = 0;

	vector_for_each(finding, &findings->all)
		rules += !finding->is_remark;
	if (!rules) {
		fputs("No list, ban or limit bears on it.\n", out);
		return;
	}
	table_add_headings(&table, headings);
	vector_for_each(finding, &findings->all) {
		bool has_wait = finding->wait_ns && finding->wait_ns != WAIT_WITHOUT_END;

		if (finding->is_remark)
			continue;
		if (findings->all.count > MAX_FINDINGS_IN_FULL && finding->verdict == WHY_PASSES) {
			left_out++;
			continue;
		}
		if (findings->all.count > MAX_FINDINGS_IN_FULL &&
		    awaits_request(findings, finding)) {
			undecided++;
			continue;
		}
		table_add(&table, "%s", name_format(finding, name));
		table_add(&table, "%s%s%s", why_verdict_names[finding->verdict],
			  has_wait ? " for " : "",
			  has_wait ? wait_format(finding->wait_ns, wait) : "");
		table_style(&table, styles[finding->verdict]);
		table_add(&table, "%s", finding->text);
	}
	fputc('\n', out);
	table_print(&table, out);
	if (left_out)
		fprintf(out, "%zu more rules let it pass; --port or --json shows them.\n",
			left_out);
	if (undecided)
		fprintf(out, "%zu limits of routes depend on the request; --request names one.\n",
			undecided);
}

static void print_remarks(const struct findings *findings, FILE *out)
{
	const char *gap = "\n";

	vector_for_each(finding, &findings->all) {
		if (!finding->is_remark)
			continue;
		fprintf(out, "%s%s (%s), %s\n", gap, finding->service->name, finding->rule,
			finding->text);
		gap = "";
	}
}

// For the caller to free.
static char *describe_when(const struct spell *spell)
{
	char from[SECONDS_TEXT_BYTES], until[SECONDS_TEXT_BYTES];

	seconds_format(spell->first_seconds_ago, from);
	seconds_format(spell->seconds_ago, until);
	if (spell->first_seconds_ago <= 1)
		return format_text("just now");
	if (spell->seconds_ago <= 1)
		return format_text("%s ago until now", from);
	return spell->first_seconds_ago - spell->seconds_ago <= 1
		       ? format_text("%s ago", until)
		       : format_text("%s to %s ago", from, until);
}

// IPv6 refusals are recorded by network. Returns null if they are of the address alone.
static const char *refused_network(const struct explanation *explanation,
				   char text[PREFIX_TEXT_BYTES])
{
	const struct prefix *source = &explanation->refusals.items[0].address;

	return prefix_compare(source, &explanation->findings.client) ? prefix_format(source, text)
								     : NULL;
}

static void print_last_refusal(const struct explanation *explanation, FILE *out)
{
	char time[SECONDS_TEXT_BYTES], text[PREFIX_TEXT_BYTES];

	vector_for_each(refusal, &explanation->refusals) {
		if (refusal->is_dry_run)
			continue;

		const char *network = refused_network(explanation, text);

		fprintf(out, "%s%s was last refused %s ago, by %s.\n",
			network ? "An address in " : "It", network ? network : "",
			seconds_format(refusal->seconds_ago, time), refusal->rule);
		return;
	}
	if (!explanation->is_recorded)
		fputs("No refusal of it is on record, but only `weir agent` keeps them for long.\n",
		      out);
	else if (explanation->recorded_s < HISTORY_S - UNWRITTEN_S)
		fprintf(out, "No refusal of it is on record, which covers %s of the last hour.\n",
			seconds_format(explanation->recorded_s, time));
	else
		fputs("No refusal of it is on record for the last hour.\n", out);
}

static void print_refusals(const struct explanation *explanation, FILE *out)
{
	static const char *const headings[] = { "WHEN", "REFUSED BY", "ABOUT" };
	char count[COUNT_TEXT_BYTES], network[PREFIX_TEXT_BYTES];
	struct table table = { .alignments = "llr" };

	table_add_headings(&table, headings);
	vector_for_each(refusal, &explanation->refusals) {
		AUTO_FREE char *when = describe_when(refusal);

		table_add(&table, "%s", when);
		table_add(&table, "%s%s", refusal->rule, refusal->is_dry_run ? " (dry run)" : "");
		table_add(&table, "%s %s%s", count_format(refusal->packets, count),
			  refusal->is_of_requests ? "request" : "packet",
			  refusal->packets == 1 ? "" : "s");
	}
	fputc('\n', out);
	if (refused_network(explanation, network))
		fprintf(out, "Refusals of any address in %s:\n", network);
	table_print(&table, out);
}

static void print_floods(const struct spells *floods, FILE *out)
{
	fputs("\nIn a flood, a light sender's refusals can go unseen:\n", out);
	for (size_t i = 0; i < MIN(floods->count, MAX_NAMED_FLOODS); i++) {
		AUTO_FREE char *when = describe_when(&floods->items[i]);

		fprintf(out, "  %s was flooded %s.\n", floods->items[i].rule, when);
	}
	if (floods->count > MAX_NAMED_FLOODS)
		fprintf(out, "  --json lists %zu more.\n", floods->count - MAX_NAMED_FLOODS);
}

void why_print(const struct explanation *explanation, FILE *out)
{
	const struct live_status *live = explanation->snapshot->live;

	unprotected_print(&live->interfaces, out);
	interruption_print(live->is_interrupted, out);
	if (explanation->findings.has_request)
		print_routes(&explanation->findings, out);
	print_conclusion(explanation, out);
	if (!explanation->findings.is_refused)
		print_last_refusal(explanation, out);
	trial_print(live->confirm_within_s, out);
	print_findings(&explanation->findings, out);
	print_remarks(&explanation->findings, out);
	if (explanation->refusals.count)
		print_refusals(explanation, out);
	if (explanation->floods.count)
		print_floods(&explanation->floods, out);
}
