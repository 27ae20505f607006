#include "report/live.h"

#include "datapath/carry_bans.h"
#include "datapath/maps/agent_link.h"
#include "datapath/ports.h"
#include "datapath/store/kept_lists.h"
#include "datapath/store/rollback.h"
#include "datapath/store/running.h"
#include "report/cgroup_follower.h"
#include "report/run_dir.h"
#include "report/warnings.h"

struct manifest *live_manifest(struct store *store, struct error *error)
{
	return store_open(store, STORE_READ, error) ? NULL : manifest_read(store, error);
}

struct manifest *live_manifest_alone(struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };

	return live_manifest(&store, error);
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

int live_agent(const struct store *store, const struct manifest *manifest,
	       struct agent_presence *agent, struct error *error)
{
	// Calls are observed for the sake of a breaker or of shedding too, which then stand for it.
	unsigned implied =
		manifest->needs_agent & (NEEDS_BREAKER | NEEDS_SYSTEM) ? NEEDS_OBSERVE : 0;
	int running =
		agent_is_running((struct state){ .dir = store->current }, manifest->layout, error);

	if (running < 0)
		return -1;
	agent->is_running = running;
	agent->needed_for = manifest->needs_agent & ~implied;
	agent->inactive = running ? 0 : agent->needed_for;
	agent->needs_restart = agent->inactive && agent_listens();
	return 0;
}

void live_warn_of_unprotected(const struct store *store, const struct manifest *manifest)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct interface_statuses interfaces = running_interfaces(store, manifest, &arena);

	unprotected_print(&interfaces, stderr);
}

// The entries are left out, since to keep them would keep their map after a reload or `down`.
static void add_lists(struct live_status *live, struct arena *arena, const struct list_files *files)
{
	live->has_lists = true;
	vector_for_each(file, files)
		*arena_append(arena, &live->lists) = (struct list_file){
			.path = arena_copy_text(arena, file->path),
			.listing = file->listing,
			.content = { .entries.count = file->content.entries.count,
				     .modified_s = file->content.modified_s,
				     .problem = arena_copy_text(arena, file->content.problem),
				     .is_incomplete = file->content.is_incomplete },
		};
}

static void add_asking(struct agent_presence *agent, struct snapshot *snapshot,
		       const struct rules *rules)
{
	vector_for_each(service, &rules->services) {
		if (service->protocol != APP_HTTPS || service->parent)
			continue;

		const uint64_t *requests = snapshot_service(snapshot, service->name)->requests.of;

		agent->needs_admit = true;
		if (!requests[MEASURE_PASSED] && !requests[MEASURE_REFUSED])
			texts_add(&snapshot->arena, &agent->unasked, service->name);
	}
	agent->admits = agent->needs_admit && run_dir_is_locked(ADMIT_LOCK);
}

// Returns null unless clients that are told to try TCP would find nothing there, or no limits.
static const char *fault_of_tcp(struct host_survey *host, const struct service *service,
				struct host_ports *ports)
{
	vector_for_each(match, &service->matches) {
		uint16_t first = (uint16_t)(match->first_target % PORT_COUNT);
		uint16_t last = (uint16_t)(match->last_target % PORT_COUNT);

		if (match->first_target >= PORT_COUNT &&
		    !host_ports_have(ports, first, last, PORT_BOUND, monotonic_ns()) &&
		    !nat_may_publish_tcp(host_nat(host), first, last))
			return "nothing on this host listens there. Have the server take TCP";
	}
	return service_matches_transport(service, TRANSPORT_TCP)
		       ? NULL
		       : "it matches no TCP, so no limit holds there. Add tcp to its match";
}

// By its own rule, or by that of a route or a limit.
static bool sends_clients_to_tcp(const struct service *service)
{
	for (const struct service *part = service; part <= service + service->route_count; part++) {
		if (!part->refusal.action || part->refusal.action == REFUSE_TRUNCATE)
			return true;
		vector_for_each(limit, &part->limits)
			if (limit->refusal.action == REFUSE_TRUNCATE)
				return true;
	}
	return false;
}

