// The read-only tables that one generation of rules compiles to.
#pragma once

#include <linux/if_ether.h>

#include "weir/packet.h"
#include "weir/reasons.h"
#include "weir/requests.h"
#include "weir/state.h"

enum {
	MAX_INTERFACES = 256,
	MAX_CGROUPS = 256,
	MAX_CGROUP_LEVELS = 32,
	MAX_PREFIX_LENGTH = 128,
	MAX_SERVICES = 16384,
	MAX_SERVICE_LIMITS = 8,
	MAX_TOP_LIMITS = 4,
	MAX_PACKET_LIMITS = MAX_SERVICE_LIMITS + MAX_TOP_LIMITS,
	// Of those, the `concurrent` ones.
	MAX_SERVICE_CONNLIMITS = 4,
	MAX_TOP_CONNLIMITS = 2,
	MAX_CONNLIMITS = MAX_SERVICE_CONNLIMITS + MAX_TOP_CONNLIMITS,
};

// As far as the verifier lets a program reach into one value.
enum { MAX_PLAN_TABLE_BYTES = 512 << 20 };

// An interface of weir's that is a port of a bridge.
struct bridge_port {
	__u32 index;
	__u8 bridge_address[ETH_ALEN];
	bool is_filtered; // br_netfilter sees what arrives
};

// A slot of a table that is probed from `index % INTERFACE_SLOTS` on. An empty one has index 0.
struct interface_number {
	__u32 index;
	__u32 number; // as in origin_of()
};

enum { INTERFACE_SLOTS = 8 * MAX_INTERFACES };

enum listing { LISTING_NONE, LISTING_DENY, LISTING_PROXY, LISTING_ALLOW };

// These come first in the service table, ahead of the services of the rules.
enum builtin_service {
	SERVICE_UNMATCHED,
	SERVICE_UNLIMITED,
	SERVICE_STRAY,
	SERVICE_NEIGHBOUR_DISCOVERY,
	SERVICE_MULTICAST_MEMBERSHIP,
	SERVICE_DHCP,
	SERVICE_ICMP_ERRORS,
	BUILTIN_SERVICE_COUNT,
};

enum { SERVICE_ROWS = BUILTIN_SERVICE_COUNT + MAX_SERVICES };

// In a row of the port table, beside the tree reference.
#define PORT_NAMED 0x40000000U	 // some inbound service names this port
#define PORT_TRACKED 0x20000000U // some service on this port follows its connections
#define PORT_FLAGS (PORT_NAMED | PORT_TRACKED)

enum refusal_kind {
	REFUSE_NONE,
	REFUSE_DROP,
	REFUSE_REJECT,
	REFUSE_DIVERT,
	REFUSE_BUSY,
	REFUSE_TRUNCATE, // only in rules; for a request, a plan calls any protocol's own answer
			 // busy
};

// What the packets that a counter counts are given. A dry run's counter has REFUSE_NONE.
struct refusal {
	__u32 retry_after_s;
	__u16 divert_port;
	__u16 busy_body; // 1 + an index into the plan's bodies, or 0
	__u8 kind;
	bool is_rate;
	__u16 status; // of HTTP; 0 for a connection that gets the usual one
	__u16 answer; // of a request: 1 + an index into the HTTP answers, or 0
	__u8 unused[2];
};

// Limits that a packet must fit all of, and is charged to all or none of.
struct limit_group {
	__u32 first;
	__u32 ban_counter; // 0 if none of them bans, nor, for a dry run's, any that bans everywhere
	__u8 count;
	// The shortest run of them that holds all that ban, counted from `first`.
	__u8 first_banning;
	__u8 banning_count;
	bool has_budget; // see FEATURE_CONTEST
};

