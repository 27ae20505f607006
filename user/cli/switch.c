#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "cli/by_hand.h"
#include "cli/lockout.h"
#include "datapath/maps/switches.h"
#include "datapath/store/running.h"
#include "report/status/agent_status.h"

static const char *const effects[SWITCH_POSITION_COUNT] = {
	[SWITCH_AUTO] = "follows its rules again",
	[SWITCH_OFF] = "is off: it refuses new work",
	[SWITCH_ON] = "is on: no breaker or shedding refuses it",
};

// Returns null on failure.
static const struct service *find_service(const struct rules *rules, const char *name,
					  struct error *error)
{
	struct choices choices = { .typed = name }, routes = choices;

	vector_for_each(service, &rules->services) {
		if (strcasecmp(service->name, name) == 0)
			return service;
		if (service->parent && strcasecmp(strchr(service->name, '.') + 1, name) == 0)
			choices_add(&routes, service->name);
		choices_add(&choices, service->name);
	}
	if (routes.all[0])
		fail_invalid(error, "write the service in front of the route '%s'; %s", name,
			     choices_advice(&routes));
	else
		fail_invalid(error, "no %s is named '%s'; %s",
			     strchr(name, '.') ? "route" : "service", name,
			     choices_advice(&choices));
	return NULL;
}

// Returns 1 if it is in force but could not be stored.
static int set_switch(const struct by_hand_target *target, const char *service,
		      enum switch_position position, struct error *error)
{
	CLEANUP(switches_close) struct switches switches = { 0 };
	struct op op = { OP_SWITCH,
			 ORIGIN_HAND,
			 position,
			 .text = service,
			 .made_ns = monotonic_ns(),
			 .ends_ns = BAN_NEVER_ENDS };

	if (switches_open(&switches, &target->store, target->manifest, true, error))
		return -1;
	switches_put(&switches, &op);
	changes_announce(&(struct change_throttles){ 0 }, &op, op.made_ns);
	return switches_save(&switches, error) ? 1 : 0;
}

static int run_switch(const struct arguments *arguments, struct error *error)
{
	CLEANUP(by_hand_close) struct by_hand_target target = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	const char *word = arguments->operands.items[1];
	enum switch_position position = 0;

	while (position < SWITCH_POSITION_COUNT &&
	       strcasecmp(word, switch_position_names[position]) != 0)
		position++;
	if (position == SWITCH_POSITION_COUNT)
		return fail_invalid(error,
				    "a switch is off, on or auto, not '%s'; write it last, like "
				    "`weir switch web off`",
				    word);
	if (by_hand_open(&target, error) || running_rules(target.manifest, &rules, error))
		return -1;

	const struct service *rule = find_service(&rules, arguments->operands.items[0], error);

	if (!rule || (position == SWITCH_OFF && !option_value(arguments, "force") &&
		      lockout_check_switch(&target.store, rule->name, error)))
		return -1;

	const char *service = rule->name;
	int result = set_switch(&target, service, position, error);

	if (result < 0)
		return -1;
	by_hand_warn(&target);
	// By the time that it answers, it has started the breaker afresh.
	if (target.manifest->needs_agent & NEEDS_OBSERVE)
		agent_await();
	if (result)
		return fail_unsaved(error);

	json_auto_t *report =
		json_pack("{ss ss}", "service", service, "switch", switch_position_names[position]);

	if (print_if_json(arguments, report))
		return 0;
	printf("%s %s%s.\n", service, effects[position],
	       position == SWITCH_OFF && (rules.dry_run || rule->dry_run) ? DRY_RUN_CAVEAT : "");
	fleet_reach_print(overrides_of(target.manifest), stdout);
	return 0;
}

COMMAND(switch_command) = {
	.name = "switch",
	.topic = TOPIC_BY_HAND,
	.operands = "SERVICE[.ROUTE] off|on|auto",
	.min_operands = 2,
	.max_operands = 2,
	.summary = "turn a service or route off by hand, and back",
	.examples = "  weir switch recommendations off\n"
		    "  weir switch recommendations auto\n"
		    "  weir switch shop.seckill off\n",
	.options = { lockout_options },
	.run = run_switch,
};
