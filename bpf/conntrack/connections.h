// The table of open connections. A FIN or reset that arrives may be forged, and a connection may
// end without a packet, so the kernel's socket table has the last word on what is open.
#pragma once

#include "core/clock.h"
#include "core/frame.h"
#include "core/sockets.h"
#include "limits/conn_count.h"

#define SWEEPS_PER_SECOND 5
// Bounds the time that a sweep takes from one packet.
#define SWEEP_MAX_LOOKUPS 256
#define SWEEP_MAX_SETS 4096
#define CHECK_QUEUE_SLOTS 64
#define MAX_ADD_ATTEMPTS 8
#define NO_CONNECTION 0xffffffffU

ARRAY(connection_tags, struct connection_tags, 0);
ARRAY(connections, struct connection, 0);
GROWN_TABLE(grown_connections, struct grown_connections);

struct {
	__u64 next_sweep_tick;
	__u32 next_set;
	__u32 has_checks_queued;
	__u32 to_check[CHECK_QUEUE_SLOTS]; // 1 + the index of a connection that a packet claims to
					   // close
} tidying;

static __always_inline struct connection_tags *connection_tags_at(__u32 set_index)
{
	_Static_assert(offsetof(struct grown_connections, tags) == 0, "either is found alike");
	return likely(set_index < settings.connection_sets) ? map_at(&connection_tags, set_index)
							    : map_at(&grown_connections, set_index);
}

static __always_inline __u64 *connection_tag_at(__u64 index)
{
	struct connection_tags *set = connection_tags_at((__u32)index / CONNECTION_SET_SLOTS);

	barrier_var(index);
	return PLACE_IN(set, &set->tag[index % CONNECTION_SET_SLOTS]);
}

// Null for NO_CONNECTION.
static __always_inline struct connection *connection_at(__u64 index)
{
	if (likely(index < settings.connection_sets * CONNECTION_SET_SLOTS))
		return array_at(&connections, (__u32)index);
	if (index == NO_CONNECTION)
		return NULL;

	struct grown_connections *set =
		array_at(&grown_connections, (__u32)index / CONNECTION_SET_SLOTS);

	barrier_var(index);
	return PLACE_IN(set, &set->connection[index % CONNECTION_SET_SLOTS]);
}

static __always_inline __u32 connections_search_set(const struct connection_tags *set,
						    __u32 set_index, __u64 wanted)
{
#pragma unroll
	for (__u32 i = 0; set && i < CONNECTION_SET_SLOTS; i++)
		if (READ_ONCE(set->tag[i]) == wanted)
			return set_index * CONNECTION_SET_SLOTS + (__u32)opaque(i);
	return NO_CONNECTION;
}

VERIFIED_ONCE __u32 connections_search_grown(__u64 tag, __u64 wanted)
{
	for (__u32 level = 1; settings.connection_sets && level <= MAX_GROWTH_LEVELS; level++) {
		__u32 set_index = growth_set_of(tag, settings.connection_sets, level);
		const struct connection_tags *set = map_at(&grown_connections, set_index);
		__u32 index = connections_search_set(set, set_index, wanted);

		if (!set || index != NO_CONNECTION)
			return index;
	}
	return NO_CONNECTION;
}

static __always_inline __u64 connections_grown_levels(void)
{
	const struct growth *grown = array_at(&growth, 0);

	return grown ? grown->connection_levels : 0;
}

// Finds `wanted` in the sets of `tag`.
static __always_inline __u32 connections_search(__u64 tag, __u64 wanted)
{
	__u32 set_index = set_of_hash(tag, settings.connection_sets);
	__u32 index =
		connections_search_set(array_at(&connection_tags, set_index), set_index, wanted);

	return index == NO_CONNECTION && unlikely(connections_grown_levels())
		       ? connections_search_grown(tag, wanted)
		       : index;
}

// Adds a set below the last that the tag has.
VERIFIED_ONCE int connections_grow(__u64 tag)
{
	struct growth *grown = array_at(&growth, 0);
	__u32 sets = settings.connection_sets, level = 1;

	if (!sets || !grown)
		return 0;
	while (level < MAX_GROWTH_LEVELS && (grown->connection_levels >> (level - 1) & 1) &&
	       array_at(&grown_connections, growth_set_of(tag, sets, level)))
		level++;
	growth_make_set(&grown_connections, &grown->connection_levels, tag, sets, level);
	return 0;
}