struct service_plan {
	struct limit_group enforced;
	struct limit_group dry; // follows `enforced` in the limit table
	__u32 passed_counter;
	__u32 manual_ban_counter; // also of the enforced bans that hold everywhere
	__u32 switch_counter;
	__u32 connlimit_hash; // changes with its `concurrent` limits; 0 without any
	__u16 id;	      // stays with the name across reloads
	__u16 breaker_id; // 0 unless its calls are observed; changes when its breaker starts afresh
	__u32 breaker_counter;
	__u32 shed_counter;
	__u8 direction;
	__u8 priority;
	bool offers_work; // system protection counts its new work
	bool breaks_per_destination;
	bool cuts;
	bool queues;
	bool is_tracked; // tc follows its connections or its calls
	bool follows_handshakes;
	bool imposes_bans;
	__u8 proof_uses;	    // of its enforced limits; see limit_proof_use()
	__u16 detour_traits;	    // see service_detour_traits()
	__u16 governing_breaker_id; // whose verdicts hold for it: a route may have its service's
	__u16 protocol;	    // of a row for packets: 1 + the index of its struct protocol_plan, or 0
	__u16 parent_id;    // of a route
	bool ignores_udp;   // it is of DNS, and its own limits are all on connections
	bool is_translated; // its IPv6 sources are IPv4 addresses, behind a NAT64
	__u32 deny_counter; // of a row for requests
};

static inline __u32 limit_count_of(const struct service_plan *service)
{
	return (__u32)service->enforced.count + service->dry.count;
}

// One test of a packet's traits against these finds whether police_preliminaries() has anything to
// do, so each of its steps needs a line here. A later fragment may have inherited a refusal.
static inline __u16 service_detour_traits(const struct service_plan *service)
{
	bool has_preliminaries = service->imposes_bans || service->queues ||
				 service->connlimit_hash || service->breaker_counter;

	return TRAIT_ALLOWED | TRAIT_HIDES_HEADER | TRAIT_FOLLOWS_FIRST |
	       (has_preliminaries ? TRAIT_ALWAYS : 0);
}

enum key_part {
	KEY_SOURCE = 1 << 0,
	KEY_DESTINATION = 1 << 1,
	KEY_PORT = 1 << 2,
	KEY_SOURCE_PORT = 1 << 3,
	KEY_SOURCE_LOW = 1 << 4, // the prefix is longer than 64 bits
	KEY_TEXT = 1 << 5,
	KEY_TRANSPORT = 1 << 6, // so that forged UDP takes nothing from what TCP has proved
	KEY_DESTINATION_PREFIX = 1 << 7, // beside KEY_DESTINATION, in a key without a source
};

enum algorithm {
	ALGORITHM_TOKEN_BUCKET,
	ALGORITHM_FIXED_WINDOW,
	ALGORITHM_SLIDING_WINDOW,
	ALGORITHM_CONCURRENT,
};

// What sets a limit apart from a token bucket for each source or network, on the clock of ticks.
// Code that is compiled for only some of them is right for any limit that has no others.
enum limit_feature {
	FEATURE_SHARED = 1 << 0,   // its state is in its shared bucket, and not in the bucket table
	FEATURE_WIDE_KEY = 1 << 1, // its key has other parts than the top half of the source
	FEATURE_CONTEST = 1 << 2,  // it is a budget, spent on the lightest senders first
	FEATURE_CONN_COUNT = 1 << 3,
	FEATURE_ADMITS_NOTHING = 1 << 4,
	FEATURE_EXCEPTIONS = 1 << 5,
	// Its clock is CLOCK_MONOTONIC, to the nanosecond or as of this tick.
	FEATURE_PRECISE_CLOCK = 1 << 6,
	FEATURE_COARSE_CLOCK = 1 << 7,
	FEATURE_FIXED_WINDOW = 1 << 8,
	FEATURE_SLIDING_WINDOW = 1 << 9,
	FEATURE_WARM_UP = 1 << 10,
	FEATURE_QUEUE = 1 << 11,
	FEATURE_LEASE = 1 << 12,
	FEATURE_TEXT_KEY = 1 << 13, // its key has values of a request
	FEATURE_CARRIES = 1 << 15,  // for a moment after its numbers change; no plan has it
};

// A host's share of a fleet's budget, in millionths.
enum { SHARE_OF_ALL = 1000000, LEAST_SHARE = 16 };

enum { COLD_FACTOR = 3 }; // how many times the cost a cold limit charges

// In the limit's units of time, unless a name says otherwise.
struct warm_up_plan {
	__u64 period; // 0 if the limit does not warm up
	__u64 step;
	__u64 min_step_work; // a step that admits less lets the limit cool
	__u64 step_ns;
	__u64 memory_ns; // warm_up_memory()
};

