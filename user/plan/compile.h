// Compiles rules into a plan, stage by stage. Pure: no I/O, no clock.
#pragma once

#include "plan/plan.h"

// The plan must be freed even after a failure.
int plan_compile(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan,
		 struct error *error);

// plan_compile() in two halves. The first is enough for an edit that keeps the programs. The second
// adds what only a load needs: the tiers' counters, `counter_labels`, and the host filter's bits.
int plan_outline(const struct rules *rules, const struct plan_inputs *inputs, struct plan *plan,
		 struct error *error);
void plan_complete(struct plan *plan);
