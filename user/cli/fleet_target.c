#include "cli/fleet_target.h"

#include <unistd.h>

#include "base/text.h"
#include "datapath/store/running.h"
#include "fleet/adopt.h"
#include "plan/overrides.h"
#include "report/live.h"

void target_close(struct target *target)
{
	fleet_client_close(&target->client);
	rules_free(&target->rules);
	free(target->local_part);
}

int target_open(struct target *target, const char *path, const char *tried_path,
		struct error *error)
{
	// It is null if weir is not up, or this user may not see it.
	AUTO_DROP struct manifest *manifest = live_manifest_alone(&(struct error){ 0 });
	const struct overrides *overrides = overrides_of(manifest);
	bool joined = overrides->fleet_name;
	struct rules *rules = &target->rules;

	if (!path && !joined && access(DEFAULT_RULES_PATH, F_OK) == 0)
		path = DEFAULT_RULES_PATH;
	if (path && rules_parse_file(rules, path, error))
		return -1;
	if (!path && joined)
		running_document(manifest, rules);

	const char *lacking = path ? path : "this host";

	if (!node_get(rules->document, "fleet"))
		return fail_invalid(error,
				    "%s names no fleet; add 'fleet: {redis: \"redis://HOST:6379\", "
				    "name: edge}', or name a file that has it with -c",
				    tried_path ? tried_path : lacking);
	if (rules_read_fleet(rules, node_get(rules->document, "fleet"), error) ||
	    rules_place_fleet_files(rules, path ? path : "/", error))
		return -1;
	if (overrides_are_of_fleet(overrides, &rules->fleet)) {
		CLEANUP(rules_free) struct rules running = { 0 };

		running_document(manifest, &running);
		target->running_number = revision_noted(overrides).number;
		target->local_part = local_part_of(running.document, overrides);
	}
	target->client = fleet_client_open(&rules->fleet);
	return 0;
}

int revision_parse(const char *text, uint64_t *number, struct error *error)
{
	if (text_to_number(text, INT64_MAX, number))
		return 0;
	return fail_invalid(
		error, "'%s' is not a revision's number; `weir fleet history` lists them", text);
}
