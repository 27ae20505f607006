// A YAML document as a small tree. It is the one form in which rules are read, edited and shown.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/json.h"
#include "base/packed.h"

enum {
	DOCUMENT_MAX_BYTES = 16 * 1024 * 1024,
	DOCUMENT_MAX_DEPTH = 16,
	DOCUMENT_MAX_NODES = 2000000, // counting each alias as a copy, as does the limit on bytes
};

enum node_kind { NODE_SCALAR, NODE_LIST, NODE_MAP };

// `line` is 0 where the source is not a file, such as a command-line option.
struct place {
	const char *source;
	uint32_t line;
	uint32_t column;
};

struct node {
	enum node_kind kind;
	struct place place;
	const char *text;	// of a scalar; empty where nothing was written
	struct node **children; // of a map: key, value, key, value
	size_t count;
};

PRINTF_LIKE(3) int fail_at(struct error *error, const struct place *place, const char *format, ...);

// `text` need not end in a NUL. Nodes live in `arena`. Places have lines only if `is_file`. Returns
// null on failure.
struct node *document_parse(struct arena *arena, const char *source, bool is_file, const char *text,
			    size_t bytes, struct error *error);

struct document_size {
	size_t nodes;
	size_t bytes;
};

// Adds one node without its children, and fails at `place` if that is too much.
int document_size_add(struct document_size *size, const struct node *node,
		      const struct place *place, struct error *error);
// For a document that was changed, and must still be one that can be read back.
int document_check_size(const struct node *root, struct error *error);

// Returns YAML for the caller to free.
char *document_format(const struct node *root);

// To and from a packed table (base/packed.h), which keeps all but the places. `source` must outlive
// the nodes.
struct packed *document_pack(const struct node *root);
struct node *document_unpack(struct arena *arena, const char *source, const struct packed *packed);

struct node *node_new(struct arena *arena, enum node_kind kind, const char *source);
struct node *node_new_scalar(struct arena *arena, const char *text, const char *source);
// So that `count` children fit in all.
void node_make_room(struct arena *arena, struct node *parent, size_t count);
void node_append(struct arena *arena, struct node *parent, struct node *child);
bool node_is_empty(const struct node *node);

// Keys match in any letter case. Returns null if `map` is null, no map, or lacks the key.
struct node *node_get(const struct node *map, const char *key);
// Adds or replaces a key; a null `value` removes it.
void node_set(struct arena *arena, struct node *map, const char *key, struct node *value);

// Where a list is expected, a lone value stands for a list of one.
size_t node_item_count(const struct node *node);
struct node *node_item(struct node *node, size_t index);
