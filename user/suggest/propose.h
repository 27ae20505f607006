// Chooses limits from the peaks, and says why.
#pragma once

#include "suggest/margins.h"
#include "suggest/proposal.h"

// Fails if a load test fits no service. The proposal is then still made, without that test.
int propose(const struct port_findings *findings, const struct peaks *peaks,
	    const struct margins *margins, struct proposal *proposal, struct error *error);
