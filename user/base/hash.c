#include "base/hash.h"

#include <string.h>

#include "base/memory.h"
#include "weir/state.h"

enum { LANES = 4, FIRST_SLOT_COUNT = 16 };

struct hash_slot {
	uint64_t hash;
	uint32_t number;
	bool is_used;
};

static uint64_t add_word(uint64_t hash, uint64_t word)
{
	return hash_mix(hash ^ word) + 1;
}

static uint64_t word_at(const uint8_t *data)
{
	uint64_t word;

	memcpy(&word, data, sizeof(word));
	return word;
}

// The processor works on the lanes at once, since none waits for another.
static uint64_t add_blocks(uint64_t hash, const uint8_t *data, size_t count)
{
	uint64_t lanes[LANES] = { 0 };

	for (; count; count--)
#pragma GCC unroll LANES
		for (size_t i = 0; i < LANES; i++, data += sizeof(*lanes))
			lanes[i] = add_word(lanes[i], word_at(data));
	for (size_t i = 0; i < LANES; i++)
		hash = add_word(hash, lanes[i]);
	return hash;
}

uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes)
{
	const uint8_t *octets = data;
	size_t blocks = bytes / (LANES * sizeof(hash)), done = blocks * LANES * sizeof(hash);
	uint64_t rest = bytes;

	// Otherwise a small `hash` could cancel a small difference in the data.
	hash = add_word(0, hash);
	if (blocks)
		hash = add_blocks(hash, octets, blocks);
	for (; done + sizeof(hash) <= bytes; done += sizeof(hash))
		hash = add_word(hash, word_at(octets + done));
	for (; done < bytes; done++)
		rest = rest << 8 | octets[done];
	return add_word(hash, rest);
}

uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_bytes(hash, text, text ? strlen(text) : 0);
}

// The hash's own slot, or the free one that it would take.
static struct hash_slot *slot_for(const struct hash_index *index, uint64_t hash)
{
	for (size_t place = hash >> 32;; place++) {
		struct hash_slot *slot = &index->slots[place & (index->slot_count - 1)];

		if (!slot->is_used || slot->hash == hash)
			return slot;
	}
}

void hash_index_reserve(struct hash_index *index, size_t count)
{
	if (4 * count <= 3 * index->slot_count)
		return;

	AUTO_FREE struct hash_slot *old = index->slots;
	size_t old_count = index->slot_count;

	for (index->slot_count = FIRST_SLOT_COUNT; 4 * count > 3 * index->slot_count;)
		index->slot_count *= 2;
	index->slots = allocate_zeroed(index->slot_count, sizeof(*old));
	for (size_t i = 0; i < old_count; i++)
		if (old[i].is_used)
			*slot_for(index, old[i].hash) = old[i];
}

void hash_index_set(struct hash_index *index, uint64_t hash, uint32_t number)
{
	hash_index_reserve(index, index->count + 1);

	struct hash_slot *slot = slot_for(index, hash);

	index->count += !slot->is_used;
	*slot = (struct hash_slot){ hash, number, true };
}

bool hash_index_get(const struct hash_index *index, uint64_t hash, uint32_t *number)
{
	const struct hash_slot *slot = index->count ? slot_for(index, hash) : NULL;

	if (slot && slot->is_used)
		*number = slot->number;
	return slot && slot->is_used;
}

void hash_index_free(struct hash_index *index)
{
	free(index->slots);
	*index = (struct hash_index){ 0 };
}
