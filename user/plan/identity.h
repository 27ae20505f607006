// The ids and salts that tie state to names. A name keeps its identity for as long as its signature
// stays the same, and never gets an id that the previous plan had for another.
#pragma once

#include "base/hash.h"
#include "base/packed.h"
#include "rules/address.h"

// Each has ids of its own. The numbers are pinned.
enum identity_kind {
	IDENTITY_LIMIT,
	IDENTITY_BAN,
	IDENTITY_SERVICE,
	IDENTITY_BREAKER,
	IDENTITY_NOTE, // has no id
	IDENTITY_KIND_COUNT
};

// Before a service's name, it makes that of the identity of its streams.
#define STREAMS_PREFIX "streams/"

struct identity {
	uint16_t id;
	uint64_t salt;
	bool fresh;
};

struct named_identity {
	const char *name;
	uint16_t id;
	uint64_t salt;
};

// Of a limit that bans.
struct ban_identity {
	const char *limit_path;
	uint16_t id;
	uint64_t salt;
	uint64_t everywhere_salt; // that its bans have instead, if they hold everywhere; or 0
	uint64_t duration_ns;
	bool dry_run;
	unsigned prefix_length[FAMILY_COUNT];
};

// What the agent needs to lease a share of a limit of the fleet's.
struct lease_terms {
	const char *path;
	const char *unit;
	double per_second;
	bool queues;
	// As in struct limit_plan.
	uint16_t id;
	uint64_t units_per_ns;
	uint64_t depth;
	uint64_t warm_up_period;
	uint64_t warm_up_step;
};

// A plan's. They are shared (base/memory.h).
struct identities {
	struct packed *registry; // all of them with their signatures, for the next plan
	VECTOR(struct named_identity) services, breakers; // a breaker for each observed service
	VECTOR(struct ban_identity) bans;
	VECTOR(struct lease_terms) leases;
	struct hash_index places; // in those, by kind and name
	struct arena arena;
};

struct identities *identities_new(void);
// For once it has its bans. Takes over the table, and lists its services and breakers.
void identities_complete(struct identities *identities, struct packed *registry);

// These return null for an unknown name, or for null identities.
const struct named_identity *identity_of_service(const struct identities *identities,
						 const char *name);
const struct named_identity *identity_of_breaker(const struct identities *identities,
						 const char *service);
const struct ban_identity *identity_of_ban(const struct identities *identities,
					   const char *limit_path);
bool identities_have_same_bans(const struct identities *a, const struct identities *b);

// Gives out the identities of a plan that is being made.
struct registry {
	struct packed_view previous;
	struct packer current;
	struct hash_index previous_rows;
	struct hash_index current_rows;
	struct {
		uint64_t random_state;
		uint32_t next_id;
		bool *taken;
	} kinds[IDENTITY_KIND_COUNT];
};

// `previous` is the identities of the plan before, or null.
void registry_open(struct registry *registry, const struct identities *previous, uint64_t seed);
struct identity registry_identify(struct registry *registry, enum identity_kind kind,
				  const char *name, const char *signature);
// Returns the signature that the name had in the plan before, or null. `identity` may be null.
const char *registry_recall(const struct registry *registry, enum identity_kind kind,
			    const char *name, struct identity *identity);
// Leaves a text for the next plan to recall, as the signature of an IDENTITY_NOTE.
void registry_note(struct registry *registry, const char *name, const char *text);
// Changes the salt of the identity that was given last, which must be fresh.
void registry_resalt(struct registry *registry, uint64_t salt);
// Returns the table.
struct packed *registry_close(struct registry *registry);
