#include "agent/agent.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "agent/busy.h"
#include "agent/caretaker.h"
#include "agent/holder.h"
#include "agent/log.h"
#include "agent/membership.h"
#include "agent/sensors.h"
#include "agent/sockets.h"
#include "datapath/kernel.h"
#include "datapath/running.h"
#include "datapath/tend.h"
#include "report/journal.h"
#include "report/lookout.h"
#include "supervisor/floods.h"
#include "supervisor/supervisor.h"

#define RETRY_NS (2 * NS_PER_SECOND)
#define SWEEP_NS NS_PER_SECOND
// The agent is needed most when the CPUs are overloaded.
#define AGENT_NICENESS (-10)

struct agent {
	struct event_base *loop;
	uint64_t generation; // as store_generation() names it
	uint64_t retry_ns;   // when to take it up again, even if it is the same
	struct rules *rules;
	struct agent_link link;
	struct holder *holder;
	struct busy_server *busy;
	struct supervisor supervisor;
	struct sensors sensors;
	struct flood_watch floods;
	struct lookout lookout;
	uint64_t looked_out_ns;
	struct journal_cursor logged;
	struct caretaker *caretaker;
	struct membership *membership;
	int sweep_program;
	uint64_t swept_ns;
	struct error last_complaint;
};

// Says a thing once, however often it recurs.
static void complain(struct agent *agent, const struct error *error)
{
	if (strcmp(error->text, agent->last_complaint.text) == 0)
		return;
	agent->last_complaint = *error;
	log_line("%s", error->text);
}

static void renew_lease(const struct agent *agent, uint64_t ends_ns)
{
	struct agent_state offered = {
		.lease_ends_ns = ends_ns,
		.busy_port = { busy_port(agent->busy, FAMILY_V4),
			       busy_port(agent->busy, FAMILY_V6) },
	};

	for (int priority = 0; priority < PRIORITY_COUNT; priority++)
		offered.shed_share[priority] =
			(uint32_t)(agent->supervisor.shedder.shed[priority] * WHOLE_SHARE);
	agent_link_lease(&agent->link, &offered);
}

static void replace_rules(struct agent *agent, struct rules *rules)
{
	if (agent->rules)
		rules_free(agent->rules);
	free(agent->rules);
	agent->rules = rules;
}

static void let_go(struct agent *agent)
{
	renew_lease(agent, 0);
	holder_stop(agent->holder);
	busy_stop(agent->busy);
	membership_stop(&agent->membership);
	supervisor_free(&agent->supervisor);
	flood_watch_close(&agent->floods);
	lookout_close(&agent->lookout);
	replace_rules(agent, NULL);
	agent_link_close(&agent->link);
	close_pointed_to(&agent->sweep_program);
	agent->holder = NULL;
	agent->busy = NULL;
}

// Each duty takes up a generation, and leaves undisturbed what the one before needed too.
typedef int duty(struct agent *agent, struct state state, const json_t *manifest,
		 struct error *error);

static int hold_queues(struct agent *agent, struct state state, const json_t *manifest,
		       struct error *error)
{
	if (agent->holder && !holder_serves(agent->holder, state)) {
		holder_stop(agent->holder);
		agent->holder = NULL;
	}
	if (agent->holder || !running_needs_agent_for(manifest, "queue"))
		return 0;
	agent->holder = holder_start(agent->loop, state, error);
	return agent->holder ? 0 : -1;
}

static int answer_busy(struct agent *agent, struct state state, const json_t *manifest,
		       struct error *error)
{
	(void)state;
	if (!running_needs_agent_for(manifest, "busy"))
		return 0;
	if (!agent->busy)
		agent->busy = busy_start(agent->loop, &agent->link, error);
	if (agent->busy)
		busy_load_bodies(agent->busy, json_object_get(manifest, "busy_bodies"));
	return agent->busy ? 0 : -1;
}

static int supervise(struct agent *agent, struct state state, const json_t *manifest,
		     struct error *error)
{
	bool is_needed = running_needs_agent_for(manifest, "observe");
	struct rules *rules = allocate_zeroed(1, sizeof(*rules));
	struct supervised generation = { rules, state, json_object_get(manifest, "identities"),
					 json_object_get(manifest, "overrides"),
					 json_count_at(manifest, "flow_salt") };
	bool follows = is_needed && !running_parse_rules(manifest, rules, error) &&
		       !rules_read(rules, error) &&
		       !supervisor_follow(&agent->supervisor, &generation, monotonic_ns(), error);

