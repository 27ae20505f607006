#include "web/queries.h"

#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "report/history/history.h"
#include "report/live.h"
#include "web/documents.h"

enum { LISTED_BANS = 100, MAX_SEARCH_BYTES = 1024, MAX_CHARTED_SERVICES = 24 };

// Quick answers may come in a row, until they have earned this much rest.
#define CREDIT_NS NS_PER_SECOND

static json_t *search_bans(const char *text, struct error *error)
{
	CLEANUP(ban_list_free) struct ban_list list = { 0 };
	char search[MAX_SEARCH_BYTES];
	bool is_interrupted;

	if (!text_copy_trimmed(search, sizeof(search), text)) {
		fail_invalid(error, "the search is longer than %d bytes; shorten it",
			     MAX_SEARCH_BYTES - 1);
		return NULL;
	}

	struct prefix prefix;
	bool is_prefix = prefix_parse(search, &prefix, &(struct error){ 0 }) == 0;
	struct ban_query query = { is_prefix ? &prefix : NULL, is_prefix ? NULL : search,
				   LISTED_BANS };

	if (live_bans(&query, &list, &is_interrupted, error))
		return NULL;
	return bans_describe(&list);
}

// `text` has the names of services, with commas between.
static json_t *recall_traffic(const char *text, struct error *error)
{
	CLEANUP(history_close) struct history *history = history_read();
	json_auto_t *wanted = json_object();

	for (size_t length; *text; text += length + (text[length] == ',')) {
		length = strcspn(text, ",");
		json_object_setn_new(wanted, text, length, json_true());
	}
	if (json_object_size(wanted) <= MAX_CHARTED_SERVICES)
		return history_describe_traffic(history, wanted, monotonic_ns());
	fail_invalid(error, "that is more than %d services; ask for fewer at a time",
		     MAX_CHARTED_SERVICES);
	return NULL;
}

static const struct {
	const char *parameter;
	json_t *(*answer)(const char *text, struct error *error);
} kinds[QUERY_COUNT] = {
	[QUERY_BANS] = { "search", search_bans },
	[QUERY_HISTORY] = { "services", recall_traffic },
};

bool queries_must_wait(const struct queries *queries, enum query query)
{
	return queries->rested_ns[query] > monotonic_ns() + CREDIT_NS;
}

static json_t *answer_to(enum query query, const char *parameters, struct error *error)
{
	CLEANUP(evhttp_clear_headers) struct evkeyvalq values;

	if (evhttp_parse_query_str(parameters ? parameters : "", &values)) {
		fail_invalid(error, "the query cannot be read; write ?%s=TEXT",
			     kinds[query].parameter);
		return NULL;
	}

	const char *text = evhttp_find_header(&values, kinds[query].parameter);
	json_auto_t *answer = kinds[query].answer(text ? text : "", error);
	AUTO_FREE char *dumped = answer ? must_exist(json_dumps(answer, DOCUMENT_FORM)) : NULL;

	return dumped ? must_exist(json_string_nocheck(dumped)) : NULL;
}

json_t *queries_answer(struct queries *queries, enum query query, const char *parameters,
		       struct error *error)
{
	uint64_t began_ns = monotonic_ns();
	json_t *text = answer_to(query, parameters, error);
	uint64_t ended_ns = monotonic_ns();

	queries->rested_ns[query] = MAX(queries->rested_ns[query], began_ns) +
				    (ended_ns - began_ns) + rest_ns_after(ended_ns - began_ns);
	return text;
}
