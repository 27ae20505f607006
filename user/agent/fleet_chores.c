#include "agent/fleet_chores.h"

#include <inttypes.h>

#include "fleet/adopt.h"
#include "report/journal.h"

static void on_pull_failed(void *context, const char *why)
{
	const struct fleet_chores *chores = context;
	bool is_ahead = revision_compare(chores->running, chores->current) > 0;
	uint64_t number = is_ahead ? chores->running.number : chores->current.number;

	// The pull may have found a later revision than the agent has heard of.
	if (revision_blamed_in(why))
		number = revision_blamed_in(why);

	journal_add(
		event_of(EVENT_TYPE_FLEET,
			 json_pack("{ss sI}", "state", "refused", "revision", (json_int_t)number),
			 is_ahead ? "revision %" PRIu64 " cannot be given back to Redis: %s"
				  : "revision %" PRIu64 " is refused, and the rules stay: %s",
			 number, why));
}

static void on_reload_failed(void *context, const char *why)
{
	(void)context;
	journal_add(event_of(EVENT_TYPE_FLEET, event_state("refused"),
			     "the reload that the fleet needs has failed: %s", why));
}

void fleet_chores_open(struct fleet_chores *chores, struct event_base *loop,
		       const struct fleet_rule *fleet)
{
	*chores = (struct fleet_chores){
		.fleet = fleet,
		.pulling = { loop, on_pull_failed, .context = chores },
		.reloading = { loop, on_reload_failed, .context = chores },
	};
}

void fleet_chores_close(struct fleet_chores *chores)
{
	chore_abandon(&chores->pulling);
	chore_abandon(&chores->reloading);
	json_decref(chores->spared);
	chores->spared = NULL;
}

void fleet_chores_follow(struct fleet_chores *chores, const json_t *overrides)
{
	chores->running = revision_noted(overrides);
	json_decref(chores->spared);
	chores->spared =
		json_incref(json_object_get(overrides_fleet(overrides), "redis_addresses"));
	// What stood in the way may have gone with this reload.
	chore_hasten(&chores->pulling);
}

void fleet_chores_pull(struct fleet_chores *chores, struct revision_id current, uint64_t now_ns)
{
	static const char *const words[] = { "fleet", "pull", NULL };
	bool is_level = revision_compare(chores->running, current) == 0;

	if (is_level || revision_compare(chores->current, current) != 0)
		chore_forget_failure(&chores->pulling);
	chores->current = current;
	if (!is_level && chore_is_ready(&chores->pulling, now_ns))
		chore_start(&chores->pulling, words, NULL);
}

static bool includes(const json_t *addresses, const json_t *address)
{
	for (size_t i = 0; i < json_array_size(addresses); i++)
		if (json_equal(json_array_get(addresses, i), address))
			return true;
	return false;
}

void fleet_chores_reload(struct fleet_chores *chores, json_t *addresses, bool is_needed,
			 uint64_t now_ns)
{
	static const char *const words[] = { "fleet", "reload", NULL };

	for (size_t i = 0; i < json_array_size(addresses); i++)
		is_needed |= !includes(chores->spared, json_array_get(addresses, i));
	if (!is_needed || !chore_is_ready(&chores->reloading, now_ns))
		return;

	AUTO_FREE char *identity = fleet_identity(chores->fleet);
	json_auto_t *input = json_pack("{ss sO*}", "fleet", identity, "redis_addresses",
				       json_array_size(addresses) ? addresses : NULL);

	chore_start(&chores->reloading, words, input);
}

const char *fleet_chores_problem(const struct fleet_chores *chores)
{
	return chores->pulling.failure.text[0] ? chores->pulling.failure.text : NULL;
}