static __always_inline void connection_leave_counts(const struct connection *connection)
{
	for (int i = 0; i < MAX_CONNLIMITS; i++)
		conn_count_leave(connection->counts[i]);
}

// The exchanges of the tag order the writes to the connection, and pick one CPU of those that try.
VERIFIED_ONCE int connections_close(__u32 index, __u64 tag)
{
	__u64 *place = connection_tag_at(index);
	const struct connection *connection = connection_at(index);

	if (place && connection &&
	    __sync_val_compare_and_swap(place, tag, CONNECTION_CHANGING) == tag) {
		connection_leave_counts(connection);
		__sync_lock_test_and_set(place, CONNECTION_FREE);
	}
	return 0;
}

// For a connection that weir itself resets. Nothing else would show that one with no socket has
// ended.
VERIFIED_ONCE int connections_close_if_forwarded(__u64 tag)
{
	__u32 index = settings.connection_sets ? connections_search(tag, tag) : NO_CONNECTION;
	const struct connection *connection = connection_at(index);

	return connection && !connection->has_socket ? connections_close(index, tag) : 0;
}

// Returns false if another CPU took the place first.
VERIFIED_ONCE int connections_put(__u32 index, __u64 tag, const struct connection *connection)
{
	__u64 *place = connection_tag_at(index);
	struct connection *entry = connection_at(index);

	if (!connection || !place || !entry ||
	    __sync_val_compare_and_swap(place, CONNECTION_FREE, CONNECTION_CHANGING) !=
		    CONNECTION_FREE)
		return false;
	*entry = *connection;
	__sync_lock_test_and_set(place, tag);
	return true;
}

// If there is no room for the connection, it leaves the counts that it has joined.
VERIFIED_ONCE __u32 connections_add(__u64 tag, const struct connection *connection)
{
	if (!settings.connection_sets || !connection)
		return NO_CONNECTION;
	for (int attempt = 0; attempt < MAX_ADD_ATTEMPTS; attempt++) {
		__u32 index = connections_search(tag, CONNECTION_FREE);

		if (index == NO_CONNECTION)
			connections_grow(tag);
		else if (connections_put(index, tag, connection))
			return index;
	}
	connection_leave_counts(connection);
	count(COUNTER_UNTRACKED, 1, 0);
	return NO_CONNECTION;
}

// Returns the state of the connection's socket, and notes what there is to know of it.
static __always_inline __u32 connection_look_up(void *context, struct connection *connection)
{
	struct socket_view socket =
		sockets_view(context, connection->family, &connection->remote, &connection->local);

	if (socket_state_is_connection(socket.state)) {
		connection->has_socket = true;
		connection->is_bound = socket.bound_interface > LOOPBACK_IFINDEX;
	}
	return socket.state;
}

static __always_inline bool connection_is_open(const struct frame *frame,
					       struct connection *connection)
{
	// The sweeps that userspace runs come from loopback, where it would not be found.
	if (connection->is_bound && frame->hook == HOOK_TC && skb_is_on_loopback(frame->context))
		return true;

	__u32 state = connection_look_up(frame->context, connection);

	if (!connection->has_socket)
		return (__s32)((__u32)(env_now_ns() / NS_PER_SECOND) - connection->seen_s) <
		       FORWARDED_IDLE_S;
	if (state == BPF_TCP_NEW_SYN_RECV)
		return connection->verified;
	// A client that has sent its FIN may still have the server working for it.
	if (state == BPF_TCP_CLOSE_WAIT)
		return connection->direction == DIRECTION_IN;
	return state == BPF_TCP_ESTABLISHED || state == BPF_TCP_SYN_RECV;
}

// Returns 1 if there is a connection at the index, which it closes unless it is still open.
static __always_inline int connections_verify_frame(const struct frame *frame, __u32 index)
{
	const __u64 *place = connection_tag_at(index);
	struct connection *connection = connection_at(index);
	__u64 tag = place ? READ_ONCE(*place) : CONNECTION_FREE;

	if (!connection || !connection_tag_is_taken(tag))
		return 0;
	// A twin is left by two CPUs that added the connection at once.
	if (connections_search(tag, tag) != index || !connection_is_open(frame, connection))
		connections_close(index, tag);
	return 1;
}

