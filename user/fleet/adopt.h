// Makes a host's rules of a revision and of the part of its own file that always stays in force:
// `interfaces`, `fleet`, `allow`, `allow-files`, and `dry-run` if it is true.
#pragma once

#include "datapath/store/manifest.h"
#include "fleet/bundle.h"

bool key_is_local(const char *key);
// Returns that part as YAML, for the caller to free. For a host that already runs a revision,
// `overrides` recalls what its own file said; otherwise it is null or recalls nothing.
char *local_part_of(const struct node *document, const struct overrides *overrides);
// Whether its `allow` or `allow-files` cover the address.
bool local_part_allows(const char *local_part, const struct prefix *address);

// Fills in rules that are zeroed but for `lent_lists`, with their files read.
int revision_adopt(const struct bundle *bundle, const char *local_part, file_saver *save,
		   struct rules *rules, struct error *error);

// For running rules whose files were read again: if they are a revision's, leaves out once more
// what they deny inside the host's own `allow`.
int revision_spare_allowed(struct rules *rules, const struct overrides *overrides,
			   struct error *error);

// Says that the rules, whose arena has its texts, are this revision's.
struct revision_note revision_note(struct revision_id id, const char *local_part,
				   struct rules *rules);
struct revision_id revision_noted(const struct overrides *overrides);
// Whether `weir set` has changed the rules since.
bool revision_is_edited(const struct manifest *manifest);
