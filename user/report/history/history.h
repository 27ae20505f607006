// The last hour: traffic, floods, and who was refused. It is one file of a fixed size in the run
// directory, so it outlasts reloads, `down` and the agent, but not the boot whose clock it is on.
//
// Only the agent writes it. Readers take no lock, and so cannot hold the agent up; in return they
// must bear with a row that is half written.
#pragma once

#include "datapath/maps/sources.h"

enum {
	HISTORY_S = 3600,
	HISTORY_STEP_S = 10,
	HISTORY_STEPS = HISTORY_S / HISTORY_STEP_S,
	HISTORY_SERVICES = 1024,
	HISTORY_FLOODS = 1024,
	REFUSAL_SETS = 1024,
	REFUSAL_SET_SLOTS = 16,
	// The kinds of counter that are traffic come first in enum counter_kind.
	TRAFFIC_KINDS = KIND_WOULD_REFUSE + 1,
	SERVICE_TEXT_BYTES = MAX_NAME_LENGTH + 1,
	RULE_TEXT_BYTES = 2 * SERVICE_TEXT_BYTES,
};

// Members that end in _s are seconds of monotonic_ns(), but for `watched_s`. None is a bool,
// since a damaged file may have any value there.

struct history_step {
	uint32_t number; // since the clock began
	float watched_s; // how much of it the agent saw
	float cpu_s;	 // that, times the share of the CPUs in use
	float shed;	 // the greatest share
};

struct series {
	char service[SERVICE_TEXT_BYTES];
	uint32_t last_step[TRAFFIC_KINDS]; // with any packets
	float packets[HISTORY_STEPS][TRAFFIC_KINDS];
};

struct past_flood {
	uint64_t rule_key; // counter_label_key()
	uint64_t packets;  // 0 in an unused row
	uint64_t peak_per_second;
	uint32_t first_s;
	uint32_t last_s;
	struct prefix culprit; // its length is 0 if no source sent most of it
	uint8_t is_dry_run;
	char service[SERVICE_TEXT_BYTES];
	char rule[RULE_TEXT_BYTES];
	uint8_t is_of_requests;
};

// A spell in which one rule refused one source.
struct past_refusal {
	uint64_t rule_key;
	uint64_t packets; // 0 in an unused row
	// What the programs' tally said when it was last read, and which `up` that tally came from.
	uint64_t tallied;
	uint64_t tallied_since_ns;
	uint32_t first_s;
	uint32_t last_s;
	struct prefix source;
	uint8_t is_dry_run;
	char rule[RULE_TEXT_BYTES];
	uint8_t is_of_requests;
};

// A file of another size or signature is begun anew.
struct history {
	char signature[64]; // the format's version, and the boot's id
	uint64_t salt;
	struct history_step steps[HISTORY_STEPS];
	struct series total;
	struct series services[HISTORY_SERVICES];
	struct past_flood floods[HISTORY_FLOODS];
	struct past_refusal refusals[REFUSAL_SETS][REFUSAL_SET_SLOTS];
};

// For the agent. Returns null on failure.
struct history *history_keep(struct error *error);
// An empty one if there is none. What the caller changes in it, nobody else sees.
struct history *history_read(void);
// Takes null.
void history_close(struct history **history);

static inline uint32_t history_second(uint64_t time_ns)
{
	return (uint32_t)(time_ns / NS_PER_SECOND);
}

static inline bool history_has_lapsed(uint32_t then_s, uint32_t now_s)
{
	return then_s + HISTORY_S < now_s;
}

// One of its names as JSON, or null if it is empty.
#define history_text(member) history_name_to_json(member, sizeof(member))
json_t *history_name_to_json(const char *name, size_t most_bytes);

// The name by which events and the history know the rule that a counter of refusals belongs to. A
// service's limit is named after the route on which it refused, if there is one.
const char *rule_format(struct counter_label label, char text[RULE_TEXT_BYTES]);

// A flood, or a spell of refusals, as reports tell it. Its names are printable.
struct spell {
	char rule[RULE_TEXT_BYTES];
	char service[SERVICE_TEXT_BYTES]; // of a flood; may be empty
	struct prefix address;		  // its length is 0 for a flood without a culprit
	uint64_t packets;
	uint64_t peak_per_second; // of a flood
	uint32_t first_seconds_ago;
	uint32_t seconds_ago;
	bool is_dry_run;
	bool is_of_requests; // rather than of packets
};

// The latest first.
NAMED_VECTOR(spells, struct spell);

// Appends one with the rule and the times of a row.
struct spell *spells_add(struct spells *spells, const char rule[RULE_TEXT_BYTES], uint32_t first_s,
			 uint32_t last_s, uint32_t now_s);
json_t *spells_to_json(const struct spells *spells);

// Traffic

// After the name of a service or a route, it makes that of the series of its requests.
#define REQUESTS_SUFFIX "/requests"

struct traffic {
	const char *service; // its series' name, or null for all packets
	uint64_t packets[TRAFFIC_KINDS];
};

// What happened from `began_ns` to `ended_ns`, which counts towards the step in which it began.
struct interval {
	uint64_t began_ns;
	uint64_t ended_ns;
	double cpu;
	double shed;
	VECTOR(struct traffic) traffic;
};

void history_add_interval(struct history *history, const struct interval *interval);

// How much of the last hour an agent has watched.
uint32_t history_watched_s(const struct history *history, uint64_t now_ns);

// Returns columns with a member for each step, which is null where nothing was watched:
// "monotonic_ms" at its middle, "cpu", "shed", and packets a second of each kind under "total" and
// under each of the `wanted` "services". "peaks" has every service's highest rates.
json_t *history_describe_traffic(const struct history *history, const json_t *wanted,
				 uint64_t now_ns);

// Floods

// A part of a flood. `culprit` may be null.
struct flooding {
	struct counter_label label;
	uint64_t began_ns;
	uint64_t ended_ns;
	uint64_t packets;
	const struct prefix *culprit;
};

void history_add_flooding(struct history *history, const struct flooding *flooding);
void history_list_floods(const struct history *history, uint64_t now_ns, struct spells *spells);

// Refusals

// The programs' tallies of sources, with the labels and the "counting_since_ns" of their
// generation.
struct tallies {
	const struct heavy_sources *sources;
	const struct packed *labels;
	uint64_t since_ns;
	uint64_t read_ns;
};

// Adds what the tallies of the last `within_s` have counted since they were last added.
void history_add_refusals(struct history *history, const struct tallies *tallies,
			  uint64_t within_s);
void history_list_refusals(const struct history *history, const struct prefix *address,
			   uint64_t now_ns, struct spells *spells);
