#include "report/bans.h"

#include <string.h>
#include <sys/param.h>

#include "datapath/ban_table.h"
#include "datapath/manual_bans.h"
#include "datapath/running.h"
#include "report/table.h"

#define BY_HAND "by hand"

enum { SHOWN_EXCEPTIONS = 3 };

struct search {
	const char *text;     // null unless that is sought
	struct prefix prefix; // if is_for_prefix
	bool is_for_prefix;
	size_t max_rows;
	uint64_t now_ns;
	json_t *rows;
	size_t matching;
	size_t total;
};

static bool overlaps(const struct search *search, const struct prefix *banned)
{
	return !search->is_for_prefix || prefix_contains(&search->prefix, banned) ||
	       prefix_contains(banned, &search->prefix);
}

static bool has_text(const struct search *search, const struct prefix *banned, const char *cause,
		     const char *reason)
{
	char address[PREFIX_TEXT_BYTES];

	return !search->text || strcasestr(cause, search->text) ||
	       (reason && strcasestr(reason, search->text)) ||
	       strcasestr(prefix_format(banned, address), search->text);
}

// Returns the row, or null if there are enough.
static json_t *add_row(struct search *search, const struct prefix *banned, const char *cause,
		       uint64_t ends_ns)
{
	char address[PREFIX_TEXT_BYTES];

	if (++search->matching > search->max_rows)
		return NULL;

	json_t *row = json_pack(
		"{ss ss so}", "address", prefix_format(banned, address), "cause", cause,
		"seconds_left",
		ends_ns == BAN_NEVER_ENDS
			? json_null()
			: json_integer((json_int_t)whole_seconds_until(ends_ns, search->now_ns)));

	json_array_append_new(search->rows, row);
	return row;
}

static int compare_ops(const void *a, const void *b)
{
	return prefix_compare(&((const struct op *)a)->prefix, &((const struct op *)b)->prefix);
}

// `exceptions` has each ban's address with the prefixes that are lifted out of it.
static void note_lift(const struct manual_table *table, const struct op *lift, uint64_t now_ns,
		      json_t *exceptions)
{
	CLEANUP(ops_free) struct ops around = { 0 };
	char banned[PREFIX_TEXT_BYTES], lifted[PREFIX_TEXT_BYTES];

	manual_table_list_lifted_out_of(table, lift, now_ns, &around);
	vector_for_each(ban, &around) {
		if (!json_object_get(exceptions, prefix_format(&ban->prefix, banned)))
			json_object_set_new(exceptions, banned, json_array());
		json_array_append_new(json_object_get(exceptions, banned),
				      json_string(prefix_format(&lift->prefix, lifted)));
	}
}

static void add_manual_rows(struct search *search, const struct ops *bans, const json_t *exceptions)
{
	vector_for_each(ban, bans) {
		json_t *row = has_text(search, &ban->prefix, BY_HAND, ban->text)
				      ? add_row(search, &ban->prefix, BY_HAND, ban->ends_ns)
				      : NULL;

		if (row && ban->text)
			json_object_set_new(row, "reason", json_string(ban->text));
		if (row)
			json_object_set(row, "except",
					json_object_get(exceptions, json_text_at(row, "address")));
	}
}

static int search_table(struct search *search, struct state state, struct error *error)
{
	CLEANUP(manual_table_close) struct manual_table table = { 0 };
	CLEANUP(ops_free) struct ops bans = { 0 }, lifts = { 0 };
	json_auto_t *exceptions = json_object();
	struct op op;

	if (manual_table_open(&table, state, false, error))
		return -1;
	for (size_t slot = 0; slot < manual_table_slot_count(&table); slot++) {
		if (!manual_table_read(&table, slot, search->now_ns, &op))
			continue;
		search->total += op.kind == OP_BAN;
		if (overlaps(search, &op.prefix))
			ops_add(op.kind == OP_BAN ? &bans : &lifts, &op);
	}
	vector_sort(&bans, compare_ops);
	vector_sort(&lifts, compare_ops);
	vector_for_each(lift, &lifts)
		note_lift(&table, lift, search->now_ns, exceptions);
	manual_bans_complete(&table, &bans);
	add_manual_rows(search, &bans, exceptions);
	return 0;
}

// Those that are in force, each once and in order.
static void list_compiled(const json_t *manifest, uint64_t now_ns, struct ops *bans)
{
	CLEANUP(ops_free) struct ops ops = { 0 };

	overrides_list_ops(json_object_get(manifest, "overrides"), &ops);
	vector_sort(&ops, compare_ops);
	vector_for_each(op, &ops)
		if (op->kind == OP_BAN && op->ends_ns > now_ns &&
		    (!bans->count || compare_ops(op, &bans->items[bans->count - 1]) != 0))
			ops_add(bans, op);
}

static void search_compiled(struct search *search, const json_t *manifest)
{
	CLEANUP(ops_free) struct ops all = { 0 }, bans = { 0 };

	list_compiled(manifest, search->now_ns, &all);
	search->total += all.count;
	vector_for_each(ban, &all)
		if (overlaps(search, &ban->prefix))
			ops_add(&bans, ban);
	add_manual_rows(search, &bans, NULL);
}

