// What a generation says of itself, and of the rules that a rollback goes back to. Each is pinned
// as a JSON object, with a pin beside it for each of its packed tables.
#pragma once

#include "base/json.h"
#include "datapath/load/layout.h"
#include "datapath/maps/ban_table.h"
#include "datapath/store/store.h"
#include "plan/ops.h"

// An interface as it was when the generation was loaded.
struct listed_interface {
	const char *name;
	uint32_t index;	     // 0 for one that was missing or left out
	const char *mode;    // as attach_mode_name() has it; null if the index is 0
	const char *why;     // the mode is not native, or null
	const char *refusal; // why it was left out, or why a tc hook misses packets; or null
	bool cannot_divert;
	bool is_displaced;  // the rules do not name it, since another has taken its name
	bool skips_ingress; // though that program may be loaded, for others in tc mode
	bool skips_egress;  // which no rule needs, and something obstructs
	bool has_bridge_facts;
	uint64_t bridge_facts; // interface_bridge_facts(), where the programs divert
};

NAMED_VECTOR(listed_interfaces, struct listed_interface);

#define TC_MODE_NAME "tc"

bool listed_interface_is_in_tc_mode(const struct listed_interface *interface);
// Returns null if there is none.
const struct listed_interface *listed_interface_named(const struct listed_interfaces *interfaces,
						      const char *name);
// The members that reports show too.
json_t *listed_interface_describe(const struct listed_interface *interface);

// It is shared (base/memory.h). What reads a program that is not pinned takes one that has only
// `identities`.
struct manifest {
	// Of the programs and their maps.
	uint64_t layout;
	struct packed *counters;    // their labels, with what earlier generations counted
	uint64_t counting_since_ns; // 0 where layout 3 was handed counts without it
	struct listed_interfaces interfaces;
	uint64_t memory_bytes;
	const char *lost_state; // why some stored bans or switches were not restored, or null

	// Of the rules.
	uint64_t namespace_cookie;
	struct packed *document;
	uint64_t unscheduled_digest; // of the document before scheduled edits; 0 if it has had none
	struct identities *identities;
	uint64_t shape; // program_shape(), by which an edit knows that it can keep the programs
	uint64_t list_entries;
	struct overrides overrides;
	unsigned needs_agent; // a set of enum agent_need
	struct texts busy_bodies;
	struct texts contest_paths;
	uint64_t flow_salt;
	bool counts_connections;
	const char *overruled; // the lock-out warning that --force overruled; empty or null if none
	struct ops compiled_ops; // if manifest_has_compiled_bans()

	struct arena arena;
	struct manifest *lender; // given to manifest_keep_programs(), or null
};

struct manifest *manifest_new(void);
// Gives it what `previous` says of the programs and their maps.
void manifest_keep_programs(struct manifest *manifest, const struct manifest *previous);
// Fails, saying so, if weir is not up. Returns null on failure.
struct manifest *manifest_read(const struct store *store, struct error *error);
// Into next/. One that has a lender leaves the pin of its counters to store_link_rest().
int manifest_write(const struct store *store, const struct manifest *manifest, struct error *error);

// Whether this weir knows the rows of the generation's plan, and so may write them.
static inline bool manifest_is_of_this_layout(const struct manifest *manifest)
{
	return manifest && manifest->layout == LAYOUT_VERSION;
}

// Whether its bans by hand and its switches are part of its plan, as before layout 5.
static inline bool manifest_has_compiled_bans(const struct manifest *manifest)
{
	return manifest && manifest->layout && manifest->layout < 5;
}

// Those of a host in no fleet, if the manifest is null.
const struct overrides *overrides_of(const struct manifest *manifest);

// By the number of each bit of enum agent_need.
extern const char *const agent_need_names[];
// The names of a set of enum agent_need.
json_t *agent_needs_describe(unsigned needs);

// What ran before the last change of the rules. It starts zeroed.
struct rollback {
	struct packed *document; // null if weir was not up
	struct listed_interfaces interfaces;
	struct ops switches; // as they were, since later rules may lack their services
	struct revision_note revision;
	struct automatic_bans bans; // those that limits had imposed
	struct arena arena;
};

#define ROLLBACK_PIN "former"
#define ROLLBACK_DOCUMENT_PIN ROLLBACK_PIN "_document"

// It must be freed even after a failure.
int rollback_read(const struct store *store, struct rollback *rollback, struct error *error);
// Into next/.
int rollback_write(const struct store *store, const struct rollback *rollback, struct error *error);
void rollback_free(struct rollback *rollback);
