#include "agent/subsystems.h"

#include "agent/busy.h"
#include "agent/delay_queue.h"
#include "agent/log.h"
#include "agent/membership.h"
#include "datapath/maps/switches.h"
#include "datapath/store/running.h"
#include "report/events/journal.h"

enum { LOOPBACK_IFINDEX = 1 }; // in every network namespace

static void send_heartbeat(const struct subsystems *subsystems, uint64_t ends_ns)
{
	struct agent_state offered = {
		.heartbeat_ends_ns = ends_ns,
		.busy_port = { busy_port(subsystems->busy, FAMILY_V4),
			       busy_port(subsystems->busy, FAMILY_V6) },
		.sees_nat = subsystems->nat.has_rules,
	};

	for (int priority = 0; priority < PRIORITY_COUNT; priority++)
		offered.shed_share[priority] =
			(uint32_t)(subsystems->supervisor.shedder.shed[priority] * WHOLE_SHARE);
	agent_link_heartbeat(&subsystems->link, &offered);
}

static void replace_rules(struct subsystems *subsystems, struct rules *rules)
{
	if (subsystems->rules)
		rules_free(subsystems->rules);
	free(subsystems->rules);
	subsystems->rules = rules;
}

static void stop_all(struct subsystems *subsystems)
{
	send_heartbeat(subsystems, 0);
	delay_queue_stop(subsystems->delay_queue);
	busy_stop(subsystems->busy);
	membership_stop(&subsystems->membership);
	supervisor_free(&subsystems->supervisor);
	pattern_finder_close(&subsystems->floods);
	event_poller_close(&subsystems->poller);
	recorder_close(&subsystems->recorder);
	replace_rules(subsystems, NULL);
	agent_link_close(&subsystems->link);
	mapping_close(&subsystems->manual_index);
	conn_gc_close(&subsystems->conn_gc);
	subsystems->delay_queue = NULL;
	subsystems->busy = NULL;
}

static void watch_nat(struct subsystems *subsystems)
{
	if (subsystems->delay_queue && subsystems->is_on_loopback)
		nat_watch_update(&subsystems->nat);
}

static int follow_delay_queue(struct subsystems *subsystems, struct state state,
			      const struct manifest *manifest, struct error *error)
{
	subsystems->is_on_loopback = false;
	vector_for_each(interface, &manifest->interfaces)
		subsystems->is_on_loopback |= interface->index == LOOPBACK_IFINDEX;
	if (subsystems->delay_queue && !delay_queue_serves(subsystems->delay_queue, state)) {
		delay_queue_stop(subsystems->delay_queue);
		subsystems->delay_queue = NULL;
	}
	if (subsystems->delay_queue || !(manifest->needs_agent & NEEDS_QUEUE))
		return 0;
	subsystems->delay_queue = delay_queue_start(subsystems->loop, state, error);
	return subsystems->delay_queue ? 0 : -1;
}

static int follow_busy(struct subsystems *subsystems, const struct manifest *manifest,
		       struct error *error)
{
	if (!(manifest->needs_agent & NEEDS_BUSY))
		return 0;
	if (!subsystems->busy)
		subsystems->busy = busy_start(subsystems->loop, &subsystems->link, error);
	if (subsystems->busy)
		busy_load_bodies(subsystems->busy, &manifest->busy_bodies);
	return subsystems->busy ? 0 : -1;
}

static uint32_t switch_changes(const struct subsystems *subsystems)
{
	const struct manual_index *index = subsystems->manual_index.data;

	return index ? __atomic_load_n(&index->books.switch_changes, __ATOMIC_ACQUIRE) : 0;
}

static int follow_switches(struct subsystems *subsystems, struct state state,
			   const struct manifest *manifest, struct switch_bytes *switches,
			   struct error *error)
{
	if (!manifest_has_compiled_bans(manifest) &&
	    manual_index_open(state, false, &subsystems->manual_index, error))
		return -1;
	subsystems->switch_changes = switch_changes(subsystems);
	return switches_read(state, manifest, switches, error);
}

bool subsystems_have_missed_switch(const struct subsystems *subsystems)
{
	return subsystems->manual_index.data &&
	       switch_changes(subsystems) != subsystems->switch_changes;
}

static int follow_supervisor(struct subsystems *subsystems, struct state state,
			     const struct manifest *manifest, struct error *error)
{
	bool is_needed = manifest->needs_agent & NEEDS_OBSERVE;
	struct rules *rules = allocate_zeroed(1, sizeof(*rules));
	struct switch_bytes switches;
	struct supervised generation = { rules, state, manifest->identities, &switches,
					 manifest->flow_salt };
	bool follows =
		is_needed && !follow_switches(subsystems, state, manifest, &switches, error) &&
		!running_rules(manifest, rules, error) &&
		!supervisor_follow(&subsystems->supervisor, &generation, monotonic_ns(), error);

	if (!follows)
		supervisor_free(&subsystems->supervisor);
	replace_rules(subsystems, rules);
	return is_needed && !follows ? -1 : 0;
}

