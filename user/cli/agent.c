#include "agent/agent.h"

#include "cli/command.h"

static int run_agent(const struct arguments *arguments, struct error *error)
{
	if (option_value(arguments, "json"))
		return fail_invalid(error, "the agent makes no report; run `weir status --json`");
	return agent_run(error);
}

const struct command agent_command = {
	.name = "agent",
	.operands = "",
	.summary = "run the controller, which queue and busy need, in the foreground",
	.examples = "  weir agent\n",
	.run = run_agent,
};
