#include "agent/caretaker.h"

#include "agent/chore.h"
#include "agent/log.h"
#include "datapath/hooks.h"
#include "datapath/kernel.h"
#include "datapath/running.h"
#include "datapath/trial.h"
#include "report/journal.h"

// The kernel does not announce a link that is detached, a tcx program that comes before weir's, or
// br_netfilter going on or off.
#define PATROL_PERIOD_NS (2 * NS_PER_SECOND)

struct caretaker {
	struct link_watch *links;
	struct event *links_changed;
	struct chore reattach;
	struct chore rollback;
	bool must_look;
	bool must_reattach;
	bool bridges_were_filtered;
	uint64_t patrol_due_ns;
	uint64_t trial_ends_ns; // 0 if there is none
	json_t *lost; // the interfaces whose loss is announced, with the index that each had
};

static void on_links_changed(evutil_socket_t fd, short what, void *context)
{
	struct caretaker *caretaker = context;

	(void)fd, (void)what;
	link_watch_drain(caretaker->links);
	caretaker_alert(caretaker);
}

static void on_failure(void *context, const char *why)
{
	(void)context;
	log_line("%s", why);
}

static void announce_losses(struct caretaker *caretaker, const json_t *interfaces)
{
	const json_t *interface;
	size_t i;

	json_array_foreach(interfaces, i, interface) {
		const char *name = json_text_at(interface, "name");
		json_t *index = json_object_get(interface, "index");

		if (json_flag_at(interface, "attached")) {
			json_object_del(caretaker->lost, name);
		} else if (json_integer_value(index) &&
			   !json_equal(index, json_object_get(caretaker->lost, name))) {
			json_object_set(caretaker->lost, name, index);
			journal_add(event_of(
				EVENT_TYPE_INTERFACE,
				json_pack("{ss ss}", "interface", name, "state", "gone"),
				"%s is gone or has lost a hook, and is not protected", name));
		}
	}
}

static void look(struct caretaker *caretaker)
{
	CLEANUP(store_close) struct store store = { 0 };
	struct error ignored;

	if (store_open(&store, STORE_TRY_READ, &ignored))
		return;

	json_auto_t *manifest = running_manifest(&store, &ignored);
	bool is_ours = manifest && !running_check_namespace(&store, manifest, &ignored);
	json_auto_t *unattached = is_ours ? running_unattached(&store, manifest) : NULL;
	json_auto_t *interfaces = is_ours ? running_interfaces(&store, manifest) : NULL;

	announce_losses(caretaker, interfaces);
	caretaker->must_look = false;
	caretaker->trial_ends_ns = is_ours ? trial_ends_ns() : 0;
	caretaker->must_reattach =
		json_array_size(unattached) ||
		((is_ours || !store_is_up(&store)) && store_was_interrupted(&store));
	if (!caretaker->must_reattach)
		chore_forget_failure(&caretaker->reattach);
}

static void patrol(struct caretaker *caretaker, uint64_t now_ns)
{
	CLEANUP(store_close) struct store store = { 0 };
	struct error ignored;
	bool are_bridges_filtered = kernel_filters_bridges();

	caretaker->patrol_due_ns = now_ns + PATROL_PERIOD_NS;
	if (are_bridges_filtered != caretaker->bridges_were_filtered)
		caretaker_alert(caretaker);
	caretaker->bridges_were_filtered = are_bridges_filtered;
	if (!caretaker->must_reattach && !store_open(&store, STORE_TRY_READ, &ignored) &&
	    !hooks_are_sound(&store))
		caretaker_alert(caretaker);
}

// Whether it did its work is for the next look to find.
static void start(struct caretaker *caretaker, struct chore *chore, const char *const *words,
		  uint64_t now_ns)
{
	if (!chore_is_ready(chore, now_ns))
		return;
	chore_start(chore, words, NULL);
	caretaker_alert(caretaker);
}

void caretaker_tick(struct caretaker *caretaker, uint64_t now_ns)
{
	static const char *const rollback[] = { "rollback", "--when-due", NULL };
	static const char *const reattach[] = { "reattach", NULL };

	if (now_ns >= caretaker->patrol_due_ns)
		patrol(caretaker, now_ns);
	caretaker->must_look |= store_is_changing();
	if (caretaker->must_look)
		look(caretaker);
	if (caretaker->must_look)
		return;
	if (caretaker->trial_ends_ns && caretaker->trial_ends_ns <= now_ns) {
		// `weir confirm` changes nothing that would bring another look.
		caretaker->trial_ends_ns = trial_ends_ns();
		start(caretaker, &caretaker->rollback, rollback, now_ns);
	}
	if (caretaker->must_reattach)
		start(caretaker, &caretaker->reattach, reattach, now_ns);
}

void caretaker_alert(struct caretaker *caretaker)
{
	caretaker->must_look = true;
}

struct caretaker *caretaker_start(struct event_base *loop, struct error *error)
{
	struct link_watch *links = link_watch_open(error);

	if (!links)
		return NULL;

	struct caretaker *caretaker = allocate_zeroed(1, sizeof(*caretaker));
	struct chore chore = { .loop = loop, .on_new_failure = on_failure };

	*caretaker = (struct caretaker){
		.links = links,
		.links_changed =
			must_exist(event_new(loop, link_watch_fd(links), EV_READ | EV_PERSIST,
					     on_links_changed, caretaker)),
		.reattach = chore,
		.rollback = chore,
		.must_look = true,
		.lost = json_object(),
	};
	event_add(caretaker->links_changed, NULL);
	return caretaker;
}

void caretaker_stop(struct caretaker *caretaker)
{
	chore_abandon(&caretaker->reattach);
	chore_abandon(&caretaker->rollback);
	event_free(caretaker->links_changed);
	link_watch_close(caretaker->links);
	json_decref(caretaker->lost);
	free(caretaker);
}
