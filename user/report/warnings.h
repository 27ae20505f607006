// Tells of rules that are valid, but will not do what they seem to.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "datapath/attach/nat.h"
#include "datapath/attach/netlink.h"
#include "report/status/snapshot.h"

// Sentences, with the memory that holds them. It starts zeroed.
struct warnings {
	struct arena arena;
	struct texts sentences;
};

// What is asked of the host only if something needs it, and then once. It starts zeroed.
struct host_survey {
	struct ifaddrs *addresses;
	bool has_nat;
	struct nat_survey nat;
};

const struct nat_survey *host_nat(struct host_survey *host);
void host_survey_free(struct host_survey *host);

// Adds what is so on any host.
void warnings_of_rules(const struct rules *rules, struct warnings *warnings);
// Adds that, and what cannot match on this one. `counted` may be null; a service that has packets
// in it is not doubted.
void warnings_on_this_host(struct host_survey *host, const struct rules *rules,
			   const struct snapshot *counted, struct warnings *warnings);
// For an interface on which weir does without the egress hook.
void warnings_without_egress(struct host_survey *host, const char *interface,
			     struct warnings *warnings);
void warnings_free(struct warnings *warnings);

void warnings_print(const struct texts *sentences, FILE *out);
// Returns null if there are none.
json_t *warnings_to_json(const struct texts *sentences);
// For a command that has been given rules: prints those on this host to standard error, and adds
// them to its `report`, unless that is null.
void warnings_report(const struct rules *rules, json_t *report);
