#include "report/bans.h"

#include "datapath/ban_table.h"
#include "report/table.h"

static json_t *describe_ban(const struct prefix *prefix, const char *cause, uint64_t ends_ns,
			    uint64_t now_ns)
{
	char address[PREFIX_TEXT_BYTES];

	if (ends_ns <= now_ns)
		return NULL;
	return json_pack("{ss ss so}", "address", prefix_format(prefix, address), "cause", cause,
			 "seconds_left",
			 ends_ns == BAN_NEVER_ENDS
				 ? json_null()
				 : json_integer((json_int_t)whole_seconds_until(ends_ns, now_ns)));
}

static int compare_bans(const void *a, const void *b)
{
	return prefix_compare(&((const struct automatic_ban *)a)->prefix,
			      &((const struct automatic_ban *)b)->prefix);
}

json_t *bans_of(struct state state, const json_t *identities, const json_t *overrides,
		uint64_t now_ns, struct error *error)
{
	AUTO_FREE struct manual_bans manual = { 0 };
	AUTO_FREE struct automatic_bans automatic = { 0 };

	if (automatic_bans_list(state, identities, now_ns, &automatic, error))
		return NULL;

	json_t *bans = json_array();

	overrides_list_bans(overrides, &manual);
	vector_sort(&automatic, compare_bans);
	vector_for_each(ban, &manual)
		json_array_append_new(bans,
				      describe_ban(&ban->prefix, "by hand", ban->ends_ns, now_ns));
	vector_for_each(ban, &automatic) {
		AUTO_FREE char *cause =
			format_text("%s%s", ban->limit_path, ban->dry_run ? " (dry run)" : "");

		json_t *described = describe_ban(&ban->prefix, cause, ban->ends_ns, now_ns);

		json_object_update_new(described, json_pack("{ss sb}", "limit", ban->limit_path,
							    "dry_run", ban->dry_run));
		json_array_append_new(bans, described);
	}
	return bans;
}

void bans_print(const json_t *bans, FILE *out)
{
	struct table table = { .alignments = "lll" };
	char left[SECONDS_TEXT_BYTES];
	const json_t *ban;
	size_t i;

	if (!json_array_size(bans)) {
		fputs("Nobody is banned.\n", out);
		return;
	}
	table_add(&table, "ADDRESS");
	table_add(&table, "CAUSE");
	table_add(&table, "TIME LEFT");
	json_array_foreach(bans, i, ban) {
		table_add(&table, "%s", json_text_at(ban, "address"));
		table_add(&table, "%s", json_text_at(ban, "cause"));
		if (json_is_null(json_object_get(ban, "seconds_left")))
			table_add(&table, "until lifted");
		else
			table_add(&table, "%s",
				  seconds_format(json_count_at(ban, "seconds_left"), left));
	}
	table_print(&table, out);
}