// A failure is only logged. The history is not worth starting every subsystem again.
static void follow_history(struct subsystems *subsystems, struct state state,
			   const struct manifest *manifest)
{
	struct error error;

	if (recorder_follow(&subsystems->recorder, state, manifest->counters, &error))
		log_line("%s", error.text);
	event_poller_write_in(&subsystems->poller, subsystems->recorder.history,
			      manifest->counting_since_ns);
}

int subsystems_start(struct subsystems *subsystems, const struct store *store, struct error *error)
{
	struct state state = { .dir = store->current };
	AUTO_DROP struct manifest *manifest = manifest_read(store, error);
	uint32_t previous_id = subsystems->link.id;
	int result = 0;

	agent_link_close(&subsystems->link);
	mapping_close(&subsystems->manual_index);
	if (!manifest || running_check_namespace(store, manifest, error) ||
	    agent_link_open(&subsystems->link, state, manifest->flow_salt, error)) {
		stop_all(subsystems);
		return -1;
	}
	// After `down` and `up`, the breakers' ids name other services.
	if (subsystems->link.id != previous_id) {
		supervisor_free(&subsystems->supervisor);
		event_poller_close(&subsystems->poller);
		recorder_close(&subsystems->recorder);
		membership_stop(&subsystems->membership);
	}
	// Each leaves undisturbed what the last generation needed too.
	result |= follow_delay_queue(subsystems, state, manifest, error);
	watch_nat(subsystems);
	result |= follow_busy(subsystems, manifest, error);
	result |= follow_supervisor(subsystems, state, manifest, error);
	result |= conn_gc_follow(&subsystems->conn_gc, state, manifest->counts_connections, error);
	result |= pattern_finder_follow(&subsystems->floods, state, manifest->contest_paths.count,
					error);
	result |= event_poller_follow(&subsystems->poller, state, manifest->counters,
				      manifest->identities, error);
	follow_history(subsystems, state, manifest);
	result |= membership_follow(&subsystems->membership, subsystems->loop, state, manifest,
				    error);
	send_heartbeat(subsystems, monotonic_ns() + HEARTBEAT_TIMEOUT_NS);
	return result;
}

void subsystems_stop(struct subsystems *subsystems)
{
	membership_leave(&subsystems->membership);
	stop_all(subsystems);
}

static int control(struct subsystems *subsystems, uint64_t now_ns, struct error *error)
{
	struct host_sample host;
	int result = sensors_sample(&subsystems->sensors, &subsystems->rules->system, now_ns, &host,
				    error);

	supervisor_tick(&subsystems->supervisor, &host,
			sensors_listeners_overflow(&subsystems->sensors, now_ns), now_ns);
	return result;
}

int subsystems_tick(struct subsystems *subsystems, uint64_t now_ns, struct error *error)
{
	conn_gc_tick(&subsystems->conn_gc, now_ns);
	watch_nat(subsystems);

	int result = subsystems->supervisor.tables ? control(subsystems, now_ns, error) : 0;

	pattern_finder_tick(&subsystems->floods, now_ns);
	recorder_tick(&subsystems->recorder, &subsystems->supervisor.shedder, now_ns);
	send_heartbeat(subsystems, monotonic_ns() + HEARTBEAT_TIMEOUT_NS);
	return result;
}

bool subsystems_need_repair(const struct subsystems *subsystems)
{
	return subsystems->delay_queue && !delay_queue_is_sound(subsystems->delay_queue);
}

json_t *subsystems_describe(struct subsystems *subsystems, uint64_t now_ns)
{
	if (subsystems->supervisor.tables)
		supervisor_drain(&subsystems->supervisor, now_ns);

	CLEANUP(agent_status_free)
	struct agent_status status = supervisor_describe(&subsystems->supervisor, now_ns);

	if (subsystems->membership)
		status.fleet = membership_describe(subsystems->membership, &status.arena);
	return agent_status_to_json(&status);
}

void subsystems_open(struct subsystems *subsystems, struct event_base *loop)
{
	*subsystems = (struct subsystems){ .loop = loop,
					   .supervisor.announce = journal_add,
					   .poller.announce = journal_add,
					   .conn_gc = CONN_GC_CLOSED };
	sensors_open(&subsystems->sensors, "");
}

void subsystems_close(struct subsystems *subsystems)
{
	stop_all(subsystems);
	sensors_close(&subsystems->sensors);
}
