// Has a client prove its address with no state kept and no listener involved. Its SYN is answered
// by a bare ACK of a cookie. A real client takes that for an old connection's, and sends a reset
// that echoes it (RFC 9293, 3.10.7.3), and then its SYN again.
#pragma once

#include "answers/reply.h"
#include "floods/trust.h"

#define COOKIE_EPOCH_HALF_SECONDS 16

// The epoch by which the last challenge's cookie has lapsed. Until then, a reset may be an answer.
__u64 cookies_lapse_by_epoch;

struct sip {
	__u64 v0, v1, v2, v3;
};

static __always_inline __u64 rotate_left(__u64 value, int bits)
{
	return value << bits | value >> (64 - bits);
}

static __always_inline void sip_round(struct sip *s)
{
	s->v0 += s->v1;
	s->v2 += s->v3;
	s->v1 = rotate_left(s->v1, 13) ^ s->v0;
	s->v3 = rotate_left(s->v3, 16) ^ s->v2;
	s->v0 = rotate_left(s->v0, 32);
	s->v2 += s->v1;
	s->v0 += s->v3;
	s->v1 = rotate_left(s->v1, 17) ^ s->v2;
	s->v3 = rotate_left(s->v3, 21) ^ s->v0;
	s->v2 = rotate_left(s->v2, 32);
}

static __always_inline void sip_absorb(struct sip *s, __u64 word)
{
	s->v3 ^= word;
	sip_round(s);
	s->v0 ^= word;
}

// SipHash-1-3 of two words. Clients see the result, so the tables' quick hash would not do.
static __always_inline __u64 siphash(__u64 first, __u64 second)
{
	__u64 k0 = settings.cookie_key[0], k1 = settings.cookie_key[1];
	struct sip s = { k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d, k0 ^ 0x6c7967656e657261,
			 k1 ^ 0x7465646279746573 };

	sip_absorb(&s, first);
	sip_absorb(&s, second);
	sip_absorb(&s, (2 * sizeof(first)) << 56);
	s.v2 ^= 0xff;
#pragma unroll
	for (int i = 0; i < 3; i++)
		sip_round(&s);
	return s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
}

static __always_inline __u64 cookie_epoch(const struct clock *clock)
{
	return clock->tick_half_seconds / COOKIE_EPOCH_HALF_SECONDS;
}

// The lowest bit says which of two epochs it is from.
static __always_inline __u32 cookie_of(const struct packet *packet, __u64 epoch)
{
	const __u64 *field = packet->field;
	__u64 rest = epoch << 33 | field[FIELD_FAMILY] << 32 | field[FIELD_SOURCE_PORT] << 16 |
		     field[FIELD_DESTINATION_PORT];
	// One client of a NAT64 must not answer for another.
	__u64 low = settings.has_translated
			    ? hash_mix(field[FIELD_SOURCE_LOW] ^ settings.trust_salt)
			    : 0;

	return ((__u32)siphash(field[FIELD_SOURCE_HIGH] ^ low, rest) & ~1U) | (epoch & 1);
}

// What a SYN adds to a cookie that is for it alone.
static __always_inline __u32 cookie_part_of(__u32 syn_sequence)
{
	return syn_sequence & ~1U;
}

// The cookie that the reset would have to echo.
VERIFIED_ONCE __u32 cookie_echoed_by(const struct packet *packet, __u64 epoch)
{
	return settings.challenges && packet
		       ? cookie_of(packet, epoch - ((epoch ^ packet->sequence) & 1))
		       : 0;
}

static __always_inline bool challenge_may_be_answered_by(const struct packet *packet,
							 const struct clock *clock)
{
	return unlikely(packet->tcp_bits & TCP_BIT_RST) && settings.challenges &&
	       cookie_epoch(clock) < READ_ONCE(cookies_lapse_by_epoch);
}

static __always_inline bool challenge_is_answered_by(const struct packet *packet,
						     const struct clock *clock)
{
	return challenge_may_be_answered_by(packet, clock) &&
	       packet->sequence == cookie_echoed_by(packet, cookie_epoch(clock));
}

static __always_inline __u32 challenge_number(const struct workspace *work, __u64 epoch)
{
	const struct packet *packet = &work->packet;
	__u32 cookie = cookie_of(packet, epoch);

	if (!settings.proof_uses || likely(work->verdict.challenge_form == CHALLENGE_FOR_PORT))
		return cookie;
	return work->verdict.challenge_form == CHALLENGE_FOR_RESET
		       ? cookie + cookie_part_of(packet->sequence)
		       : packet->sequence + 1;
}

// Returns whether the frame is now the challenge, which is as small as a TCP segment can be.
static __always_inline bool challenge_in_frame(const struct frame *frame,
					       const struct workspace *work)
{
	__u64 epoch = cookie_epoch(&work->clock);

	if (unlikely(READ_ONCE(cookies_lapse_by_epoch) < epoch + 2))
		cookies_lapse_by_epoch = epoch + 2;
	count(COUNTER_CHALLENGED, 1, 0);
	// With SYN set, a Linux NAT would take the sequence number for the server's. It is 0
	// because conntrack lets by a reset whose acknowledgement field, which is 0, equals it.
	return reply_tcp(frame, &work->packet,
			 (struct segment){ TCP_BIT_ACK, 0, challenge_number(work, epoch) });
}

VERIFIED_ONCE int challenge_at_tc(struct __sk_buff *skb, const struct workspace *work)
{
	struct frame frame = { .context = skb, .hook = HOOK_TC };

	return settings.challenges && work && challenge_in_frame(&frame, work);
}

// At tc a reply is drafted on the stack, which a function of its own keeps apart from the limits'.
static __always_inline bool challenge(const struct frame *frame, const struct workspace *work)
{
	return frame->hook == HOOK_XDP ? challenge_in_frame(frame, work)
				       : challenge_at_tc(frame->context, work);
}
