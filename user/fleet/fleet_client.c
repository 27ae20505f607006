#include "fleet/fleet_client.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/text.h"

enum {
	MS_PER_SECOND = 1000,
	MAX_CATCH_UP_ATTEMPTS = 3,
	SHORT_PATIENCE_S = 5,
	BUNDLE_PATIENCE_S = 30,
	MAX_LISTING_BYTES = 64 << 20
};

struct fleet_client fleet_client_open(const struct fleet_rule *fleet)
{
	struct event_base *loop = must_exist(event_base_new());

	signal(SIGPIPE, SIG_IGN);
	return (struct fleet_client){ loop, redis_open(loop, fleet), fleet->name };
}

void fleet_client_close(struct fleet_client *client)
{
	redis_close(client->redis);
	if (client->loop)
		event_base_free(client->loop);
	*client = (struct fleet_client){ 0 };
}

static json_t *ask_for_json(struct fleet_client *client, struct redis_call call,
			    struct error *error)
{
	size_t bytes;

	call.max_answer_bytes = MAX_LISTING_BYTES;

	AUTO_FREE char *text = redis_call_and_wait(client->redis, &call, &bytes, error);
	json_t *answer = text ? json_loadb(text, bytes, 0, NULL) : NULL;

	if (text && !answer)
		fail(error, "Redis's answer is not that of weir's script");
	return answer;
}

const char *const host_health_names[] = {
	[HOST_OK] = "ok",	    [HOST_EDITED] = "edited", [HOST_BEHIND] = "behind",
	[HOST_FAILING] = "failing", [HOST_SILENT] = "silent",
};

static enum host_health health_of(const struct host_report *report, uint64_t revision)
{
	if (report->problem)
		return HOST_FAILING;
	if (report->revision != revision)
		return HOST_BEHIND;
	return report->is_edited ? HOST_EDITED : HOST_OK;
}

static void add_host(struct fleet_listing *listing, const json_t *entry)
{
	struct host_report report =
		host_report_decode(json_text_at(entry, "report"), &listing->arena);
	bool is_live = json_flag_at(entry, "is_live");

	if (!is_live)
		report = (struct host_report){ report.name, report.revision,
					       .problem = report.problem };
	*arena_append(&listing->arena, &listing->hosts) = (struct listed_host){
		.id = untrusted_text(json_text_at(entry, "id"), &listing->arena),
		.health = is_live ? health_of(&report, listing->revision) : HOST_SILENT,
		.silent_s = untrusted_count(entry, "silent_ms") / MS_PER_SECOND,
		.report = report,
	};
}

// `entry` is "STAMP AUTHOR".
static void add_revision(struct fleet_listing *listing, const char *key, const char *entry,
			 uint64_t now_ms)
{
	AUTO_FREE char *words = format_text("%s", entry ? entry : "");
	char *author = words;
	unsigned long number, stamp_ms;

	if (text_to_number(key, INT64_MAX, &number) &&
	    text_to_number(strsep(&author, " "), INT64_MAX, &stamp_ms))
		*arena_append(&listing->arena, &listing->revisions) =
			(struct listed_revision){ number, untrusted_text(author, &listing->arena),
						  (now_ms > stamp_ms ? now_ms - stamp_ms : 0) /
							  MS_PER_SECOND };
}

static int compare_hosts(const void *a, const void *b)
{
	const struct listed_host *first = a, *second = b;
	int by_name = strverscmp(first->report.name, second->report.name);

	return by_name ? by_name : strcmp(first->id, second->id);
}

static int compare_newest_first(const void *a, const void *b)
{
	const struct listed_revision *first = a, *second = b;

	return THREE_WAY(second->number, first->number);
}

struct fleet_listing fleet_listing_decode(const json_t *answer)
{
	struct fleet_listing listing = { .revision = untrusted_count(answer, "number") };
	const char *key;
	json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(answer, "hosts"), i, entry)
		add_host(&listing, entry);
	json_object_foreach(json_object_get(answer, "revisions"), key, entry)
		add_revision(&listing, key, json_string_value(entry),
			     untrusted_count(answer, "now_ms"));
	vector_sort(&listing.hosts, compare_hosts);
	vector_sort(&listing.revisions, compare_newest_first);
	return listing;
}

void fleet_listing_free(struct fleet_listing *listing)
{
	arena_free(&listing->arena);
}

int fleet_client_list(struct fleet_client *client, enum script script,
		      struct fleet_listing *listing, struct error *error)
{
	json_auto_t *answer = ask_for_json(
		client, (struct redis_call){ script, .patience_s = SHORT_PATIENCE_S }, error);

	*listing = fleet_listing_decode(answer);
	return answer ? 0 : -1;
}

