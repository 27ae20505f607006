#include "datapath/load/running_plan.h"

#include "datapath/load/kernel.h"

int running_plan_open(struct running_plan *running, const struct store *store,
		      const json_t *manifest, struct rules *rules, struct error *error)
{
	struct plan_inputs inputs = { .identities = json_object_get(manifest, "identities"),
				      .overrides = json_object_get(manifest, "overrides"),
				      .lists = &running->lists.tables };

	if (kept_file_entries(store, rules, error) ||
	    kept_lists_open(&running->lists, store, error) || kernel_plan_inputs(&inputs, error))
		return -1;
	return plan_outline(rules, &inputs, &running->plan, error);
}

void running_plan_close(struct running_plan *running)
{
	plan_free(&running->plan);
	kept_lists_close(&running->lists);
}
