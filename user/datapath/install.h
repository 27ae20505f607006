// Brings a generation up in place of the running one, and takes everything down.
#pragma once

#include "datapath/attach/hooks.h"
#include "datapath/store/manifest.h"
#include "datapath/veto.h"

// May veto the outline of a plan before anything changes.
typedef int install_guard(const struct store *store, const struct plan *plan, bool guards_loopback,
			  struct error *error);

struct install_options {
	enum attach_mode mode;
	install_guard *guard; // or null
	bool force;	      // overrules the guard
	bool allows_missing;  // interfaces
	// An edit of what is running keeps what that had: a veto overruled, an interface gone or
	// renamed, a trial.
	bool is_edit;
	bool keeps_trial;			 // though it is no edit
	bool is_undoable;			 // a rollback can go back to what it replaces
	bool discards_rollback;			 // no rollback can go back past it
	bool is_scheduled;			 // an edit that is no change of the operator's
	const struct rollback *amended_rollback; // with that, the record to keep in place of the
						 // present one, or null
	const struct rollback *rollback;   // in a rollback, the record of what it goes back to
	uint64_t trial_ns;		   // how long there is to confirm it, or 0
	const struct overrides *overrides; // null keeps the running ones
	struct manifest *running;	   // null if weir is not up, or it cannot be read
};

// On failure, unless the error says otherwise, what was running still runs and nothing else is
// left. Returns the new manifest.
struct manifest *install(const struct store *store, const struct rules *rules,
			 const struct install_options *options, struct error *error);

struct uninstall_options {
	bool force;	 // even if it protects another network namespace
	bool keeps_bans; // and switches, for the next installation
};

int uninstall(const struct store *store, struct uninstall_options options, struct error *error);
