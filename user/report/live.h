// Reads the running weir. Its snapshot is what `status --json` prints.
#pragma once

#include "base/json.h"
#include "datapath/store/manifest.h"
#include "report/bans.h"
#include "report/status/snapshot.h"

// Opens the store for reading, and returns its manifest, or null on failure. The store must be
// closed either way.
struct manifest *live_manifest(struct store *store, struct error *error);

// For a caller that reads nothing else.
struct manifest *live_manifest_alone(struct error *error);

// As bans_find(), and says whether a command was interrupted.
int live_bans(const struct ban_query *query, struct ban_list *list, bool *is_interrupted,
	      struct error *error);

int live_agent(const struct store *store, const struct manifest *manifest,
	       struct agent_presence *agent, struct error *error);
// Tells standard error of each interface that is not protected.
void live_warn_of_unprotected(const struct store *store, const struct manifest *manifest);

// Waits for a writer to finish and for the agent to answer, so the agent's loop must not call it.
// Returns null on failure.
struct snapshot *live_snapshot(struct error *error);
// For a caller that holds the store. It also fills in the zeroed `rules`, all but their list files.
struct snapshot *live_snapshot_of(const struct store *store, const struct manifest *manifest,
				  struct rules *rules, struct error *error);
