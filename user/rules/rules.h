// The validated rules. A file, flags and `weir set` all arrive here through a document.
#pragma once

#include "rules/address.h"
#include "rules/document.h"
#include "rules/list_files.h"
#include "rules/units.h"
#include "weir/calls.h"
#include "weir/plan.h"

enum {
	MAX_LIMITS = 32000,
	MAX_FLEET_LIMITS = 64,
	MAX_FLEET_HOSTS = 10000,
	MAX_NAME_LENGTH = 63,
	MAX_BUSY_BODY_BYTES = 64 * 1024,
	DEFAULT_CAPACITY = 262144,
	MAX_CAPACITY = 64 * 1024 * 1024,
};

#define DEFAULT_RULES_PATH "/etc/weir/weir.yaml"

enum per {
	PER_SOURCE = 1 << 0,
	PER_NETWORK = 1 << 1,
	PER_DESTINATION = 1 << 2,
	PER_PORT = 1 << 3,
	PER_SOURCE_PORT = 1 << 4,
};

struct refusal_rule {
	const struct node *node;
	enum refusal_kind action; // REFUSE_NONE if unset
	uint16_t divert_port;
	const struct node *busy_body; // a path, or null
};

struct exception {
	const struct node *key;
	struct prefix prefix;
	struct port_range ports;
	struct rate rate;
};

struct ban_rule {
	unsigned long after; // 0 if the limit does not ban
	uint64_t duration_ns;
	bool unproven;
};

enum scope { SCOPE_HOST, SCOPE_FLEET };

struct limit {
	const char *name;
	const struct node *node;
	enum algorithm algorithm;
	enum scope scope;
	struct rate rate; // of `concurrent`, so many connections and no period
	struct amount burst;
	unsigned per; // of enum per
	unsigned prefix_length[FAMILY_COUNT];
	uint64_t warm_up_ns;
	uint64_t queue_ns;
	struct {
		struct exception *items; // in order of prefix or port
		size_t count;
	} exceptions;
	enum field except_field;
	struct ban_rule ban;
	struct refusal_rule refusal;
	bool dry_run;
	bool gives_way; // its dry run is rules_lift_shut_outs()'s
};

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
	enum direction direction;
	struct limits limits;
	struct refusal_rule refusal;
	struct breaker_rule breaker;
	enum priority priority;
	bool observe;
	bool ignores_calls; // `observe` is false, not just unset
	bool dry_run;
};

struct rules {
	struct arena arena;
	struct node *document;
	struct {
		const char **items;
		size_t count;
	} interfaces;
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
	uint32_t capacity;
	bool dry_run;
};

// Each of these makes rules->document, in zeroed rules.
int rules_parse_file(struct rules *rules, const char *path, struct error *error);
int rules_parse_text(struct rules *rules, const char *source, const char *text,
		     struct error *error);

// Fills in the rest from the document, all but the entries of list files.
int rules_read(struct rules *rules, struct error *error);

// Reads a `fleet` section alone, into rules->fleet.
int rules_read_fleet(struct rules *rules, struct node *section, struct error *error);

// Reads the list files, and makes their paths in the document absolute. Relative paths start at
// the directory of `rules_path`.
int rules_read_files(struct rules *rules, const char *rules_path, struct error *error);

// The same without the reading, which leaves rules->list_files to be filled in and then joined.
int rules_name_files(struct rules *rules, const char *rules_path, struct error *error);
// That for the lists alone.
int rules_name_lists(struct rules *rules, const char *rules_path, struct error *error);
struct list_allowance rules_list_allowance(const struct rules *rules);
// Copies the files' entries to rules->file_entries, after which they need no lender.
void rules_join_lists(struct rules *rules);

// After rules_edit() and rules_read(), makes rules->list_files of only those that the edit names.
int rules_read_edited_lists(struct rules *rules, struct error *error);

// One of a service's `from_files` or `to_files`, or null past the last.
const struct list_file *rules_service_list(const struct rules *rules, struct node *names,
					   size_t index);

// Whether its `from_files` would shut out a proxy that they list, and so everyone behind that.
bool service_shuts_out_listed(const struct service *service);
// Fills the set with the proxies that its `from_files` leave to later services, and seals it.
struct prefix_set;
void rules_spared_proxies(const struct rules *rules, const struct service *service,
			  struct prefix_set *proxies);

// Whether a file of this listing is incomplete.
bool rules_lack_list(const struct rules *rules, enum listing listing);
// Puts in a dry run each rate of zero from which an incomplete file would have spared its hosts.
void rules_lift_shut_outs(struct rules *rules);

// Like rules_read_files(), for the bodies of `busy` alone, checking that the agent will be able to
// read them.
int rules_check_busy_bodies(struct rules *rules, const char *rules_path, struct error *error);

struct file_names {
	struct node **items;
	size_t count;
	size_t capacity;
};

// Lists the nodes that name list files and the bodies of `busy`.
void rules_list_file_names(const struct rules *rules, struct file_names *names);

// Makes the paths in `fleet` absolute. Its files are read only when Redis is called.
int rules_place_fleet_files(struct rules *rules, const char *rules_path, struct error *error);

// Whether a change to this key calls for rules_read_edited_lists().
bool key_names_files(const char *key);

// Changes one key of the document. `path` is null for the top level, or SERVICE, SERVICE.LIMIT or
// a top-level LIMIT. `value` is YAML; an empty one removes the key. The previous root
// still holds the document as it was.
int rules_edit(struct rules *rules, const char *path, const char *key, const char *value,
	       struct error *error);

// Whether `allow` covers the whole prefix, with no longer typed `deny` around or inside it.
bool rules_allow_all_of(const struct rules *rules, const struct prefix *prefix);

// Writes the name in lower case, since names that differ only in case are the same. Returns false
// if it cannot be a name.
bool name_fold(const char *name, char folded[MAX_NAME_LENGTH + 1]);

struct amount default_burst(const struct rate *rate);
// The default under `queue`, with which no packet passes ahead of its slot.
struct amount queue_burst(const struct rate *rate);
// Tells fleets apart, by name and by server. Returns text for the caller to free.
char *fleet_identity(const struct fleet_rule *fleet);
// Among how many hosts a budget is divided before Redis has said.
uint32_t fleet_assumed_hosts(const struct fleet_rule *fleet);
bool limit_excepts_ports(const struct limit *limit);
bool service_is_observed(const struct rules *rules, const struct service *service);
bool service_dry_runs_breaker(const struct rules *rules, const struct service *service);
const char *signal_name(enum signal signal);
const char *priority_name(enum priority priority);
bool service_matches_transport(const struct service *service, enum transport transport);

void rules_free(struct rules *rules);
