// Sums of a part of the reader's segment: TCP's checksum, and a keyed digest.
#pragma once

#include "requests/reader.h"

#define WORDS_PER_TURN 32
#define SUM_TURN_BYTES (WORDS_PER_TURN * sizeof(__u64))

enum sum_kind { SUM_CHECKSUM, SUM_DIGEST };

// The digest is NH, as in UMAC (RFC 4418), with keys that are the powers of a secret.
static __always_inline void sum_words(struct reader *reader, __u64 at, __u64 bytes,
				      enum sum_kind kind)
{
	const __u64 *words = (const __u64 *)chunk_at(reader, at);
	__u64 sum = reader->sum, key = reader->sum_key, factor = settings.text_salt | 1;

#pragma nounroll
	for (__u64 i = 0; i < WORDS_PER_TURN && bytes; i++) {
		__u64 word = words[i];

		if (unlikely(bytes < sizeof(word))) {
			word &= (1ULL << 8 * bytes) - 1;
			bytes = sizeof(word);
		}
		bytes = opaque(bytes - sizeof(word));
		if (kind == SUM_CHECKSUM) {
			sum += (word >> 32) + (__u32)word;
			continue;
		}
		key *= factor;
		word += key;
		sum += (word >> 32) * (__u32)word;
	}
	reader->sum = sum;
	reader->sum_key = key;
}

// Adds the bytes from `start` on, as many as one turn takes. Returns false if the frame lacks them.
VERIFIED_ONCE int sum_take_turn(struct __sk_buff *skb, struct reader *reader, __u32 start,
				__u32 end, enum sum_kind kind)
{
	if (!reader)
		return false;

	__u32 bytes = (__u32)least_of(end - start, SUM_TURN_BYTES),
	      at = start - reader->chunk_start;

	if ((at >= reader->chunk_bytes || bytes > reader->chunk_bytes - at) &&
	    !reader_load(skb, reader, start))
		return false;
	if (kind == SUM_CHECKSUM)
		sum_words(reader, start - reader->chunk_start, bytes, SUM_CHECKSUM);
	else
		sum_words(reader, start - reader->chunk_start, bytes, SUM_DIGEST);
	return true;
}

struct summing {
	struct __sk_buff *skb;
	struct reader *reader;
	__u32 start;
	__u32 end;
	enum sum_kind kind;
};

static long sum_turn(__u32 number, const struct summing *summing)
{
	return (long)index_below(!sum_take_turn(summing->skb, summing->reader,
						summing->start + number * (__u32)SUM_TURN_BYTES,
						summing->end, summing->kind),
				 2);
}

// Of the bytes between two sequence numbers. A checksum is of words in memory's order, unfolded.
VERIFIED_ONCE __u64 sum_of_bytes(struct __sk_buff *skb, struct reader *reader, __u32 start,
				 __u32 end, enum sum_kind kind)
{
	struct summing summing = { skb, reader, start, end, kind };

	if (!reader)
		return 0;
	reader->sum = 0;
	reader->sum_key = settings.flow_salt | 1;
	bpf_loop((end - start + (__u32)SUM_TURN_BYTES - 1) / SUM_TURN_BYTES, sum_turn, &summing, 0);
	return reader->sum;
}
