// What several commands say of the running weir: its interfaces, its agent, a trial, and changes of
// its rules.
#pragma once

#include <stdio.h>

#include "datapath/store/running.h"

void interfaces_print(const struct interface_statuses *interfaces, FILE *out);
void unprotected_print(const struct interface_statuses *interfaces, FILE *out);
json_t *interfaces_to_json(const struct interface_statuses *interfaces);

struct agent_presence {
	bool is_running;
	// Sets of enum agent_need.
	unsigned needed_for;
	unsigned inactive;
	bool needs_restart; // one is there, but does not do what the rules need
	bool admits;	    // it serves --admit
	bool needs_admit;
	struct texts unasked; // the services that take questions, and have had none
};

// Prints nothing unless rules are inactive for want of an agent, or of askers.
void agent_print(struct agent_presence agent, FILE *out);
json_t *agent_to_json(struct agent_presence agent);

// Those of document_differences().
void differences_print(const json_t *lines, FILE *out);
// Returns a sentence for the caller to free. Negative seconds mean no trial, and return null.
char *trial_describe(int64_t confirm_within_s);
// Prints that, if there is one.
void trial_print(int64_t confirm_within_s, FILE *out);
// Prints nothing unless a command was interrupted.
void interruption_print(bool is_interrupted, FILE *out);
