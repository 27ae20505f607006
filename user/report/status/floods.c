// What a report says of contested budgets.
#include <string.h>

#include "control/patterns.h"
#include "datapath/maps/budgets.h"
#include "report/notices.h"
#include "report/status/snapshot.h"
#include "report/table.h"

// A path is LIMIT or SERVICE.LIMIT.
static bool is_dry_run(const json_t *snapshot, const char *path)
{
	const char *dot = strchr(path, '.');
	const json_t *owner = dot ? json_object_getn(json_object_get(snapshot, "services"), path,
						     (size_t)(dot - path))
				  : snapshot;

	return json_flag_at(json_object_get(json_object_get(owner, "limits"), dot ? dot + 1 : path),
			    "dry_run");
}

int snapshot_add_contests(json_t *snapshot, struct state state, const struct texts *paths,
			  uint64_t now_ns, struct error *error)
{
	AUTO_FREE struct budget_rows budgets = { 0 };

	if (!paths->count)
		return 0;
	if (budgets_read(state, &budgets, error))
		return -1;
	if (budgets.count < paths->count)
		return fail(error, DAMAGED_STATE);
	for (size_t i = 0; i < paths->count; i++) {
		const struct budget *budget = &budgets.items[i];
		bool is_contested = budget->contested_until_ns > now_ns;
		json_t *patterns = json_array();

		for (size_t p = 0; is_contested && p < budget->pattern_count && p < MAX_PATTERNS;
		     p++) {
			AUTO_FREE char *words = pattern_describe(&budget->patterns[p]);

			json_array_append_new(patterns, json_string(words));
		}
		json_object_update_new(
			json_object_at(json_object_at(snapshot, "contests"), paths->items[i]),
			json_pack("{sb sb so sb}", "contested", is_contested, "flooded",
				  budget->flooded_until_ns > now_ns, "patterns", patterns,
				  "dry_run", is_dry_run(snapshot, paths->items[i])));
	}
	return 0;
}

static void print_tiers(json_t *tiers, FILE *out)
{
	struct table table = { .alignments = "lrr" };

	table_add(&table, "  WHILE CONTESTED");
	table_add(&table, "PASSED");
	table_add(&table, "REFUSED");
	for (int tier = TIER_COUNT - 1; tier >= 0; tier--) {
		const json_t *counts = json_object_get(tiers, tier_names[tier]);

		if (!json_count_at(counts, "passed") && !json_count_at(counts, "refused"))
			continue;
		table_add(&table, "  %s", tier_names[tier]);
		table_add_count(&table, json_count_at(counts, "passed"));
		table_add_count(&table, json_count_at(counts, "refused"));
	}
	table_print(&table, out);
}

void contests_print(const json_t *snapshot, FILE *out)
{
	const json_t *pattern;
	const char *path;
	json_t *contest;
	size_t i;

	json_object_foreach(json_object_get(snapshot, "contests"), path, contest) {
		json_t *tiers = json_object_get(contest, "tiers");

		if (json_flag_at(contest, "contested"))
			fprintf(out, "\n%s is contested%s, %s.\n", path,
				json_flag_at(contest, "flooded") ? " by a flood" : "",
				json_flag_at(contest, "dry_run")
					? "but is a dry run, which refuses nothing"
					: "and goes to the lightest senders first");
		else if (tiers)
			fprintf(out, "\n%s was contested, and is calm now.\n", path);
		json_array_foreach(json_object_get(contest, "patterns"), i, pattern)
			fprintf(out, "  The %s packets are: %s.\n",
				json_flag_at(contest, "flooded") ? "flood's" : "refused",
				json_string_value(pattern));
		if (json_flag_at(contest, "flooded") &&
		    json_is_false(json_object_get(json_object_get(snapshot, "agent"), "running")))
			fputs("  Start `weir agent` to have the flood's pattern found.\n", out);
		if (tiers)
			print_tiers(tiers, out);
	}
}
