// Finds a packet's origin: the interface that it is on, and the cgroup that sent it.
#pragma once

#include "core/frame.h"
#include "core/records.h"
#include "packet/classify.h"

#define CGROUP_FLOW_LIFETIME_NS (3600 * NS_PER_SECOND)

const volatile __u32 interface_probes; // the most that a search of lookup_tables.interfaces takes
// For an index that is not there, which is a card that has come under an interface since the load.
const volatile __u32 new_interface_number;

// From the kernel's id of each cgroup that a service names to its number. A cgroup that is made
// anew has another id, which userspace enters.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, __u32);
} cgroups SEC(".maps");

// The cgroups of outbound flows that tc follows, for their packets that come with no socket.
RECORD_TABLE(cgroup_flows);

VERIFIED_ONCE __u32 origin_find_interface(__u32 index)
{
	for (__u32 i = 0; i < interface_probes; i++) {
		const struct interface_number *slot =
			&lookup_tables.interfaces[(index + i) % INTERFACE_SLOTS];

		if (slot->index == index)
			return slot->number;
	}
	return new_interface_number;
}

// Follows parse(). Only a packet that leaves has a cgroup, which origin_note_sender() adds.
static __always_inline void origin_note_interface(const struct frame *frame, struct packet *packet)
{
	if (!settings.names_origins)
		return;
	packet->origin = 0;
	if (!env_has_interfaces())
		packet->origin = origin_of((__u32)(env_origin() >> 32), 0);
	else if (settings.names_interfaces)
		packet->origin = origin_of(
			origin_find_interface(
				frame->hook == HOOK_XDP
					? ((struct xdp_md *)frame->context)->ingress_ifindex
					: ((struct __sk_buff *)frame->context)->ifindex),
			0);
}

// The innermost that a service names, of the cgroups around the packet's socket.
static __always_inline __u32 origin_find_cgroup(struct __sk_buff *skb)
{
	__u32 innermost = 0;

	if (!env_has_sockets())
		return (__u32)env_origin();
	for (int level = 1; level <= MAX_CGROUP_LEVELS; level++) {
		__u64 id = bpf_skb_ancestor_cgroup_id(skb, level);

		if (!id)
			break;

		const __u32 *number = bpf_map_lookup_elem(&cgroups, &id);

		if (number)
			innermost = *number;
	}
	return innermost;
}

// `packet` runs from this host, or has been reversed so that it does.
VERIFIED_ONCE int origin_recall_sender(struct packet *packet, const struct clock *clock)
{
	if (!settings.names_cgroups || !packet || !clock)
		return 0;

	const struct record *flow =
		records_find(&cgroup_flows, flow_of(packet, DIRECTION_OUT), clock);

	packet->origin |= flow ? flow->cgroup : 0;
	return 0;
}

// For a packet that leaves. One that is back from a queue has lost its socket, and so has the end
// of a connection that was closed.
VERIFIED_ONCE int origin_note_sender(struct __sk_buff *skb, struct packet *packet,
				     const struct clock *clock)
{
	if (!settings.names_cgroups || !packet || !clock)
		return 0;

	bool is_released = skb->tc_index == RELEASED_INDEX;
	__u32 cgroup = is_released ? 0 : origin_find_cgroup(skb);

	packet->origin |= cgroup;
	if (packet->transport > TRANSPORT_UDP ||
	    !(classify_port_row(DIRECTION_OUT, packet->transport,
				packet->field[FIELD_DESTINATION_PORT]) &
	      PORT_TRACKED))
		return 0;

	__u64 tag = flow_of(packet, DIRECTION_OUT);
	struct record *flow = records_find(&cgroup_flows, tag, clock);

	if (!cgroup && (is_released || !packet_is_new_work(packet))) {
		packet->origin |= flow ? flow->cgroup : 0;
		return 0;
	}
	if (cgroup && !flow)
		flow = records_take(&cgroup_flows, tag, OWNER_NONE, CGROUP_FLOW_LIFETIME_NS, clock);
	if (!flow)
		return 0;
	if (flow->cgroup != cgroup)
		flow->cgroup = cgroup;
	record_renew(flow, CGROUP_FLOW_LIFETIME_NS, clock);
	return 0;
}
