// Quick hashes, and an index that takes equal hashes for equal things. Neither is for keys that a
// stranger chooses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HASH_ITEMS(hash, vector) \
	hash_bytes(hash, (vector).items, (vector).count * sizeof(*(vector).items))

// Each goes on from `hash`. A null text is an empty one.
uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes);
uint64_t hash_text(uint64_t hash, const char *text);

// From hashes to numbers. It starts zeroed.
struct hash_index {
	struct hash_slot *slots;
	size_t slot_count;
	size_t count;
};

// Makes room for so many in all, which spares it growing by steps.
void hash_index_reserve(struct hash_index *index, size_t count);
void hash_index_set(struct hash_index *index, uint64_t hash, uint32_t number);
// Leaves `number` alone if the hash is not there.
bool hash_index_get(const struct hash_index *index, uint64_t hash, uint32_t *number);
void hash_index_free(struct hash_index *index);
