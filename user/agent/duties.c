#include "agent/duties.h"

#include "agent/busy.h"
#include "agent/holder.h"
#include "agent/log.h"
#include "agent/membership.h"
#include "datapath/running.h"
#include "datapath/switches.h"
#include "datapath/tend.h"
#include "report/journal.h"

#define SWEEP_NS NS_PER_SECOND

static void renew_lease(const struct duties *duties, uint64_t ends_ns)
{
	struct agent_state offered = {
		.lease_ends_ns = ends_ns,
		.busy_port = { busy_port(duties->busy, FAMILY_V4),
			       busy_port(duties->busy, FAMILY_V6) },
	};

	for (int priority = 0; priority < PRIORITY_COUNT; priority++)
		offered.shed_share[priority] =
			(uint32_t)(duties->supervisor.shedder.shed[priority] * WHOLE_SHARE);
	agent_link_lease(&duties->link, &offered);
}

static void replace_rules(struct duties *duties, struct rules *rules)
{
	if (duties->rules)
		rules_free(duties->rules);
	free(duties->rules);
	duties->rules = rules;
}

static void let_go(struct duties *duties)
{
	renew_lease(duties, 0);
	holder_stop(duties->holder);
	busy_stop(duties->busy);
	membership_stop(&duties->membership);
	supervisor_free(&duties->supervisor);
	flood_watch_close(&duties->floods);
	lookout_close(&duties->lookout);
	recorder_close(&duties->recorder);
	replace_rules(duties, NULL);
	agent_link_close(&duties->link);
	mapping_close(&duties->manual_index);
	close_pointed_to(&duties->sweep_program);
	duties->holder = NULL;
	duties->busy = NULL;
}

// Each duty takes up a generation, and leaves undisturbed what the one before needed too.
typedef int duty(struct duties *duties, struct state state, const json_t *manifest,
		 struct error *error);

static int hold_queues(struct duties *duties, struct state state, const json_t *manifest,
		       struct error *error)
{
	if (duties->holder && !holder_serves(duties->holder, state)) {
		holder_stop(duties->holder);
		duties->holder = NULL;
	}
	if (duties->holder || !running_needs_agent_for(manifest, "queue"))
		return 0;
	duties->holder = holder_start(duties->loop, state, error);
	return duties->holder ? 0 : -1;
}

static int answer_busy(struct duties *duties, struct state state, const json_t *manifest,
		       struct error *error)
{
	(void)state;
	if (!running_needs_agent_for(manifest, "busy"))
		return 0;
	if (!duties->busy)
		duties->busy = busy_start(duties->loop, &duties->link, error);
	if (duties->busy)
		busy_load_bodies(duties->busy, json_object_get(manifest, "busy_bodies"));
	return duties->busy ? 0 : -1;
}

static uint32_t switch_changes(const struct duties *duties)
{
	const struct manual_index *index = duties->manual_index.data;

	return index ? __atomic_load_n(&index->books.switch_changes, __ATOMIC_ACQUIRE) : 0;
}

// Returns switches_read().
static json_t *follow_switches(struct duties *duties, struct state state, const json_t *manifest,
			       struct error *error)
{
	if (!running_has_compiled_bans(manifest) &&
	    manual_index_open(state, false, &duties->manual_index, error))
		return NULL;
	duties->switch_changes = switch_changes(duties);
	return switches_read(state, manifest, error);
}

bool duties_have_missed_switch(const struct duties *duties)
{
	return duties->manual_index.data && switch_changes(duties) != duties->switch_changes;
}

static int supervise(struct duties *duties, struct state state, const json_t *manifest,
		     struct error *error)
{
	bool is_needed = running_needs_agent_for(manifest, "observe");
	struct rules *rules = allocate_zeroed(1, sizeof(*rules));
	json_auto_t *switches = is_needed ? follow_switches(duties, state, manifest, error) : NULL;
	struct supervised generation = { rules, state, json_object_get(manifest, "identities"),
					 switches, json_count_at(manifest, "flow_salt") };
	bool follows = switches && !running_rules(manifest, rules, error) &&
		       !supervisor_follow(&duties->supervisor, &generation, monotonic_ns(), error);

	if (!follows)
		supervisor_free(&duties->supervisor);
	replace_rules(duties, rules);
	return is_needed && !follows ? -1 : 0;
}

