// `weir why`: everything that bears on one address, now and in the last hour.
#pragma once

#include <stdio.h>

#include "report/history/history.h"
#include "report/why/findings.h"

struct explanation {
	struct rules rules;
	struct snapshot *snapshot;
	struct findings findings;
	struct spells refusals; // of the address
	struct spells floods;	// in which its refusals may have gone unseen
	bool is_recorded;	// an agent keeps the history, or has in the last hour
	uint32_t recorded_s;
};

// Changes nothing. `explanation` starts zeroed, and must be freed even after a failure.
int why_explain(const struct why_question *question, struct explanation *explanation,
		struct error *error);
void explanation_free(struct explanation *explanation);

json_t *why_to_json(const struct explanation *explanation);
void why_print(const struct explanation *explanation, FILE *out);
