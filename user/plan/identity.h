// The ids and salts that tie state to names. A name keeps its identity for as long as its signature
// stays the same, and never gets an id that the previous plan had for another.
//
// A plan's identities are a JSON object:
//   registry  a packed table (base/packed.h) of them all, for the next plan
//   bans      for each limit that bans, {id, salt, limit, duration_ns, dry_run, v4, v6}
//   gates     for each observed service, {id, salt}
//   leases    for each limit of the fleet's, what the agent needs to lease a share
#pragma once

#include "base/hash.h"
#include "base/packed.h"

// Each has ids of its own. The numbers are pinned.
enum identity_kind {
	IDENTITY_LIMIT,
	IDENTITY_BAN,
	IDENTITY_SERVICE,
	IDENTITY_BREAKER,
	IDENTITY_NOTE, // has no id
	IDENTITY_KIND_COUNT
};

struct identity {
	uint16_t id;
	uint64_t salt;
	bool fresh;
};

struct registry {
	struct packed previous;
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
void registry_open(struct registry *registry, const json_t *previous, uint64_t seed);
struct identity registry_identify(struct registry *registry, enum identity_kind kind,
				  const char *name, const char *signature);
// Returns the signature that the name had in the plan before, or null. `identity` may be null.
const char *registry_recall(const struct registry *registry, enum identity_kind kind,
			    const char *name, struct identity *identity);
// Leaves a text for the next plan to recall, as the signature of an IDENTITY_NOTE.
void registry_note(struct registry *registry, const char *name, const char *text);
// Changes the salt of the identity that was given last, which must be fresh.
void registry_resalt(struct registry *registry, uint64_t salt);
// Leaves the table in `identities`.
void registry_close(struct registry *registry, json_t *identities);

// Returns an object with the id of each service, under its name.
json_t *identities_of_services(const json_t *identities);