// From the start of a step until a limit that does no more work is fully cold.
static inline __u64 warm_up_memory(const struct warm_up_plan *plan)
{
	return plan->period + 2 * plan->step;
}

// Where a ban holds. In the limit's own services it refuses only new work.
enum ban_reach { BAN_IN_OWN_SERVICES = 1 << 0, BAN_EVERYWHERE = 1 << 1 };

struct ban_plan {
	__u64 salt; // outlives changes to the limit's rate
	__u64 duration_ns;
	__u32 period_ms;
	__u32 after;	     // 0 if the limit does not ban
	__u32 proofs_needed; // completed handshakes; 0 for `unproven`
	__u16 id;
	__u8 reach;
	bool needs_tcp; // it is of requests, and only those that TCP has proved count
};

// A bucket is one word: the time at which it will be full again. Each limit has a unit of time of
// its own, in which a packet or a byte costs a whole number.
struct limit_plan {
	__u64 units_per_clock_step;
	__u64 unit_cost; // of a packet, byte or connection; 0 refuses everything
	__u64 depth;	 // the burst, as a debt; of a window or `concurrent`, the count
	__u64 max_debt;	 // no charge leaves more, so a larger one is a leftover
	__u64 salt[FAMILY_COUNT];
	__u64 source_high_mask[FAMILY_COUNT];
	__u32 first_set; // with set_count, the part of the bucket table that it uses
	__u32 set_count;
	__u32 refused_counter;
	__u32 banning_limit; // 1 + its own index if it bans, or 0
	__u16 id;	     // stays with the limit across reloads; never 0
	__u16 exempt_traits;
	__u16 detour_traits; // see limit_detour_traits()
	__u16 contest;	     // 1 + an index into the budgets, or 0
	__u16 features;
	__u8 key_parts;
	__u8 algorithm;
	bool counts_bytes;
	bool is_dry_run;
	__u8 place;	   // in its group
	__u8 shown_values; // a bit for each of its key's texts that reports may show
	union {
		// Trees that yield 1 + the index of the limit to use in this one's place, or 0.
		__u32 exceptions[FAMILY_COUNT];
		struct {
			__u32 exceptions;	     // the scope of their words
			__u8 values[MAX_KEY_VALUES]; // 0 past the last
		} text;
	};
	union {
		__u64 source_low_mask;
		__u8 destination_lengths[FAMILY_COUNT];
	};
	__u64 units_per_ns;
	__u64 window;	  // the length of a fixed window, or of a sliding one's cell
	__u64 queue_lead; // the debt that a packet may find and still not wait
	// What a packet must leave of a contested budget for each level of its penalty, in parts of
	// a unit, and the most that it leaves for its penalty or for the known.
	__u64 penalty_reserve;
	__u64 known_reserve;
	__u64 reserve_growth_ticks; // after which known_reserve is whole
	// Each tier has one for what passed, then one for what was refused.
	__u32 first_tier_counter;
	__u32 fallback_share; // until an agent has written a lease; 0 unless its scope is the fleet
	struct ban_plan ban;
	struct warm_up_plan warm_up;
	__u32 evicted_counter;
	__u16 packet_level; // a sender's demand after one packet
	__u16 full_level;   // a cohort's, when it fills the budget
	// A sixteenth of a contested budget is unranked. This is the time from one such packet or
	// byte to the next, in parts of a tick.
	__u64 unranked_gap;
};

// One test of a packet's traits against these finds all that is out of the ordinary for a limit.
static inline __u16 limit_detour_traits(const struct limit_plan *limit)
{
	return limit->exempt_traits | TRAIT_FIRST_FRAGMENT | TRAIT_LATER_FRAGMENT |
	       (limit->features ? TRAIT_ALWAYS : 0);
}

// The reserve for the known starts at what PENALTY_RANGE takes, and grows by a part of the refill.
// Taken at once from an empty bucket, it would shut everyone else out until it had filled.
enum { RESERVE_GROWTH_DIVISOR = 4 };

