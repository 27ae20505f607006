// What the commands that load a generation share.
#pragma once

#include "datapath/install.h"
#include "fleet/bundle.h"
#include "report/notices.h"

// The running generation, locked for a change to its rules.
struct running_edit {
	struct store store;
	struct rules rules; // only its document, until running_edit_read()
	struct manifest *manifest;
	struct overrides overrides;
	const char *cause; // as reload_install() takes it
	bool is_scheduled; // this and the next are as in install_options
	const struct rollback *amended_rollback;
};

// The edit must be closed even after a failure.
int running_edit_open(struct running_edit *edit, struct error *error);
// Reads the document. List files keep their entries, but for those that `read_ahead` has read.
int running_edit_read(struct running_edit *edit, struct rules *read_ahead, struct error *error);
// Loads the result, whose manifest it then has, and lets go of the lock.
int running_edit_apply(struct running_edit *edit, bool force, struct error *error);
void running_edit_close(struct running_edit *edit);

// Attaches the running rules wherever they are missing, and takes the lock to do it. Returns the
// names of the interfaces that were waiting, or null on failure.
json_t *reload_attach_waiting(struct error *error);

// Clears up after a command that was killed, and says so in the journal. Returns 1 if there was
// one.
int reload_recover(const struct store *store, struct error *error);

// Returns lines that say how `rules` differ from the running ones, whose document is `before`.
json_t *reload_changes(const struct store *store, const struct node *before,
		       const struct rules *rules);
// The same from their manifest. Returns null if that is.
json_t *reload_changes_from(const struct store *store, const struct manifest *manifest,
			    const struct rules *rules);

// Installs, sees that a trial has its timer, and writes in the journal what changed. `cause`
// completes "the rules were replaced ...", and is null where the rules are the same.
struct manifest *reload_install(const struct store *store, const struct rules *rules,
				const struct install_options *options, const char *cause,
				struct error *error);

// Lets go of the lock and has a running agent take up the new generation, so that all of it is in
// force when the command returns.
struct agent_presence reload_hand_over_quietly(struct store *store,
					       const struct manifest *manifest);
// The same, and warns of what is inactive without an agent.
void reload_hand_over(struct store *store, const struct manifest *manifest);

// The one way in which a host takes on a revision, whether it is new from Redis or kept from
// before.

// What to install.
struct adoption {
	struct rules rules;
	struct overrides overrides;
	struct install_options options; // the caller's, to which the revision adds
};

// With the store locked. `local_part` is from local_part_of(), and `overrides` are the running
// ones. The adoption must be freed even after a failure.
int adoption_prepare(struct adoption *adoption, const struct bundle *bundle, const char *local_part,
		     const struct overrides *overrides, struct error *error);
void adoption_free(struct adoption *adoption);

// Prints what could not be read of the stored bans and switches, if anything.
void stored_problem_print(const char *problem);
