// What the running generation says of itself.
//
// Its manifest is a JSON object:
//   layout      LAYOUT_VERSION
//   namespace   the cookie of the network namespace
//   document    the rules, as document_pack() makes them
//   identities  what ties state to names (see plan/identity.h)
//   counters    each counter's label, with what earlier generations counted under it
//               (see plan/counters.h)
//   interfaces  an array of {name, index, mode, why}, or {name, refusal} for one left out
//   overrides   its place in a fleet (see plan/overrides.h)
//   needs_agent the names of the features in use that need one
//   shape       program_shape(), by which an edit knows that it can keep the programs
//   busy_bodies, contests, flow_salt, counts_connections, list_entries, memory_bytes
//   lost_state  why some stored bans or switches could not be restored at `up`, if so
//   overruled   the lock-out warning that --force overruled, or ""
#pragma once

#include "datapath/load/program.h"
#include "datapath/store/store.h"

// Fails, saying so, if weir is not up. Returns null on failure.
json_t *running_manifest(const struct store *store, struct error *error);

// Whether this weir knows the rows of the generation's plan, and so may write them.
bool running_is_of_this_layout(const json_t *manifest);

// Whether its bans by hand and its switches are part of its plan, as before layout 5.
bool running_has_compiled_bans(const json_t *manifest);

// Fails unless this process is in the network namespace that the generation protects.
int running_check_namespace(const struct store *store, const json_t *manifest, struct error *error);
bool running_needs_agent_for(const json_t *manifest, const char *feature);

bool running_needs_hook(const struct store *store, enum hook_kind kind);

// Returns {running, needed_for, inactive}, or null on failure.
json_t *running_agent(const struct store *store, const json_t *manifest, struct error *error);

// Forgets the connections that have ended unseen, so that a count of them is true.
void running_sweep(const struct store *store, const json_t *manifest);

// Makes rules->document, in zeroed rules.
void running_document(const json_t *manifest, struct rules *rules);
// The same, and then rules_read().
int running_rules(const json_t *manifest, struct rules *rules, struct error *error);
// Returns them as YAML, for the caller to free.
char *running_rules_text(const json_t *manifest);

// Returns the labels with their counts since the first `up`, or null on failure.
json_t *running_counters(const struct store *store, const json_t *manifest, struct error *error);

// Returns its entry in "interfaces", or null.
const json_t *running_interface_named(const json_t *manifest, const char *name);

// Returns the manifest's interfaces, each with whether it is still "attached".
json_t *running_interfaces(const struct store *store, const json_t *manifest);

// Whether the programs divert by what is no longer true of the bridge of an entry in "interfaces".
bool running_bridge_has_changed(const json_t *interface);

// Returns the names of those that exist, but have appeared, been made anew, lost a hook or had
// their bridge change since it was loaded.
json_t *running_unattached(const struct store *store, const json_t *manifest);

// Completes the generation in next/.
int running_write(const struct store *store, const json_t *manifest, struct error *error);
