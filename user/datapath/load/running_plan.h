// The running rules, compiled again. The pinned tables may be of an earlier layout, and these are
// of this one.
#pragma once

#include "datapath/load/kept_lists.h"
#include "datapath/store/manifest.h"

struct running_plan {
	struct kept_lists lists;
	struct plan plan; // an outline
};

// `rules` are the manifest's, and gain the entries of their list files. `running` starts zeroed,
// and must be closed even after a failure.
int running_plan_open(struct running_plan *running, const struct store *store,
		      const struct manifest *manifest, struct rules *rules, struct error *error);
void running_plan_close(struct running_plan *running);
