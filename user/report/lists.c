#include "report/lists.h"

#include <string.h>
#include <time.h>

#include "base/printable.h"
#include "report/table.h"

json_t *lists_describe(const struct rules *rules)
{
	uint64_t now_s = (uint64_t)time(NULL);
	json_t *lists = json_object();

	vector_for_each(file, &rules->list_files) {
		const struct list_content *content = &file->content;
		json_t *described =
			json_pack("{sI sb sb ss*}", "entries", (json_int_t)content->entries.count,
				  "declined", content->problem != NULL, "incomplete",
				  content->is_incomplete, "problem", content->problem);

		if (content->modified_s)
			json_add_count(described, "age_s",
				       now_s > content->modified_s ? now_s - content->modified_s
								   : 0);
		json_object_set_new(json_object_at(lists, listing_key(file->listing)), file->path,
				    described);
	}
	return lists;
}

// Returns null if nothing is amiss.
static const char *condition_of(const json_t *file)
{
	if (json_flag_at(file, "incomplete"))
		return "incomplete";
	if (json_flag_at(file, "declined"))
		return "declined";
	return json_count_at(file, "entries") ? NULL : "empty";
}

static const struct consequences {
	const char *of_incomplete;
	const char *of_empty; // null if it shuts nobody out
} consequences[] = {
	[LISTING_NONE] = { .of_incomplete = "Until it can be read, a rate of zero in a later "
					    "service on the same "
					    "ports is NOT IN FORCE, unless this file's service has "
					    "one too." },
	[LISTING_DENY] = { .of_incomplete = "Until it can be read, the hosts that are missing from "
					    "it are not "
					    "denied." },
	[LISTING_PROXY] = { .of_incomplete = "Until it can be read, denied networks are NOT IN "
					     "FORCE, nor is a rate "
					     "of "
					     "zero in a service with from-files.",
			    .of_empty = "it names no proxy" },
	[LISTING_ALLOW] = { .of_incomplete = "Until it can be read, denied networks and rates of "
					     "zero are NOT IN "
					     "FORCE.",
			    .of_empty = "it allows nobody" },
};

static void print_problem(const struct consequences *of_use, const char *path, const json_t *file,
			  FILE *out)
{
	const char *warning = colour(out, STYLE_WARNING), *plain = colour(out, STYLE_PLAIN);
	AUTO_FREE char *name = format_text("%s", path);

	if (json_flag_at(file, "incomplete"))
		fprintf(out, "%sA list is incomplete, and has no good copy%s: %s. %s\n", warning,
			plain, json_text_at(file, "problem"), of_use->of_incomplete);
	else if (json_flag_at(file, "declined"))
		fprintf(out,
			"%sA list is declined, and its last good entries are in force%s: %s.\n",
			warning, plain, json_text_at(file, "problem"));
	else if (!json_count_at(file, "entries") && of_use->of_empty)
		fprintf(out, "%s%s is empty%s, so %s.\n", warning, text_make_printable(name), plain,
			of_use->of_empty);
}

void lists_print_problems(const json_t *report, FILE *out)
{
	const char *use, *path;
	json_t *files, *file;

	json_object_foreach(json_object_get(report, "lists"), use, files)
		for (enum listing listing = 0; listing < ARRAY_LENGTH(consequences); listing++)
			if (strcmp(use, listing_key(listing)) == 0)
				json_object_foreach(files, path, file)
					print_problem(&consequences[listing], path, file, out);
}

static void add_row(struct table *table, const char *use, const char *path, const json_t *file)
{
	AUTO_FREE char *name = format_text("%s", path);
	char age[SECONDS_TEXT_BYTES];

	table_add(table, "%s", text_make_printable(name));
	table_add(table, "%s", use);
	table_add_count(table, json_count_at(file, "entries"));
	table_add(table, "%s",
		  json_object_get(file, "age_s") ? seconds_format(json_count_at(file, "age_s"), age)
						 : "unknown");
	if (condition_of(file)) {
		table_add(table, "%s", condition_of(file));
		table_style(table, json_flag_at(file, "declined") ? STYLE_BAD : STYLE_WARNING);
	}
	table_end_row(table);
}

void lists_print(const json_t *report, FILE *out)
{
	static const char *const headings[] = { "FILE", "FOR", "ENTRIES", "AGE", "PROBLEM" };
	struct table table = { .alignments = "llrrl" };
	const char *use, *path;
	json_t *files, *file;

	if (!json_object_size(json_object_get(report, "lists"))) {
		fputs("The rules name no list files.\n", out);
		return;
	}
	table_add_headings(&table, headings);
	json_object_foreach(json_object_get(report, "lists"), use, files)
		json_object_foreach(files, path, file)
			add_row(&table, use, path, file);
	table_print(&table, out);
	lists_print_problems(report, out);
}
