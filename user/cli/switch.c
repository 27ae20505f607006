#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "cli/lockout.h"
#include "cli/override.h"

static const char *const effects[SWITCH_POSITION_COUNT] = {
	[SWITCH_AUTO] = "follows its rules again",
	[SWITCH_OFF] = "is off: it refuses new work",
	[SWITCH_ON] = "is on: only its limits and bans refuse",
};

// Returns the name as the rules have it, or null.
static const char *find_service(const struct rules *rules, const char *name, struct error *error)
{
	struct choices choices = { .typed = name };

	vector_for_each(service, &rules->services) {
		if (strcasecmp(service->name, name) == 0)
			return service->name;
		choices_add(&choices, service->name);
	}
	fail_invalid(error, "no service is named '%s'; %s", name, choices_advice(&choices));
	return NULL;
}

static int run_switch(const struct arguments *arguments, struct error *error)
{
	CLEANUP(override_edit_close) struct override_edit edit = { 0 };
	const char *word = arguments->operands.items[1];
	enum switch_position position = 0;

	while (position < SWITCH_POSITION_COUNT &&
	       strcasecmp(word, switch_position_names[position]) != 0)
		position++;
	if (position == SWITCH_POSITION_COUNT)
		return fail_invalid(error, "a switch is off, on or auto, not '%s'", word);
	if (override_edit_open(&edit, error))
		return -1;

	const char *service = find_service(&edit.rules, arguments->operands.items[0], error);

	if (!service)
		return -1;
	overrides_set_switch(edit.overrides, service, position);
	if (override_edit_apply(&edit, position == SWITCH_OFF ? lockout_guard(arguments) : NULL,
				error))
		return -1;

	json_auto_t *report =
		json_pack("{ss ss}", "service", service, "switch", switch_position_names[position]);

	if (!print_if_json(arguments, report))
		printf("%s %s.\n", service, effects[position]);
	return 0;
}

const struct command switch_command = {
	.name = "switch",
	.operands = "SERVICE off|on|auto",
	.min_operands = 2,
	.max_operands = 2,
	.summary = "turn a service off by hand, and back",
	.examples = "  weir switch recommendations off\n"
		    "  weir switch recommendations auto\n",
	.options = { lockout_options },
	.run = run_switch,
};
