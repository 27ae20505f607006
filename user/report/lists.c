#include "report/lists.h"

#include <sys/param.h>
#include <time.h>

#include "base/printable.h"
#include "report/table.h"

int64_t list_age_s(const struct list_file *file)
{
	int64_t age_s = time(NULL) - (int64_t)file->content.modified_s;

	return file->content.modified_s ? MAX(age_s, 0) : -1;
}

json_t *lists_to_json(const struct list_files *files)
{
	json_t *lists = json_object();

	vector_for_each(file, files) {
		const struct list_content *content = &file->content;

		json_object_set_new(json_object_at(lists, listing_key(file->listing)), file->path,
				    json_pack("{sI sb sb ss* so*}", "entries",
					      (json_int_t)content->entries.count, "declined",
					      content->problem != NULL, "incomplete",
					      content->is_incomplete, "problem", content->problem,
					      "age_s", json_if_known(list_age_s(file))));
	}
	return lists;
}

static const struct {
	const char *of_incomplete;
	const char *of_empty; // null if it shuts nobody out
} consequences[] = {
	[LISTING_NONE] = { "a rate of zero in a later service on the same ports is NOT IN FORCE, "
			   "unless this file's service has one too",
			   NULL },
	[LISTING_DENY] = { "the hosts that are missing from it are not denied", NULL },
	[LISTING_PROXY] = { "denied networks are NOT IN FORCE, nor is a rate of zero in a service "
			    "with from-files",
			    "it names no proxy" },
	[LISTING_ALLOW] = { "denied networks and rates of zero are NOT IN FORCE",
			    "it allows nobody" },
};

void lists_print_problems(const struct list_files *files, FILE *out)
{
	const char *warning = colour(out, STYLE_WARNING), *plain = colour(out, STYLE_PLAIN);

	vector_for_each(file, files) {
		const struct list_content *content = &file->content;
		AUTO_FREE char *name = format_text("%s", file->path);

		if (content->is_incomplete)
			fprintf(out,
				"%sA list is incomplete, and has no good copy%s: %s. Until it can "
				"be "
				"read, %s.\n",
				warning, plain, content->problem,
				consequences[file->listing].of_incomplete);
		else if (content->problem)
			fprintf(out,
				"%sA list is declined, and its last good entries are in force%s: "
				"%s.\n",
				warning, plain, content->problem);
		else if (!content->entries.count && consequences[file->listing].of_empty)
			fprintf(out, "%s%s is empty%s, so %s.\n", warning,
				text_make_printable(name), plain,
				consequences[file->listing].of_empty);
	}
}

static void add_row(struct table *table, const struct list_file *file)
{
	const struct list_content *content = &file->content;
	AUTO_FREE char *name = format_text("%s", file->path);
	int64_t age_s = list_age_s(file);
	char age[SECONDS_TEXT_BYTES];

	table_add(table, "%s", text_make_printable(name));
	table_add(table, "%s", listing_key(file->listing));
	table_add_count(table, content->entries.count);
	table_add(table, "%s", age_s >= 0 ? seconds_format((uint64_t)age_s, age) : "unknown");
	if (content->problem) {
		table_add(table, content->is_incomplete ? "incomplete" : "declined");
		table_style(table, STYLE_BAD);
	} else if (!content->entries.count) {
		table_add(table, "empty");
		table_style(table, STYLE_WARNING);
	}
	table_end_row(table);
}

void lists_print(const struct list_files *files, FILE *out)
{
	static const char *const headings[] = { "FILE", "FOR", "ENTRIES", "AGE", "PROBLEM" };
	struct table table = { .alignments = "llrrl" };

	if (!files->count) {
		fputs("The rules name no list files.\n", out);
		return;
	}
	table_add_headings(&table, headings);
	vector_for_each(file, files)
		add_row(&table, file);
	table_print(&table, out);
	lists_print_problems(files, out);
}
