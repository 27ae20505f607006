#include "report/fleet.h"

#include "report/status/agent_status.h"

void fleet_reach_print(const struct overrides *overrides, FILE *out)
{
	const char *name = overrides->fleet_name;

	if (!name)
		return;

	CLEANUP(agent_status_free) struct agent_status status = agent_status_ask();

	if (status.fleet.is_connected)
		fprintf(out, "That goes to every host of fleet %s.\n", name);
	else
		fprintf(out, "That holds here only, until the agent is in touch with fleet %s.\n",
			name);
}