static struct bytes decimal(struct arena *arena, uint64_t number)
{
	return bytes_of_text(arena_format(arena, "%" PRIu64, number));
}

// The scripts on revisions take two numbers, and then perhaps an author and a bundle.
static json_t *ask_of_revisions(struct fleet_client *client, enum script script, uint64_t first,
				uint64_t second, const char *author, struct bytes bundle,
				struct error *error)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct redis_call call = { script,
				   { decimal(&arena, first), decimal(&arena, second),
				     author ? bytes_of_text(author) : (struct bytes){ 0 }, bundle },
				   .patience_s = BUNDLE_PATIENCE_S };

	return ask_for_json(client, call, error);
}

uint64_t fleet_client_publish(struct fleet_client *client, const struct publication *publication,
			      struct error *error)
{
	json_auto_t *answer = ask_of_revisions(client, SCRIPT_PUBLISH, publication->replaced,
					       publication->least_number, publication->author,
					       publication->bundle, error);

	if (answer && !json_count_at(answer, "number"))
		fail(error,
		     "nothing was pushed, because the fleet is at revision %" PRIu64
		     ", not %" PRIu64 "; see `weir fleet history`, and try again",
		     json_count_at(answer, "overtaken_by"), publication->replaced);
	return json_count_at(answer, "number");
}

int fleet_client_offer(struct fleet_client *client, const struct bundle *bundle,
		       struct error *error)
{
	json_auto_t *answer =
		ask_of_revisions(client, SCRIPT_OFFER, bundle->id.number, bundle->id.stamp_ms,
				 bundle->author, bundle->whole, error);

	return answer ? 0 : -1;
}

int fleet_client_current(struct fleet_client *client, struct revision_id running,
			 struct revision_id *current, struct error *error)
{
	json_auto_t *answer = ask_of_revisions(client, SCRIPT_CATCH_UP, running.number,
					       running.stamp_ms, NULL, (struct bytes){ 0 }, error);

	*current = (struct revision_id){ json_count_at(answer, "number"),
					 json_count_at(answer, "stamp") };
	return answer ? 0 : -1;
}

// Puts the line of its id in front of the text, and reads the two as a bundle.
static int read_numbered(struct revision_id id, struct bytes text, struct bundle *bundle,
			 struct error *error)
{
	AUTO_FREE char *line = format_text("%" PRIu64 " %" PRIu64 "\n", id.number, id.stamp_ms);
	char *numbered = allocate_zeroed(strlen(line) + text.count + 1, 1);

	memcpy(stpcpy(numbered, line), text.data, text.count);
	return bundle_take(numbered, strlen(line) + text.count, bundle, error);
}

// The text is empty if Redis does not have it. The caller frees it.
static char *download(struct fleet_client *client, uint64_t number, size_t *bytes,
		      struct error *error)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	AUTO_FREE char *key = fleet_key(client->fleet_name, "bundles");
	struct redis_call call = { .command = "HGET",
				   .arguments = { bytes_of_text(key), decimal(&arena, number) },
				   .max_answer_bytes = MAX_BUNDLE_BYTES,
				   .patience_s = BUNDLE_PATIENCE_S };

	return redis_call_and_wait(client->redis, &call, bytes, error);
}

int fleet_client_fetch(struct fleet_client *client, uint64_t number, struct bundle *bundle,
		       struct error *error)
{
	size_t bytes;
	AUTO_FREE char *text = download(client, number, &bytes, error);

	if (!text)
		return -1;
	if (!bytes)
		return fail_invalid(error,
				    "Redis has no revision %" PRIu64
				    "; `weir fleet history` lists those it has",
				    number);
	return read_numbered((struct revision_id){ number, 0 }, (struct bytes){ text, bytes },
			     bundle, error);
}

// A number can pass to another bundle, so one counts only if it is current before and after.
int fleet_client_catch_up(struct fleet_client *client, struct revision_id running,
			  struct bundle *bundle, struct error *error)
{
	struct revision_id before, after;
	size_t bytes;

	if (fleet_client_current(client, running, &before, error))
		return -1;
	for (unsigned attempt = 0; attempt < MAX_CATCH_UP_ATTEMPTS; attempt++, before = after) {
		if (!before.number || before.stamp_ms < running.stamp_ms)
			return read_numbered(before, bytes_of_text(""), bundle, error);

		AUTO_FREE char *text = download(client, before.number, &bytes, error);

		if (!text || fleet_client_current(client, running, &after, error))
			return -1;
		if (revision_compare(before, after) == 0)
			return read_numbered(before, (struct bytes){ text, bytes }, bundle, error);
	}
	return fail(error, "revisions are pushed faster than this host can read them; try again");
}
