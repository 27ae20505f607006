// All that a hook knows of the packet that it is deciding. It is in a map rather than on the stack:
// it is too large for that, the clock outlives the packet, and the verifier does not follow what a
// map holds, so the paths through one stage do not multiply those through the next.
#pragma once

#include "core/charge.h"
#include "core/clock.h"
#include "core/ration.h"
#include "core/verdict.h"

// Where the packet's source stands with the budgets of one group of limits.
struct rank {
	__u64 hash;	   // of the source
	__u64 trust;	   // its slot of the table of the known, or 0
	__u64 retry_entry; // what to remember if it is refused, or 0
	__u64 contest_tag; // of the last contest that has checked it
	union {
		struct {
			__u32 tier_counter; // 0 unless it met a contested budget
			bool is_known;
			bool is_under_flood; // a budget is contested, or lately was flooded
			__u8 cohort;
			bool is_suspect;
		};
		__u64 findings; // all of those, to be cleared in one store
	};
	// Of the last budget that it met.
	union {
		struct {
			bool is_contested;
			bool is_flooded;
			__u8 sample_bits;
			bool renews; // a refusal would keep the contest going
		};
		__u32 budget_findings;
	};
	bool is_dry_run;
	__u8 name_standing; // NAME_NONE but while a DNS query is decided on
	// If it is refused, so would be any source of its cohort whose demand is this high.
	__u16 sure_level;
	__u32 ranked[2];    // packets so far, by is_dry_run
	bool is_translated; // the source is a NAT64's client
};

// What a budget has refused on this CPU in one tick.
struct cutoff {
	__u64 ticks;
	__u64 tag; // of its key
	__u32 limit_index;
	bool is_flooded;
	__u8 sample_bits;
	__u16 level[COHORT_DEMANDS]
		__attribute__((aligned(8))); // the least, in each cohort and its twin
};

// What a packet adds to its senders' demands.
struct demand_step {
	__u32 own_level;
	__u32 level; // with the packets that it stands for
	__u32 dice;
};

enum pending_state {
	PENDING_NONE, // there is nothing to commit
	PENDING_KEPT, // the charge has only what charge_keep() copies
	PENDING_WHOLE,
};

// A packet's charge to one limit of a group, between its check and its commit.
struct pending {
	struct charge charge;
	__u32 exception; // of a whole one: 1 + the index of the limit that applies instead, or 0
	__u8 state;
	__u8 padding[27]; // to a power of two
};

// The packets lately counted, halved in each epoch.
struct pace {
	__u64 epoch;
	__u64 packets;
};

struct workspace {
	struct packet packet;
	struct verdict verdict;
	struct clock clock;
	struct rank rank;
	bool was_queued;	  // the packet is back from a queue
	bool is_in_tc_mode;	  // its interface is
	__u32 first_limit_index;  // of the group that the charges are pending with
	struct cutoff cutoffs[2]; // by is_dry_run
	struct pending pending[MAX_PACKET_LIMITS];
	struct ration rations[RATION_COUNT];
	// XDP's serve all hooks of its CPU, since no program has room for another map.
	struct pace passed_pace;
	struct pace refused_pace;
};

// Each hook has its own, and runs with soft interrupts off, so nothing else on its CPU writes to
// it.
enum {
	WORKSPACE_XDP,
	WORKSPACE_INGRESS,
	WORKSPACE_EGRESS,
	WORKSPACE_REQUEST,
	WORKSPACE_ASK,
	WORKSPACE_COUNT
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, WORKSPACE_COUNT);
	__type(key, __u32);
	__type(value, struct workspace);
} workspaces SEC(".maps");
