// Stands before this host's listeners, and gives a diverted packet that has lost the fallback's
// that one again.
#pragma once

#include "answers/divert.h"

#define ADDRESS_FAMILY_INET 2 // AF_INET, which no header of the kernel's defines

#define ADDRESS_HALF(first, second) ((__u64)bpf_ntohl(first) << 32 | bpf_ntohl(second))

static __always_inline void packet_of_lookup(const struct bpf_sk_lookup *lookup,
					     struct packet *packet)
{
	__u64 *field = packet->field;

	field[FIELD_SOURCE_PORT] = bpf_ntohs(lookup->remote_port);
	field[FIELD_DESTINATION_PORT] = lookup->local_port;
	if (lookup->family == ADDRESS_FAMILY_INET) {
		field[FIELD_FAMILY] = FAMILY_V4;
		field[FIELD_SOURCE_HIGH] = ADDRESS_HALF(lookup->remote_ip4, 0);
		field[FIELD_DESTINATION_HIGH] = ADDRESS_HALF(lookup->local_ip4, 0);
		return;
	}
	field[FIELD_FAMILY] = FAMILY_V6;
	field[FIELD_SOURCE_HIGH] = ADDRESS_HALF(lookup->remote_ip6[0], lookup->remote_ip6[1]);
	field[FIELD_SOURCE_LOW] = ADDRESS_HALF(lookup->remote_ip6[2], lookup->remote_ip6[3]);
	field[FIELD_DESTINATION_HIGH] = ADDRESS_HALF(lookup->local_ip6[0], lookup->local_ip6[1]);
	field[FIELD_DESTINATION_LOW] = ADDRESS_HALF(lookup->local_ip6[2], lookup->local_ip6[3]);
}

// The kernel looks for a listener only for a packet that has none. It answers SK_DROP as it does a
// closed port.
static __always_inline int divert_guard(struct bpf_sk_lookup *lookup)
{
	if (lookup->protocol != IPPROTO_TCP)
		return SK_PASS;

	const struct workspace *ingress = array_at(&workspaces, WORKSPACE_INGRESS);
	const struct packet *arrived = PLACE_IN(ingress, &ingress->packet);
	const struct clock clock = { .coarse_ns = bpf_ktime_get_coarse_ns() };
	struct packet sought = { .transport = TRANSPORT_TCP };

	packet_of_lookup(lookup, &sought);

	const struct record *record =
		settings.has_diverts
			? records_find(&diversions, flow_of(&sought, DIRECTION_IN), &clock)
			: NULL;

	if (record)
		return divert_restore_listener(lookup, fallback_tag(&sought, &record->diversion));

	// NAT may have changed the destination since tc saw the packet, a moment ago on this CPU.
	bool is_the_same = arrived &&
			   arrived->field[FIELD_SOURCE_PORT] == sought.field[FIELD_SOURCE_PORT] &&
			   arrived->field[FIELD_SOURCE_HIGH] == sought.field[FIELD_SOURCE_HIGH] &&
			   arrived->field[FIELD_SOURCE_LOW] == sought.field[FIELD_SOURCE_LOW];

	return is_the_same && divert_knows(arrived, DIRECTION_IN, &clock) ? SK_DROP : SK_PASS;
}
