// The validated rules, and what can be asked of one of them. rules.h makes them.
#pragma once

#include "rules/address.h"
#include "rules/document.h"
#include "rules/list_files.h"
#include "rules/units.h"
#include "weir/calls.h"
#include "weir/plan.h"
#include "weir/requests.h"

enum {
	MAX_LIMITS = 32000,
	MAX_FLEET_LIMITS = 64,
	MAX_FLEET_HOSTS = 10000,
	MAX_NAME_LENGTH = 63,
	MAX_BUSY_BODY_BYTES = 64 * 1024,
	DEFAULT_CAPACITY = 262144,
	MAX_CAPACITY = 64 * 1024 * 1024,
};

enum per {
	PER_SOURCE = 1 << 0,
	PER_NETWORK = 1 << 1,
	PER_DESTINATION = 1 << 2,
	PER_PORT = 1 << 3,
	PER_SOURCE_PORT = 1 << 4,
	PER_TEXT = 1 << 5, // some of a request's values
};

enum text_kind {
	TEXT_PATH,
	TEXT_HOST,
	TEXT_PARAM,
	TEXT_QUERY,
	TEXT_HEADER,
	TEXT_COOKIE,
	TEXT_NAME, // this and the next are of DNS
	TEXT_TYPE,
};

// A value of a request that a limit counts by.
struct text_key {
	enum text_kind kind;
	const char *name; // null for a kind that has one value; a header's is in lower case
	uint8_t value;	  // its number in struct request_head, the same throughout a service
};

struct text_keys {
	struct text_key *items;
	size_t count;
	size_t capacity;
};

struct refusal_rule {
	const struct node *node;
	enum refusal_kind action; // REFUSE_NONE if unset
	uint16_t divert_port;
	const struct node *busy_body; // a path, or null
	uint16_t status;	      // of HTTP, or 0 for the usual one
};

struct exception {
	const struct node *key;
	struct prefix prefix;
	struct port_range ports;
	// Under PER_TEXT, as the parser would leave it. A path has one for each segment.
	struct texts texts;
	struct rate rate;
};

struct ban_rule {
	unsigned long after; // 0 if the limit does not ban
	uint64_t duration_ns;
	bool unproven;
	bool everywhere;
};

enum scope { SCOPE_HOST, SCOPE_FLEET };

struct limit {
	const char *name;
	const struct node *node;
	enum algorithm algorithm;
	enum scope scope;
	struct rate rate; // of `concurrent`, so many connections or requests and no period
	struct amount burst;
	unsigned per;		// of enum per
	struct text_keys texts; // in the order written
	// Of its source or network; or if `per` has neither, of its destination, with 0 for all.
	unsigned prefix_length[FAMILY_COUNT];
	uint64_t warm_up_ns;
	uint64_t queue_ns;
	struct {
		struct exception *items; // in order of prefix, port or text
		size_t count;
	} exceptions;
	enum field except_field;
	struct ban_rule ban;
	struct refusal_rule refusal;
	bool dry_run;
	bool counts_queries; // its requests are those of DNS
	bool gives_way;	     // its dry run is rules_lift_shut_outs()'s
	bool is_exception;   // a copy of a limit, with the rate of one of its exceptions
};

// So that forged UDP takes nothing from what TCP has proved. In other buckets, ranking sees to it.
static inline bool limit_counts_transports_apart(const struct limit *limit, bool for_exception)
{
	return limit->counts_queries &&
	       (for_exception || (limit->per & (PER_SOURCE | PER_NETWORK)));
}

struct limits {
	struct limit *items;
	size_t count;
};

// Rows of the port table. A broad match names no port.
struct match {
	uint32_t first_target;
	uint32_t last_target;
	bool broad;
};

struct prefixes {
	struct prefix *items;
	size_t count;
};

// A trigger that is not set is 0.
struct breaker_rule {
	const struct node *node; // null if the service has no breaker
	double error_ratio;
	unsigned long error_count;
	double slow_ratio;
	uint64_t slow_ns;
	uint64_t timeout_ns;
	uint64_t window_ns;
	unsigned long min_calls;
	bool sets_min_calls;
	uint64_t open_ns;
	uint64_t max_open_ns;
	uint64_t recover_ns;
	unsigned long probes;
	unsigned per; // 0 or PER_DESTINATION
	bool cuts;
	bool dry_run;
	struct refusal_rule refusal;
};

enum signal {
	SIGNAL_CPU,
	SIGNAL_LOAD,
	SIGNAL_PRESSURE,
	SIGNAL_CONCURRENT,
	SIGNAL_RATE,
	SIGNAL_LATENCY,
	SIGNAL_COUNT
};

// Shares of 1, a load average, connections, connections a second, and seconds. 0 where not set.
struct system_rule {
	const struct node *node; // null without system protection
	double thresholds[SIGNAL_COUNT];
	bool dry_run;
};

