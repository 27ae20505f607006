// The generated skeleton, after the types that it names but does not define.
#pragma once

#include <bpf/libbpf.h>

#include "weir/agent.h"
#include "weir/connections.h"
#include "weir/floods.h"
#include "weir/plan.h"
#include "weir/records.h"

#include <weir.skel.h>
