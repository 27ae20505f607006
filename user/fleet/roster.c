#include "fleet/roster.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/printable.h"
#include "base/text.h"

enum { MS_PER_SECOND = 1000, MAX_TEXT_LENGTH = 1000 };

#define MAX_FIGURE 1e15

static json_t *printable(const char *text)
{
	AUTO_FREE char *copy = format_text("%.*s", MAX_TEXT_LENGTH, text ? text : "");

	return json_string(text_make_printable(copy));
}

static double figure_at(const json_t *object, const char *key)
{
	return fmin(fmax(json_real_at(object, key), 0), MAX_FIGURE);
}

static json_int_t whole_at(const json_t *object, const char *key)
{
	return (json_int_t)figure_at(object, key);
}

static json_t *budgets_of(const json_t *report)
{
	json_t *budgets = json_object(), *budget;
	const char *path;

	json_object_foreach(json_object_get(report, "budgets"), path, budget) {
		json_auto_t *name = printable(path);

		json_object_set_new(budgets, json_string_value(name),
				    json_pack("{so sf sI sI sI sI}", "unit",
					      printable(json_text_at(budget, "unit")), "share",
					      fmin(figure_at(budget, "share"), 1), "rate",
					      whole_at(budget, "rate"), "offered",
					      whole_at(budget, "offered"), "known",
					      whole_at(budget, "known"), "admitted",
					      whole_at(budget, "admitted")));
	}
	return budgets;
}

static const char *health_of(const json_t *entry, const json_t *report, json_int_t revision)
{
	if (!json_flag_at(entry, "is_live"))
		return "silent";
	if (!json_is_object(report) || json_text_at(report, "problem"))
		return "failing";
	if (whole_at(report, "revision") != revision)
		return "behind";
	return json_flag_at(report, "edited") ? "edited" : "ok";
}

static json_t *host_of(const json_t *entry, json_int_t revision)
{
	const char *text = json_text_at(entry, "report");
	json_auto_t *report = json_loads(text ? text : "", 0, NULL);
	const json_t *rates = json_flag_at(entry, "is_live") ? report : NULL;
	const char *problem =
		json_is_object(report) ? json_text_at(report, "problem") : "its report is damaged";

	return json_pack("{so so sI ss so? sI sI sI so}", "host",
			 printable(json_text_at(report, "host")), "id",
			 printable(json_text_at(entry, "id")), "revision",
			 whole_at(report, "revision"), "health", health_of(entry, report, revision),
			 "problem", problem ? printable(problem) : NULL, "silent_s",
			 whole_at(entry, "silent_ms") / MS_PER_SECOND, "passed_per_second",
			 whole_at(rates, "passed_per_second"), "refused_per_second",
			 whole_at(rates, "refused_per_second"), "budgets", budgets_of(rates));
}

typedef int comparison(const void *a, const void *b);

static json_t *sorted(json_t *array, comparison *compare)
{
	AUTO_VECTOR(json_t *) items = { 0 };
	json_t *result = json_array(), *item;
	size_t i;

	json_array_foreach(array, i, item)
		*vector_append(&items) = item;
	vector_sort(&items, compare);
	vector_for_each(next, &items)
		json_array_append(result, *next);
	return result;
}

static int compare_hosts(const void *a, const void *b)
{
	const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
	int by_name = strverscmp(json_text_at(first, "host"), json_text_at(second, "host"));

	return by_name ? by_name : strcmp(json_text_at(first, "id"), json_text_at(second, "id"));
}

json_t *roster_of_hosts(const json_t *answer, const char *fleet_name)
{
	json_auto_t *hosts = json_array();
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(answer, "hosts"), i, entry)
		json_array_append_new(hosts, host_of(entry, whole_at(answer, "number")));
	return json_pack("{ss sI so}", "fleet", fleet_name, "revision", whole_at(answer, "number"),
			 "hosts", sorted(hosts, compare_hosts));
}

static int compare_newest_first(const void *a, const void *b)
{
	return THREE_WAY(json_count_at(*(json_t *const *)b, "revision"),
			 json_count_at(*(json_t *const *)a, "revision"));
}

json_t *roster_of_revisions(const json_t *answer, const char *fleet_name)
{
	json_auto_t *revisions = json_array();
	unsigned long now_ms = (unsigned long)whole_at(answer, "now_ms");
	const char *key;
	json_t *entry;

	json_object_foreach(json_object_get(answer, "revisions"), key, entry) {
		AUTO_FREE char *words =
			format_text("%s", json_is_string(entry) ? json_string_value(entry) : "");
		char *author = words;
		unsigned long number, stamp_ms;

		if (text_to_number(key, INT64_MAX, &number) &&
		    text_to_number(strsep(&author, " "), INT64_MAX, &stamp_ms))
			json_array_append_new(
				revisions,
				json_pack("{sI so sI}", "revision", (json_int_t)number, "author",
					  printable(author), "age_s",
					  (json_int_t)(now_ms > stamp_ms ? now_ms - stamp_ms : 0) /
						  MS_PER_SECOND));
	}
	return json_pack("{ss sI so}", "fleet", fleet_name, "revision", whole_at(answer, "number"),
			 "revisions", sorted(revisions, compare_newest_first));
}
