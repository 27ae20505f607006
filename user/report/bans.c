#include "report/bans.h"

#include <string.h>
#include <sys/param.h>

#include "datapath/carry_bans.h"
#include "datapath/maps/ban_table.h"
#include "datapath/maps/manual_bans.h"
#include "datapath/store/running.h"

struct search {
	const struct prefix *prefix; // null unless that is sought
	const char *text;	     // likewise
	size_t max_rows;
	struct ban_list *list;
};

const char *ban_cause(const struct ban_row *ban)
{
	static char cause[OP_TEXT_BYTES + sizeof(" (everywhere) (dry run)")];

	if (!ban->limit)
		return "by hand";
	snprintf(cause, sizeof(cause), "%s%s%s", ban->limit,
		 ban->is_everywhere ? " (everywhere)" : "", ban->dry_run ? " (dry run)" : "");
	return cause;
}

static bool overlaps(const struct search *search, const struct prefix *banned)
{
	return !search->prefix || prefix_contains(search->prefix, banned) ||
	       prefix_contains(banned, search->prefix);
}

static bool has_text(const struct search *search, const struct ban_row *ban)
{
	char address[PREFIX_TEXT_BYTES];

	return !search->text || strcasestr(ban_cause(ban), search->text) ||
	       (ban->reason && strcasestr(ban->reason, search->text)) ||
	       strcasestr(prefix_format(&ban->prefix, address), search->text);
}

static void offer_row(const struct search *search, struct ban_row ban)
{
	struct ban_list *list = search->list;

	if (!overlaps(search, &ban.prefix) || !has_text(search, &ban) ||
	    ++list->matching > search->max_rows)
		return;
	ban.limit = arena_copy_text(&list->arena, ban.limit);
	ban.reason = arena_copy_text(&list->arena, ban.reason);
	*vector_append(&list->rows) = ban;
}

static void offer_ops(const struct search *search, const struct ops *bans)
{
	vector_for_each(ban, bans)
		offer_row(search, (struct ban_row){ ban->prefix, .ends_ns = ban->ends_ns,
						    .reason = ban->text });
}

static int compare_ops(const void *a, const void *b)
{
	return prefix_compare(&((const struct op *)a)->prefix, &((const struct op *)b)->prefix);
}

static int compare_to_row(const void *prefix, const void *row)
{
	return prefix_compare(prefix, &((const struct ban_row *)row)->prefix);
}

// Call it while the list has only bans by hand.
static void note_lift(const struct manual_table *table, const struct op *lift,
		      struct ban_list *list)
{
	CLEANUP(ops_free) struct ops around = { 0 };

	if (!list->rows.count)
		return;
	manual_table_list_lifted_out_of(table, lift, list->now_ns, &around);
	vector_for_each(ban, &around) {
		struct ban_row *row = bsearch(&ban->prefix, list->rows.items, list->rows.count,
					      sizeof(*row), compare_to_row);

		if (row)
			*arena_append(&list->arena, &row->lifts) = lift->prefix;
	}
}

static void search_table(const struct search *search, const struct manual_table *table)
{
	CLEANUP(ops_free) struct ops bans = { 0 }, lifts = { 0 };
	struct ban_list *list = search->list;
	struct op op;

	for (size_t slot = 0; slot < manual_table_slot_count(table); slot++) {
		if (!manual_table_read(table, slot, list->now_ns, &op))
			continue;
		list->total += op.kind == OP_BAN;
		if (overlaps(search, &op.prefix))
			ops_add(op.kind == OP_BAN ? &bans : &lifts, &op);
	}
	vector_sort(&bans, compare_ops);
	vector_sort(&lifts, compare_ops);

	// Only a search for text needs the reasons of those that are not shown.
	size_t unshown = search->text ? 0 : bans.count - MIN(bans.count, search->max_rows);

	bans.count -= unshown;
	manual_bans_complete(table, &bans);
	offer_ops(search, &bans);
	list->matching += unshown;
	vector_for_each(lift, &lifts)
		note_lift(table, lift, list);
}

