// The express lane decides the packets that floods are made of: plain TCP and UDP, to a port
// whose service starts with a plain limit. Whatever it cannot settle goes, with nothing changed,
// to decide(), which would give the same verdicts. So does a packet that is due to be sampled.
//
// It reads each header field only where it is used, and makes a call only as its last act, so that
// BPF's ten registers suffice. `family` is always a constant.
#pragma once

#include "limits/bucket.h"
#include "packet/classify.h"
#include "packet/parse.h"
#include "sources.h"

// Beside XDP_PASS and XDP_DROP.
#define EXPRESS_UNSETTLED XDP_ABORTED

// A global variable is read without even an inlined map look-up.
struct express_tables express_tables;

static __always_inline __u32 ip_header_bytes(enum family family)
{
	return family == FAMILY_V4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
}

static __always_inline __u32 express_bytes(const void *ip, enum family family)
{
	if (family == FAMILY_V4)
		return bpf_ntohs(READ_ONCE(((const struct iphdr *)ip)->tot_len));
	return bpf_ntohs(READ_ONCE(((const struct ipv6hdr *)ip)->payload_len)) +
	       sizeof(struct ipv6hdr);
}

// The high half, or with `half` 1 the low.
static __always_inline __u64 express_source(const void *ip, enum family family, int half)
{
	if (family == FAMILY_V4)
		return half ? 0 : ipv4_as_field(READ_ONCE(((const struct iphdr *)ip)->saddr));
	return bpf_be64_to_cpu(
		READ_ONCE(((const __be64 *)&((const struct ipv6hdr *)ip)->saddr)[half]));
}

static __always_inline __u64 express_looks(const void *ip, enum family family)
{
	const struct udphdr *header = ip + ip_header_bytes(family);

	return looks_of(family,
			family == FAMILY_V4 ? ((const struct iphdr *)ip)->ttl
					    : ((const struct ipv6hdr *)ip)->hop_limit,
			express_bytes(ip, family), bpf_ntohs(header->source));
}

static __always_inline __u64 express_cost(const struct limit_plan *limit, __u32 bytes)
{
	return unlikely(limit->counts_bytes) ? limit->unit_cost * bytes : limit->unit_cost;
}

// Returns null if the packet must be left to decide().
static __always_inline struct counter *express_counter(__u32 index)
{
	struct counter *counter = array_at(&counters, index);

	return likely(counter) && !sample_is_due(counter) ? counter : NULL;
}

static __always_inline int express_count(__u32 index, __u32 bytes, int verdict)
{
	struct counter *counter = express_counter(index);

	if (unlikely(!counter))
		return EXPRESS_UNSETTLED;
	counter_add(counter, 1, bytes);
	return verdict;
}

// Charges a packet to the only limit that binds it.
VERIFIED_ONCE int express_admit(const struct express_plan *plan, struct slot_set *set, __u64 tag,
				__u32 bytes)
{
	struct counter *passed = plan ? express_counter(plan->passed_counter) : NULL;

	if (!passed || !set || sample_is_overdue(passed, clock_ticks()))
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
	counter_add(passed, 1, bytes);
	return XDP_PASS;
}

