#include "agent/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agent/busy.h"
#include "agent/holder.h"
#include "agent/log.h"
#include "datapath/kernel.h"
#include "datapath/running.h"

enum { TICK_US = 100000 };

struct agent {
	struct event_base *loop;
	uint64_t generation; // as store_generation() names it
	bool has_looked;
	struct agent_link link;
	struct holder *holder;
	struct busy_server *busy;
};

static void renew_lease(const struct agent *agent, uint64_t ends_ns)
{
	uint16_t ports[FAMILY_COUNT] = { busy_port(agent->busy, FAMILY_V4),
					 busy_port(agent->busy, FAMILY_V6) };

	agent_link_lease(&agent->link, ends_ns, ports);
}

static void let_go(struct agent *agent)
{
	renew_lease(agent, 0);
	holder_stop(agent->holder);
	busy_stop(agent->busy);
	agent_link_close(&agent->link);
	agent->holder = NULL;
	agent->busy = NULL;
}

// What the new generation needs too carries on undisturbed.
static int serve(struct agent *agent, struct state state, const json_t *manifest,
		 struct error *error)
{
	agent_link_close(&agent->link);
	if (agent_link_open(&agent->link, state, manifest, error))
		return -1;
	if (agent->holder && !holder_serves(agent->holder, state)) {
		holder_stop(agent->holder);
		agent->holder = NULL;
	}
	if (!agent->holder && running_needs_agent_for(manifest, "queue")) {
		agent->holder = holder_start(agent->loop, state, error);
		if (!agent->holder)
			return -1;
	}
	if (!agent->busy && running_needs_agent_for(manifest, "busy")) {
		agent->busy = busy_start(agent->loop, &agent->link, error);
		if (!agent->busy)
			return -1;
	}
	if (agent->busy)
		busy_load_bodies(agent->busy, json_object_get(manifest, "busy_bodies"));
	return 0;
}

static int take_up(struct agent *agent, const struct store *store, struct error *error)
{
	json_auto_t *manifest = running_manifest(store, error);

	if (!manifest || running_check_namespace(store, manifest, error))
		return -1;
	return serve(agent, (struct state){ .folder = store->current }, manifest, error);
}

// A writer's lock is not waited for; the next tick tries again.
static void follow_reloads(struct agent *agent)
{
	CLEANUP(store_close) struct store store = { 0 };
	struct error error;

	if (agent->has_looked && store_generation() == agent->generation)
		return;

	int result = store_open(&store, STORE_TRY_READ, &error);

	if (result == STORE_BUSY)
		return;
	agent->has_looked = true;
	agent->generation = store_generation();
	if (result == 0 && !store_is_up(&store)) {
		let_go(agent);
		log_line("weir is not up; waiting for `weir up`");
	} else if (result || take_up(agent, &store, &error)) {
		let_go(agent);
		log_line("%s; waiting for the next `weir up`", error.text);
	} else {
		renew_lease(agent, monotonic_ns() + AGENT_LEASE_NS);
		log_line("following the running rules");
	}
}

static void on_tick(evutil_socket_t descriptor, short what, void *context)
{
	struct agent *agent = context;

	(void)descriptor, (void)what;
	follow_reloads(agent);
	renew_lease(agent, monotonic_ns() + AGENT_LEASE_NS);
}

static void on_stop(evutil_socket_t signal_number, short what, void *context)
{
	(void)signal_number, (void)what;
	event_base_loopbreak(((struct agent *)context)->loop);
}

// Returns the descriptor that holds the lock.
static int lock_run_folder(struct error *error)
{
	const char *folder = getenv("WEIR_RUN_DIR");

	if (!folder || !folder[0])
		folder = DEFAULT_RUN_FOLDER;

	AUTO_FREE char *path = format_text("%s/agent.lock", folder);
	bool has_folder = mkdir(folder, S_IRWXU | S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH) == 0 ||
			  errno == EEXIST;
	AUTO_CLOSE int lock = has_folder ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
						S_IRUSR | S_IWUSR)
					 : -1;

	if (lock < 0)
		return fail(error, "cannot write in %s: %s; set WEIR_RUN_DIR to another folder",
			    folder, strerror(errno));
	if (flock(lock, LOCK_EX | LOCK_NB))
		return fail(error, "an agent is already running (it holds %s); stop that one first",
			    path);
	return take_descriptor(&lock);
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

int agent_run(struct error *error)
{
	AUTO_CLOSE int lock = kernel_check_privileges(error) ? -1 : lock_run_folder(error);

	if (lock < 0)
		return -1;

	struct agent agent = { .loop = new_loop() };
	struct event *events[] = {
		must_exist(event_new(agent.loop, -1, EV_PERSIST, on_tick, &agent)),
		must_exist(evsignal_new(agent.loop, SIGTERM, on_stop, &agent)),
		must_exist(evsignal_new(agent.loop, SIGINT, on_stop, &agent)),
	};

	kernel_init();
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		event_add(events[i], i ? NULL : &(struct timeval){ .tv_usec = TICK_US });
	follow_reloads(&agent);
	event_base_dispatch(agent.loop);
	let_go(&agent);
	log_line("stopped");
	for (size_t i = 0; i < ARRAY_LENGTH(events); i++)
		event_free(events[i]);
	event_base_free(agent.loop);
	return 0;
}
