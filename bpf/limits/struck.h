// The segments that have been strikes towards a ban. TCP sends a refused one again whatever its
// program wants, so that is no new strike.
#pragma once

#include "core/records.h"
#include "packet/parse.h"

// As often as Linux sends one segment again. Each copy after those is a strike.
#define MOST_REPEATS 15U

ARRAY(struck, struct struck_set, 0);

// Only what takes up sequence numbers is ever sent again.
static __always_inline bool may_be_sent_again(const struct packet *packet)
{
	return packet->transport == TRANSPORT_TCP &&
	       ((packet->tcp_bits & (TCP_BIT_SYN | TCP_BIT_FIN)) || parse_payload_bytes(packet));
}

// Returns whether the segment has been a strike under the limit. If not, it is one from now on,
// provided that it `is_refused`. Dry runs have one half of the table.
VERIFIED_ONCE int struck_before(const struct limit_plan *limit, const struct packet *packet,
				bool is_refused)
{
	if (!settings.has_bans || !limit || !packet || !may_be_sent_again(packet))
		return false;

	__u64 hash = hash_mix((flow_of(packet, DIRECTION_IN) ^ limit->ban.salt) + packet->sequence);
	struct struck_set *set =
		array_at(&struck, 2 * set_of_hash(hash, STRUCK_SETS / 2) + limit->is_dry_run);
	__u32 fingerprint = (__u32)(hash >> 16) & ~MOST_REPEATS;

	if (!set)
		return false;
#pragma unroll
	for (int i = 0; i < SET_SLOTS; i++) {
		__u32 repeats = set->segment[i] ^ fingerprint;

		if (repeats > MOST_REPEATS)
			continue;
		if (repeats == MOST_REPEATS)
			return false;
		set->segment[i] = fingerprint | (is_refused ? repeats + 1 : MOST_REPEATS);
		return true;
	}
#pragma unroll
	for (int i = SET_SLOTS - 1; is_refused && i >= 0; i--)
		set->segment[i] = i ? set->segment[i - 1] : fingerprint;
	return false;
}