static int sweep_connections(struct duties *duties, struct state state, const json_t *manifest,
			     struct error *error)
{
	close_pointed_to(&duties->sweep_program);
	if (!json_flag_at(manifest, "counts_connections"))
		return 0;
	duties->sweep_program = state_open(state, SWEEP_PROGRAM, error);
	return duties->sweep_program < 0 ? -1 : 0;
}

static int watch_floods(struct duties *duties, struct state state, const json_t *manifest,
			struct error *error)
{
	return flood_watch_follow(&duties->floods, state, json_object_get(manifest, "contests"),
				  error);
}

static int look_out(struct duties *duties, struct state state, const json_t *manifest,
		    struct error *error)
{
	return lookout_follow(&duties->lookout, state, json_object_get(manifest, "counters"),
			      json_object_get(manifest, "identities"), error);
}

// A failure would have every duty taken up again and again, which the history is not worth.
static int keep_history(struct duties *duties, struct state state, const json_t *manifest,
			struct error *error)
{
	struct error problem;

	(void)error;
	if (recorder_follow(&duties->recorder, state, json_object_get(manifest, "counters"),
			    &problem))
		log_line("%s", problem.text);
	lookout_write_in(&duties->lookout, duties->recorder.history,
			 json_count_at(manifest, "counting_since_ns"));
	return 0;
}

static int serve_fleet(struct duties *duties, struct state state, const json_t *manifest,
		       struct error *error)
{
	return membership_follow(&duties->membership, duties->loop, state, manifest, error);
}

int duties_take_up(struct duties *duties, const struct store *store, struct error *error)
{
	static duty *const all[] = { hold_queues,  answer_busy, supervise,    sweep_connections,
				     watch_floods, look_out,	keep_history, serve_fleet };
	struct state state = { .dir = store->current };
	json_auto_t *manifest = running_manifest(store, error);
	uint32_t former_id = duties->link.id;
	int result = 0;

	agent_link_close(&duties->link);
	mapping_close(&duties->manual_index);
	if (!manifest || running_check_namespace(store, manifest, error) ||
	    agent_link_open(&duties->link, state, manifest, error)) {
		let_go(duties);
		return -1;
	}
	// After `down` and `up`, the ids that breakers are kept by mean nothing.
	if (duties->link.id != former_id) {
		supervisor_free(&duties->supervisor);
		lookout_close(&duties->lookout);
		recorder_close(&duties->recorder);
		membership_stop(&duties->membership);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
		result |= all[i](duties, state, manifest, error);
	renew_lease(duties, monotonic_ns() + AGENT_LEASE_NS);
	return result;
}

void duties_lay_down(struct duties *duties)
{
	membership_leave(&duties->membership);
	let_go(duties);
}

static int control(struct duties *duties, uint64_t now_ns, struct error *error)
{
	struct host_sample host;
	int result = sensors_sample(&duties->sensors, &duties->rules->system, now_ns, &host, error);

	supervisor_tick(&duties->supervisor, &host,
			sensors_listeners_overflow(&duties->sensors, now_ns), now_ns);
	return result;
}

int duties_tick(struct duties *duties, uint64_t now_ns, struct error *error)
{
	if (duties->sweep_program >= 0 && now_ns - duties->swept_ns >= SWEEP_NS) {
		duties->swept_ns = now_ns;
		tend_sweep(duties->sweep_program);
	}

	int result = duties->supervisor.tables ? control(duties, now_ns, error) : 0;

	flood_watch_tick(&duties->floods, now_ns);
	recorder_tick(&duties->recorder, &duties->supervisor.shedder, now_ns);
	renew_lease(duties, monotonic_ns() + AGENT_LEASE_NS);
	return result;
}

bool duties_need_repair(const struct duties *duties)
{
	return duties->holder && !holder_is_sound(duties->holder);
}

json_t *duties_describe(struct duties *duties, uint64_t now_ns)
{
	if (duties->supervisor.tables)
		supervisor_drain(&duties->supervisor, now_ns);

	json_t *status = supervisor_describe(&duties->supervisor, now_ns);

	json_object_set_new(status, "fleet", membership_describe(duties->membership));
	return status;
}

void duties_open(struct duties *duties, struct event_base *loop)
{
	*duties = (struct duties){ .loop = loop,
				   .supervisor.announce = journal_add,
				   .lookout.announce = journal_add,
				   .sweep_program = -1 };
	sensors_open(&duties->sensors, "");
}

void duties_close(struct duties *duties)
{
	let_go(duties);
	sensors_close(&duties->sensors);
}
