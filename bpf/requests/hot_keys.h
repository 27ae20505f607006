// Samples requests, to find the hottest keys of the limits that count by text.
//
// In each epoch a CPU's first requests are all samples, and later ones ever more seldom. A sample
// stands for the inverse of its odds. Only the values that a limit's plan calls shown are copied.
#pragma once

#include "core/workspace.h"
#include "limits/keys.h"
#include "sources.h"
#include "weir/hot_keys.h"

#define KEY_EPOCH_SHIFT 24 // about 17 ms
#define REQUESTS_PER_SAMPLE_GAP 16

ARRAY(hot_keys, struct hot_key_set, 0);

// A path's parameters follow a semicolon, and may hold a session's id.
VERIFIED_ONCE __u32 sample_bytes_before_parameters(const struct value_sample *sample)
{
	for (__u32 i = 0; sample && i < SAMPLE_TEXT_BYTES; i++)
		if (sample->text[i] == ';')
			return i;
	return SAMPLE_TEXT_BYTES;
}

// Returns false if the value does not lie in the reader's segment.
static __always_inline bool value_load(struct __sk_buff *skb, const struct reader *reader,
				       const struct request_value *value, __u64 bytes,
				       struct value_sample *sample)
{
	__u64 last = bytes - 1;

	barrier_var(last);
	return last < SAMPLE_TEXT_BYTES && !sequence_before(value->start, reader->start) &&
	       !sequence_before(reader->end, value->start + (__u32)bytes) &&
	       !bpf_skb_load_bytes(skb, reader->frame_offset + (value->start - reader->start),
				   sample->text, (__u32)last + 1);
}

// Returns whether the text was at hand.
VERIFIED_ONCE int value_copy_text(struct __sk_buff *skb, struct reader *reader, __u32 number,
				  struct value_sample *sample)
{
	struct value_sample whole = { 0 };

	if (!reader || !sample || reader->request.is_irregular)
		return false;
	// A target that has no path leaves the place of an earlier request's.
	if (number == VALUE_PATH && !reader->request.depth) {
		sample->text[0] = '/';
		sample->bytes = 1;
		return true;
	}

	const struct request_value *value = request_value(&reader->request, number);

	if (!value_load(skb, reader, value, least_of(value->bytes, SAMPLE_TEXT_BYTES), &whole))
		return false;

	__u64 bytes = least_of(value->bytes, sample_bytes_before_parameters(&whole));

	if (value_load(skb, reader, value, bytes, sample))
		sample->bytes = (__u8)bytes;
	sample->is_cut = bytes < value->bytes;
	return true;
}

VERIFIED_ONCE int key_sample_value(struct __sk_buff *skb, struct reader *reader,
				   const struct limit_plan *limit, struct key_sample *sample,
				   __u64 place)
{
	if (!reader || !limit || !sample)
		return 0;
	place = index_below(place, MAX_KEY_VALUES);

	struct value_sample *value = &sample->value[place];
	__u32 number = limit->text.values[place];

	if (!number)
		return 0;
	sample->value_count++;
	value->fingerprint = (__u32)(hash_mix(request_value(&reader->request, number)->hash ^
					      settings.text_salt) >>
				     32);
	value->bytes = 0;
	value->is_cut = false;
	if (limit->shown_values >> place & 1)
		sample->lacks_text |= !value_copy_text(skb, reader, number, value);
	return 0;
}

VERIFIED_ONCE int key_sample_write(struct __sk_buff *skb, struct reader *reader,
				   const struct packet *packet, const struct limit_plan *limit,
				   struct key_sample *sample)
{
	if (!reader || !packet || !limit || !sample)
		return 0;

	bool has_key = request_has_key(&reader->request, limit);
	__u64 family = packet->field[FIELD_FAMILY] & 1;

	sample->family = (__u8)family;
	sample->source_mask = has_key ? limit->source_high_mask[family] : ~0ULL;
	sample->source_high = packet->field[FIELD_SOURCE_HIGH] & sample->source_mask;
	sample->form = KEY_OF_VALUES;
	sample->value_count = 0;
	sample->lacks_text = false;
	for (__u64 place = 0; has_key && place < MAX_KEY_VALUES; place++)
		key_sample_value(skb, reader, limit, sample, place);
	return 0;
}

// A request that something else has refused says nothing of this limit.
VERIFIED_ONCE int hot_keys_add(struct __sk_buff *skb, struct reader *reader,
			       const struct workspace *work, __u32 limit_index, __u32 skipped)
{
	const struct limit_plan *limit = limit_at(limit_index);

	if (!reader || !work || !limit || !(limit->features & FEATURE_TEXT_KEY) ||
	    (work->packet.traits & (limit->exempt_traits | TRAIT_ALLOWED)))
		return 0;

	bool is_refused = verdict_drop_reason(&work->verdict) == limit->refused_counter;

	if (work->verdict.refused_counter && !is_refused)
		return 0;

	__u64 hash = packet_tag(limit, features_of(limit), &work->packet) & ~TAG_ID_MASK;
	__u64 key = hash | (is_refused ? HOT_KEY_IS_REFUSED : 0);
	struct hot_key_set *set = array_at(&hot_keys, set_of_hash(hash_mix(hash), HOT_KEY_SETS));

	if (!set)
		return 0;

	struct key_sample *sample = &set->sample[tallies_add(
		&set->tallies, key, limit->evicted_counter, 1, skipped, work->clock.coarse_s)];

	if (sample->key == key && !sample->lacks_text)
		return 0;
	sample->key = 0;
	key_sample_write(skb, reader, &work->packet, limit, sample);
	sample->key = key;
	return 0;
}

VERIFIED_ONCE int hot_keys_sample(struct __sk_buff *skb, struct reader *reader,
				  const struct workspace *work, __u32 skipped)
{
	const struct service_plan *service = work ? service_at(work->verdict.service) : NULL;

	for (__u32 i = 0; service && i < MAX_PACKET_LIMITS && i < limit_count_of(service); i++)
		hot_keys_add(skb, reader, work, service->enforced.first + i, skipped);
	return 0;
}

// Returns whether the request is a sample, and then for how many others it stands.
static __always_inline bool hot_keys_draw(struct reader *reader, const struct workspace *work,
					  __u32 *others)
{
	struct key_pace *pace = &reader->key_pace;
	__u32 epoch = (__u32)(work->clock.coarse_ns >> KEY_EPOCH_SHIFT);

	pace->count_in_epoch = pace->epoch == epoch ? pace->count_in_epoch + 1 : 0;
	pace->epoch = epoch;

	__u64 skipped = pace->count_in_epoch / REQUESTS_PER_SAMPLE_GAP;
	__u64 dice = hash_mix(++pace->count ^ settings.text_salt) >> 32;

	*others = (__u32)skipped;
	return dice * (skipped + 1) >> 32 == 0;
}

// For a request that has been decided on, while the reader still has its segment.
static __always_inline void hot_keys_note(struct __sk_buff *skb, struct reader *reader,
					  const struct workspace *work)
{
	__u32 skipped = 0;

	if (!ignores_sources && (settings.limit_features & FEATURE_TEXT_KEY) &&
	    unlikely(hot_keys_draw(reader, work, &skipped)))
		hot_keys_sample(skb, reader, work, skipped);
}
