#include <string.h>
#include <unistd.h>

#include "base/json_struct.h"
#include "cli/fleet_actions.h"
#include "cli/reload.h"

// The rules were judged when they were loaded.
int run_fleet_reload(const struct arguments *arguments, struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };
	json_auto_t *input = isatty(STDIN_FILENO) ? NULL : json_loadf(stdin, 0, NULL);
	const char *identity = json_text_at(input, "fleet");
	json_t *addresses = json_object_get(input, "redis_addresses");

	(void)arguments;
	if (!identity)
		return fail_invalid(
			error, "`weir fleet reload` is the agent's to run; start `weir agent`");
	if (running_edit_open(&edit, error) || running_edit_read(&edit, NULL, error))
		return -1;

	const char *joined = edit.overrides.fleet_identity;

	if (!joined || strcmp(joined, identity) != 0)
		return fail(error, "this host has left fleet %s", identity);
	if (addresses) {
		edit.overrides.redis_addresses = (struct texts){ 0 };
		json_to_texts(addresses, &edit.overrides.redis_addresses, &edit.rules.arena);
	}
	return running_edit_apply(&edit, true, error);
}
