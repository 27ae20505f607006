// A list of bans as JSON and as text.
#include <string.h>
#include <sys/param.h>

#include "report/bans.h"
#include "report/table.h"

enum { SHOWN_LIFTS = 3 };

static json_t *ban_to_json(const struct ban_list *list, const struct ban_row *ban)
{
	char address[PREFIX_TEXT_BYTES];
	json_t *left =
		ban->ends_ns == BAN_NEVER_ENDS
			? json_null()
			: json_integer((json_int_t)whole_seconds_until(ban->ends_ns, list->now_ns));
	json_t *lifts = ban->lifts.count ? json_array() : NULL;

	vector_for_each(lift, &ban->lifts)
		json_array_append_new(lifts, json_string(prefix_format(lift, address)));
	return json_pack("{ss ss so ss* so* ss* so* so*}", "address",
			 prefix_format(&ban->prefix, address), "cause", ban_cause(ban),
			 "seconds_left", left, "reason", ban->reason, "except", lifts, "limit",
			 ban->limit, "dry_run", ban->limit ? json_boolean(ban->dry_run) : NULL,
			 "everywhere", ban->is_everywhere ? json_true() : NULL);
}

json_t *bans_to_json(const struct ban_list *list)
{
	json_t *bans = json_array();

	vector_for_each(ban, &list->rows)
		json_array_append_new(bans, ban_to_json(list, ban));
	return json_pack("{so sI sI}", "bans", bans, "matching", (json_int_t)list->matching,
			 "total", (json_int_t)list->total);
}

void bans_print_json(const struct ban_list *list, bool is_interrupted, FILE *out)
{
	fputs("{\n  \"bans\": [", out);
	vector_for_each(ban, &list->rows) {
		json_auto_t *described = ban_to_json(list, ban);

		fputs(ban == list->rows.items ? "\n    " : ",\n    ", out);
		json_dumpf(described, out, 0);
	}
	fprintf(out, "%s],\n  \"matching\": %zu,\n  \"total\": %zu,\n  \"interrupted\": %s\n}\n",
		list->rows.count ? "\n  " : "", list->matching, list->total,
		is_interrupted ? "true" : "false");
}

static char *note_on(const struct ban_row *ban)
{
	char address[PREFIX_TEXT_BYTES];
	size_t count = ban->lifts.count, shown = MIN(count, SHOWN_LIFTS);
	const char *ending = count > shown ? " and more)" : ")";
	char *note = must_exist(strdup(ban->reason ? ban->reason : ""));

	for (size_t i = 0; i < shown; i++) {
		AUTO_FREE char *start = note;

		note = format_text("%s%s%s%s%s", start, start[0] ? " " : "", i ? "" : "(except ",
				   prefix_format(&ban->lifts.items[i], address),
				   i + 1 == shown ? ending : ",");
	}
	return note;
}

void bans_print(const struct ban_list *list, FILE *out)
{
	static const char *const headings[] = { "ADDRESS", "CAUSE", "TIME LEFT", "REASON" };
	char address[PREFIX_TEXT_BYTES], left[SECONDS_TEXT_BYTES];
	bool has_notes = false;

	if (!list->rows.count) {
		fputs(list->total ? "No ban matches.\n" : "Nobody is banned.\n", out);
		return;
	}
	vector_for_each(ban, &list->rows)
		has_notes |= ban->reason || ban->lifts.count;

	struct table table = { .alignments = has_notes ? "llll" : "lll" };

	table_add_headings(&table, headings);
	vector_for_each(ban, &list->rows) {
		table_add(&table, "%s", prefix_format(&ban->prefix, address));
		table_add(&table, "%s", ban_cause(ban));
		table_add(&table, "%s",
			  ban->ends_ns == BAN_NEVER_ENDS
				  ? "until lifted"
				  : seconds_format(whole_seconds_until(ban->ends_ns, list->now_ns),
						   left));
		if (has_notes)
			vector_append(&table.cells)->text = note_on(ban);
	}
	table_print(&table, out);
}
