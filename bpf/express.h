// The express lane decides the packets that floods are made of: plain TCP and UDP, to a port
// whose service starts with a plain limit. Whatever it cannot settle goes, with nothing changed,
// to decide(), which would give the same verdicts.
//
// It reads each header field only where it is used, so that BPF's ten registers
// suffice. `family` is always a constant.
#pragma once

#include "bucket.h"
#include "classify.h"
#include "parse.h"

// Beside XDP_PASS and XDP_DROP.
#define EXPRESS_UNSETTLED XDP_ABORTED

// A global variable is read without even an inlined map look-up.
struct express_tables express_tables;

static __always_inline __u32 express_bytes(const void *ip, enum family family)
{
	if (family == FAMILY_V4)
		return bpf_ntohs(READ_ONCE(((const struct iphdr *)ip)->tot_len));
	return bpf_ntohs(READ_ONCE(((const struct ipv6hdr *)ip)->payload_len)) +
	       sizeof(struct ipv6hdr);
}

// Only the source is filled in.
static __always_inline struct packet express_source(const void *ip, enum family family)
{
	const __be64 *v6_source = (const __be64 *)&((const struct ipv6hdr *)ip)->saddr;
	struct packet packet = { .field[FIELD_FAMILY] = family };

	if (family == FAMILY_V4) {
		packet.field[FIELD_SOURCE_HIGH] = ipv4_as_field(((const struct iphdr *)ip)->saddr);
	} else {
		packet.field[FIELD_SOURCE_HIGH] = bpf_be64_to_cpu(v6_source[0]);
		packet.field[FIELD_SOURCE_LOW] = bpf_be64_to_cpu(v6_source[1]);
	}
	return packet;
}

static __always_inline __u64 express_cost(const struct limit_plan *limit, __u32 bytes)
{
	return unlikely(limit->counts_bytes) ? limit->unit_cost * bytes : limit->unit_cost;
}

// Charges a packet to the only limit that binds it. A call of its own, since inlined it would
// crowd the registers of the path that refuses.
VERIFIED_ONCE int express_admit(const struct express_plan *plan, struct slot_set *set, __u64 tag,
				__u32 bytes)
{
	if (!plan || !set || !plan->settles_passes)
		return EXPRESS_UNSETTLED;

	const struct limit_plan *limit = &plan->limit;
	struct slot *slot = table_find(set, tag);
	__u64 now = clock_ticks() * limit->units_per_clock_step, cost = express_cost(limit, bytes);

	if (slot) {
		__u64 word = READ_ONCE(slot->word), debt = (__s64)(word - now) > 0 ? word - now : 0;

		if (!bucket_has_room(limit, debt, cost) ||
		    __sync_val_compare_and_swap(&slot->word, word, now + debt + cost) != word)
			return EXPRESS_UNSETTLED;
	} else if (table_is_shared(set, limit) ||
		   !table_claim(set, table_choose_own(set, limit, now), tag, now + cost)) {
		return EXPRESS_UNSETTLED;
	}
	count(plan->passed_counter, 1, bytes);
	return XDP_PASS;
}

static __always_inline int express_limit(const struct express_plan *plan, const void *ip,
					 enum family family)
{
	const struct limit_plan *limit = &plan->limit;
	struct packet source = express_source(ip, family);
	__u64 tag = table_tag_of_hash(limit, table_hash_source(limit, &source));
	__u64 now = clock_ticks() * limit->units_per_clock_step, word;
	struct slot_set *set = table_set(limit, tag);

	if (unlikely(!set))
		return EXPRESS_UNSETTLED;
	if (likely(table_peek(set, tag, &word))) {
		__u32 bytes = express_bytes(ip, family);
		__u64 debt = word - now;

		if (likely(debt <= limit->max_debt &&
			   !bucket_has_room(limit, debt, express_cost(limit, bytes)))) {
			count(limit->refused_counter, 1, bytes);
			return XDP_DROP;
		}
	}
	return express_admit(plan, set, tag, express_bytes(ip, family));
}

