// A revision as it travels: a line of JSON, the rules, and then the files that they name.
//
//   {"format": 1, "fleet": NAME, "author": WHO, "forced": false, "bytes": [RULES, FILE...]}
//
// The rules name each file as NUMBER/LABEL, from 1, so they can make no host read a file of its
// own. The label is its base name, and is only for people to know it by. Redis, and a host's own
// copy, put a line of "NUMBER STAMP" in front.
#pragma once

#include "base/bytes.h"
#include "base/json.h"
#include "rules/rules.h"

enum {
	MAX_BUNDLE_FILES = 1024,
	MAX_BUNDLE_BYTES = 128 << 20,
	MAX_ID_BYTES = 32,
	MAX_NUMBERED_BYTES = MAX_ID_BYTES + MAX_BUNDLE_BYTES,
};

// The stamp is when it was pushed, by Redis's clock. It orders revisions even across a Redis that
// was emptied, and has counted from 1 again.
struct revision_id {
	uint64_t number; // 0 for none
	uint64_t stamp_ms;
};

// A host that moves to another Redis runs its last revision under the first stamp, with no number,
// and offers it under the second. So it yields to any revision there, and takes the place of none.
enum { STAMP_CARRIED = 1, STAMP_HANDED_OVER = 2 };

int revision_compare(struct revision_id a, struct revision_id b);

// A host's complaint about a revision starts with "revision N". Returns N, or 0 for any other.
uint64_t revision_blamed_in(const char *complaint);

// It points into the text that it was read from.
struct bundle {
	struct revision_id id;
	struct bytes numbered; // all of that text
	struct bytes whole;    // from its line of JSON on
	json_t *header;
	const char *fleet_name;
	const char *author;
	bool is_forced;
	VECTOR(struct bytes) parts; // the rules, then each file
	char *own_text;		    // if it has taken the text over
};

// The bundle must be freed even after a failure.
int bundle_read(struct bytes numbered, struct bundle *bundle, struct error *error);
// The same, of text from malloc, which it takes over. Null text fails, and leaves `error` as it is.
int bundle_take(char *text, size_t bytes, struct bundle *bundle, struct error *error);
void bundle_free(struct bundle *bundle);

// Makes rules->document, in zeroed rules.
int bundle_parse_rules(const struct bundle *bundle, struct rules *rules, struct error *error);

// Keeps one of the bundle's files, whose label is safe in a file's name. Returns its path for the
// caller to free, or null.
typedef char *file_saver(struct bytes content, const char *label, struct error *error);

// In rules that have been read, puts each file's path in place of its number.
int bundle_name_files(const struct bundle *bundle, struct rules *rules, file_saver *save,
		      struct error *error);
// Makes a document to show, in zeroed rules: it describes each file in place of naming it. `fleet`
// is the section that the rules are checked with.
int bundle_outline(const struct bundle *bundle, struct node *fleet, struct rules *rules,
		   struct error *error);

// Packs rules whose files have been read, without their `interfaces` and `fleet`. Their document is
// of no use afterwards. Returns the text for the caller to free, or null.
char *bundle_pack(struct rules *rules, const char *author, bool is_forced, size_t *bytes,
		  struct error *error);
// The same rules and files, as somebody pushes them anew.
char *bundle_repack(const struct bundle *bundle, const char *author, bool is_forced, size_t *bytes);
