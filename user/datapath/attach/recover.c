#include "datapath/attach/recover.h"

#include <string.h>

#include "datapath/load/kernel.h"
#include "datapath/load/retune.h"
#include "datapath/load/upgrade.h"
#include "datapath/store/running.h"

// Egress comes first, so that XDP finds the flows that it has begun to note. XDP leaves a queue's
// packets to ingress, which must therefore take them on before XDP lets go, and the other way
// round.
enum hook_kind hook_in_turn(size_t turn, bool has_queues)
{
	const enum hook_kind order[HOOK_KIND_COUNT] = {
		HOOK_KIND_EGRESS,
		has_queues ? HOOK_KIND_INGRESS : HOOK_KIND_XDP,
		has_queues ? HOOK_KIND_XDP : HOOK_KIND_INGRESS,
	};

	return order[turn];
}

static bool is_needed(const struct store *store, const struct manifest *manifest, struct hook hook)
{
	if (!manifest)
		return false;
	vector_for_each(listed, &manifest->interfaces)
		if (listed->index == hook.ifindex)
			return running_needs_hook(store, listed, hook.kind);
	return false;
}

int remove_spare_hooks(const struct store *store, const struct manifest *manifest,
		       struct error *error)
{
	AUTO_FREE struct hooks hooks = { 0 };
	int result = hooks_list(store, &hooks, error);

	vector_for_each(hook, &hooks)
		if (!is_needed(store, manifest, *hook) && hook_remove(store, *hook, error))
			result = -1;
	return result;
}

static int restore_hook(const struct store *store, enum hook_kind kind,
			const struct listed_interface *listed, struct error *error)
{
	unsigned index = listed->index;
	struct attachment attachment = { 0 };
	struct interface interface;
	int result = interface_at(index, &interface, error);

	if (result)
		return result == INTERFACE_GONE ? 0 : -1;
	// It has not been renamed, so it is another interface that has come by the index.
	if (strcmp(interface.name, listed->name) != 0 && !hooks_hold(store, index))
		return 0;

	AUTO_CLOSE int program =
		pin_open(store->current, program_name(kind, interface.link), error);

	if (program < 0 || attach_mode_parse(listed->mode, &attachment.mode, error))
		return -1;
	return hook_set(store, kind, &interface, program, &attachment, error);
}

static int restore_hooks(const struct store *store, const struct manifest *manifest,
			 struct error *error)
{
	bool has_queues = pin_exists(store->current, RELEASE_PROGRAM);
	int result = 0;

	for (size_t turn = 0; turn < HOOK_KIND_COUNT; turn++) {
		enum hook_kind kind = hook_in_turn(turn, has_queues);

		vector_for_each(listed, &manifest->interfaces)
			if (running_needs_hook(store, listed, kind))
				result |= restore_hook(store, kind, listed, error);
	}
	return result;
}

static int finish_retuning(const struct store *store, const struct manifest *manifest,
			   struct error *error)
{
	if (manifest_is_of_this_layout(manifest))
		return retune_apply(store, error);
	if (upgrade_is_half_retuned(store, manifest->layout))
		return fail(error, "an earlier weir was interrupted while it changed a limit; run "
				   "`weir reattach`");
	return 0;
}

int recover_hooks(const struct store *store, struct error *error)
{
	if (!store_was_interrupted(store))
		return 0;
	kernel_init();
	if (!store_is_up(store))
		return remove_spare_hooks(store, NULL, error);

	AUTO_DROP struct manifest *manifest = manifest_read(store, error);

	if (!manifest || running_check_namespace(store, manifest, error))
		return -1;

	int result =
		finish_retuning(store, manifest, error) | restore_hooks(store, manifest, error);

	return remove_spare_hooks(store, manifest, error) ? -1 : result;
}

int recover(const struct store *store, struct error *error)
{
	return recover_hooks(store, error) ? -1 : store_tidy(store, error);
}
