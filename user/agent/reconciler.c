#include "agent/reconciler.h"

#include "agent/log.h"
#include "agent/subprocess.h"
#include "base/loop.h"
#include "datapath/attach/hooks.h"
#include "datapath/doubted_bans.h"
#include "datapath/load/kernel.h"
#include "datapath/store/rollback.h"
#include "datapath/store/running.h"
#include "report/cgroup_follower.h"
#include "report/events/journal.h"

// The kernel does not announce a link that is detached, a tcx program that comes before weir's,
// br_netfilter going on or off, or the clock being synchronised.
#define POLL_PERIOD_NS (2 * NS_PER_SECOND)

struct reconciler {
	struct event *links_changed;
	struct subprocess reattach;
	struct subprocess rollback;
	bool is_stale;
	bool must_reattach;
	bool bridges_were_filtered;
	uint64_t poll_due_ns;
	uint64_t trial_ends_ns; // 0 if there is none
	json_t *lost; // the interfaces whose loss is announced, with the index that each had
};

static void on_links_changed(evutil_socket_t fd, short what, void *context)
{
	(void)what;
	link_monitor_drain(fd);
	reconciler_mark_stale(context);
}

static void on_failure(void *context, const char *why)
{
	(void)context;
	log_line("%s", why);
}

static void announce_losses(struct reconciler *reconciler,
			    const struct interface_statuses *interfaces)
{
	vector_for_each(interface, interfaces) {
		const char *name = interface->listed.name;
		uint32_t index = interface->listed.index;

		if (interface->is_attached) {
			json_object_del(reconciler->lost, name);
		} else if (index && index != json_count_at(reconciler->lost, name)) {
			json_object_set_new(reconciler->lost, name, json_count(index));
			journal_add(event_of(
				EVENT_TYPE_INTERFACE,
				json_pack("{ss ss}", "interface", name, "state", "gone"),
				"%s is gone or has lost a hook, and is not protected", name));
		}
	}
}

static void check(struct reconciler *reconciler)
{
	CLEANUP(store_close) struct store store = { 0 };
	struct error ignored;

	if (store_open(&store, STORE_TRY_READ, &ignored))
		return;

	AUTO_DROP struct manifest *manifest = manifest_read(&store, &ignored);
	bool is_ours = manifest && !running_check_namespace(&store, manifest, &ignored);
	CLEANUP(arena_free) struct arena arena = { 0 };
	struct interface_statuses interfaces = { 0 };

	if (is_ours)
		interfaces = running_interfaces(&store, manifest, &arena);
	announce_losses(reconciler, &interfaces);
	reconciler->is_stale = false;
	reconciler->trial_ends_ns = is_ours ? trial_ends_ns() : 0;
	reconciler->must_reattach =
		(is_ours || !store_is_up(&store)) && store_was_interrupted(&store);
	reconciler->must_reattach |=
		is_ours && (cgroup_follower_is_missing(&store) || doubted_bans_are_due());
	vector_for_each(interface, &interfaces)
		reconciler->must_reattach |= interface->is_waiting;
	if (!reconciler->must_reattach)
		subprocess_forget_failure(&reconciler->reattach);
}

static void poll_hooks(struct reconciler *reconciler, uint64_t now_ns)
{
	CLEANUP(store_close) struct store store = { 0 };
	struct error ignored;
	bool are_bridges_filtered = kernel_filters_bridges();

	reconciler->poll_due_ns = now_ns + POLL_PERIOD_NS;
	if (are_bridges_filtered != reconciler->bridges_were_filtered)
		reconciler_mark_stale(reconciler);
	reconciler->bridges_were_filtered = are_bridges_filtered;
	if (!reconciler->must_reattach && !store_open(&store, STORE_TRY_READ, &ignored) &&
	    (!hooks_are_sound(&store) || cgroup_follower_is_missing(&store) ||
	     doubted_bans_are_due()))
		reconciler_mark_stale(reconciler);
}

// The next check finds out whether it worked.
static void start(struct reconciler *reconciler, struct subprocess *subprocess,
		  const char *const *words, uint64_t now_ns)
{
	if (!subprocess_is_ready(subprocess, now_ns))
		return;
	subprocess_start(subprocess, words, NULL);
	reconciler_mark_stale(reconciler);
}

void reconciler_tick(struct reconciler *reconciler, uint64_t now_ns)
{
	static const char *const rollback[] = { "rollback", "--when-due", NULL };
	static const char *const reattach[] = { "reattach", NULL };

	if (now_ns >= reconciler->poll_due_ns)
		poll_hooks(reconciler, now_ns);
	reconciler->is_stale |= store_is_changing();
	if (reconciler->is_stale)
		check(reconciler);
	if (reconciler->is_stale)
		return;
	if (reconciler->trial_ends_ns && reconciler->trial_ends_ns <= now_ns) {
		// `weir confirm` changes nothing that would cause another check.
		reconciler->trial_ends_ns = trial_ends_ns();
		start(reconciler, &reconciler->rollback, rollback, now_ns);
	}
	if (reconciler->must_reattach)
		start(reconciler, &reconciler->reattach, reattach, now_ns);
}

void reconciler_mark_stale(struct reconciler *reconciler)
{
	reconciler->is_stale = true;
}

struct reconciler *reconciler_start(struct event_base *loop, struct error *error)
{
	int links = link_monitor_open(error);

	if (links < 0)
		return NULL;

	struct reconciler *reconciler = allocate_zeroed(1, sizeof(*reconciler));
	struct subprocess subprocess = { .loop = loop, .on_new_failure = on_failure };

	*reconciler = (struct reconciler){
		.links_changed = loop_watch(loop, links, on_links_changed, reconciler),
		.reattach = subprocess,
		.rollback = subprocess,
		.is_stale = true,
		.lost = json_object(),
	};
	return reconciler;
}

void reconciler_stop(struct reconciler *reconciler)
{
	subprocess_abandon(&reconciler->reattach);
	subprocess_abandon(&reconciler->rollback);
	event_close(reconciler->links_changed);
	json_decref(reconciler->lost);
	free(reconciler);
}
