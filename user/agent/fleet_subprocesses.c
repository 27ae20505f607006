#include "agent/fleet_subprocesses.h"

#include <inttypes.h>
#include <string.h>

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
	shared_drop(subprocesses->manifest);
	subprocesses->manifest = NULL;
}

void fleet_subprocesses_follow(struct fleet_subprocesses *subprocesses,
			       const struct manifest *manifest)
{
	subprocesses->running = revision_noted(&manifest->overrides);
	shared_drop(subprocesses->manifest);
	subprocesses->manifest = shared_hold(manifest);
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

static bool is_spared(const struct manifest *manifest, const char *address)
{
	vector_for_each(spared, &manifest->overrides.redis_addresses)
		if (strcmp(*spared, address) == 0)
			return true;
	return false;
}

void fleet_subprocesses_reload(struct fleet_subprocesses *subprocesses,
			       const struct texts *addresses, bool is_needed, uint64_t now_ns)
{
	static const char *const words[] = { "fleet", "reload", NULL };

	vector_for_each(address, addresses)
		is_needed |= !is_spared(subprocesses->manifest, *address);
	if (!is_needed || !subprocess_is_ready(&subprocesses->reloading, now_ns))
		return;

	AUTO_FREE char *identity = fleet_identity(subprocesses->fleet);
	json_auto_t *input = json_pack("{ss so*}", "fleet", identity, "redis_addresses",
				       addresses->count ? json_from_texts(addresses) : NULL);

	subprocess_start(&subprocesses->reloading, words, input);
}

const char *fleet_subprocesses_problem(const struct fleet_subprocesses *subprocesses)
{
	return subprocesses->pulling.failure.text[0] ? subprocesses->pulling.failure.text : NULL;
}
