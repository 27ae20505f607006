// The labels by which reports and reloads know counters. They are a packed table (base/packed.h)
// with a row for each counter, which also holds what has been counted under it.
#pragma once

#include "base/hash.h"
#include "base/packed.h"
#include "weir/floods.h"
#include "weir/reasons.h"

extern const char *const counter_kind_names[KIND_COUNT];
extern const char *const tier_names[TIER_COUNT];

// Any name may be null, and `service` or `budget` always is. The names belong to the table. No two
// counters of a plan may have the same label.
struct counter_label {
	enum counter_kind kind;
	const char *service;
	const char *budget;
	const char *reason;
	const char *limit;   // its path
	bool is_by_hand;     // tells bans by hand from those of limits, which have the same reason
	bool is_of_requests; // it counts those as its packets, and their heads as its bytes
	uint64_t packets;
	uint64_t bytes;
};

// What a counter counts, as reports call it.
static inline const char *counted_name(bool is_of_requests)
{
	return is_of_requests ? "requests" : "packets";
}

// Returns its index.
uint32_t counter_labels_append(struct packer *labels, const struct counter_label *label);

size_t counter_labels_count(const struct packed *labels);
// Past the last, it has no names and is of KIND_COUNT.
struct counter_label counter_label_at(const struct packed *labels, size_t index);

// Changes the table, which must be the caller's own.
void counter_labels_add(struct packed *labels, size_t index, uint64_t packets, uint64_t bytes);

// The same for one label in any generation, whatever it has counted.
uint64_t counter_label_key(struct counter_label label);
// From each key to its counter. The caller frees it.
struct hash_index counter_labels_index(const struct packed *labels);

// Returns `to`, with the counts of each label of `from` added to the same label. Counts whose label
// is gone go to labels that are appended, past the plan's own counters.
struct packed *counter_labels_carry(const struct packed *from, const struct packed *to);
