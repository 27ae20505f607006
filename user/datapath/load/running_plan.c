#include "datapath/load/running_plan.h"

#include "datapath/load/kernel.h"
#include "plan/compile.h"

int running_plan_open(struct running_plan *running, const struct store *store,
		      const struct manifest *manifest, struct rules *rules, struct error *error)
{
	struct plan_inputs inputs = { .identities = manifest->identities,
				      .overrides = overrides_of(manifest),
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
