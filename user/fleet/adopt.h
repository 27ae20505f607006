// Makes a host's rules of a revision and of the part of its own file that always stays in force:
// `interfaces`, `fleet`, `allow`, `allow-files`, and `dry-run` if it is true.
#pragma once

#include "fleet/bundle.h"

bool key_is_local(const char *key);
// Returns that part as YAML, for the caller to free. For a host that already runs a revision,
// `overrides` recalls what its own file said; otherwise it is null or recalls nothing.
char *local_part_of(const struct node *document, const json_t *overrides);

// Fills in rules that are zeroed but for `lent_lists`, with their files read.
int revision_adopt(const struct bundle *bundle, const char *local_part, file_keeper *keep,
		   struct rules *rules, struct error *error);

// For running rules whose files were read again: if they are a revision's, leaves out once more
// what they deny inside the host's own `allow`.
int revision_spare_allowed(struct rules *rules, const json_t *overrides, struct error *error);

// Notes in a generation's overrides that it runs the rules of this revision.
void revision_note(json_t *overrides, struct revision_id id, const char *local_part,
		   const struct rules *rules);
void revision_note_none(json_t *overrides);
struct revision_id revision_noted(const json_t *overrides);
// Whether `weir set` has changed the rules since.
bool revision_is_edited(const json_t *manifest);