// Refuses a stranger's datagram to a flooded budget.
VERIFIED_ONCE int express_flood(__u32 budget, __u64 source, __u64 looks)
{
	const struct limit_plan *limit = settings.trust_sets ? array_at(&limits, budget - 1) : NULL;
	struct contest *contest = limit ? array_at(&contests, limit->contest - 1) : NULL;
	struct visitor visitor = { source, looks };
	__u64 hash = trust_hash(visitor), now = clock_ticks();

	// A refusal that is to renew the contest takes the long way.
	if (!contest || now >= contest->flooded_until ||
	    is_due_for_renewal(contest->contested_until, now))
		return EXPRESS_UNSETTLED;

	// Read early, so that the wait for it overlaps that for the source's standing.
	__u64 *retry = retry_word(contest, hash, now), retried = retry ? READ_ONCE(*retry) : 0;

	if (standing_is_known(trust_standing(hash)))
		return EXPRESS_UNSETTLED;

	const struct shared_bucket *bucket = array_at(&shared_buckets, limit->id);
	struct rank rank = rank_stranger(contest, visitor, hash, retry ? &retried : NULL, now);
	__u32 bytes = looks_bytes(looks);
	__u64 debt = bucket ? READ_ONCE(bucket->word) - now * limit->units_per_clock_step : 0;

	if (debt > limit->max_debt ||
	    bucket_has_room(limit, debt,
			    express_cost(limit, bytes) + flood_reserve(limit, rank) +
				    contest_known_reserve(contest, limit, now)))
		return EXPRESS_UNSETTLED;

	struct counter *refused = express_counter(limit->refused_counter);

	if (!refused)
		return EXPRESS_UNSETTLED;
	if (retry)
		retry_remember(retry, rank.retry_entry, rank.doubt);
	count(limit->first_tier_counter + 2 * rank.tier + 1, 1, bytes);

	refused->bytes += bytes;
	if (unlikely(is_mark(refused->packets++)))
		contest_mark(limit->contest, source, looks);
	return XDP_DROP;
}

static __always_inline int express_refuse(struct counter *refused, const void *ip,
					  enum family family)
{
	if (sample_is_due(refused))
		return EXPRESS_UNSETTLED;
	counter_add(refused, 1, express_bytes(ip, family));
	return XDP_DROP;
}

// Never 0.
static __always_inline __u64 express_moment(enum family family)
{
	return clock_ticks() * 4 + 1 + family;
}

static __always_inline int express_limit(const struct express_plan *plan, const void *ip,
					 enum family family)
{
	const struct limit_plan *limit = &plan->limit;
	struct counter *refused = array_at(&counters, limit->refused_counter);
	__u64 source = express_source(ip, family, 0), word;

	if (unlikely(!refused))
		return EXPRESS_UNSETTLED;
	// A bucket earns nothing within a tick, so a heavy sender needs one look-up in each.
	if (source == refused->refused_source &&
	    likely(refused->refused_at == express_moment(family)))
		return express_refuse(refused, ip, family);

	__u64 tag = table_tag_of_hash(limit, table_hash_source(limit, family, source));
	struct slot_set *set = table_set(limit, tag);

	if (unlikely(!set))
		return EXPRESS_UNSETTLED;
	if (table_peek(set, tag, &word)) {
		__u64 moment = express_moment(family),
		      debt = word - moment / 4 * limit->units_per_clock_step;

		if (likely(debt <= limit->max_debt &&
			   !bucket_has_room(limit, debt,
					    express_cost(limit, express_bytes(ip, family))))) {
			if (sample_is_overdue(refused, moment / 4))
				return EXPRESS_UNSETTLED;
			refused->refused_source = express_source(ip, family, 0);
			// A smaller packet might fit a byte limit.
			refused->refused_at = limit->counts_bytes ? 0 : moment;
			return express_refuse(refused, ip, family);
		}
	}
	if (plan->settles_passes)
		return express_admit(plan, set, tag, express_bytes(ip, family));
	return plan->budget ? express_flood(plan->budget, express_source(ip, family, 0),
					    express_looks(ip, family))
			    : EXPRESS_UNSETTLED;
}

// May say yes of a source that is not listed or banned, but never no of one that is.
static __always_inline bool express_may_be_listed(const void *ip, enum family family)
{
	__u64 source = express_source(ip, family, 0);
	__u64 bit = host_filter_bit(source, settings.host_filter_multiplier,
				    settings.host_filter_shift);
	struct packet packet = { .field[FIELD_SOURCE_HIGH] = source };

	barrier_var(bit);
	return (express_tables.host_filter[bit / 8 % HOST_FILTER_MAX_BYTES] >> bit % 8 & 1) ||
	       (settings.network_depth &&
		tree_walk(&packet, settings.network_root[family], settings.network_depth, true));
}

