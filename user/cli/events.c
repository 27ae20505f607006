
#include <string.h>
#include <unistd.h>

#include "base/colour.h"
#include "cli/command.h"
#include "datapath/load/layout.h"
#include "datapath/maps/agent_link.h"
#include "datapath/store/running.h"
#include "report/events/journal.h"
#include "report/events/poller.h"
#include "report/live.h"

static const struct option_spec events_options[] = {
	{ "past", 0, NULL, "list the events so far and exit, rather than wait for more", false },
	{ "new", 0, NULL, "leave out the events so far", false },
	{ 0 },
};

static enum style style_of(const json_t *event)
{
	const char *state = json_text_at(event, "state"), *type = json_text_at(event, "type");

	if (!state)
		return strcmp(type, "ban") == 0 ? STYLE_WARNING : STYLE_PLAIN;
	if (strcmp(state, "begun") == 0 || strcmp(state, "open") == 0)
		return STYLE_BAD;
	return strcmp(state, "ended") == 0 || strcmp(state, "closed") == 0 ? STYLE_GOOD
									   : STYLE_WARNING;
}

static void print_as_text(json_t *event)
{
	printf("%.19sZ  %s%-9s%s %s\n", json_text_at(event, "time"),
	       colour(stdout, style_of(event)), json_text_at(event, "type"),
	       colour(stdout, STYLE_PLAIN), json_text_at(event, "text"));
	json_decref(event);
}

static void print_as_json(json_t *event)
{
	json_dumpf(event, stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(event);
}

static void print_journal(struct journal_cursor *cursor, announcer *print)
{
	json_auto_t *events = journal_read(cursor);
	json_t *event;
	size_t i;

	json_array_foreach(events, i, event)
		print(json_incref(event));
}

static int follow_generation(struct event_poller *poller, uint64_t *generation, struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	if (store_open(&store, STORE_READ, error))
		return -1;
	*generation = store_generation();
	if (!store_is_up(&store)) {
		event_poller_close(poller);
		return 0;
	}

	AUTO_DROP struct manifest *manifest = manifest_read(&store, error);

	return manifest ? event_poller_follow(poller, (struct state){ .dir = store.current },
					      manifest->counters, manifest->identities, error)
			: -1;
}

// An agent writes bans and floods in the journal. Without one, this process looks for them itself.
// It prints with no lock held, so that a pager cannot hold up a reload.
static int look_out(struct event_poller *poller, uint64_t *generation, struct error *error)
{
	AUTO_FREE char *dir = store_current_dir();
	struct state state = { .dir = dir };

	if (agent_is_running(state, OLDEST_LAYOUT, error)) {
		event_poller_close(poller);
		*generation = 0;
		return 0;
	}
	if (*generation != store_generation() && follow_generation(poller, generation, error))
		return -1;
	event_poller_poll(poller, state, monotonic_ns());
	return 0;
}

static int check_up(struct error *error)
{
	AUTO_DROP struct manifest *manifest = live_manifest_alone(error);

	return manifest ? 0 : -1;
}

static int run_events(const struct arguments *arguments, struct error *error)
{
	announcer *print = option_value(arguments, "json") ? print_as_json : print_as_text;

	CLEANUP(event_poller_close) struct event_poller poller = { .announce = print };
	struct journal_cursor cursor = { 0 };
	uint64_t generation = 0;
	bool was_up = true;

	if (option_value(arguments, "past") && option_value(arguments, "new"))
		return fail_invalid(error, "--past and --new together leave nothing; keep one");
	if (check_up(error))
		return -1;
	if (option_value(arguments, "new"))
		json_decref(journal_read(&cursor));
	if (option_value(arguments, "past")) {
		print_journal(&cursor, print);
		return 0;
	}
	while (!look_out(&poller, &generation, error)) {
		bool is_up = store_generation();

		if (was_up && !is_up)
			print(event_of(EVENT_TYPE_RELOAD, NULL, "weir is down"));
		was_up = is_up;
		print_journal(&cursor, print);
		if (fflush(stdout))
			return 0;
		usleep(EVENT_POLLER_PERIOD_NS / 1000);
	}
	return -1;
}

COMMAND(events_command) = {
	.name = "events",
	.topic = TOPIC_SEEING,
	.operands = "",
	.summary = "follow bans, breakers, shedding, floods and reloads",
	.examples = "  weir events\n"
		    "  weir events --past | tail\n"
		    "  weir events --new --json | jq -r 'select(.type == \"ban\").address'\n",
	.options = { events_options },
	.run = run_events,
};
