// The generated skeleton, after the types that it names but does not define.
#pragma once

#include <bpf/libbpf.h>

#include "weir/plan.h"
#include "weir/state.h"

#include <weir.skel.h>
