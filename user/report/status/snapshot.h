// The state of weir at one moment, which `status`, `top`, the metrics and the dashboard all show.
#pragma once

#include "datapath/maps/state.h"
#include "plan/counters.h"
#include "report/notices.h"
#include "report/status/agent_status.h"

// A counter's kind is the measure of its packets.
enum measure {
	MEASURE_PASSED = KIND_PASSED,
	MEASURE_REFUSED = KIND_REFUSED,
	MEASURE_WOULD_REFUSE = KIND_WOULD_REFUSE,
	MEASURE_PASSED_BYTES = MEASURE_WOULD_REFUSE + 1,
	MEASURE_REFUSED_BYTES = MEASURE_WOULD_REFUSE + 2,
	MEASURE_COUNT = MEASURE_WOULD_REFUSE + 3,
};

extern const char *const measure_names[MEASURE_COUNT];

struct named_count {
	const char *name;
	uint64_t count;
};

NAMED_VECTOR(named_counts, struct named_count);

// The packets, or the requests, that passed and were refused: of all traffic, of a service or of a
// built-in budget.
struct counts {
	uint64_t of[MEASURE_COUNT];
	// By the name of a limit or another reason, for those that have any.
	struct named_counts reasons;
	struct named_counts would_refuse_reasons;
};

struct limit_report {
	const char *name;
	bool counts_requests;
	bool dry_run;
	uint64_t refused;
	uint64_t would_refuse;
	uint64_t evicted;

	// Its keys, in the user's own words. A text is null if the key is not set.
	struct texts per;
	const char *rate;
	const char *concurrent;
	const char *algorithm;
	const char *warm_up;
	const char *queue;
	const char *scope;
};

struct limit_reports {
	struct limit_report *items;
	size_t count;
};

// A route has one too, which follows its service's and counts no packets.
struct service_report {
	const char *name;
	const char *parent;   // null unless it is a route
	const char *protocol; // null unless it has requests
	size_t route_count;
	bool limits_in_flight; // a limit counts all of its requests that are in flight
	struct texts match;
	enum direction direction;
	bool dry_run;
	struct limit_reports limits;
	struct counts counts;
	// A service's include those of its routes, but its reasons leave out their own limits.
	struct counts requests;
	uint64_t connections;
	uint64_t places; // that its own requests hold under `concurrent` limits
	enum switch_position position;
	const struct service_health *health; // null unless an agent has told of it
};

struct budget_report {
	const char *name;
	struct counts counts;
};

// A limit that all senders share, and which goes to the lightest of them while it is contested.
struct contest_report {
	const char *path;
	bool is_contested;
	bool is_flooded;
	bool dry_run;
	struct texts patterns;
	bool has_counts; // it has been contested
	uint64_t passed[TIER_COUNT];
	uint64_t refused[TIER_COUNT];
};

struct source_report {
	const char *address;
	const char *service; // or null
	const char *reason;  // or null
	bool dry_run;
	bool is_of_requests;
	uint64_t packets; // or requests
	double per_second;
	uint64_t seconds_ago;
};

NAMED_VECTOR(source_reports, struct source_report);

// A hot key of a limit that counts by text. Its counts are estimates.
struct key_report {
	const char *limit; // its path
	const char *key;   // see key_format()
	bool dry_run;
	uint64_t passed;
	uint64_t refused;
	double passed_per_second;
	double refused_per_second;
	uint64_t seconds_ago;
};

NAMED_VECTOR(key_reports, struct key_report);

// What a DNS service's hottest names or zones have in place of a limit. The caller frees it.
char *hot_names_label(const char *service, bool of_zones);

// What a running weir has and a replay has not.
struct live_status {
	struct interface_statuses interfaces;
	struct agent_presence agent;
	int64_t confirm_within_s; // negative without a trial
	bool is_interrupted;
	struct texts without_tcp; // why truncated DNS answers would lead nowhere, in sentences
	struct texts warnings;	  // see report/warnings.h
	bool is_unsaved;	  // some bans or switches could not be stored
	const char *lost_state;	  // why some could not be restored, or null
	uint64_t memory_bytes;
	int64_t counted_s; // negative if not known

	const char *fleet_name; // null on a host that is in no fleet
	uint64_t revision;	// 0 for its own rules, or for a revision that is carried
	bool is_carried;	// over from another Redis

	uint64_t list_entries;
	bool has_lists;		 // they could be read
	struct list_files lists; // with the number of their entries, but not the entries
};

// It owns all that it points to.
struct snapshot {
	struct arena arena;
	bool dry_run;
	struct counts counts;	// its reasons are those that are not some service's own
	struct counts requests; // without reasons
	bool has_requests;	// some service has a protocol
	struct limit_reports limits;
	VECTOR(struct service_report) services;
	struct hash_index services_by_name;
	VECTOR(struct budget_report) budgets;
	VECTOR(struct contest_report) contests;
	struct hash_index contests_by_path;
	struct named_counts events;
	uint64_t table_capacity;
	uint64_t table_evictions;
	size_t bans;

	// The heaviest now, and by their totals.
	struct source_reports refused_sources;
	struct source_reports admitted_sources;
	struct source_reports most_refused_sources;
	struct key_reports keys; // the hottest first

	struct agent_status agent_status;
	struct live_status *live; // null in a replay
};

#define AUTO_SNAPSHOT CLEANUP(snapshot_free) struct snapshot

// `counters` is the plan's labels (plan/counters.h), with their counts.
struct snapshot *snapshot_of(const struct rules *rules, const struct packed *counters);
// Adds what lies in the programs' tables. A program's `manifest` has only `identities` and
// `contest_paths`.
int snapshot_add_state(struct snapshot *snapshot, struct state state,
		       const struct manifest *manifest, uint64_t now_ns, struct error *error);
// And the hottest keys.
void snapshot_add_sources(struct snapshot *snapshot, struct state state,
			  const struct packed *counters, uint64_t now_ns);
// Takes over the status.
void snapshot_add_agent_status(struct snapshot *snapshot, struct agent_status status);
// Takes a pointer to null.
void snapshot_free(struct snapshot **snapshot);

// Each returns null if there is none. A limit's path is LIMIT, SERVICE.LIMIT or
// SERVICE.ROUTE.LIMIT.
struct service_report *snapshot_service(const struct snapshot *snapshot, const char *name);
struct limit_report *snapshot_limit(const struct snapshot *snapshot, const char *path);
struct contest_report *snapshot_contest(const struct snapshot *snapshot, const char *path);
struct limit_report *limit_named(const struct limit_reports *limits, const char *name);

static inline const struct counts *counts_of(const struct service_report *service,
					     bool is_of_requests)
{
	return is_of_requests ? &service->requests : &service->counts;
}

// A route has no packets, and a service without a protocol no requests.
static inline bool service_counts(const struct service_report *service, bool is_of_requests)
{
	return is_of_requests ? service->protocol != NULL : !service->parent;
}

// Of a service, with its routes. Returns a negative number unless the agent observes them, or a
// limit counts them all.
int64_t requests_in_flight(const struct service_report *service);

// 0 if the name is not there.
uint64_t named_count(const struct named_counts *counts, const char *name);
