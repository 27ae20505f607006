// The interfaces that an installation's rules name, and what becomes of each.
#pragma once

#include "datapath/install.h"

struct site {
	struct interface interface; // under the rules' name for it; the index is 0 if it is missing
	const json_t *before;	    // its entry in the previous manifest, or null
	struct attachment attachment;
	bool is_displaced; // the rules do not name it, since another has taken its name
	bool may_refuse;
	bool may_be_obstructed[HOOK_KIND_COUNT];
	char *refusal;	// why it could not be attached, if so
	char *obstacle; // why a tc hook misses packets though the others work, if so
};

struct sites {
	struct site *items;
	size_t count;
	size_t capacity;
};

// `previous` is the running manifest, or null. The sites must be freed even after a failure.
int sites_find(struct sites *sites, const struct store *store, const struct rules *rules,
	       const json_t *previous, const struct install_options *options, struct error *error);
void sites_free(struct sites *sites);

static inline bool site_is_usable(const struct site *site)
{
	return site->interface.index && !site->refusal;
}

// Asks for the programs that they need.
void sites_want(const struct sites *sites, const struct plan *plan,
		struct program_options *options);

// Whether they are the previous manifest's, and each still has the hooks that the plan needs.
bool sites_are_as_before(const struct sites *sites, const struct store *store,
			 const struct plan *plan, const json_t *previous);

// Switches each hook to the program, or attaches it.
int sites_attach(struct sites *sites, const struct store *store, const struct plan *plan,
		 const struct program *program, struct error *error);

// Returns the manifest's "interfaces".
json_t *sites_describe(const struct sites *sites, const struct plan *plan);
