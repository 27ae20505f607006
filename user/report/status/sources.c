// What a report says of the heaviest sources.
#include "datapath/maps/sources.h"

#include <math.h>
#include <string.h>

#include "report/notices.h"
#include "report/status/snapshot.h"
#include "report/table.h"

enum { LISTED_SOURCES = 20, PRINTED_SOURCES = 5, SOURCE_MEMORY_S = 3600 };

// Those that are sending now come first.
static int compare_sources(const void *a, const void *b)
{
	const struct heavy_source *first = a, *second = b;

	if (first->per_second != second->per_second)
		return THREE_WAY(second->per_second, first->per_second);
	if (first->packets != second->packets)
		return THREE_WAY(second->packets, first->packets);
	return prefix_compare(&first->prefix, &second->prefix);
}

static int compare_totals(const void *a, const void *b)
{
	const struct heavy_source *first = a, *second = b;

	return first->packets != second->packets ? THREE_WAY(second->packets, first->packets)
						 : compare_sources(a, b);
}

static json_t *describe(const struct heavy_source *source, const struct counter_label *label)
{
	char address[PREFIX_TEXT_BYTES];

	return json_pack("{ss ss* ss* sI sf sI so*}", "address",
			 prefix_format(&source->prefix, address), "service", label->service,
			 "reason", label->reason, "packets", (json_int_t)source->packets,
			 "per_second", round(source->per_second * 10) / 10, "seconds_ago",
			 (json_int_t)source->seconds_ago, "dry_run",
			 label->kind == KIND_WOULD_REFUSE ? json_true() : NULL);
}

static json_t *list_first(const struct heavy_sources *sources, const struct packed *labels,
			  bool admitted)
{
	json_t *listed = json_array();

	vector_for_each(source, sources) {
		struct counter_label label = counter_label_at(labels, source->counter);

		if (label.kind != KIND_COUNT && (label.kind == KIND_PASSED) == admitted &&
		    source->seconds_ago < SOURCE_MEMORY_S &&
		    json_array_size(listed) < LISTED_SOURCES)
			json_array_append_new(listed, describe(source, &label));
	}
	return listed;
}

void snapshot_add_sources(json_t *snapshot, struct state state, const struct packed *labels,
			  uint64_t now_ns)
{
	AUTO_FREE struct heavy_sources sources = { 0 };
	json_t *described = json_object_at(snapshot, "sources");

	sources_list(state, now_ns, &sources);
	vector_sort(&sources, compare_sources);
	json_object_set_new(described, "refused", list_first(&sources, labels, false));
	json_object_set_new(described, "admitted", list_first(&sources, labels, true));
	vector_sort(&sources, compare_totals);
	json_object_set_new(described, "most_refused", list_first(&sources, labels, false));
}

void table_add_rule_of_source(struct table *table, const json_t *source)
{
	const char *service = json_text_at(source, "service"),
		   *reason = json_text_at(source, "reason");
	const char *unnamed = reason ? "" : "(none)";

	table_add(table, "%s%s%s%s", service ? service : unnamed, service && reason ? "." : "",
		  reason ? reason : "", json_object_get(source, "dry_run") ? " (dry run)" : "");
}

void sources_print(const json_t *snapshot, FILE *out)
{
	static const char *const headings[] = { "MOST REFUSED", "BY", "ABOUT", "LAST SEEN" };
	const json_t *refused =
		json_object_get(json_object_get(snapshot, "sources"), "most_refused");
	struct table table = { .alignments = "llrr" };

	if (!json_array_size(refused))
		return;
	table_add_headings(&table, headings);
	for (size_t i = 0; i < json_array_size(refused) && i < PRINTED_SOURCES; i++) {
		const json_t *source = json_array_get(refused, i);
		char ago[SECONDS_TEXT_BYTES];

		table_add(&table, "%s", json_text_at(source, "address"));
		table_add_rule_of_source(&table, source);
		table_add_count(&table, json_count_at(source, "packets"));
		if (json_count_at(source, "seconds_ago") > 1)
			table_add(&table, "%s ago",
				  seconds_format(json_count_at(source, "seconds_ago"), ago));
		else
			table_add(&table, "now");
	}
	fputc('\n', out);
	table_print(&table, out);
}
