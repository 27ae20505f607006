// The SYNs that a source's own limit has challenged. A live host resets a cookie whether it sent
// the SYN or not, so that is only half a proof. The other half is silence: an ACK of the SYN's own
// number is ignored by a socket that sent it, and reset where there is none (RFC 9293, 3.10.7).
#pragma once

#include "core/records.h"
#include "floods/challenge.h"

// Each outlasts a client's wait to send its SYN again. The longer is the last to be crowded out.
#define CHALLENGED_LIFETIME_NS (4 * NS_PER_SECOND)
#define SILENT_LIFETIME_NS (8 * NS_PER_SECOND)
// More than a round trip, and less than that wait.
#define SILENCE_MS 500

RECORD_TABLE(challenged_syns);

static __always_inline __u64 challenged_tag(const struct packet *packet, __u32 syn_sequence)
{
	return hash_mix(flow_of(packet, DIRECTION_IN) + cookie_part_of(syn_sequence));
}

static __always_inline struct record *challenged_find(const struct packet *packet,
						      __u32 syn_sequence, const struct clock *clock)
{
	return records_find(&challenged_syns, challenged_tag(packet, syn_sequence), clock);
}

// The reset must still fit the limits, since a forger can have a live host send any number of them.
VERIFIED_ONCE int challenged_note_reset(struct workspace *work)
{
	if (!settings.proof_uses || !settings.challenges || !work)
		return 0;
	ration_spend(&work->rations[RATIONED_RESET], &work->clock);

	const struct packet *packet = &work->packet;
	struct record *record = challenged_find(packet, packet->sequence - 1, &work->clock);

	if (record && record->challenged.stage == CHALLENGE_AWAITS_SILENCE) {
		record->challenged.stage = CHALLENGE_FAILED;
		record->lapses_ns = work->clock.coarse_ns + NS_PER_SECOND;
		return 0;
	}
	record = challenged_find(
		packet, packet->sequence - cookie_echoed_by(packet, cookie_epoch(&work->clock)),
		&work->clock);
	if (!record || record->challenged.stage != CHALLENGE_AWAITS_RESET)
		return 0;
	record->challenged.stage = CHALLENGE_ANSWERED;
	count(COUNTER_PROVED, 1, 0);
	return 0;
}

static __always_inline bool challenged_ask(struct verdict *verdict, enum challenge_form form)
{
	verdict->is_challenged = true;
	verdict->challenge_form = (__u8)form;
	return false;
}

// For a SYN that is refused unless it has proved its address. Returns whether it has, and otherwise
// has it sent any challenge that is due. If `takes_half`, a reset is proof enough for one try.
VERIFIED_ONCE int challenged_demand_proof(struct workspace *work, bool takes_half)
{
	if (!settings.proof_uses || !settings.challenges || !work)
		return false;

	const struct packet *packet = &work->packet;
	const struct clock *clock = &work->clock;
	struct record *record = challenged_find(packet, packet->sequence, clock);

	if (!record) {
		records_take(&challenged_syns, challenged_tag(packet, packet->sequence), OWNER_NONE,
			     CHALLENGED_LIFETIME_NS, clock);
		return challenged_ask(&work->verdict, CHALLENGE_FOR_RESET);
	}

	struct challenged_syn *syn = &record->challenged;

	if (takes_half && (syn->stage == CHALLENGE_ANSWERED || work->verdict.has_half_proof)) {
		syn->stage = CHALLENGE_TRIED;
		return work->verdict.has_half_proof = true;
	}
	if (syn->stage == CHALLENGE_ANSWERED || syn->stage == CHALLENGE_TRIED) {
		*syn = (struct challenged_syn){ CHALLENGE_AWAITS_SILENCE, clock->coarse_ms };
		record->lapses_ns = clock->coarse_ns + SILENT_LIFETIME_NS;
		return challenged_ask(&work->verdict, CHALLENGE_FOR_SILENCE);
	}
	if (syn->stage == CHALLENGE_AWAITS_SILENCE &&
	    (__s32)(clock->coarse_ms - syn->silent_from_ms) >= SILENCE_MS)
		syn->stage = CHALLENGE_PASSED;
	return syn->stage == CHALLENGE_PASSED;
}

// Whether the inbound SYN, or the SYN that the segment directly follows, got in by a challenge.
static __always_inline bool challenged_got_in(const struct packet *packet,
					      const struct clock *clock)
{
	const struct record *record =
		challenged_find(packet, packet->sequence - !packet_opens_connection(packet), clock);

	return record && (record->challenged.stage == CHALLENGE_TRIED ||
			  record->challenged.stage == CHALLENGE_PASSED);
}