	if (!follows)
		supervisor_free(&agent->supervisor);
	replace_rules(agent, rules);
	return is_needed && !follows ? -1 : 0;
}

static int sweep_connections(struct agent *agent, struct state state, const json_t *manifest,
			     struct error *error)
{
	close_pointed_to(&agent->sweep_program);
	if (!json_flag_at(manifest, "counts_connections"))
		return 0;
	agent->sweep_program = state_open(state, SWEEP_PROGRAM, error);
	return agent->sweep_program < 0 ? -1 : 0;
}

static int watch_floods(struct agent *agent, struct state state, const json_t *manifest,
			struct error *error)
{
	return flood_watch_follow(&agent->floods, state, json_object_get(manifest, "contests"),
				  error);
}

static int look_out(struct agent *agent, struct state state, const json_t *manifest,
		    struct error *error)
{
	return lookout_follow(&agent->lookout, state, json_object_get(manifest, "counters"),
			      json_object_get(manifest, "identities"), error);
}

static int serve_fleet(struct agent *agent, struct state state, const json_t *manifest,
		       struct error *error)
{
	return membership_follow(&agent->membership, agent->loop, state, manifest, error);
}

static int take_up(struct agent *agent, const struct store *store, struct error *error)
{
	static duty *const duties[] = { hold_queues,  answer_busy, supervise,  sweep_connections,
					watch_floods, look_out,	   serve_fleet };
	struct state state = { .folder = store->current };
	json_auto_t *manifest = running_manifest(store, error);
	uint32_t former_id = agent->link.id;
	int result = 0;

	agent_link_close(&agent->link);
	if (!manifest || running_check_namespace(store, manifest, error) ||
	    agent_link_open(&agent->link, state, manifest, error)) {
		let_go(agent);
		return -1;
	}
	// After `down` and `up`, the ids that breakers are kept by mean nothing.
	if (agent->link.id != former_id) {
		supervisor_free(&agent->supervisor);
		lookout_close(&agent->lookout);
		membership_stop(&agent->membership);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(duties); i++)
		result |= duties[i](agent, state, manifest, error);
	renew_lease(agent, monotonic_ns() + AGENT_LEASE_NS);
	return result;
}

// A writer's lock is not waited for; the next tick tries again.
static void follow_reloads(struct agent *agent)
{
	CLEANUP(store_close) struct store store = { 0 };
	struct error error;

	if (monotonic_ns() < agent->retry_ns && store_generation() == agent->generation)
		return;

	int result = store_open(&store, STORE_TRY_READ, &error);

	if (result == STORE_BUSY)
		return;
	agent->generation = store_generation();
	agent->retry_ns = UINT64_MAX;
	caretaker_alert(agent->caretaker);
	if (result == 0 && !store_is_up(&store)) {
		membership_leave(&agent->membership);
		let_go(agent);
		log_line("weir is not up; waiting for `weir up`");
	} else if (result || take_up(agent, &store, &error)) {
		agent->retry_ns = monotonic_ns() + RETRY_NS;
		complain(agent, &error);
	} else {
		agent->last_complaint.text[0] = '\0';
		log_line("following the running rules");
	}
}

static void control(struct agent *agent, uint64_t now_ns)
{
	struct host_sample host;
	struct error error;

	if (sensors_sample(&agent->sensors, &agent->rules->system, now_ns, &host, &error))
		complain(agent, &error);
	supervisor_tick(&agent->supervisor, &host,
			sensors_listeners_overflow(&agent->sensors, now_ns), now_ns);
}

static void log_events(struct agent *agent)
{
	json_auto_t *events = journal_read(&agent->logged);
	const json_t *event;
	size_t i;

	json_array_foreach(events, i, event)
		log_line("%s", json_text_at(event, "text"));
}

