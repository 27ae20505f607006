// The generated skeleton, after the types that it names but does not define.
#pragma once

#include "weir/plan.h"
#include "weir/state.h"

#include <weir.skel.h>
