#include "cli/by_hand.h"

#include "cli/reload.h"
#include "datapath/kernel.h"
#include "datapath/running.h"
#include "report/text.h"

static bool needs_reload(const struct store *store, const json_t *manifest)
{
	return running_has_compiled_bans(manifest) || store_was_interrupted(store);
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
	json_decref(target->manifest);
	target->manifest = running_manifest(&target->store, error);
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

void by_hand_release(struct by_hand_target *target)
{
	store_close(&target->store);
}

void by_hand_close(struct by_hand_target *target)
{
	by_hand_release(target);
	json_decref(target->manifest);
}

void by_hand_warn(struct by_hand_target *target)
{
	json_auto_t *interfaces = running_interfaces(&target->store, target->manifest);

	unprotected_print(interfaces, stderr);
	by_hand_release(target);
}

int fail_unsaved(struct error *error)
{
	return fail(error, "that is in force, but will not outlast a reboot: %s", error->text);
}
