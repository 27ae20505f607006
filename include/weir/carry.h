// A limit whose numbers change gets another id and keeps its salt. A carry says how to turn what
// it stored under the previous id into what means as much under the new one.
#pragma once

#include "weir/plan.h"

// The product of the two fits 64 bits.
struct ratio {
	__u64 times;
	__u64 per;
};

// The table of carries has each under both of its ids.
struct carry {
	struct limit_plan previous; // its arithmetic and its place in the bucket table
	struct limit_plan limit;
	struct ratio depth;
	struct ratio cost;
	struct ratio window;
	struct ratio warm_up_period;
	struct ratio warm_up_step;
	bool is_done;	   // for a shared bucket
	bool is_sole_heir; // no other limit takes on the previous state, or keeps it
};

enum carry_occasion {
	CARRY_AHEAD, // packets are still charged to the previous bucket
	CARRY_ON_USE,
	CARRY_AT_LAST, // none can be any more
};

enum { CARRY_BATCH_TAGS = 256 };

// What userspace has the programs carry. The tags have the new ids, and end at a 0.
struct carry_batch {
	__u64 occasion;
	__u64 tags[CARRY_BATCH_TAGS];
};
