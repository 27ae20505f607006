// Finds the counted connections that have ended unseen although they have no socket here, as when a
// container is made anew. The end behind this host gets a keep-alive. If it has the connection it
// answers with an ACK, if it has not with a reset, and if it is gone with nothing.
#pragma once

#include "answers/keepalive.h"
#include "conntrack/connections.h"
#include "conntrack/sides.h"

// They go a sweep apart.
#define MAX_UNANSWERED_KEEPALIVES 2
// Each is delivered before the sweep goes on, and so takes the agent's time.
#define KEEPALIVES_PER_SWEEP 2048

// By the index of the connection. Where two share an entry, the one that was heard last has it.
ARRAY(forwarded_ends, struct forwarded_end, 0);

// Of the agent's sweep that is under way.
struct {
	__u32 silent_since_s;
	__u32 keepalives_left;
	__u32 first_index;	// the ends before it were asked in an earlier sweep
	__u32 next_first_index; // where this one has run out of keep-alives, or 0
} asking;

// What is there may be another connection's.
static __always_inline struct forwarded_end *forwarded_end_at(__u32 index)
{
	__u32 count = forwarded_end_count(settings.connection_sets);

	return count ? array_at(&forwarded_ends, index % count) : NULL;
}

static __always_inline void swap_link_addresses(__u8 *link)
{
	for (int i = 0; i < ETH_ALEN; i++) {
		__u8 byte = link[i];

		link[i] = link[ETH_ALEN + i];
		link[ETH_ALEN + i] = byte;
	}
}

// For a segment of the connection at `index`, which has no socket. Of those that arrive, only the
// last ACK of a handshake is beyond a forger, and it stands for the SYN-ACK that left.
VERIFIED_ONCE int forwarded_note(struct __sk_buff *skb, const struct side *side, __u32 index,
				 __u64 tag)
{
	struct forwarded_end *end = forwarded_end_at(index);

	if (!end || !side || !env_has_interfaces() || skb_is_on_loopback(skb))
		return 0;

	struct packet packet = side->packet;
	bool arrives = side_arrives(side);

	if (arrives && !(side->completes_handshake && side->verified))
		return 0;
	if (side->direction == DIRECTION_IN)
		packet_reverse(&packet);
	return_path_note(&end->path, skb, &packet, DIRECTION_OUT);
	end->path.tag = tag;
	end->path.request_end = packet.sequence + packet.payload_bytes;
	if (arrives) {
		swap_link_addresses(end->path.link);
		end->path.acknowledgement = end->path.request_end;
		end->path.request_end = packet.acknowledgement;
	}
	end->heard_s = side->clock.coarse_s;
	end->unanswered = 0;
	return 0;
}

VERIFIED_ONCE int forwarded_ask(struct __sk_buff *skb, __u32 index)
{
	const __u64 *place = connection_tag_at(index);
	__u64 tag = place ? READ_ONCE(*place) : CONNECTION_FREE;
	const struct connection *connection =
		connection_tag_is_taken(tag) ? connection_at(index) : NULL;
	struct forwarded_end *end =
		connection && !connection->has_socket ? forwarded_end_at(index) : NULL;

	if (!end || end->path.tag != tag ||
	    (!end->unanswered &&
	     (end->heard_s > asking.silent_since_s || index < asking.first_index)))
		return 0;
	if (end->unanswered >= MAX_UNANSWERED_KEEPALIVES)
		return connections_close(index, tag);
	if (!asking.keepalives_left) {
		asking.next_first_index = asking.next_first_index ?: index;
		return 0;
	}
	asking.keepalives_left--;
	end->unanswered++;
	return_path_send(&end->path, skb, connection->remote.high, connection->remote.low,
			 keepalive_for(&end->path));
	return 0;
}

static long sweep_set_and_ask(__u32 step, void *context)
{
	struct sweep *sweep = context;
	__u32 lookups = sweep->lookups;
	long stops = sweep_set(step, sweep, HOOK_TC);

	for (__u32 i = 0; sweep->lookups != lookups && i < CONNECTION_SET_SLOTS; i++)
		forwarded_ask(sweep->context, (sweep->first_set + step) * CONNECTION_SET_SLOTS + i);
	return stops;
}

// connections_sweep(), which also asks the ends that have been silent for so long.
static __always_inline __u32 forwarded_sweep(const struct frame *frame, __u32 first_set,
					     __u32 silence_s)
{
	__u32 now_s = (__u32)(env_now_ns() / NS_PER_SECOND);

	if (!first_set) {
		asking.silent_since_s = now_s - (__u32)least_of(silence_s, now_s);
		asking.keepalives_left = KEEPALIVES_PER_SWEEP;
		asking.first_index = asking.next_first_index;
		asking.next_first_index = 0;
	}
	return connections_sweep_with(frame, first_set, sweep_set_and_ask);
}
