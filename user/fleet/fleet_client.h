// What commands ask of Redis. Each call waits for its answer.
#pragma once

#include "fleet/bundle.h"
#include "fleet/host.h"
#include "fleet/redis.h"

struct fleet_client {
	struct event_base *loop;
	struct redis *redis;
	const char *fleet_name;
};

// The rule must outlive it.
struct fleet_client fleet_client_open(const struct fleet_rule *fleet);
void fleet_client_close(struct fleet_client *client);

enum host_health { HOST_OK, HOST_EDITED, HOST_BEHIND, HOST_FAILING, HOST_SILENT };

extern const char *const host_health_names[];

struct listed_host {
	const char *id;
	enum host_health health;
	uint64_t silent_s;
	struct host_report report; // a silent host's has no rates and no budgets
};

struct listed_revision {
	uint64_t number;
	const char *author;
	uint64_t age_s;
};

// A fleet's hosts or its revisions. Its texts are printable ASCII.
struct fleet_listing {
	struct arena arena;
	uint64_t revision;			  // the current one
	VECTOR(struct listed_host) hosts;	  // by name
	VECTOR(struct listed_revision) revisions; // the newest first
};

// Takes any JSON at all.
struct fleet_listing fleet_listing_decode(const json_t *answer);
void fleet_listing_free(struct fleet_listing *listing);

// `script` is SCRIPT_LIST_HOSTS or SCRIPT_LIST_REVISIONS.
int fleet_client_list(struct fleet_client *client, enum script script,
		      struct fleet_listing *listing, struct error *error);

struct publication {
	struct bytes bundle;
	const char *author;
	uint64_t replaced;     // it fails unless this is still the current revision
	uint64_t least_number; // in case Redis has lost count
};

// Returns the new revision's number, or 0 on failure.
uint64_t fleet_client_publish(struct fleet_client *client, const struct publication *publication,
			      struct error *error);

// Finds the fleet's revision, which Redis first numbers after the one `running` if it is the later.
int fleet_client_current(struct fleet_client *client, struct revision_id running,
			 struct revision_id *current, struct error *error);

// After either, even a failure, the bundle must be freed. The second gets the fleet's revision, and
// fails if that is older than the one `running`.
int fleet_client_fetch(struct fleet_client *client, uint64_t number, struct bundle *bundle,
		       struct error *error);
int fleet_client_catch_up(struct fleet_client *client, struct revision_id running,
			  struct bundle *bundle, struct error *error);

// Gives Redis back a revision, unless it has one as new.
int fleet_client_offer(struct fleet_client *client, const struct bundle *bundle,
		       struct error *error);
