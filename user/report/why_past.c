// What `weir why` tells of the last hour.
#include <string.h>
#include <sys/param.h>

#include "report/history/history.h"
#include "report/notices.h"
#include "report/why.h"

enum { NAMED_FLOODS = 3 };
// The step under way is not in the history yet, and a restart of the agent takes a moment.
enum { UNWRITTEN_S = 2 * HISTORY_STEP_S };

static json_t *floods_in_question(const struct inquest *inquest, const struct history *history,
				  uint64_t now_ns)
{
	json_auto_t *all = history_list_floods(history, now_ns);
	json_t *floods = json_array(), *flood;
	size_t i;

	json_array_foreach(all, i, flood)
		if (!json_flag_at(flood, "dry_run") &&
		    (!json_object_get(flood, "service") ||
		     json_object_get(inquest->services, json_text_at(flood, "service"))))
			json_array_append(floods, flood);
	return floods;
}

json_t *inquest_look_back(const struct inquest *inquest, uint64_t counting_since_ns,
			  uint64_t now_ns)
{
	CLEANUP(history_close) struct history *history = history_read();
	uint32_t watched_s = history_watched_s(history, now_ns);
	bool is_kept =
		watched_s || json_flag_at(json_object_get(inquest->snapshot, "agent"), "running");

	// The tallies may know more: of this moment, or of a time without an agent.
	history_add_refusals(
		history,
		&(struct tallies){ &inquest->sources, inquest->labels, counting_since_ns, now_ns },
		HISTORY_S);
	return json_pack("{so so so}", "refusals",
			 history_list_refusals(history, &inquest->question->address, now_ns),
			 "floods", floods_in_question(inquest, history, now_ns), "recorded_s",
			 is_kept ? json_integer(watched_s) : json_null());
}

// For the caller to free.
static char *describe_when(const json_t *spell)
{
	uint64_t first = json_count_at(spell, "first_seconds_ago"),
		 last = json_count_at(spell, "seconds_ago");
	char from[SECONDS_TEXT_BYTES], until[SECONDS_TEXT_BYTES];

	seconds_format(first, from);
	seconds_format(last, until);
	if (first <= 1)
		return format_text("just now");
	if (last <= 1)
		return format_text("%s ago until now", from);
	return first - last <= 1 ? format_text("%s ago", until)
				 : format_text("%s to %s ago", from, until);
}

// IPv6 refusals are recorded by network. Returns null if this one is of the address alone.
static const char *network_of(const json_t *refusal, const json_t *answer)
{
	const char *source = json_text_at(refusal, "address");

	return strcmp(source, json_text_at(answer, "address")) == 0 ? NULL : source;
}

void past_print_summary(const json_t *answer, FILE *out)
{
	const json_t *refusals = json_object_get(answer, "refusals"), *refusal;
	uint64_t recorded_s = json_count_at(answer, "recorded_s");
	char time[SECONDS_TEXT_BYTES];
	size_t i;

	if (json_flag_at(answer, "refused"))
		return;
	json_array_foreach(refusals, i, refusal) {
		if (json_flag_at(refusal, "dry_run"))
			continue;

		const char *network = network_of(refusal, answer);

		fprintf(out, "%s%s was last refused %s ago, by %s.\n",
			network ? "An address in " : "It", network ? network : "",
			seconds_format(json_count_at(refusal, "seconds_ago"), time),
			json_text_at(refusal, "rule"));
		return;
	}
	if (json_is_null(json_object_get(answer, "recorded_s")))
		fputs("No refusal of it is on record, but only `weir agent` keeps them for long.\n",
		      out);
	else if (recorded_s < HISTORY_S - UNWRITTEN_S)
		fprintf(out, "No refusal of it is on record, which covers %s of the last hour.\n",
			seconds_format(recorded_s, time));
	else
		fputs("No refusal of it is on record for the last hour.\n", out);
}

static void print_refusals(const json_t *answer, FILE *out)
{
	const json_t *refusals = json_object_get(answer, "refusals");
	static const char *const headings[] = { "WHEN", "REFUSED BY", "ABOUT" };
	struct table table = { .alignments = "llr" };
	char count[COUNT_TEXT_BYTES];
	const json_t *refusal;
	size_t i;

	if (!json_array_size(refusals))
		return;
	table_add_headings(&table, headings);
	json_array_foreach(refusals, i, refusal) {
		AUTO_FREE char *when = describe_when(refusal);
		uint64_t packets = json_count_at(refusal, "packets");

		table_add(&table, "%s", when);
		table_add(&table, "%s%s", json_text_at(refusal, "rule"),
			  json_flag_at(refusal, "dry_run") ? " (dry run)" : "");
		table_add(&table, "%s packet%s", count_format(packets, count),
			  packets == 1 ? "" : "s");
	}

	const char *network = network_of(json_array_get(refusals, 0), answer);

	fputc('\n', out);
	if (network)
		fprintf(out, "Refusals of any address in %s:\n", network);
	table_print(&table, out);
}

void past_print(const json_t *answer, FILE *out)
{
	const json_t *floods = json_object_get(answer, "floods");
	size_t count = json_array_size(floods);

	print_refusals(answer, out);
	if (count)
		fputs("\nIn a flood, a light sender's refusals can go unseen:\n", out);
	for (size_t i = 0; i < MIN(count, NAMED_FLOODS); i++) {
		AUTO_FREE char *when = describe_when(json_array_get(floods, i));

		fprintf(out, "  %s was flooded %s.\n",
			json_text_at(json_array_get(floods, i), "rule"), when);
	}
	if (count > NAMED_FLOODS)
		fprintf(out, "  --json lists %zu more.\n", count - NAMED_FLOODS);
}