struct redis_address {
	const char *host; // a name, or an address without brackets
	uint16_t port;
	bool uses_tls;
};

// What is not set is null or 0.
struct fleet_rule {
	const struct node *node; // null on a host that is in no fleet
	const char *name;
	struct redis_address redis;
	const char *user;
	struct node *password_file;
	struct node *ca_file;
	unsigned long hosts;
};

struct path_segment {
	const char *text; // with its escapes decoded, or a param's name
	bool is_param;
};

struct path_pattern {
	struct path_segment segments[MAX_PATH_SEGMENTS];
	size_t count;
	bool takes_rest; // it ends in *
};

// What is empty matches any request. The texts are sorted.
struct route_match {
	struct texts methods; // in lower case
	struct texts hosts;   // in lower case, and ending in a dot
	struct {
		struct path_pattern *items;
		size_t count;
	} paths;
	struct texts zones; // these two are as in dns_texts.h
	struct texts types;
};

// A route is a service too: it is named SERVICE.ROUTE, follows its parent among the rules'
// services, and matches no packets. What it does not set, it has from its parent, but for limits
// and the breaker.
struct service {
	const char *name;
	const struct node *node;
	struct place place; // of its name
	struct {
		struct match *items;
		size_t count;
	} matches;
	struct prefixes from;
	struct prefixes to;
	struct node *from_files; // null if unset; see rules_service_list()
	struct node *to_files;
	struct {
		struct port_range *items;
		size_t count;
	} from_ports;
	struct texts interfaces;
	struct texts cgroups; // paths, with no slash at either end
	bool takes_replies;
	enum direction direction;
	struct limits limits;
	struct refusal_rule refusal;
	struct breaker_rule breaker;
	enum priority priority;
	bool observe;
	bool ignores_calls; // `observe` is false, not just unset
	bool dry_run;

	enum app_protocol protocol;
	const char *client_header;     // in lower case; null on an outbound service
	struct text_keys named_values; // each that its limits and its routes' count by, once
	size_t route_count;
	bool has_observed_route;

	const struct service *parent; // null unless it is a route
	struct route_match route;
};

struct rules {
	struct arena arena;
	struct node *document;
	struct {
		const char **items;
		size_t count;
	} interfaces;
	// Those that services name, each once.
	struct texts named_interfaces;
	struct texts cgroups;
	struct list_entries inline_entries;
	struct list_files list_files;
	struct list_entries file_entries;    // of all those; without capacity, read-only
	uint64_t file_entries_digest;	     // of read-only ones, as plan_lists() makes it; or 0
	const struct list_files *lent_lists; // or null; rules_read_files() takes these as read
	const char *edit_source;	     // the place of what rules_edit() put in
	struct limits limits;
	struct {
		struct service *items;
		size_t count;
	} services;
	struct rate stray_rate;
	struct rate essential_rate;
	bool sets_stray;
	bool sets_essential;
	struct rate answer_rate;
	struct system_rule system;
	struct fleet_rule fleet;
	bool challenges;
	VECTOR(struct node *) busy_bodies;
	VECTOR(const struct node *) fallbacks; // those of them that answer requests
	uint32_t capacity;
	bool dry_run;
};

// Writes the name in lower case, since names that differ only in case are the same. Returns false
// if it cannot be a name, nor a route's SERVICE.ROUTE.
bool name_fold(const char *name, char folded[MAX_NAME_LENGTH + 1]);

struct amount default_burst(const struct rate *rate);
// The default under `queue`, with which no packet passes ahead of its slot.
struct amount queue_burst(const struct rate *rate);
// Tells fleets apart, by name and by server. Returns text for the caller to free.
char *fleet_identity(const struct fleet_rule *fleet);
// Among how many hosts a budget is divided before Redis has said.
uint32_t fleet_assumed_hosts(const struct fleet_rule *fleet);
static inline bool limit_counts_requests(const struct limit *limit)
{
	return limit->rate.amount.unit == UNIT_REQUESTS;
}

// The service whose packets carry its requests.
static inline const struct service *service_or_parent(const struct service *service)
{
	return service->parent ? service->parent : service;
}

bool limit_excepts_ports(const struct limit *limit);
// A service and its routes are observed together, or not at all.
bool service_is_observed(const struct rules *rules, const struct service *service);
bool service_dry_runs_breaker(const struct rules *rules, const struct service *service);
// The service or route whose breaker judges its calls, if that has one.
const struct service *service_with_breaker(const struct service *service);
// Whether its calls are ended at their breaker's timeout.
bool service_cuts_calls(const struct rules *rules, const struct service *service);
const char *signal_name(enum signal signal);
const char *priority_name(enum priority priority);
// Whether weir reads its requests from TCP.
bool service_has_streams(const struct service *service);
bool service_matches_transport(const struct service *service, enum transport transport);
