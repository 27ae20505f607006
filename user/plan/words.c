#include "plan/words.h"

enum { SLOTS_PER_WORD = 3 };

uint64_t plan_hash_text(const struct plan *plan, const char *text)
{
	uint64_t hash = plan->settings.text_salt;

	for (; *text; text++)
		hash = text_hash_add(hash, (uint8_t)*text);
	return hash;
}

uint64_t plan_hash_path(const struct plan *plan, const struct texts *segments)
{
	uint64_t hash = plan->settings.text_salt;

	for (size_t i = 0; i < segments->count && i < MAX_PATH_SEGMENTS; i++)
		hash = path_hash_add(hash, plan_hash_text(plan, segments->items[i]));
	return hash;
}

void plan_add_word(struct plan *plan, unsigned kind, uint32_t scope, uint64_t text_hash,
		   uint32_t meaning)
{
	uint64_t key = word_key(kind, scope, text_hash);

	*vector_append(&plan->words) = (struct word_slot){ .key = key, .meaning = meaning };
	hash_index_set(&plan->word_meanings, key, meaning);
}

uint32_t plan_word_meaning(const struct plan *plan, unsigned kind, uint32_t scope,
			   uint64_t text_hash)
{
	uint32_t meaning = 0;

	hash_index_get(&plan->word_meanings, word_key(kind, scope, text_hash), &meaning);
	return meaning;
}

// Returns false if a word would lie too far from its first slot.
static bool lay_out(const struct plan *plan, struct word_slot *table, uint32_t slots)
{
	vector_for_each(word, &plan->words) {
		struct word_slot *slot = &table[set_of_hash(word->key, slots)];

		for (unsigned probes = 1; slot->key && slot->key != word->key; slot++)
			if (++probes > MAX_WORD_PROBES)
				return false;
		*slot = *word;
	}
	return true;
}

void plan_word_table(struct plan *plan)
{
	for (uint32_t slots = SLOTS_PER_WORD * (uint32_t)plan->words.count; slots; slots *= 2) {
		struct word_slot *table = allocate_zeroed(slots + MAX_WORD_PROBES, sizeof(*table));

		if (!lay_out(plan, table, slots)) {
			free(table);
			continue;
		}
		free(plan->words.items);
		plan->words.items = table;
		plan->words.count = plan->words.capacity = slots + MAX_WORD_PROBES;
		plan->settings.word_slots = slots;
		return;
	}
}