VERIFIED_ONCE int express_deny(__u64 high, __u64 low, enum family family, __u32 bytes)
{
	struct packet packet = { .field = { [FIELD_SOURCE_HIGH] = high,
					    [FIELD_SOURCE_LOW] = low,
					    [FIELD_FAMILY] = FAMILY_V6 } };
	__u32 root =
		family == FAMILY_V4 ? settings.list_root[FAMILY_V4] : settings.list_root[FAMILY_V6];

	if (settings.dry_deny ||
	    tree_walk(&packet, root, settings.list_depth, true) != LISTING_DENY)
		return EXPRESS_UNSETTLED;
	return express_count(COUNTER_DENIED, bytes, XDP_DROP);
}

// Passes a TCP segment that no limit binds, unless it could make its source known.
VERIFIED_ONCE int express_vouch(__u32 passed_counter, __u64 source, __u64 looks)
{
	if (!settings.trust_sets ||
	    (trust_standing(trust_hash((struct visitor){ source, looks })) & STANDING_CONNECTING))
		return EXPRESS_UNSETTLED;
	return express_count(passed_counter, looks_bytes(looks), XDP_PASS);
}

static __always_inline int express_act(const struct express_plan *plan, __u8 action, const void *ip,
				       enum family family)
{
	if (unlikely(settings.host_filter_shift) && action != EXPRESS_ACTION_NONE &&
	    unlikely(express_may_be_listed(ip, family)))
		return express_deny(express_source(ip, family, 0), express_source(ip, family, 1),
				    family, express_bytes(ip, family));
	if (likely(action == EXPRESS_ACTION_LIMIT))
		return express_limit(plan, ip, family);
	if (likely(action == EXPRESS_ACTION_PASS))
		return express_count(plan->passed_counter, express_bytes(ip, family), XDP_PASS);
	if (action == EXPRESS_ACTION_BUDGET)
		return express_flood(plan->budget, express_source(ip, family, 0),
				     express_looks(ip, family));
	if (action == EXPRESS_ACTION_VOUCH)
		return express_vouch(plan->passed_counter, express_source(ip, family, 0),
				     express_looks(ip, family));
	return EXPRESS_UNSETTLED;
}

static __always_inline bool express_is_unmatched(__u32 row)
{
	return !settings.host_filter_shift && row == EXPRESS_ROW_UNMATCHED;
}

// The frame holds at least the IP header and eight bytes more.
static __always_inline int express_ip(const void *ip, const void *end, __u8 protocol,
				      enum family family)
{
	const struct tcphdr *header = ip + ip_header_bytes(family);
	__u64 bytes = express_bytes(ip, family);
	const struct express_plan *plan;
	__u8 action;

	if (unlikely(bytes > (__u64)(end - ip)))
		return EXPRESS_UNSETTLED;
	if (likely(protocol == IPPROTO_UDP &&
		   bytes >= ip_header_bytes(family) + sizeof(struct udphdr))) {
		__u32 row = express_tables.row[TRANSPORT_UDP][header->dest];

		if (likely(express_is_unmatched(row)))
			return express_count(COUNTER_UNMATCHED, (__u32)bytes, XDP_PASS);
		plan = &express_tables.plan[row % EXPRESS_PLAN_COUNT];
		barrier_var(plan);
		action = plan->action[false];
	} else if (protocol == IPPROTO_TCP && bytes >= ip_header_bytes(family) + sizeof(*header) &&
		   (const void *)(header + 1) <= end) {
		__u8 bits = ((const __u8 *)header)[TCP_BITS_OFFSET];
		__u32 row = express_tables.row[TRANSPORT_TCP][header->dest];

		if (express_is_unmatched(row))
			return express_count(COUNTER_UNMATCHED, (__u32)bytes, XDP_PASS);
		if (settings.redis_port &&
		    unlikely(bpf_ntohs(header->source) == settings.redis_port))
			return EXPRESS_UNSETTLED;
		plan = &express_tables.plan[row % EXPRESS_PLAN_COUNT];
		barrier_var(plan);
		action = plan->action[opens_connection(bits)];
		// A reset may be the answer to a challenge.
		if (unlikely(bits & TCP_BIT_RST) && action == EXPRESS_ACTION_VOUCH)
			return EXPRESS_UNSETTLED;
	} else {
		return EXPRESS_UNSETTLED;
	}
	return express_act(plan, action, ip, family);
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