static void add_dns_faults(struct host_survey *host, struct live_status *live, struct arena *arena,
			   const struct rules *rules)
{
	AUTO_FREE struct host_ports *ports = allocate_zeroed(1, sizeof(*ports));

	ports->root = "";
	vector_for_each(service, &rules->services) {
		bool needs_tcp = service->protocol == APP_DNS && !service->parent &&
				 sends_clients_to_tcp(service);
		const char *fault = needs_tcp ? fault_of_tcp(host, service, ports) : NULL;

		if (fault)
			texts_add_format(arena, &live->without_tcp,
					 "Service %s sends refused clients to TCP, but %s.",
					 service->name, fault);
	}
}

static struct texts warnings_in_force(struct host_survey *host, struct snapshot *snapshot,
				      const struct store *store, const struct manifest *manifest,
				      const struct rules *rules)
{
	CLEANUP(warnings_free) struct warnings warnings = { 0 };

	warnings_on_this_host(host, rules, snapshot, &warnings);
	vector_for_each(interface, &manifest->interfaces)
		if (interface->skips_egress)
			warnings_without_egress(host, interface->name, &warnings);
	if (rules->cgroups.count && cgroup_follower_is_missing(store))
		texts_add(
			&warnings.arena, &warnings.sentences,
			"Nothing follows the cgroups, so a unit that restarts escapes its service. "
			"Run `weir reattach`, or the agent.");
	return texts_copy(&snapshot->arena, &warnings.sentences);
}

static int add_installation(struct snapshot *snapshot, const struct store *store,
			    const struct manifest *manifest, struct rules *rules,
			    struct error *error)
{
	CLEANUP(host_survey_free) struct host_survey host = { 0 };
	struct arena *arena = &snapshot->arena;
	struct state state = { .dir = store->current };
	const struct revision_note *revision = &manifest->overrides.revision;
	uint64_t since_ns = manifest->counting_since_ns;
	struct live_status *live = arena_allocate(arena, 1, sizeof(*live));

	snapshot->live = live;
	*live = (struct live_status){
		.interfaces = running_interfaces(store, manifest, arena),
		.confirm_within_s = trial_seconds_left(store),
		.is_interrupted = store_was_interrupted(store),
		.is_unsaved = manual_is_unsaved(state),
		.lost_state = arena_copy_text(arena, manifest->lost_state),
		.memory_bytes = manifest->memory_bytes + state_grown_bytes(state),
		.counted_s = since_ns ? (int64_t)((monotonic_ns() - since_ns) / NS_PER_SECOND) : -1,
		.fleet_name = arena_copy_text(arena, manifest->overrides.fleet_name),
		.revision = revision->number,
		.is_carried = revision->local_part && !revision->number,
		.list_entries = manifest->list_entries,
	};
	if (!kept_file_entries(store, rules, &(struct error){ 0 }))
		add_lists(live, arena, &rules->list_files);
	add_dns_faults(&host, live, arena, rules);
	live->warnings = warnings_in_force(&host, snapshot, store, manifest, rules);
	add_asking(&live->agent, snapshot, rules);
	return live_agent(store, manifest, &live->agent, error);
}

struct snapshot *live_snapshot_of(const struct store *store, const struct manifest *manifest,
				  struct rules *rules, struct error *error)
{
	AUTO_DROP struct packed *counters = running_counters(store, manifest, error);
	struct state state = { .dir = store->current };

	if (!counters || running_rules(manifest, rules, error))
		return NULL;

	struct snapshot *snapshot = snapshot_of(rules, counters);

	if (add_installation(snapshot, store, manifest, rules, error)) {
		snapshot_free(&snapshot);
		return NULL;
	}
	if (snapshot->live->agent.is_running &&
	    ((manifest->needs_agent & NEEDS_OBSERVE) || rules->fleet.node))
		snapshot_add_agent_status(snapshot, agent_status_ask());

	uint64_t now_ns = monotonic_ns();

	snapshot_add_sources(snapshot, state, counters, now_ns);
	running_sweep(store, manifest);
	if (snapshot_add_state(snapshot, state, manifest, now_ns, error))
		snapshot_free(&snapshot);
	return snapshot;
}

struct snapshot *live_snapshot(struct error *error)
{
	CLEANUP(store_close) struct store store = { 0 };
	CLEANUP(rules_free) struct rules rules = { 0 };
	AUTO_DROP struct manifest *manifest = live_manifest(&store, error);

	return manifest ? live_snapshot_of(&store, manifest, &rules, error) : NULL;
}
