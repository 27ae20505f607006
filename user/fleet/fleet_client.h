// What commands ask of Redis. Each call waits for its answer.
#pragma once

#include "fleet/bundle.h"
#include "fleet/redis.h"

struct fleet_client {
	struct event_base *loop;
	struct redis *redis;
	const char *fleet_name;
};

// The rule must outlive it.
struct fleet_client fleet_client_open(const struct fleet_rule *fleet);
void fleet_client_close(struct fleet_client *client);

// Returns {fleet, revision, revisions: [{revision, author, age_s}]}, the newest first, or null.
json_t *fleet_client_history(struct fleet_client *client, struct error *error);
// Returns {fleet, revision, hosts: [...]}, or null.
json_t *fleet_client_hosts(struct fleet_client *client, struct error *error);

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
