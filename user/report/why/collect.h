// Goes through all that could refuse an address, in the order in which the programs do.
#pragma once

#include "report/why/findings.h"

// `findings` starts zeroed, and must be freed even after a failure.
int findings_collect(const struct why_question *asked, const struct evidence *evidence,
		     struct findings *findings, struct error *error);
