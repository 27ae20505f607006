#include "agent/agent.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "agent/log.h"
#include "agent/reconciler.h"
#include "agent/sockets.h"
#include "agent/subsystems.h"
#include "base/loop.h"
#include "datapath/load/kernel.h"
#include "report/events/journal.h"

#define RETRY_NS (2 * NS_PER_SECOND)
// The agent is needed most when the CPUs are overloaded.
#define AGENT_NICENESS (-10)

struct agent {
	struct event_base *loop;
	uint64_t generation; // as store_generation() names it
	uint64_t retry_ns;   // when to start the subsystems again, even without a reload
	struct subsystems subsystems;
	struct reconciler *reconciler;
	uint64_t polled_ns;
	struct journal_cursor logged;
	struct error last_logged;
};

// Logs an error, unless it repeats the last.
static void log_once(struct agent *agent, const struct error *error)
{
	if (strcmp(error->text, agent->last_logged.text) == 0)
		return;
	agent->last_logged = *error;
	log_line("%s", error->text);
}

// A writer's lock is not waited for; the next tick tries again.
static void follow_reloads(struct agent *agent)
{
	CLEANUP(store_close) struct store store = { 0 };
	struct error error;

	if (monotonic_ns() < agent->retry_ns && store_generation() == agent->generation &&
	    !subsystems_have_missed_switch(&agent->subsystems))
		return;

	int result = store_open(&store, STORE_TRY_READ, &error);

	if (result == STORE_BUSY)
		return;
	agent->generation = store_generation();
	agent->retry_ns = UINT64_MAX;
	reconciler_mark_stale(agent->reconciler);
	if (result == 0 && !store_is_up(&store)) {
		subsystems_stop(&agent->subsystems);
		log_line("weir is not up; waiting for `weir up`");
	} else if (result || subsystems_start(&agent->subsystems, &store, &error)) {
		agent->retry_ns = monotonic_ns() + RETRY_NS;
		log_once(agent, &error);
	} else {
		agent->last_logged.text[0] = '\0';
		log_line("following the running rules");
	}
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
static void slow_tick(struct agent *agent, uint64_t now_ns)
{
	AUTO_FREE char *dir = store_current_dir();

	agent->polled_ns = now_ns;
	if (store_generation() == agent->generation)
		event_poller_poll(&agent->subsystems.poller, (struct state){ .dir = dir }, now_ns);
	if (subsystems_need_repair(&agent->subsystems))
		agent->retry_ns = 0;
	log_events(agent);
	sd_notify(false, "WATCHDOG=1");
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
	struct agent *agent = context;
	struct error error;

	(void)fd, (void)what;
	follow_reloads(agent);

	uint64_t now_ns = monotonic_ns();

	if (subsystems_tick(&agent->subsystems, now_ns, &error))
		log_once(agent, &error);
	reconciler_tick(agent->reconciler, now_ns);
	if (now_ns - agent->polled_ns >= EVENT_POLLER_PERIOD_NS)
		slow_tick(agent, now_ns);
}

static int on_report(void *context, char *line, struct error *error)
{
	struct agent *agent = context;

	return supervisor_report(&agent->subsystems.supervisor, line, monotonic_ns(), error);
}

static json_t *describe(void *context)
{
	struct agent *agent = context;

	follow_reloads(agent);
	return subsystems_describe(&agent->subsystems, monotonic_ns());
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
	subsystems_open(&agent->subsystems, agent->loop);
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		event_add(events[i], i ? NULL : &tick);
	json_decref(journal_read(&agent->logged));
	follow_reloads(agent);
	sd_notify(false, "READY=1");
	event_base_dispatch(agent->loop);
	log_events(agent);
	subsystems_close(&agent->subsystems);
	log_line("stopped");
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		event_free(events[i]);
}

int agent_run(const char *report_group, struct error *error)
{
	if (kernel_check_privileges(error))
		return -1;

	struct agent agent = { .loop = loop_new() };
	struct agent_sockets *sockets = agent_sockets_open(
		agent.loop, (struct socket_handlers){ on_report, describe, &agent }, report_group,
		error);

	agent.reconciler = sockets ? reconciler_start(agent.loop, error) : NULL;
	if (agent.reconciler) {
		run_loop(&agent);
		reconciler_stop(agent.reconciler);
	}
	if (sockets)
		agent_sockets_close(sockets);
	event_base_free(agent.loop);
	return agent.reconciler ? 0 : -1;
}
