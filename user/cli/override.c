#include "cli/override.h"

#include "datapath/kernel.h"
#include "datapath/running.h"

int override_edit_open(struct override_edit *edit, struct error *error)
{
	if (kernel_check_privileges(error) || store_open(&edit->store, STORE_WRITE, error))
		return -1;
	edit->manifest = running_manifest(&edit->store, error);
	if (!edit->manifest || running_parse_rules(edit->manifest, &edit->rules, error) ||
	    rules_read(&edit->rules, error))
		return -1;
	edit->overrides = overrides_still_in_force(json_object_get(edit->manifest, "overrides"),
						   &edit->rules, monotonic_ns());
	return running_file_entries(&edit->store, &edit->rules, error);
}

int override_edit_apply(struct override_edit *edit, install_guard *guard, struct error *error)
{
	struct install_options options = { .guard = guard, .overrides = edit->overrides };
	json_auto_t *manifest = install(&edit->store, &edit->rules, &options, error);

	return manifest ? 0 : -1;
}

void override_edit_close(struct override_edit *edit)
{
	json_decref(edit->overrides);
	json_decref(edit->manifest);
	rules_free(&edit->rules);
	store_close(&edit->store);
}
