// Compiles the services' matches into the port table, and into trees for the ports that services
// share by origin, address or source port.
//
// The first dimension is cut wherever one of the matches' boxes begins or ends, and each piece is
// decided among the boxes that cover it, by the dimensions that remain. A service that ends up in
// no piece can never match.
#pragma once

#include "plan/plan.h"

// Makes the trees, and the rows without their flags.
int plan_classifier(struct plan *plan, struct error *error);
