// What a service with a shared inbound budget does around its limits, so that a flood from forged
// sources does not crowd out real clients.
#pragma once

#include "core/verdict.h"
#include "floods/challenge.h"

// A capture has no sockets to ask. There an admitted SYN leaves a second entry in the table, which
// only a segment that follows on from it can find.
static __always_inline __u64 simulated_handshake_hash(const struct packet *packet, __u32 sequence)
{
	return hash_mix(trust_hash(visitor_of(packet)) + sequence);
}

// Any live host resets a stray challenge, so that alone makes nobody known. It leaves an entry of
// the least standing, for the SYN that a real client then sends again from the same port.
static __always_inline __u64 answered_challenge_hash(const struct packet *packet, __u64 source_hash)
{
	return hash_mix(~source_hash + packet->field[FIELD_SOURCE_PORT]);
}

// The kernel has it, so its source has finished a handshake.
static __always_inline bool is_of_open_connection(const struct frame *frame,
						  const struct packet *packet)
{
	if (settings.simulated)
		return !(packet->tcp_bits & TCP_BIT_RST) &&
		       trust_standing(simulated_handshake_hash(packet, packet->sequence));

	__u32 state = sockets_state_of(frame->context, packet, DIRECTION_IN);

	return socket_state_is_connection(state) && state != BPF_TCP_NEW_SYN_RECV &&
	       state != BPF_TCP_SYN_RECV;
}

// Gives the packet TRAIT_KNOWN if its source is, or has just become so. Sockets are consulted for a
// source that is connecting, and with `tries_harder` for any.
static __always_inline int defend_assess_frame(const struct frame *frame, struct packet *packet,
					       bool tries_harder)
{
	if (!settings.trust_sets || !packet || (packet->traits & TRAIT_NO_ADDRESSES))
		return false;

	__u64 hash = trust_hash(visitor_of(packet));
	__u32 standing = trust_standing(hash);

	if (standing_is_known(standing) || (packet->traits & TRAIT_FROM_PROXY)) {
		packet->traits |= TRAIT_KNOWN;
		return true;
	}
	if (packet_is_new_work(packet)) {
		if (!settings.challenges || !packet_opens_connection(packet) ||
		    !trust_standing(answered_challenge_hash(packet, hash)))
			return false;
	} else if (!tries_harder && settings.challenges && challenge_is_answered_by(packet)) {
		count(COUNTER_PROVED, 1, 0);
		trust_credit(answered_challenge_hash(packet, hash), CREDIT_SYN);
		return false;
	} else if ((tries_harder || (standing & STANDING_CONNECTING)) &&
		   is_of_open_connection(frame, packet)) {
		trust_credit(hash, CREDIT_PROOF);
	} else {
		return false;
	}
	packet->traits |= TRAIT_KNOWN;
	return true;
}

FOR_EACH_HOOK(defend_assess, (struct packet * packet, bool tries_harder), (packet, tries_harder))

// 1 + the index of the contest of the budget that made the refusal, or 0.
static __always_inline __u32 contest_of_refusal(__u32 counter)
{
	const struct refusal *refusal = array_at(&refusals, counter);

	return refusal ? refusal->contest : 0;
}

// Whether the verdict should be given again, because the packet is an open connection's after all.
static __always_inline bool defend_reconsiders(const struct frame *frame, struct packet *packet,
					       const struct verdict *verdict)
{
	return verdict->refused_counter && !packet_is_new_work(packet) &&
	       !(packet->traits & TRAIT_KNOWN) && contest_of_refusal(verdict->refused_counter) &&
	       IN_HOOK(frame, defend_assess, packet, true);
}

// Learns from the verdict, and may mark the packet to be challenged.
VERIFIED_ONCE int defend_conclude(struct packet *packet, const struct verdict *verdict)
{
	if (!settings.trust_sets || !packet || !verdict ||
	    (packet->traits & (TRAIT_NO_ADDRESSES | TRAIT_LATER_FRAGMENT)))
		return 0;

	__u32 counter = verdict_objection(verdict);
	__u32 contest = contest_of_refusal(counter);

	if (packet->tier_counter && (contest || !counter))
		count_packet(packet->tier_counter + (contest > 0), packet);
	if (contest && contest_note_refusal(packet, counter, contest) && verdict->refused_counter &&
	    packet_opens_connection(packet))
		packet->traits |= TRAIT_TO_CHALLENGE;
	if (counter || (packet->traits & TRAIT_FROM_PROXY))
		return 0;

	// Any segment can be forged, and TCP has a handshake by which to earn trust.
	bool is_calm = !(packet->traits & TRAIT_IN_TURMOIL) && packet->transport != TRANSPORT_TCP;

	trust_credit(trust_hash(visitor_of(packet)),
		     (is_calm ? CREDIT_CALM : CREDIT_NONE) |
			     (packet_opens_connection(packet) ? CREDIT_SYN : CREDIT_NONE));
	if (settings.simulated && packet_opens_connection(packet))
		trust_credit(simulated_handshake_hash(packet, packet->sequence + 1), CREDIT_SYN);
	return 0;
}