// Those that are in force, each once and in order.
static void list_compiled(const struct manifest *manifest, uint64_t now_ns, struct ops *bans)
{
	CLEANUP(ops_free) struct ops ops = { 0 };

	ops_add_all(&ops, &manifest->compiled_ops);
	vector_sort(&ops, compare_ops);
	vector_for_each(op, &ops)
		if (op->kind == OP_BAN && op->ends_ns > now_ns &&
		    (!bans->count || compare_ops(op, &bans->items[bans->count - 1]) != 0))
			ops_add(bans, op);
}

static void search_compiled(const struct search *search, const struct manifest *manifest)
{
	CLEANUP(ops_free) struct ops bans = { 0 };

	list_compiled(manifest, search->list->now_ns, &bans);
	search->list->total += bans.count;
	offer_ops(search, &bans);
}

static int compare_automatic(const void *a, const void *b)
{
	return prefix_compare(&((const struct automatic_ban *)a)->prefix,
			      &((const struct automatic_ban *)b)->prefix);
}

static int search_automatic(const struct search *search, struct state state,
			    const struct manifest *manifest, struct error *error)
{
	AUTO_FREE struct automatic_bans bans = { 0 };

	if (automatic_bans_list(state, manifest->identities, search->list->now_ns, &bans, error))
		return -1;
	search->list->total += bans.count;
	vector_sort(&bans, compare_automatic);
	vector_for_each(ban, &bans)
		offer_row(search, (struct ban_row){ ban->prefix, ban->dry_run, ban->ends_ns,
						    .limit = ban->limit_path,
						    .is_everywhere = ban->is_everywhere });
	return 0;
}

static struct search start_search(const struct ban_query *query, uint64_t now_ns,
				  struct ban_list *list)
{
	*list = (struct ban_list){ .now_ns = now_ns };
	return (struct search){ query->prefix,
				query->substring && query->substring[0] ? query->substring : NULL,
				query->max_rows ? query->max_rows : SIZE_MAX, list };
}

int bans_find(struct state state, const struct manifest *manifest, const struct ban_query *query,
	      uint64_t now_ns, struct ban_list *list, struct error *error)
{
	CLEANUP(manual_table_close) struct manual_table table = { 0 };
	struct search search = start_search(query, now_ns, list);

	if (manifest_has_compiled_bans(manifest))
		search_compiled(&search, manifest);
	else if (manual_table_open(&table, state, false, error))
		return -1;
	search_table(&search, &table);
	return search_automatic(&search, state, manifest, error);
}

int bans_find_stored(const struct ban_query *query, struct ban_list *list, struct error *problem,
		     struct error *error)
{
	CLEANUP(manual_bans_close) struct manual_bans bans = { 0 };
	CLEANUP(ops_free) struct ops imposed = { 0 };

	if (manual_bans_open_stored(&bans, false, problem, error))
		return -1;
	stored_imposed_list(&imposed, problem);

	struct search search = start_search(query, monotonic_ns(), list);

	search_table(&search, &bans.table);
	list->total += imposed.count;
	vector_sort(&imposed, compare_ops);
	vector_for_each(ban, &imposed)
		offer_row(&search, (struct ban_row){ ban->prefix, .ends_ns = ban->ends_ns,
						     .limit = ban->text });
	return 0;
}

void ban_list_free(struct ban_list *list)
{
	free(list->rows.items);
	arena_free(&list->arena);
}

int bans_count(struct state state, const struct manifest *manifest, uint64_t now_ns, size_t *count,
	       struct error *error)
{
	CLEANUP(manual_table_close) struct manual_table table = { 0 };
	CLEANUP(ops_free) struct ops compiled = { 0 };
	AUTO_FREE struct automatic_bans automatic = { 0 };

	if (manifest_has_compiled_bans(manifest))
		list_compiled(manifest, now_ns, &compiled);
	else if (manual_table_open(&table, state, false, error))
		return -1;
	if (automatic_bans_list(state, manifest->identities, now_ns, &automatic, error))
		return -1;
	*count = compiled.count + manual_table_count(&table, OP_BAN, now_ns) + automatic.count;
	return 0;
}