static __always_inline bool express_is_listed(const void *ip, enum family family)
{
	struct packet source = express_source(ip, family);

	__u32 depth = settings.list_depth;

	return (settings.has_lists &&
		tree_walk(&source, settings.list_root[family], depth, true)) ||
	       (settings.has_manual_bans &&
		tree_walk(&source, settings.manual_ban_root[family], depth, true));
}

// The frame holds at least the IP header and eight bytes more.
static __always_inline int express_ip(const void *ip, const void *end, __u8 protocol,
				      enum family family)
{
	const __u32 ip_bytes = family == FAMILY_V4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
	const struct tcphdr *header = ip + ip_bytes;
	__u64 bytes = express_bytes(ip, family), row;
	const struct express_plan *plan;
	__u8 action;

	if (unlikely(bytes > (__u64)(end - ip)))
		return EXPRESS_UNSETTLED;
	if (likely(protocol == IPPROTO_UDP && bytes >= ip_bytes + sizeof(struct udphdr))) {
		row = express_tables.row[TRANSPORT_UDP][header->dest];
		plan = &express_tables.plan[row % EXPRESS_PLAN_COUNT];
		action = plan->action[false];
	} else if (protocol == IPPROTO_TCP && bytes >= ip_bytes + sizeof(*header) &&
		   (const void *)(header + 1) <= end) {
		row = express_tables.row[TRANSPORT_TCP][header->dest];
		plan = &express_tables.plan[row % EXPRESS_PLAN_COUNT];
		action = plan->action[opens_connection(((const __u8 *)header)[TCP_BITS_OFFSET])];
	} else {
		return EXPRESS_UNSETTLED;
	}
	if (unlikely(settings.has_lists || settings.has_manual_bans) &&
	    express_is_listed(ip, family))
		return EXPRESS_UNSETTLED;
	if (likely(action == EXPRESS_ACTION_LIMIT))
		return express_limit(plan, ip, family);
	if (unlikely(action != EXPRESS_ACTION_PASS))
		return EXPRESS_UNSETTLED;
	count(plan->passed_counter, 1, express_bytes(ip, family));
	return XDP_PASS;
}

static __always_inline int express_ipv4(const struct iphdr *ip, const void *end)
{
	if (unlikely(*(const __u8 *)ip != IPV4_WITHOUT_OPTIONS ||
		     (ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET))))
		return EXPRESS_UNSETTLED;
	return express_ip(ip, end, ip->protocol, FAMILY_V4);
}

static __always_inline int express_ipv6(const struct ipv6hdr *ip, const void *end)
{
	if (unlikely((const void *)(ip + 1) + sizeof(struct udphdr) > end || ip->version != 6))
		return EXPRESS_UNSETTLED;
	return express_ip(ip, end, ip->nexthdr, FAMILY_V6);
}

static __always_inline int express(const struct frame *frame, enum link link)
{
	const __u32 smallest_bytes = sizeof(struct iphdr) + sizeof(struct udphdr);
	const void *ip = frame->data + (link == LINK_ETHERNET ? ETH_HLEN : 0);

	if (unlikely(ip + smallest_bytes > frame->end))
		return EXPRESS_UNSETTLED;
	if (link == LINK_RAW_IP)
		return *(const __u8 *)ip >> 4 == 4 ? express_ipv4(ip, frame->end)
						   : express_ipv6(ip, frame->end);

	__be16 type = ((const __be16 *)ip)[-1];

	if (likely(type == bpf_htons(ETH_P_IP)))
		return express_ipv4(ip, frame->end);
	if (unlikely(is_vlan(type))) {
		ip += sizeof(struct vlan_tag);
		if (ip + smallest_bytes > frame->end)
			return EXPRESS_UNSETTLED;
		type = ((const __be16 *)ip)[-1];
		if (type == bpf_htons(ETH_P_IP))
			return express_ipv4(ip, frame->end);
	}
	return type == bpf_htons(ETH_P_IPV6) ? express_ipv6(ip, frame->end) : EXPRESS_UNSETTLED;
}
