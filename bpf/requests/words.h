// Looks texts up in the table of those that the rules name, and makes keys of a request's values.
#pragma once

#include "requests/reader.h"

PLAN_TABLE(word_slots, struct word_slot);

// Returns its meaning, or 0.
static __always_inline __u32 words_probe(__u32 kind, __u32 scope, __u64 text_hash)
{
	__u64 key = word_key(kind, scope, text_hash);

	for (__u32 probe = 0; settings.word_slots && probe < MAX_WORD_PROBES; probe++) {
		const struct word_slot *slot =
			row_at(&word_slots, set_of_hash(key, settings.word_slots) + probe);

		if (!slot || !slot->key)
			break;
		if (slot->key == key)
			return slot->meaning;
	}
	return 0;
}

VERIFIED_ONCE __u32 words_find(__u32 kind, __u32 scope, __u64 text_hash)
{
	return words_probe(kind, scope, text_hash);
}

// Whether it has every value that the limit counts by.
static __always_inline bool request_has_key(const struct request_head *request,
					    const struct limit_plan *limit)
{
#pragma unroll
	for (int i = 0; i < MAX_KEY_VALUES && limit->text.values[i]; i++)
		if (!request_has_value(request, limit->text.values[i]))
			return false;
	return true;
}

// For a limit with FEATURE_TEXT_KEY. A request that lacks one of its values is known by its
// client's address.
VERIFIED_ONCE __u64 request_key_hash(const struct limit_plan *limit, const struct packet *packet)
{
	struct reader *reader = packet ? array_at(&readers, packet->reader) : NULL;
	__u64 hash = 0;

	if (!reader || !limit)
		return 0;
#pragma unroll
	for (int i = 0; i < MAX_KEY_VALUES && limit->text.values[i]; i++) {
		if (!request_has_value(&reader->request, limit->text.values[i]))
			return hash_mix(packet->field[FIELD_SOURCE_HIGH] ^ settings.text_salt) +
			       packet->field[FIELD_FAMILY];
		hash = hash_mix(hash ^
				request_value(&reader->request, limit->text.values[i])->hash);
	}
	return hash;
}

// As limit_find_exception().
VERIFIED_ONCE __u32 request_find_exception(const struct limit_plan *limit,
					   const struct packet *packet)
{
	struct reader *reader = packet ? array_at(&readers, packet->reader) : NULL;

	if (!reader || !limit || !request_has_value(&reader->request, limit->text.values[0]))
		return 0;
	return words_find(WORD_EXCEPTION, limit->text.exceptions,
			  request_value(&reader->request, limit->text.values[0])->hash);
}
