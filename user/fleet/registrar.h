// What commands ask of Redis. Each call waits for its answer.
#pragma once

#include "fleet/bundle.h"
#include "fleet/redis.h"

struct registrar {
	struct event_base *loop;
	struct redis *redis;
	const char *fleet_name;
};

// The rule must outlive it.
struct registrar registrar_open(const struct fleet_rule *fleet);
void registrar_close(struct registrar *registrar);

// Returns {fleet, revision, revisions: [{revision, author, age_s}]}, the newest first, or null.
json_t *registrar_history(struct registrar *registrar, struct error *error);
// Returns {fleet, revision, hosts: [...]}, or null.
json_t *registrar_hosts(struct registrar *registrar, struct error *error);

struct publication {
	struct bytes bundle;
	const char *author;
	uint64_t replaced;     // it fails unless this is still the current revision
	uint64_t least_number; // in case Redis has lost count
};

// Returns the new revision's number, or 0 on failure.
uint64_t registrar_publish(struct registrar *registrar, const struct publication *publication,
			   struct error *error);

// Finds the fleet's revision, which Redis first numbers after the one `running` if it is the later.
int registrar_current(struct registrar *registrar, struct revision_id running,
		      struct revision_id *current, struct error *error);

// Both return text for bundle_read(), for the caller to free, or null. The second has only its
// first line if the fleet's revision is older than the one `running`.
char *registrar_fetch(struct registrar *registrar, uint64_t number, size_t *bytes,
		      struct error *error);
char *registrar_catch_up(struct registrar *registrar, struct revision_id running, size_t *bytes,
			 struct error *error);

int registrar_offer(struct registrar *registrar, const struct bundle *bundle, struct error *error);
