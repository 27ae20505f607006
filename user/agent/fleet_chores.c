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

static void on_enforcing_failed(void *context, const char *why)
{
	(void)context;
	journal_add(event_of(EVENT_TYPE_FLEET, event_state("refused"),
			     "the fleet's bans and switches cannot be applied: %s", why));
}

static void on_sparing_failed(void *context, const char *why)
{
	(void)context;
	journal_add(event_of(EVENT_TYPE_FLEET, event_state("refused"),
			     "traffic with Redis's new address cannot be spared: %s", why));
}

void fleet_chores_open(struct fleet_chores *chores, struct event_base *loop,
		       const struct fleet_rule *fleet)
{
	*chores = (struct fleet_chores){
		.fleet = fleet,
		.pulling = { loop, on_pull_failed, .context = chores },
		.enforcing = { loop, on_enforcing_failed, .context = chores },
		.sparing = { loop, on_sparing_failed, .context = chores },
	};
}

void fleet_chores_close(struct fleet_chores *chores)
{
	chore_abandon(&chores->pulling);
	chore_abandon(&chores->enforcing);
	chore_abandon(&chores->sparing);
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

// Takes over `value`.
static void start_enforcing(const struct fleet_chores *chores, struct chore *chore, const char *key,
			    json_t *value)
{
	static const char *const words[] = { "fleet", "enforce", NULL };
	AUTO_FREE char *identity = fleet_identity(chores->fleet);
	json_auto_t *input = json_pack("{ss so}", "fleet", identity, key, value);

	chore_start(chore, words, input);
}

void fleet_chores_enforce(struct fleet_chores *chores, struct ledger *ledger, uint64_t now_ns)
{
	if ((ledger->has_news_by_hand || chores->enforcing.failure.text[0]) &&
	    chore_is_ready(&chores->enforcing, now_ns)) {
		ledger->has_news_by_hand = false;
		start_enforcing(chores, &chores->enforcing, "ledger", ledger_save(ledger));
	}
}

static bool includes(const json_t *addresses, const json_t *address)
{
	for (size_t i = 0; i < json_array_size(addresses); i++)
		if (json_equal(json_array_get(addresses, i), address))
			return true;
	return false;
}

void fleet_chores_spare(struct fleet_chores *chores, json_t *addresses, uint64_t now_ns)
{
	bool are_spared = true;

	for (size_t i = 0; i < json_array_size(addresses); i++)
		are_spared &= includes(chores->spared, json_array_get(addresses, i));
	if (!are_spared && chore_is_ready(&chores->sparing, now_ns))
		start_enforcing(chores, &chores->sparing, "redis_addresses",
				json_incref(addresses));
}

const char *fleet_chores_problem(const struct fleet_chores *chores)
{
	if (chores->pulling.failure.text[0])
		return chores->pulling.failure.text;
	return chores->enforcing.failure.text[0] ? chores->enforcing.failure.text : NULL;
}
