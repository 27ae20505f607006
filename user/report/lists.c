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

static const char *consequence_of(const char *use, const json_t *file)
{
	if (!json_flag_at(file, "incomplete"))
		return "its last good entries are in force";
	if (strcmp(use, listing_key(LISTING_ALLOW)) == 0)
		return "it has no good copy, so denied networks and rates of zero are NOT IN FORCE";
	if (strcmp(use, listing_key(LISTING_PROXY)) == 0)
		return "it has no good copy, so denied networks are NOT IN FORCE";
	if (strcmp(use, listing_key(LISTING_NONE)) == 0)
		return "it has no good copy, so rates of zero that it would spare from are NOT IN "
		       "FORCE";
	return "it has no good copy";
}

void lists_print_problems(const json_t *report, FILE *out)
{
	const char *use, *path;
	json_t *files, *file;

	json_object_foreach(json_object_get(report, "lists"), use, files)
		json_object_foreach(files, path, file)
			if (json_flag_at(file, "declined"))
				fprintf(out, "%sA list is declined, and %s%s: %s.\n",
					colour(out, STYLE_WARNING), consequence_of(use, file),
					colour(out, STYLE_PLAIN), json_text_at(file, "problem"));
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
	if (json_flag_at(file, "declined")) {
		table_add(table, "declined");
		table_style(table, STYLE_BAD);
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
