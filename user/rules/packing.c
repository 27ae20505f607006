// A document as a packed table: a row for each node, with its children after it.
#include <string.h>

#include "base/packed.h"
#include "rules/document.h"

// It is pinned as it is, with the numbers of enum node_kind.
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

json_t *document_pack(const struct node *root)
{
	struct packer packer = { 0 };

	pack_node(&packer, root);
	return packer_finish(&packer);
}

struct unpacker {
	struct packed table;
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

struct node *document_unpack(struct arena *arena, const char *source, const json_t *packed)
{
	struct packed table = packed_open(packed, sizeof(struct row));
	char *texts = arena_allocate(arena, table.text_bytes, 1);

	table.texts = memcpy(texts, table.texts, table.text_bytes);
	return unpack_node(&(struct unpacker){ table, 0, arena, source });
}
