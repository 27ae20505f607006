#include "agent/fleet_subprocesses.h"

#include <inttypes.h>

#include "base/json_struct.h"
#include "fleet/adopt.h"
#include "report/events/journal.h"

static void on_pull_failed(void *context, const char *why)
{
	const struct fleet_subprocesses *subprocesses = context;
	bool is_ahead = revision_compare(subprocesses->running, subprocesses->current) > 0;
	uint64_t number = is_ahead ? subprocesses->running.number : subprocesses->current.number;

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

void fleet_subprocesses_open(struct fleet_subprocesses *subprocesses, struct event_base *loop,
			     const struct fleet_rule *fleet)
{
	*subprocesses = (struct fleet_subprocesses){
		.fleet = fleet,
		.pulling = { loop, on_pull_failed, .context = subprocesses },
		.reloading = { loop, on_reload_failed, .context = subprocesses },
	};
}

void fleet_subprocesses_close(struct fleet_subprocesses *subprocesses)
{
	subprocess_abandon(&subprocesses->pulling);
	subprocess_abandon(&subprocesses->reloading);
	json_decref(subprocesses->spared);
	subprocesses->spared = NULL;
}

void fleet_subprocesses_follow(struct fleet_subprocesses *subprocesses,
			       const struct overrides *overrides)
{
	subprocesses->running = revision_noted(overrides);
	json_decref(subprocesses->spared);
	subprocesses->spared = json_from_texts(&overrides->redis_addresses);
	// What stood in the way may have gone with this reload.
	subprocess_run_soon(&subprocesses->pulling);
}

void fleet_subprocesses_pull(struct fleet_subprocesses *subprocesses, struct revision_id current,
			     uint64_t now_ns)
{
	static const char *const words[] = { "fleet", "pull", NULL };
	bool is_level = revision_compare(subprocesses->running, current) == 0;

	if (is_level || revision_compare(subprocesses->current, current) != 0)
		subprocess_forget_failure(&subprocesses->pulling);
	subprocesses->current = current;
	if (!is_level && subprocess_is_ready(&subprocesses->pulling, now_ns))
		subprocess_start(&subprocesses->pulling, words, NULL);
}

static bool includes(const json_t *addresses, const json_t *address)
{
	for (size_t i = 0; i < json_array_size(addresses); i++)
		if (json_equal(json_array_get(addresses, i), address))
			return true;
	return false;
}

void fleet_subprocesses_reload(struct fleet_subprocesses *subprocesses, json_t *addresses,
			       bool is_needed, uint64_t now_ns)
{
	static const char *const words[] = { "fleet", "reload", NULL };

	for (size_t i = 0; i < json_array_size(addresses); i++)
		is_needed |= !includes(subprocesses->spared, json_array_get(addresses, i));
	if (!is_needed || !subprocess_is_ready(&subprocesses->reloading, now_ns))
		return;

	AUTO_FREE char *identity = fleet_identity(subprocesses->fleet);
	json_auto_t *input = json_pack("{ss sO*}", "fleet", identity, "redis_addresses",
				       json_array_size(addresses) ? addresses : NULL);

	subprocess_start(&subprocesses->reloading, words, input);
}

const char *fleet_subprocesses_problem(const struct fleet_subprocesses *subprocesses)
{
	return subprocesses->pulling.failure.text[0] ? subprocesses->pulling.failure.text : NULL;
}
