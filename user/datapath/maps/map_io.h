// Reads and writes whole maps.
#pragma once

#include "plan/plan.h"

#define DAMAGED_STATE "the pinned state is damaged; run `weir down`, then `weir up`"

struct record;

// Maps all of an array's values into memory.
int mapping_open(struct mapping *mapping, int map, bool writable, struct error *error);

// The bytes of kernel memory that a map's values take, or those that one which grows starts with.
size_t map_value_memory(int map);
// The bytes that a table of grown sets has taken since it was made.
size_t map_grown_memory(int map);
uint32_t map_id(int map);
uint32_t map_entries(int map);

// All that the kernel knows of a map's layout.
struct map_form {
	uint32_t type;
	uint32_t flags;
	uint32_t key_bytes;
	uint32_t value_bytes;
};

// As it was asked for when it was made.
struct map_form map_form(int map);

// Ends the record, unless the programs have given its place to another since `lapses_ns` was read.
bool record_end(struct record *record, uint64_t lapses_ns);

// A blob is an array map that holds one run of bytes. Returns its descriptor.
int blob_create(const char *name, const void *data, size_t bytes, struct error *error);

// A blob's bytes, mapped for reading. It starts zeroed.
struct blob {
	const void *data;
	size_t bytes;
	struct mapping mapping;
};

int blob_open(struct blob *blob, int map, struct error *error);
void blob_close(struct blob *blob);

// Adds each counter, over all CPUs, to its label, as counter_labels_add() does.
int counters_add_to(int map, struct packed *labels, struct error *error);

struct count {
	uint64_t packets;
	uint64_t bytes;
};

// What one counter has counted in its own generation.
struct count counter_read(int map, uint32_t index);

// Moves the buckets into a table of another size.
int buckets_copy(int from_map, int to_map, const struct plan *plan, struct error *error);