static int compare_automatic(const void *a, const void *b)
{
	return prefix_compare(&((const struct automatic_ban *)a)->prefix,
			      &((const struct automatic_ban *)b)->prefix);
}

static int search_automatic(struct search *search, struct state state, const json_t *manifest,
			    struct error *error)
{
	AUTO_FREE struct automatic_bans bans = { 0 };

	if (automatic_bans_list(state, json_object_get(manifest, "identities"), search->now_ns,
				&bans, error))
		return -1;
	search->total += bans.count;
	vector_sort(&bans, compare_automatic);
	vector_for_each(ban, &bans) {
		AUTO_FREE char *cause =
			format_text("%s%s", ban->limit_path, ban->dry_run ? " (dry run)" : "");
		json_t *row = overlaps(search, &ban->prefix) &&
					      has_text(search, &ban->prefix, cause, NULL)
				      ? add_row(search, &ban->prefix, cause, ban->ends_ns)
				      : NULL;

		if (row)
			json_object_update_new(row, json_pack("{ss sb}", "limit", ban->limit_path,
							      "dry_run", ban->dry_run));
	}
	return 0;
}

json_t *bans_of(struct state state, const json_t *manifest, const struct ban_query *query,
		uint64_t now_ns, struct error *error)
{
	json_auto_t *rows = json_array();
	struct search search = { .max_rows = query->max_rows ? query->max_rows : SIZE_MAX,
				 .now_ns = now_ns,
				 .rows = rows };

	if (query->text && query->text[0]) {
		search.is_for_prefix =
			!prefix_parse(query->text, &search.prefix, &(struct error){ 0 });
		search.text = search.is_for_prefix ? NULL : query->text;
	}
	if (running_has_compiled_bans(manifest))
		search_compiled(&search, manifest);
	else if (search_table(&search, state, error))
		return NULL;
	if (search_automatic(&search, state, manifest, error))
		return NULL;
	return json_pack("{sO sI sI}", "bans", rows, "matching", (json_int_t)search.matching,
			 "total", (json_int_t)search.total);
}

int bans_count(struct state state, const json_t *manifest, uint64_t now_ns, size_t *count,
	       struct error *error)
{
	CLEANUP(manual_table_close) struct manual_table table = { 0 };
	CLEANUP(ops_free) struct ops compiled = { 0 };
	AUTO_FREE struct automatic_bans automatic = { 0 };

	if (running_has_compiled_bans(manifest))
		list_compiled(manifest, now_ns, &compiled);
	else if (manual_table_open(&table, state, false, error))
		return -1;
	if (automatic_bans_list(state, json_object_get(manifest, "identities"), now_ns, &automatic,
				error))
		return -1;
	*count = compiled.count + manual_table_count(&table, OP_BAN, now_ns) + automatic.count;
	return 0;
}

static char *note_on(const json_t *ban)
{
	const json_t *exceptions = json_object_get(ban, "except");
	size_t count = json_array_size(exceptions);
	char *note =
		format_text("%s", json_text_at(ban, "reason") ? json_text_at(ban, "reason") : "");

	for (size_t i = 0; i < MIN(count, SHOWN_EXCEPTIONS); i++) {
		AUTO_FREE char *start = note;
		bool is_last = i + 1 == MIN(count, SHOWN_EXCEPTIONS);

		note = format_text("%s%s%s%s%s", start, start[0] ? " " : "", i ? "" : "(except ",
				   json_string_value(json_array_get(exceptions, i)),
				   is_last ? (count > SHOWN_EXCEPTIONS ? " and more)" : ")") : ",");
	}
	return note;
}

void bans_print(const json_t *report, FILE *out)
{
	const json_t *bans = json_object_get(report, "bans"), *ban;
	char left[SECONDS_TEXT_BYTES];
	bool has_notes = false;
	size_t i;

	if (!json_array_size(bans)) {
		fputs(json_count_at(report, "total") ? "No ban matches.\n" : "Nobody is banned.\n",
		      out);
		return;
	}
	json_array_foreach(bans, i, ban)
		has_notes |= json_object_get(ban, "reason") || json_object_get(ban, "except");

	struct table table = { .alignments = has_notes ? "llll" : "lll" };

	table_add(&table, "ADDRESS");
	table_add(&table, "CAUSE");
	table_add(&table, "TIME LEFT");
	if (has_notes)
		table_add(&table, "REASON");
	json_array_foreach(bans, i, ban) {
		AUTO_FREE char *note = has_notes ? note_on(ban) : NULL;

		table_add(&table, "%s", json_text_at(ban, "address"));
		table_add(&table, "%s", json_text_at(ban, "cause"));
		if (json_is_null(json_object_get(ban, "seconds_left")))
			table_add(&table, "until lifted");
		else
			table_add(&table, "%s",
				  seconds_format(json_count_at(ban, "seconds_left"), left));
		if (note)
			table_add(&table, "%s", note);
	}
	table_print(&table, out);
}
