// The running generation: its rules, its counts, and what has become of its interfaces.
#pragma once

#include "datapath/store/kept_lists.h"
#include "datapath/store/manifest.h"

// Fails unless this process is in the network namespace that the generation protects.
int running_check_namespace(const struct store *store, const struct manifest *manifest,
			    struct error *error);

bool running_needs_hook(const struct store *store, const struct listed_interface *interface,
			enum hook_kind kind);

// Forgets the connections that have ended unseen, so that a count of them is true.
void running_sweep(const struct store *store, const struct manifest *manifest);

// Makes rules->document, in zeroed rules.
void running_document(const struct manifest *manifest, struct rules *rules);
// The same, and then rules_read().
int running_rules(const struct manifest *manifest, struct rules *rules, struct error *error);
// Returns them as YAML, for the caller to free.
char *running_rules_text(const struct manifest *manifest);

// Returns the labels with their counts since the first `up`, or null on failure.
struct packed *running_counters(const struct store *store, const struct manifest *manifest,
				struct error *error);

// One of the manifest's interfaces, and what has become of it.
struct interface_status {
	struct listed_interface listed;
	bool is_attached;
	bool is_outranked; // another tc filter has come before weir's
	bool has_egress;
	bool has_ingress;
	bool has_bridge_changed;
	// It exists, but has appeared, been made anew, lost a hook or had its bridge change.
	bool is_waiting;
	const char *renamed_to; // or null
	const char *stacked_on; // the name of another of them, or null
};

NAMED_VECTOR(interface_statuses, struct interface_status);

// They are in the arena, with their texts.
struct interface_statuses running_interfaces(const struct store *store,
					     const struct manifest *manifest, struct arena *arena);

// Whether the programs divert by what is no longer true of the interface's bridge.
bool running_bridge_has_changed(const struct listed_interface *interface);

// The running rules, compiled again. The pinned tables may be of an earlier layout, and these are
// of this one.
struct running_plan {
	struct kept_lists lists;
	struct plan plan; // an outline
};

// `rules` are the manifest's, and gain the entries of their list files. `running` starts zeroed,
// and must be closed even after a failure.
int running_plan_open(struct running_plan *running, const struct store *store,
		      const struct manifest *manifest, struct rules *rules, struct error *error);
void running_plan_close(struct running_plan *running);
