// Every map of the programs: who uses it, since which layout, and how large a plan makes it.
#pragma once

#include "plan/bucket.h"
#include "weir/manual.h"

enum map_scope {
	MAP_IS_PRIVATE, // to one generation's programs
	MAP_IS_PINNED,	// it belongs to one generation, but other processes use it
	MAP_IS_SHARED,	// also with the generation before, unless its size has changed
};

// MAP(id, name in the programs, scope, layout, size)
//
// The layout is that in which its values first came or last changed, or 0 if no other build of weir
// reads them. The size is an expression of `plan`, and of `uses`, the plan's settings.
#define WEIR_MAPS(MAP) \
	/* The compiled rules */ \
	MAP(GLOBALS, bss, PINNED, 0, AS_DECLARED) \
	MAP(TREE_NODES, tree_nodes, PINNED, 3, FOREST_ROWS(nodes)) \
	MAP(TREE_SLOTS, tree_slots, PINNED, 3, FOREST_ROWS(slots)) \
	MAP(LIMITS, limits, PINNED, 0, \
	    ROWS_WITH_ROOM(plan->limits, uses->limit_rows + MAX_PACKET_LIMITS)) \
	MAP(LIMIT_BY_ID, limit_by_id, PINNED, 0, ROWS(plan->limit_by_id)) \
	MAP(REFUSALS, refusals, PINNED, 0, ROWS(plan->refusals)) \
	MAP(HOST_FILTER, host_filter, PRIVATE, 0, ROWS(plan->host_filter)) \
	MAP(PROTOCOL_PLANS, protocol_plans, PRIVATE, 0, ROWS(plan->protocols)) \
	MAP(WORD_SLOTS, word_slots, PRIVATE, 0, ROWS(plan->words)) \
	MAP(PATTERN_BLOCKS, pattern_blocks, PRIVATE, 0, ROWS(plan->pattern_blocks)) \
	MAP(ROUTE_PATTERNS, route_patterns, PRIVATE, 0, ROWS(plan->route_patterns)) \
	MAP(HTTP_ANSWERS, http_answers, PINNED, 0, ENTRIES(plan->answers.count)) \
	MAP(CGROUPS, cgroups, PINNED, 7, ENTRIES(2 * plan->rules->cgroups.count)) \
	/* The kernel would empty these once no process or pin held them. */ \
	MAP(STAGES, stages, PINNED, 0, AS_DECLARED) \
	MAP(XDP_STAGES, xdp_stages, PINNED, 0, AS_DECLARED) \
	/* The packet in hand */ \
	MAP(WORKSPACES, workspaces, PRIVATE, 0, AS_DECLARED) \
	MAP(PACKET_SIDES, packet_sides, PRIVATE, 0, AS_DECLARED) \
	MAP(READERS, readers, PRIVATE, 0, AS_DECLARED) \
	/* Requests */ \
	MAP(STREAMS, streams, SHARED, 6, \
	    IF(uses->has_requests, MAX(plan->bucket_sets, HEAD_SLOTS))) \
	MAP(HEADS, heads, SHARED, 6, IF(uses->has_requests, HEAD_SLOTS)) \
	MAP(COPIES, copies, SHARED, 7, IF(uses->has_streams, COPY_SETS)) \
	MAP(REASSEMBLIES, reassemblies, PRIVATE, 0, IF(uses->has_streams, REASSEMBLY_SLOTS)) \
	/* Limits */ \
	MAP(BUCKETS, buckets, SHARED, 3, ENTRIES(plan->bucket_sets)) \
	MAP(SHARED_BUCKETS, shared_buckets, SHARED, 3, AS_DECLARED) \
	MAP(WINDOWS, windows, SHARED, 3, \
	    IF(HAS_FEATURE(SLIDING_WINDOW), plan_least_sets(plan->bucket_sets) * SET_SLOTS)) \
	MAP(WARMTHS, warmths, SHARED, 3, IF(HAS_FEATURE(WARM_UP), RECORD_SETS)) \
	MAP(CARRIES, carries, PINNED, 0, ENTRIES(2 * plan->limits.count)) \
	MAP(FIRST_FRAGMENTS, first_fragments, PRIVATE, 0, AS_DECLARED) \
	MAP(CLAIMS_FULL_NS, claims_full_ns, PRIVATE, 0, AS_DECLARED) \
	MAP(GRANTS, grants, SHARED, 4, IF(NEEDS_PROOF_FOR(GRANTS), RECORD_SETS)) \
	MAP(STRAINS, strains, SHARED, 4, IF(NEEDS_PROOF_FOR(RESERVE), STRAIN_SETS)) \
	MAP(STRAIN_FILTERS, strain_filters, PRIVATE, 0, AS_DECLARED) \
	/* Bans */ \
	MAP(BANS, bans, SHARED, 3, IF(uses->has_bans, RECORD_SETS)) \
	MAP(EVERYWHERE_BANS, everywhere_bans, PRIVATE, 0, ROWS(plan->everywhere_bans)) \
	MAP(OFFENDERS, offenders, SHARED, 3, IF(uses->has_bans, RECORD_SETS)) \
	MAP(SET_SUMMARIES, set_summaries, SHARED, 8, AS_DECLARED) \
	MAP(STRUCK, struck, SHARED, 4, IF(uses->has_bans, STRUCK_SETS)) \
	MAP(MANUAL, manual, SHARED, 5, ENTRIES(1)) \
	MAP(MANUAL_TABLES, manual_tables, SHARED, 5, ENTRIES(MANUAL_ORDER_COUNT)) \
	/* Replies to what this host sent */ \
	MAP(FLOWS, flows, SHARED, 3, IF(uses->tracks_replies, FLOW_SETS)) \
	MAP(CALLERS, callers, SHARED, 4, IF(HAS_CALLERS, CALLER_ROWS)) \
	MAP(LOCAL_PORTS, local_ports, SHARED, 4, IF(HAS_CALLERS, LOCAL_PORT_ROWS)) \
	/* Connections */ \
	MAP(CGROUP_FLOWS, cgroup_flows, SHARED, 7, \
	    IF(uses->names_cgroups && uses->has_conntrack, RECORD_SETS)) \
	MAP(HANDSHAKES, handshakes, SHARED, 3, IF(uses->follows_handshakes, RECORD_SETS)) \
	MAP(OPEN_FLOWS, open_flows, SHARED, 4, IF(uses->has_open_flows, OPEN_FLOW_SETS)) \
	MAP(CONNECTION_TAGS, connection_tags, SHARED, 3, ENTRIES(uses->connection_sets)) \
	MAP(CONNECTIONS, connections, SHARED, 3, \
	    ENTRIES(CONNECTION_SET_SLOTS * uses->connection_sets)) \
	MAP(FORWARDED_ENDS, forwarded_ends, SHARED, 7, \
	    ENTRIES(forwarded_end_count(uses->connection_sets))) \
	MAP(CONN_COUNTS, conn_counts, SHARED, 3, \
	    ENTRIES(CONN_COUNT_SETS_PER_CONNECTION_SET * uses->connection_sets)) \
	MAP(GROWN_CONNECTIONS, grown_connections, SHARED, 4, \
	    ENTRIES(most_grown_sets(uses->connection_sets))) \
	MAP(GROWN_COUNTS, grown_counts, SHARED, 4, \
	    ENTRIES(2 * most_grown_sets(uses->connection_sets))) \
	MAP(GROWTH, growth, SHARED, 4, ENTRIES(uses->connection_sets)) \
	/* Diversions and queues */ \
	MAP(DIVERSIONS, diversions, SHARED, 3, IF(uses->has_diverts, RECORD_SETS)) \
	MAP(FALLBACK_LISTENERS, fallback_listeners, PRIVATE, 0, AS_DECLARED) \
	MAP(QUEUED_SYNS, queued_syns, SHARED, 3, IF(uses->has_queues, RECORD_SETS)) \
	MAP(TICKETS, tickets, SHARED, 3, IF(uses->has_queues, 2 * TICKETS_EACH_WAY)) \
	MAP(DELAY_TAP, delay_tap, SHARED, 3, ENTRIES(1)) \
	/* Calls and breakers */ \
	MAP(CALLS, calls, SHARED, 3, IF(uses->observes, CALL_SETS)) \
	MAP(RETURN_PATHS, return_paths, SHARED, 6, IF(uses->cuts_calls, CALL_SETS)) \
	MAP(CUT_PLANS, cut_plans, PRIVATE, 0, ROWS(plan->cut_plans)) \
	MAP(BUSY_SETS, busy_sets, SHARED, 3, ENTRIES(1)) \
	MAP(CALL_EVENTS, call_events, SHARED, 3, \
	    ENTRIES(uses->observes ? CALL_EVENT_RING_BYTES : getpagesize())) \
	MAP(BREAKERS, breakers, SHARED, 3, IF(uses->observes, LIMIT_ID_COUNT)) \
	MAP(PEER_BREAKERS, peer_breakers, SHARED, 3, IF(uses->observes, PEER_BREAKER_SETS)) \
	MAP(NEW_WORK, new_work, SHARED, 3, ENTRIES(NEW_WORK_ROWS)) \
	/* Floods */ \
	MAP(BUDGETS, budgets, PINNED, 4, ENTRIES(plan->contest_is_dry_run.count + 1)) \
	MAP(FLOOD_SAMPLES, flood_samples, PINNED, 3, AS_DECLARED) \
	MAP(TRUST, trust, SHARED, 3, ENTRIES(uses->trust_sets)) \
	MAP(RETRIES, retries, SHARED, 3, IF(uses->trust_sets, RETRY_WORDS)) \
	MAP(DRY_TRUST, dry_trust, SHARED, 4, IF(uses->has_dry_trust, uses->trust_sets)) \
	MAP(DRY_RETRIES, dry_retries, SHARED, 4, IF(uses->has_dry_trust, RETRY_WORDS)) \
	MAP(DEMANDS, demands, SHARED, 4, ENTRIES(uses->trust_sets << uses->has_dry_trust)) \
	MAP(KEY_CONTESTS, key_contests, SHARED, 4, IF(uses->trust_sets, 2 * KEY_CONTESTS)) \
	MAP(CHALLENGED_SYNS, challenged_syns, SHARED, 4, \
	    IF(uses->proof_uses && uses->challenges, RECORD_SETS)) \
	MAP(ANSWERED_NAMES, answered_names, SHARED, 6, IF(uses->ranks_names, NAME_SETS)) \
	MAP(ASKED_NAMES, asked_names, SHARED, 6, IF(uses->ranks_names, ASKED_NAMES)) \
	MAP(FAVOUR_DEMANDS, favour_demands, SHARED, 6, IF(uses->ranks_names, KEY_CONTESTS)) \
	/* Reports, and the agent */ \
	MAP(COUNTERS, counters, PINNED, 0, ENTRIES(plan->refusals.count)) \
	MAP(SOURCES, sources, PINNED, 3, AS_DECLARED) \
	MAP(HOT_KEYS, hot_keys, PINNED, 6, \
	    IF(HAS_FEATURE(TEXT_KEY) || uses->has_dns, HOT_KEY_SETS)) \
	MAP(AGENT, agent, SHARED, 3, AS_DECLARED) \
	MAP(JOURNAL, journal, SHARED, 3, AS_DECLARED)

enum weir_map {
#define MAP_ID(id, ...) MAP_##id,
	WEIR_MAPS(MAP_ID)
#undef MAP_ID
		WEIR_MAP_COUNT
};

struct map_spec {
	const char *name; // in the programs
	enum map_scope scope;
	uint32_t layout;
};

extern const struct map_spec map_specs[WEIR_MAP_COUNT];

const char *map_pin_name(enum weir_map map);

struct span_of_bytes {
	const void *data;
	size_t bytes;
};

// What a plan makes of a map.
struct map_contents {
	uint32_t entries; // or 0, for as many as the rows need or the programs declare
	bool has_rows;
	struct span_of_bytes inherited_rows; // which come first
	struct span_of_bytes rows;
};

struct map_contents map_contents_of(enum weir_map map, const struct plan *plan);

struct weir_bpf;

struct bpf_map *map_in(const struct weir_bpf *skeleton, enum weir_map map);
// Whether its entries are the rows of one value, as PLAN_TABLE in bpf/core/arrays.h has them.
bool map_is_plan_table(const struct bpf_map *map);
