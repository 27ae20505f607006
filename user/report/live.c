#include "report/live.h"

#include "datapath/load/kept_lists.h"
#include "datapath/manual_reload.h"
#include "datapath/store/running.h"
#include "datapath/store/trial.h"
#include "report/fleet.h"
#include "report/lists.h"
#include "report/run_dir.h"
#include "report/status/snapshot.h"

struct manifest *live_manifest(struct store *store, struct error *error)
{
	return store_open(store, STORE_READ, error) ? NULL : manifest_read(store, error);
}

int live_bans(const struct ban_query *query, struct ban_list *list, bool *is_interrupted,
	      struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	AUTO_DROP struct manifest *manifest = live_manifest(&store, error);

	if (!manifest)
		return -1;
	*is_interrupted = store_was_interrupted(&store);
	return bans_find((struct state){ .dir = store.current }, manifest, query, monotonic_ns(),
			 list, error);
}

json_t *live_agent(const struct store *store, const struct manifest *manifest, struct error *error)
{
	json_t *agent = running_agent(store, manifest, error);

	if (json_array_size(json_object_get(agent, "inactive")) && agent_listens())
		json_object_set_new(agent, "needs_restart", json_true());
	return agent;
}

static int add_agent(json_t *snapshot, const struct store *store, const struct manifest *manifest,
		     const struct rules *rules, struct error *error)
{
	json_t *agent = live_agent(store, manifest, error);
	bool has_more_to_tell = json_flag_at(agent, "running") &&
				((manifest->needs_agent & NEEDS_OBSERVE) || rules->fleet.node);
	json_auto_t *told = has_more_to_tell ? agent_ask_status() : NULL;

	snapshot_add_supervised(snapshot, told);
	json_object_set_new(snapshot, "fleet",
			    fleet_summary(overrides_of(manifest), json_object_get(told, "fleet")));
	json_object_set_new(snapshot, "agent", agent);
	return agent ? 0 : -1;
}

static void add_installation(json_t *snapshot, const struct store *store,
			     const struct manifest *manifest, uint64_t now_ns)
{
	uint64_t since_ns = manifest->counting_since_ns;

	json_add_count(snapshot, "list_entries", manifest->list_entries);
	json_object_set_new(snapshot, "interfaces", running_interfaces(store, manifest));
	json_add_count(snapshot, "memory_bytes",
		       manifest->memory_bytes +
			       state_grown_bytes((struct state){ .dir = store->current }));
	json_object_set_new(snapshot, "confirm_within_s", trial_seconds_left(store));
	json_object_set_new(snapshot, "interrupted", json_boolean(store_was_interrupted(store)));
	json_object_set_new(snapshot, "lost_state", json_string(manifest->lost_state));
	json_object_set_new(
		snapshot, "unsaved",
		json_boolean(manual_is_unsaved((struct state){ .dir = store->current })));
	if (since_ns)
		json_add_count(snapshot, "counted_s", (now_ns - since_ns) / NS_PER_SECOND);
}

json_t *live_snapshot_of(const struct store *store, const struct manifest *manifest,
			 struct rules *rules, struct error *error)
{
	AUTO_DROP struct packed *counters = running_counters(store, manifest, error);

	if (!counters || running_rules(manifest, rules, error))
		return NULL;

	json_auto_t *snapshot = snapshot_of(rules, counters);
	struct state state = { .dir = store->current };

	if (add_agent(snapshot, store, manifest, rules, error))
		return NULL;

	uint64_t now_ns = monotonic_ns();

	add_installation(snapshot, store, manifest, now_ns);
	if (!kept_file_entries(store, rules, &(struct error){ 0 }))
		json_object_set_new(snapshot, "lists", lists_describe(rules));
	snapshot_add_sources(snapshot, state, counters, now_ns);
	running_sweep(store, manifest);
	if (snapshot_add_contests(snapshot, state, &manifest->contest_paths, now_ns, error) ||
	    snapshot_add_state(snapshot, state, manifest, now_ns, error))
		return NULL;
	return json_incref(snapshot);
}

json_t *live_snapshot(struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_DROP struct manifest *manifest = live_manifest(&store, error);

	return manifest ? live_snapshot_of(&store, manifest, &rules, error) : NULL;
}