// How fine the parts are.
enum { PENALTY_RESERVE_BITS = 8, UNRANKED_TICK_BITS = 24 };

// The host filter has a bit for each IPv4 address and each /64 that is listed, or has a part that
// is.
static inline __u64 host_filter_bit(__u64 source, __u64 multiplier, __u32 shift)
{
	return (source ^ source >> 32) * multiplier >> shift;
}

// The tables that every packet reads first. They are a global variable, which is read without even
// an inlined map look-up.
struct lookup_tables {
	struct service_plan services[SERVICE_ROWS];
	__u32 ports[DIRECTION_COUNT][TARGET_COUNT];
	__u8 dry_ban_ids[LIMIT_ID_COUNT / 8]; // a bit for each
	struct interface_number interfaces[INTERFACE_SLOTS];
};

// The programs that tc reaches by tail calls.
enum tc_stage {
	STAGE_CONNTRACK,
	STAGE_OBSERVE,
	STAGE_RESET,
	STAGE_STREAMS,
	STAGE_DNS,
	STAGE_COUNT
};

// And that XDP does.
enum xdp_stage { XDP_STAGE_DNS, XDP_STAGE_COUNT };

// Which interfaces have no XDP program. It is fixed at load.
struct tc_mode {
	bool is_used;			     // by any
	__u32 xdp_ifindexes[MAX_INTERFACES]; // of the others, ended by 0
};

// Constants that are fixed at load, so that the verifier removes what the rules do not use.
struct settings {
	__u64 tick_ns;
	__u64 flow_salt;
	__u64 ticks_per_second;
	__u64 trust_salt;
	__u64 everywhere_salt;
	__u64 text_salt;
	__u64 cookie_key[2];
	__u64 host_filter_multiplier;
	__u32 host_filter_shift;	  // 0 if nothing is listed
	__u32 network_root[FAMILY_COUNT]; // of trees of the prefixes that are too short for the
					  // filter
	__u32 trust_sets;		  // 0 unless there is a budget
	__u32 list_root[FAMILY_COUNT];
	__u32 redis_root[FAMILY_COUNT];
	__u32 tree_depth;   // of the deepest
	__u32 most_banning; // the largest banning_count
	__u32 word_slots;   // in which a search may start
	__u32 largest_group;
	__u32 limit_rows;    // in which a group may start
	__u32 reject_budget; // indexes of limits
	__u32 divert_budget;
	__u32 connection_sets; // 0 unless connections are counted
	__u16 first_ephemeral_port;
	__u16 last_ephemeral_port;
	__u16 redis_port;     // 0 unless traffic with a fleet's Redis is spared
	__u16 limit_features; // that any limit has
	bool simulated;	      // time and frame length come from struct simulation
	bool looks_up_peers;  // by the host filter, for Redis or for replies
	bool lists_networks;
	bool has_allow_list;
	bool shares_ports; // some port leads to a tree
	// What some service is narrowed by. The third is either of the first two.
	bool names_interfaces;
	bool names_cgroups;
	bool names_origins;
	bool names_protocols;	 // other than TCP, UDP and ICMP
	bool sizes_destinations; // some limit has KEY_DESTINATION_PREFIX
	bool has_translated;	 // some service `is_translated`
	bool has_dry_limits;
	bool has_dry_trust; // some budgets are enforced and some are in a dry run
	bool dry_deny;
	bool tracks_replies;
	__u8 reply_transports; // a bit for each that a broad rule covers
	bool has_queues;
	bool has_bans;
	// Of the prefixes that are banned everywhere. The family that has fewer ends with zeros.
	__u8 everywhere_lengths[MAX_PREFIX_LENGTH][FAMILY_COUNT];
	__u8 everywhere_length_count;
	bool has_answers;
	bool has_diverts;
	bool has_outbound_diverts;
	bool has_conntrack;
	bool has_requests;
	bool has_streams; // some are read from the wire
	bool has_dns;
	bool ranks_names; // some budget is of DNS queries
	bool follows_handshakes;
	bool observes;
	bool cuts_calls;
	bool challenges;
	bool has_open_flows;
	bool only_watches_egress; // for the sake of forwarded connections; no rule applies there
	__u8 proof_uses;	  // of any service
};
