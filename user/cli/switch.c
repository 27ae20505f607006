#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "cli/lockout.h"
#include "cli/reload.h"
#include "plan/deeds.h"
#include "report/fleet.h"

static const char *const effects[SWITCH_POSITION_COUNT] = {
	[SWITCH_AUTO] = "follows its rules again",
	[SWITCH_OFF] = "is off: it refuses new work",
	[SWITCH_ON] = "is on: no breaker or shedding refuses it",
};

// Returns null on failure.
static const struct service *find_service(const struct rules *rules, const char *name,
					  struct error *error)
{
	struct choices choices = { .typed = name };

	vector_for_each(service, &rules->services) {
		if (strcasecmp(service->name, name) == 0)
			return service;
		choices_add(&choices, service->name);
	}
	fail_invalid(error, "no service is named '%s'; %s", name, choices_advice(&choices));
	return NULL;
}

static int run_switch(const struct arguments *arguments, struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };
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
	if (running_edit_open(&edit, error) || running_edit_read(&edit, NULL, error))
		return -1;

	const struct service *rule = find_service(&edit.rules, arguments->operands.items[0], error);

	if (!rule)
		return -1;

	const char *service = rule->name;
	struct deed deed = { DEED_SWITCH, monotonic_ns(), .service = service,
			     .position = position };

	overrides_set_switch(edit.overrides, service, position);
	overrides_note_switched(edit.overrides, service, deed.done_ns);
	overrides_record_deed(edit.overrides, &deed);
	if (running_edit_apply(&edit, position != SWITCH_OFF || option_value(arguments, "force"),
			       error))
		return -1;

	json_auto_t *report =
		json_pack("{ss ss}", "service", service, "switch", switch_position_names[position]);

	if (print_if_json(arguments, report))
		return 0;
	printf("%s %s%s.\n", service, effects[position],
	       position == SWITCH_OFF && (edit.rules.dry_run || rule->dry_run) ? DRY_RUN_CAVEAT
									       : "");
	fleet_reach_print(edit.overrides, stdout);
	return 0;
}

COMMAND(switch_command) = {
	.name = "switch",
	.topic = TOPIC_BY_HAND,
	.operands = "SERVICE off|on|auto",
	.min_operands = 2,
	.max_operands = 2,
	.summary = "turn a service off by hand, and back",
	.examples = "  weir switch recommendations off\n"
		    "  weir switch recommendations auto\n",
	.options = { lockout_options },
	.run = run_switch,
};
