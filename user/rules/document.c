#include "rules/document.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/packed.h"

enum { CASE_BIT = 'a' - 'A' };

int fail_at(struct error *error, const struct place *place, const char *format, ...)
{
	char what[sizeof(error->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(what, sizeof(what), format, arguments);
	va_end(arguments);
	if (!place->line)
		return fail_invalid(error, "%s: %s", place->source, what);
	fail_invalid(error, "%s:%u:%u: %s", place->source, place->line, place->column, what);
	error->located = true;
	return -1;
}

int document_size_add(struct document_size *size, const struct node *node,
		      const struct place *place, struct error *error)
{
	size->bytes += strlen(node->text);
	if (++size->nodes <= DOCUMENT_MAX_NODES && size->bytes <= DOCUMENT_MAX_BYTES)
		return 0;
	return fail_at(error, place,
		       "more than %d values or %d MiB, counting each alias as a copy; move "
		       "long lists to deny-files or allow-files",
		       DOCUMENT_MAX_NODES, DOCUMENT_MAX_BYTES >> 20);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH
static int add_whole(struct document_size *size, const struct node *node, struct error *error)
{
	for (size_t i = 0; i < node->count; i++)
		if (add_whole(size, node->children[i], error))
			return -1;
	return document_size_add(size, node, &node->place, error);
}

int document_check_size(const struct node *root, struct error *error)
{
	return add_whole(&(struct document_size){ 0 }, root, error);
}

struct node *node_new(struct arena *arena, enum node_kind kind, const char *source)
{
	struct node *node = arena_allocate(arena, 1, sizeof(*node));

	*node = (struct node){ .kind = kind, .place.source = source, .text = "" };
	return node;
}

struct node *node_new_scalar(struct arena *arena, const char *text, const char *source)
{
	struct node *node = node_new(arena, NODE_SCALAR, source);

	node->text = arena_copy_text(arena, text);
	return node;
}

// The size is a power of two, so the array can be full only when its count is one.
void node_make_room(struct arena *arena, struct node *parent, size_t count)
{
	size_t size = 1;

	while (size < count)
		size *= 2;

	struct node **children = (struct node **)arena_allocate(arena, size, sizeof(*children));

	for (size_t i = 0; i < parent->count; i++)
		children[i] = parent->children[i];
	parent->children = children;
}

void node_append(struct arena *arena, struct node *parent, struct node *child)
{
	if (!(parent->count & (parent->count - 1)))
		node_make_room(arena, parent, parent->count + 1);
	parent->children[parent->count++] = child;
}

bool node_is_empty(const struct node *node)
{
	return node->kind == NODE_SCALAR && !node->text[0];
}

// Most differ in their first letter, which spares the call.
static bool is_key(const struct node *node, const char *key)
{
	return (node->text[0] | CASE_BIT) == (key[0] | CASE_BIT) &&
	       strcasecmp(node->text, key) == 0;
}

static size_t index_of_key(const struct node *map, const char *key)
{
	size_t i = 0;

	while (i < map->count && !is_key(map->children[i], key))
		i += 2;
	return i;
}

struct node *node_get(const struct node *map, const char *key)
{
	if (!map || map->kind != NODE_MAP)
		return NULL;

	size_t i = index_of_key(map, key);

	return i < map->count ? map->children[i + 1] : NULL;
}

void node_set(struct arena *arena, struct node *map, const char *key, struct node *value)
{
	size_t i = index_of_key(map, key);

	map->kind = NODE_MAP;
	if (i < map->count && value) {
		map->children[i + 1] = value;
	} else if (i < map->count) {
		for (map->count -= 2; i < map->count; i++)
			map->children[i] = map->children[i + 2];
	} else if (value) {
		node_append(arena, map, node_new_scalar(arena, key, value->place.source));
		node_append(arena, map, value);
	}
}

size_t node_item_count(const struct node *node)
{
	return node->kind == NODE_LIST ? node->count : !node_is_empty(node);
}

struct node *node_item(struct node *node, size_t index)
{
	return node->kind == NODE_LIST ? node->children[index] : node;
}

// A packed document has a row for each node, with its children after it. It is pinned as it is,
// with the numbers of enum node_kind.
struct row {
	uint32_t kind : 2;
	uint32_t content : 30; // a scalar's text, or the count of children
};

// NOLINTNEXTLINE(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH
static void pack_node(struct packer *packer, const struct node *node)
{
	size_t content =
		node->kind == NODE_SCALAR ? packer_add_text(packer, node->text) : node->count;

	*(struct row *)packer_add_row(packer, sizeof(struct row)) =
		(struct row){ node->kind & 3, content & 0x3fffffff };
	for (size_t i = 0; i < node->count; i++)
		pack_node(packer, node->children[i]);
}

struct packed *document_pack(const struct node *root)
{
	struct packer packer = { 0 };

	pack_node(&packer, root);
	return packer_finish(&packer);
}

struct unpacker {
	struct packed_view table;
	size_t next_row;
	struct arena *arena;
	const char *source;
};

// NOLINTNEXTLINE(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH
static struct node *unpack_node(struct unpacker *unpacker)
{
	struct row row = ((const struct row *)unpacker->table.rows)[unpacker->next_row++];
	struct node *node = node_new(unpacker->arena, row.kind, unpacker->source);

	if (row.kind == NODE_SCALAR)
		node->text = packed_text(&unpacker->table, row.content);
	else
		node_make_room(unpacker->arena, node, row.content);
	while (row.kind != NODE_SCALAR && node->count < row.content)
		node->children[node->count++] = unpack_node(unpacker);
	return node;
}

struct node *document_unpack(struct arena *arena, const char *source, const struct packed *packed)
{
	struct packed_view table = packed_open(packed, sizeof(struct row));
	char *texts = arena_allocate(arena, table.text_bytes, 1);

	table.texts = memcpy(texts, table.texts, table.text_bytes);
	return unpack_node(&(struct unpacker){ table, 0, arena, source });
}
