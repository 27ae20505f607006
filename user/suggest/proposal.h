// Chooses limits from the peaks, and says why. A proposal is JSON:
//
//   packets, seconds, headroom, local [prefixes], local_is_guessed, notes [], warnings []
//   services {NAME: {match, unit, seen, peak, peak_per_source, peak_sources, heaviest_source,
//                    peak_packets_per_source (of web), outliers [{source, peak}], notes [],
//                    limits {NAME: {per, rate, burst, reason}}}}
#pragma once

#include "base/json.h"
#include "suggest/margins.h"
#include "suggest/peaks.h"

// Fails if a load test fits no service. The proposal is then still made, without that test.
int propose(const struct findings *findings, const struct peaks *peaks,
	    const struct margins *margins, json_t **proposal, struct error *error);

bool proposal_has_a_limit(const json_t *proposal);

// Adds a sentence to the list under `key`.
PRINTF_LIKE(3) void proposal_remark(json_t *object, const char *key, const char *format, ...);

// Returns a commented rules file, for the caller to free. It also shows the proposal's `source`,
// and its `interface` if it has one.
char *proposal_as_rules(const json_t *proposal);
