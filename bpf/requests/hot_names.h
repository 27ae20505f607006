// Samples the DNS queries of each service, to find its hottest names, and the zones that those are
// directly under. They are kept among the hot keys.
#pragma once

#include "requests/dns.h"
#include "requests/hot_keys.h"

VERIFIED_ONCE int hot_names_add(const struct reader *reader, const struct workspace *work,
				enum key_form form, __u32 skipped)
{
	const struct protocol_plan *plan = reader ? protocol_at(reader->protocol) : NULL;
	const struct service_plan *service = plan ? service_at(plan->default_service) : NULL;

	if (!work || !service)
		return 0;

	const struct dns_message *query = &reader->request.dns;
	__u64 at = form == KEY_OF_ZONE ? 1 + query->question[0] : 0;
	__u64 hash = hash_mix(opaque(dns_hash_name(query, at)) + plan->stream_salt + form);
	__u64 key = (hash & ~HOT_KEY_IS_REFUSED) |
		    (verdict_drop_reason(&work->verdict) ? HOT_KEY_IS_REFUSED : 0);
	struct hot_key_set *set = array_at(&hot_keys, set_of_hash(hash, HOT_KEY_SETS));

	if (!set)
		return 0;

	struct key_sample *sample = &set->sample[tallies_add(
		&set->tallies, key, service->passed_counter, 1, skipped, work->clock.coarse_s)];

	if (sample->key == key)
		return 0;
	sample->key = 0;
	sample->form = (__u8)form;
	sample->lacks_text = false;
#pragma unroll
	for (int i = 0; i < DNS_NAME_WORDS; i++)
		sample->name_words[i] = query->question_words[i];
	sample->key = key;
	return 0;
}

// For a query that has been decided on.
static __always_inline void hot_names_note(struct reader *reader, const struct workspace *work)
{
	__u32 skipped = 0;

	if (ignores_sources || !reader->request.dns.name_bytes ||
	    likely(!hot_keys_draw(reader, work, &skipped)))
		return;
	hot_names_add(reader, work, KEY_OF_NAME, skipped);
	if (reader->request.dns.question[0])
		hot_names_add(reader, work, KEY_OF_ZONE, skipped);
}