FOR_EACH_HOOK(connections_verify, (__u32 index), (index))

// Has the connection verified before the next one opens, when the stack has seen this packet.
static __always_inline void connections_queue_check(struct __sk_buff *skb, __u32 index)
{
	__u64 slot = index;

	barrier_var(slot);

	__u32 displaced =
		__sync_lock_test_and_set(&tidying.to_check[slot % CHECK_QUEUE_SLOTS], index + 1);

	tidying.has_checks_queued = true;
	if (displaced && displaced != index + 1)
		connections_verify_tc(skb, displaced - 1);
}

struct sweep {
	void *context;
	__u32 first_set;
	__u32 end_set;
	__u32 lookups;
};

static __always_inline long sweep_set(__u32 step, struct sweep *sweep, enum hook hook)
{
	const struct connection_tags *set = connection_tags_at(sweep->first_set + step);
	struct frame frame = { .context = sweep->context, .hook = hook };
	__u64 any = 0;

	if (!set)
		return sweep->first_set + step >= sweep->end_set;
#pragma unroll
	for (int i = 0; i < CONNECTION_SET_SLOTS; i++)
		any |= set->tag[i];
	for (__u32 i = 0; any && i < CONNECTION_SET_SLOTS; i++)
		sweep->lookups +=
			(__u32)IN_HOOK(&frame, connections_verify,
				       (sweep->first_set + step) * CONNECTION_SET_SLOTS + i);
	return sweep->lookups >= SWEEP_MAX_LOOKUPS;
}

static long sweep_set_xdp(__u32 step, void *sweep)
{
	return sweep_set(step, sweep, HOOK_XDP);
}

static long sweep_set_tc(__u32 step, void *sweep)
{
	return sweep_set(step, sweep, HOOK_TC);
}

static __always_inline __u32 connections_sweep_with(const struct frame *frame, __u32 first_set,
						    long (*sweep_one)(__u32 step, void *sweep))
{
	// Each level has twice the sets of the one above.
	__u32 end_set = settings.connection_sets * (2 * (__u32)connections_grown_levels() + 1);
	struct sweep sweep = { frame->context, first_set, end_set, 0 };

	if (!settings.connection_sets)
		return 0;

	__u32 next_set = first_set + (__u32)bpf_loop(SWEEP_MAX_SETS, sweep_one, &sweep, 0);

	return next_set < end_set ? next_set : 0;
}

// Verifies some connections from `first_set` on. Returns the set to go on from, or 0 at the end.
static __always_inline __u32 connections_sweep(const struct frame *frame, __u32 first_set)
{
	return connections_sweep_with(frame, first_set,
				      frame->hook == HOOK_XDP ? sweep_set_xdp : sweep_set_tc);
}

static __always_inline int connections_tidy_now_frame(const struct frame *frame, __u64 ticks)
{
	if (!settings.connection_sets)
		return 0;
	if (tidying.has_checks_queued) {
		tidying.has_checks_queued = false;
		for (int i = 0; i < CHECK_QUEUE_SLOTS; i++)
			if (tidying.to_check[i])
				IN_HOOK(frame, connections_verify,
					__sync_lock_test_and_set(&tidying.to_check[i], 0) - 1);
	}
	if (ticks >= tidying.next_sweep_tick) {
		// The pieces of one pass come a tick apart.
		tidying.next_sweep_tick = ticks + 1;
		tidying.next_set = connections_sweep(frame, tidying.next_set);
		if (!tidying.next_set)
			tidying.next_sweep_tick +=
				settings.ticks_per_second / SWEEPS_PER_SECOND - 1;
	}
	return 0;
}

FOR_EACH_HOOK(connections_tidy_now, (__u64 ticks), (ticks))

// Brings the counts nearer the truth. A SYN calls it before they are consulted.
static __always_inline void connections_tidy(const struct frame *frame, const struct clock *clock)
{
	if (unlikely(tidying.has_checks_queued || clock->ticks >= tidying.next_sweep_tick))
		IN_HOOK(frame, connections_tidy_now, clock->ticks);
}
