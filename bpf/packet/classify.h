// Finds a packet's listing and its service, by table.
#pragma once

#include "packet/essential.h"

// A tree over sources can be asked about a packet's destination instead.
enum tree_subject {
	SUBJECT_AS_BUILT = 0,
	SUBJECT_DESTINATION = FIELD_DESTINATION_HIGH - FIELD_SOURCE_HIGH,
};

// Few look-ups go further, and each step that is inlined is verified again on every path.
#define INLINED_TREE_STEPS 3

static __always_inline __u32 tree_child(const struct tree_node *node, __u64 value)
{
	const __u32 *reference = row_at(&tree_slots, tree_slot(node, value));

	return likely(reference) ? *reference : 0;
}

static __always_inline __u32 tree_steps(const struct packet *packet, __u32 reference,
					enum tree_subject subject, __u32 steps)
{
	for (__u32 i = 0; i < steps && (reference & TREE_NODE); i++) {
		const struct tree_node *node = row_at(&tree_nodes, reference & ~TREE_NODE);

		if (unlikely(!node))
			return 0;
		reference = tree_child(node, packet->field[(node->field + subject) % FIELD_COUNT]);
	}
	return reference;
}

VERIFIED_ONCE __u32 tree_walk_on(const struct packet *packet, __u32 reference,
				 enum tree_subject subject)
{
	return packet ? tree_steps(packet, reference, subject, settings.tree_depth) : 0;
}

static __always_inline __u32 tree_walk(const struct packet *packet, __u32 reference,
				       enum tree_subject subject)
{
	reference = tree_steps(packet, reference, subject, INLINED_TREE_STEPS);
	return unlikely(reference & TREE_NODE) ? tree_walk_on(packet, reference, subject)
					       : reference;
}

#define ROOT_FOR(packet, roots) \
	((packet)->field[FIELD_FAMILY] == FAMILY_V4 ? (roots)[FAMILY_V4] : (roots)[FAMILY_V6])

// The lists speak of the other host.
static __always_inline enum tree_subject other_host(enum direction direction)
{
	return direction == DIRECTION_OUT ? SUBJECT_DESTINATION : SUBJECT_AS_BUILT;
}

// Whether it is of a connection that this host opens to its fleet's Redis.
static __always_inline bool classify_is_with_redis(const struct packet *packet,
						   enum direction direction)
{
	bool is_out = direction == DIRECTION_OUT;
	__u64 port =
		is_out ? packet->field[FIELD_DESTINATION_PORT] : packet->field[FIELD_SOURCE_PORT];

	return unlikely(port == settings.redis_port) && packet->transport == TRANSPORT_TCP &&
	       (is_out || !packet_opens_connection(packet)) &&
	       tree_walk_on(packet, ROOT_FOR(packet, settings.redis_root), other_host(direction));
}

// The tree of a long list outgrows the processor's cache, so a filter of its hosts and a tree of
// only its networks come first. They may say yes of an address that is not listed, but never no
// of one that is.
static __always_inline bool classify_may_be_listed(const struct packet *packet,
						   enum direction direction)
{
	__u64 high = direction == DIRECTION_OUT ? packet->field[FIELD_DESTINATION_HIGH]
						: packet->field[FIELD_SOURCE_HIGH];
	__u64 bit =
		host_filter_bit(high, settings.host_filter_multiplier, settings.host_filter_shift);
	const __u64 *word = row_at(&host_filter, bit / 64);

	return (word && (*word >> bit % 64 & 1)) ||
	       (settings.lists_networks &&
		tree_walk(packet, ROOT_FOR(packet, settings.network_root), other_host(direction)));
}

// Gives the packet the traits of its listing. Only `allow` bears on what this host sends.
static __always_inline enum listing classify_listing(struct packet *packet,
						     enum direction direction)
{
	if (settings.redis_port && classify_is_with_redis(packet, direction)) {
		packet->traits |= TRAIT_ALLOWED;
		return LISTING_ALLOW;
	}
	if (!settings.host_filter_shift ||
	    (!settings.has_allow_list && direction == DIRECTION_OUT) ||
	    likely(!classify_may_be_listed(packet, direction)) ||
	    unlikely(packet->traits & TRAIT_NO_ADDRESSES))
		return LISTING_NONE;

	enum listing listing =
		tree_walk(packet, ROOT_FOR(packet, settings.list_root), other_host(direction));

	if (listing == LISTING_ALLOW)
		packet->traits |= TRAIT_ALLOWED;
	if (direction == DIRECTION_OUT)
		return listing == LISTING_ALLOW ? listing : LISTING_NONE;
	packet->traits |= TRAIT_MAY_BE_LISTED | (listing == LISTING_PROXY ? TRAIT_FROM_PROXY : 0);
	return listing;
}

static __always_inline __u32 classify_port_row(enum direction direction, __u64 transport,
					       __u64 port)
{
	const __u32 *rows = lookup_tables.ports[direction & 1];

	barrier_var(transport);
	if (unlikely(transport > TRANSPORT_UDP))
		return rows[transport == TRANSPORT_ICMP ? TARGET_ICMP : TARGET_OTHER];

	// Left alone, clang would join the two with an OR, whose bounds Linux 6.1 does not follow.
	__u64 first_row = transport * PORT_COUNT;

	barrier_var(first_row);
	return rows[first_row + (__u16)port];
}

// Takes a row of the port table past the nodes that ask for the packet's origin.
VERIFIED_ONCE __u32 tree_walk_origin(const struct packet *packet, __u32 reference)
{
	for (__u32 i = 0; packet && i < settings.tree_depth && (reference & TREE_NODE); i++) {
		const struct tree_node *node = row_at(&tree_nodes, reference & ~TREE_NODE);

		if (!node || node->field != FIELD_ORIGIN)
			break;
		reference = tree_child(node, packet->origin);
	}
	return reference;
}

static __always_inline __u32 classify_origin(const struct packet *packet, __u32 reference)
{
	return settings.names_origins ? tree_walk_origin(packet, reference) : reference;
}

// The packet's own row, without its flags.
static __always_inline __u32 classify_row(const struct packet *packet, enum direction direction)
{
	if (settings.names_protocols && packet->transport == TRANSPORT_OTHER)
		return lookup_tables.ports[direction & 1][TARGET_OTHER + packet->protocol] &
		       ~PORT_FLAGS;
	return classify_port_row(direction, packet->transport,
				 packet->field[FIELD_DESTINATION_PORT]) &
	       ~PORT_FLAGS;
}

// Returns an index into the service table.
static __always_inline __u32 classify_service(const struct packet *packet, enum direction direction)
{
	__u32 service = SERVICE_UNMATCHED;

	// No rule owns what was not read whole, and that has no transport.
	if (likely(packet->transport <= TRANSPORT_UDP) || packet->builtin == SERVICE_UNMATCHED ||
	    is_essential(packet)) {
		service = classify_row(packet, direction);
		if (likely((__s32)service > 0))
			return service;
		if (settings.shares_ports)
			service = tree_walk(packet, classify_origin(packet, service),
					    SUBJECT_AS_BUILT);
	}
	if (service != SERVICE_UNMATCHED)
		return service;
	return direction == DIRECTION_IN ? packet->builtin : SERVICE_UNLIMITED;
}
