#include "cli/by_hand.h"

#include "cli/reload.h"
#include "datapath/load/kernel.h"
#include "datapath/store/running.h"
#include "report/live.h"

static bool needs_reload(const struct store *store, const struct manifest *manifest)
{
	return manifest_has_compiled_bans(manifest) || store_was_interrupted(store);
}

// Another command may have done it meanwhile.
static int reload(struct error *error)
{
	CLEANUP(running_edit_close) struct running_edit edit = { 0 };

	if (running_edit_open(&edit, error))
		return -1;
	if (!needs_reload(&edit.store, edit.manifest))
		return 0;
	if (running_edit_read(&edit, NULL, error))
		return -1;
	return running_edit_apply(&edit, true, error);
}

static int hold(struct by_hand_target *target, struct error *error)
{
	if (store_open(&target->store, STORE_READ, error))
		return -1;
	if (target->manifest && store_generation() == target->generation)
		return 0;
	target->is_new = true;
	target->generation = store_generation();
	shared_drop(target->manifest);
	target->manifest = manifest_read(&target->store, error);
	return target->manifest ? running_check_namespace(&target->store, target->manifest, error)
				: -1;
}

int by_hand_open(struct by_hand_target *target, struct error *error)
{
	target->is_new = false;
	if (kernel_check_privileges(error) || hold(target, error))
		return -1;
	if (!needs_reload(&target->store, target->manifest))
		return 0;
	by_hand_release(target);
	return reload(error) ? -1 : hold(target, error);
}

bool is_cleanly_down(const struct store *store)
{
	return !store_is_up(store) && !store_was_interrupted(store);
}

int by_hand_open_even_if_down(struct by_hand_target *target, struct error *error)
{
	if (kernel_check_privileges(error))
		return -1;
	// The directory is made for the sake of its lock.
	if (!store_generation()) {
		if (store_open(&target->store, STORE_CREATE, error))
			return -1;
		target->is_down = is_cleanly_down(&target->store);
		if (!target->is_down)
			store_close(&target->store);
	}
	if (!target->is_down)
		return by_hand_open(target, error);
	shared_drop(target->manifest);
	target->manifest = NULL;
	target->is_new = false;
	return 0;
}

void by_hand_release(struct by_hand_target *target)
{
	if (target->is_down)
		store_tidy(&target->store, &(struct error){ 0 });
	target->is_down = false;
	store_close(&target->store);
}

void by_hand_close(struct by_hand_target *target)
{
	by_hand_release(target);
	shared_drop(target->manifest);
}

void by_hand_warn(struct by_hand_target *target)
{
	if (!target->is_down)
		live_warn_of_unprotected(&target->store, target->manifest);
	by_hand_release(target);
}

int fail_unsaved(struct error *error)
{
	return fail(error, "that is in force, but will not outlast a reboot: %s", error->text);
}

void fleet_reach_print(const struct overrides *overrides, FILE *out)
{
	const char *name = overrides->fleet_name;

	if (!name)
		return;

	CLEANUP(agent_status_free) struct agent_status status = agent_status_ask();

	if (status.fleet.is_connected)
		fprintf(out, "That goes to every host of fleet %s.\n", name);
	else
		fprintf(out, "That holds here only, until the agent is in touch with fleet %s.\n",
			name);
}
