// Gives a plan its port tables, which are inherited or else made by the classifier, and their
// flags.
#pragma once

#include "plan/plan.h"

int plan_port_tables(const struct rules *rules, struct plan *plan, struct error *error);

// Where services have list files, plan_lists() makes the port tables, so that they are inherited
// with its own trees. The digest is of what else they are made from, and 0 for other rules.
uint64_t plan_port_tables_digest(const struct rules *rules);
void plan_keep_port_tables(struct plan *plan);
