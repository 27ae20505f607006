#include "agent/sockets.h"
#include "cli/command.h"
#include "datapath/running.h"
#include "report/snapshot.h"

enum { AGENT_PATIENCE_MS = 1000 };

// The lock is let go before printing, so that a pager cannot hold up a reload.
static json_t *take_snapshot(struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	json_auto_t *manifest =
		store_open(&store, STORE_READ, error) ? NULL : running_manifest(&store, error);
	json_auto_t *counters = manifest ? running_counters(&store, manifest, error) : NULL;

	if (!counters || running_parse_rules(manifest, &rules, error) || rules_read(&rules, error))
		return NULL;

	json_auto_t *snapshot = snapshot_of(&rules, counters);
	json_t *agent = running_agent(&store, manifest, error);

	json_auto_t *supervised = json_is_true(json_object_get(agent, "running")) &&
						  running_needs_agent_for(manifest, "observe")
					  ? agent_ask_status(AGENT_PATIENCE_MS)
					  : NULL;

	snapshot_add_supervised(snapshot, supervised);
	json_object_set(snapshot, "list_entries", json_object_get(manifest, "list_entries"));
	json_object_set_new(snapshot, "agent", agent);
	json_object_set_new(snapshot, "interfaces", running_interfaces(&store, manifest));
	json_object_set(snapshot, "memory_bytes", json_object_get(manifest, "memory_bytes"));
	running_sweep(&store, manifest);
	if (!agent ||
	    snapshot_add_contests(snapshot, (struct state){ .folder = store.current },
				  json_object_get(manifest, "contests"), monotonic_ns(), error) ||
	    snapshot_add_state(snapshot, (struct state){ .folder = store.current },
			       json_object_get(manifest, "identities"),
			       json_object_get(manifest, "overrides"), monotonic_ns(), error))
		return NULL;
	return json_incref(snapshot);
}

static int run_status(const struct arguments *arguments, struct error *error)
{
	json_auto_t *snapshot = take_snapshot(error);

	if (!snapshot)
		return -1;
	if (!print_if_json(arguments, snapshot))
		snapshot_print(snapshot, stdout);
	return 0;
}

const struct command status_command = {
	.name = "status",
	.operands = "",
	.summary = "show what has passed and what was refused, and why",
	.examples = "  weir status\n"
		    "  weir status --json | jq .services.dns.refused\n",
	.run = run_status,
};
