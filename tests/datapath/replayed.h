#pragma once

#include "replay/replay.h"
#include "report/status/json.h"

// replay(), with the snapshot as `weir replay --json` prints it.
static inline int replay_to_json(const struct rules *rules, const struct replay_options *options,
				 json_t **report, struct error *error)
{
	AUTO_SNAPSHOT *snapshot = NULL;
	int result = replay(rules, options, &snapshot, error);

	if (snapshot)
		*report = snapshot_to_json(snapshot);
	return result;
}
