// Remembers who spoke first, where there is no handshake to say so.
#pragma once

#include "core/clock.h"
#include "weir/callers.h"

#define CALLER_LIFETIME_S 120
// In case the `weir up` that would have ended the wait was killed.
#define CALLERS_LONGEST_WAIT_NS (5 * NS_PER_SECOND)

ARRAY(callers, union caller, 0);
ARRAY(local_ports, struct local_port, 0);

static __always_inline bool tracks_callers(void)
{
	return settings.reply_transports & TRANSPORTS_WITH_CALLERS;
}

// This and the rest are for a packet of one of TRANSPORTS_WITH_CALLERS.
static __always_inline __u32 local_port_row(const struct packet *packet, enum direction direction)
{
	if (packet->transport != TRANSPORT_UDP)
		return PORT_COUNT + packet->protocol;
	return (__u32)packet
		->field[direction == DIRECTION_IN ? FIELD_DESTINATION_PORT : FIELD_SOURCE_PORT];
}

// Writes once a second at most, since CPUs share the cache line.
static __always_inline void callers_renew(__u32 *until_s, const struct clock *clock)
{
	if (*until_s != clock->coarse_s + CALLER_LIFETIME_S)
		*until_s = clock->coarse_s + CALLER_LIFETIME_S;
}

// A server may answer from another of its addresses, and to another of the caller's ports.
static __always_inline __u64 caller_hash(const struct packet *packet, enum direction direction)
{
	const __u64 *peer = &packet->field[direction == DIRECTION_IN ? FIELD_SOURCE_HIGH
								     : FIELD_DESTINATION_HIGH];

	return hash_mix(hash_mix(settings.flow_salt ^ peer[0]) ^ peer[1] ^
			local_port_row(packet, direction));
}

static __always_inline union caller *caller_slot(__u64 hash)
{
	return array_at(&callers, set_of_hash(hash, CALLER_SLOTS));
}

static __always_inline void caller_write(union caller *slot, __u64 hash, const struct clock *clock)
{
	union caller caller = { .tag = (__u32)(hash >> 16),
				.lapses_s = clock->coarse_s + CALLER_LIFETIME_S };

	if (READ_ONCE(slot->word) != caller.word)
		slot->word = caller.word;
}

// For any packet that has arrived and passed.
static __always_inline void callers_note(const struct packet *packet, const struct clock *clock)
{
	if ((packet->transport != TRANSPORT_UDP && packet->transport != TRANSPORT_OTHER) ||
	    packet->builtin || (packet->traits & TRAIT_REPLY))
		return;

	__u64 hash = caller_hash(packet, DIRECTION_IN);
	union caller *slot = caller_slot(hash);

	if (likely(slot))
		caller_write(slot, hash, clock);
}

static __always_inline bool callers_are_believed(const struct clock *clock)
{
	union caller *since = array_at(&callers, CALLERS_BELIEVED_ROW);

	if (env_is_recording() || !since)
		return true;
	if (unlikely(!since->word))
		__sync_val_compare_and_swap(&since->word, 0,
					    clock->coarse_ns + CALLERS_LONGEST_WAIT_NS);
	return since->word <= clock->coarse_ns;
}

// Whether a packet that leaves is an answer. Where another caller has the slot, this one may have
// been crowded out, and the port decides. So a flood of callers neither frees a server's clients
// from the rules nor holds a resolver's replies to them.
static __always_inline bool callers_are_answered_by(const struct packet *packet,
						    struct local_port *port,
						    const struct clock *clock)
{
	__u64 hash = caller_hash(packet, DIRECTION_OUT);
	union caller *slot = caller_slot(hash);

	if (!slot)
		return false;

	union caller caller = { .word = READ_ONCE(slot->word) };

	if (caller.lapses_s <= clock->coarse_s)
		return false;
	if (caller.tag != (__u32)(hash >> 16))
		return port->serves_until_s > clock->coarse_s;
	caller_write(slot, hash, clock);
	callers_renew(&port->serves_until_s, clock);
	return true;
}
