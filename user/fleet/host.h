// A host as its fleet knows it: its name and id, and what it reports of itself.
#pragma once

#include "datapath/maps/state.h"
#include "report/status/agent_status.h"
#include "rules/rules.h"

enum { HOST_ID_LENGTH = 16 };

// These three return printable ASCII for the caller to free.
char *host_name(void);
// It differs even between clones that share a name, or they would share one lease. It changes with
// each boot.
char *host_id(void);
// USER@HOST, where the user is the one behind sudo.
char *host_author(void);

// What a host recalls of its fleet after a reboot, when Redis may be out of reach.
struct member_record {
	uint32_t headcount;
	char host_id[HOST_ID_LENGTH + 1];
};

// It is all zeros unless one was kept for this very fleet.
struct member_record member_file_read(const struct fleet_rule *fleet);
int member_file_write(const struct fleet_rule *fleet, const struct member_record *record,
		      struct error *error);

// How many packets the host passes and refuses.
struct host_traffic {
	int counters; // open if there are labels
	struct packed *labels;
	uint64_t packets[KIND_COUNT]; // as last read
	uint64_t read_ns;
	uint64_t per_second[KIND_COUNT];
};

int traffic_follow(struct host_traffic *traffic, struct state state, struct packed *labels,
		   struct error *error);
void traffic_close(struct host_traffic *traffic);

// Makes `per_second` the rates since it last did, unless that was too recently to tell.
void traffic_measure(struct host_traffic *traffic, uint64_t now_ns);

struct host_report {
	const char *name;
	uint64_t revision;
	bool is_edited;
	const char *problem; // or null
	uint64_t passed_per_second;
	uint64_t refused_per_second;
	struct budget_statuses budgets;
};

// Returns JSON for the caller to free.
char *host_report_encode(const struct host_report *report);
// Takes any text at all. The texts that it makes are printable ASCII, and are in the arena.
struct host_report host_report_decode(const char *text, struct arena *arena);

// For reading what others have put in Redis. The first takes null too, and copies into the arena.
const char *untrusted_text(const char *text, struct arena *arena);
uint64_t untrusted_count(const json_t *object, const char *key);