// What can wait a little, and so is done less often than a tick.
static void attend_to_events(struct agent *agent, uint64_t now_ns)
{
	AUTO_FREE char *folder = store_current_folder();

	agent->looked_out_ns = now_ns;
	if (store_generation() == agent->generation)
		lookout_look(&agent->lookout, (struct state){ .folder = folder }, now_ns);
	if (agent->holder && !holder_is_sound(agent->holder))
		agent->retry_ns = 0;
	log_events(agent);
	sd_notify(false, "WATCHDOG=1");
}

static void on_tick(evutil_socket_t descriptor, short what, void *context)
{
	struct agent *agent = context;

	(void)descriptor, (void)what;
	follow_reloads(agent);

	uint64_t now_ns = monotonic_ns();

	if (agent->sweep_program >= 0 && now_ns - agent->swept_ns >= SWEEP_NS) {
		agent->swept_ns = now_ns;
		tend_sweep(agent->sweep_program);
	}
	if (agent->supervisor.tables)
		control(agent, now_ns);
	flood_watch_tick(&agent->floods, now_ns);
	renew_lease(agent, monotonic_ns() + AGENT_LEASE_NS);
	caretaker_tick(agent->caretaker, now_ns);
	if (now_ns - agent->looked_out_ns >= LOOKOUT_PERIOD_NS)
		attend_to_events(agent, now_ns);
}

static int on_report(void *context, char *line, struct error *error)
{
	struct agent *agent = context;

	return supervisor_report(&agent->supervisor, line, monotonic_ns(), error);
}

static json_t *describe(void *context)
{
	struct agent *agent = context;

	follow_reloads(agent);
	if (agent->supervisor.tables)
		supervisor_drain(&agent->supervisor, monotonic_ns());

	json_t *status = supervisor_describe(&agent->supervisor, monotonic_ns());

	json_object_set_new(status, "fleet", membership_describe(agent->membership));
	return status;
}

static void on_signal(evutil_socket_t signal_number, short what, void *context)
{
	struct agent *agent = context;

	(void)what;
	if (signal_number == SIGHUP)
		agent->retry_ns = 0;
	else
		event_base_loopbreak(agent->loop);
}

static struct event_base *new_loop(void)
{
	struct event_config *config = must_exist(event_config_new());

	// Without these a queue's slots would be kept only to the nearest few milliseconds.
	event_config_set_flag(config,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);

	struct event_base *loop = must_exist(event_base_new_with_config(config));

	event_config_free(config);
	return loop;
}

static void run_loop(struct agent *agent)
{
	struct timeval tick = { .tv_usec = SUPERVISOR_TICK_NS / 1000 };
	struct event *events[] = {
		must_exist(event_new(agent->loop, -1, EV_PERSIST, on_tick, agent)),
		must_exist(evsignal_new(agent->loop, SIGTERM, on_signal, agent)),
		must_exist(evsignal_new(agent->loop, SIGINT, on_signal, agent)),
		must_exist(evsignal_new(agent->loop, SIGHUP, on_signal, agent)),
	};

	kernel_init();
	setpriority(PRIO_PROCESS, 0, AGENT_NICENESS);
	signal(SIGPIPE, SIG_IGN);
	sensors_open(&agent->sensors, "");
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		event_add(events[i], i ? NULL : &tick);
	json_decref(journal_read(&agent->logged));
	follow_reloads(agent);
	sd_notify(false, "READY=1");
	event_base_dispatch(agent->loop);
	log_events(agent);
	let_go(agent);
	log_line("stopped");
	sensors_close(&agent->sensors);
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		event_free(events[i]);
}

int agent_run(const char *report_group, struct error *error)
{
	if (kernel_check_privileges(error))
		return -1;

	struct agent agent = { .loop = new_loop(),
			       .supervisor.announce = journal_add,
			       .lookout.announce = journal_add,
			       .sweep_program = -1 };
	struct agent_sockets *sockets = agent_sockets_open(
		agent.loop, (struct socket_handlers){ on_report, describe, &agent }, report_group,
		error);

	agent.caretaker = sockets ? caretaker_start(agent.loop, error) : NULL;

	int result = agent.caretaker ? 0 : -1;

	if (agent.caretaker) {
		run_loop(&agent);
		caretaker_stop(agent.caretaker);
	}
	if (sockets)
		agent_sockets_close(sockets);
	event_base_free(agent.loop);
	return result;
}
