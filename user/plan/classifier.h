// Compiles the services' matches into the port table, and into trees for the ports that services
// share by origin, address or source port.
//
// A match is a box: a set of intervals in each dimension. The first dimension is cut wherever a
// box begins or ends, and each piece is decided among the boxes that cover it, by the dimensions
// that remain. A service that ends up in no piece can never match.
#pragma once

#include "plan/plan.h"

int plan_classifier(const struct rules *rules, struct plan *plan, struct error *error);

// Where services have list files, plan_lists() makes the port tables, so that they are inherited
// with its own trees. The digest is of what else they are made from, and 0 for other rules.
uint64_t plan_port_tables_digest(const struct rules *rules);
void plan_keep_port_tables(struct plan *plan);
