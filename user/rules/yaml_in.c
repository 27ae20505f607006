// Builds a document from libyaml's events. Its own loader sets no bound on nesting or aliases.
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/json.h"
#include "base/text.h"
#include "rules/document.h"

#define NO_BREAK_SPACE "\xc2\xa0"

// What a node would amount to with every alias written out.
struct weight {
	size_t nodes;
	size_t bytes;
	size_t depth;
};

struct anchor {
	struct node *node;
	struct weight weight;
};

struct builder {
	yaml_parser_t parser;
	yaml_event_t event;
	struct arena *arena;
	const char *source;
	const char *text;
	bool is_file;
	struct weight total;
	VECTOR(struct anchor) anchors;
	json_t *anchor_indexes;
	struct error *error;
};

static struct place place_of(const struct builder *builder, yaml_mark_t mark)
{
	return (struct place){ builder->source, builder->is_file ? (uint32_t)mark.line + 1 : 0,
			       (uint32_t)mark.column + 1 };
}

// An encoding error comes with an offset rather than a line.
static yaml_mark_t mark_of_offset(const char *text, size_t offset)
{
	yaml_mark_t mark = { 0 };

	for (size_t i = 0; i < offset; i++) {
		mark.line += text[i] == '\n';
		mark.column = text[i] == '\n' ? 0 : mark.column + 1;
	}
	return mark;
}

// Text pasted from a web page has these, and they look like spaces. Comments may keep theirs.
static const char *find_no_break_space(const char *text)
{
	for (const char *c = text; *c; c += *c == '#' ? strcspn(c, "\n") : 1)
		if (strncmp(c, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0)
			return c;
	return NULL;
}

static int fail_syntax(struct builder *builder)
{
	const yaml_parser_t *parser = &builder->parser;
	const char *problem = parser->problem ? parser->problem : "out of memory";

	if (parser->error == YAML_READER_ERROR) {
		struct place place =
			place_of(builder, mark_of_offset(builder->text, parser->problem_offset));

		return fail_at(builder->error, &place, "%s; save the file as UTF-8 text", problem);
	}

	const char *false_space = find_no_break_space(builder->text);
	struct place place = place_of(
		builder,
		false_space ? mark_of_offset(builder->text, (size_t)(false_space - builder->text))
			    : parser->problem_mark);

	if (false_space)
		return fail_at(builder->error, &place,
			       "a no-break space; type a plain space instead");
	if (strstr(problem, "cannot start any token") || strstr(problem, "tab character"))
		return fail_at(builder->error, &place,
			       "%s; indent with spaces rather than tabs, and quote a value that "
			       "starts with a symbol",
			       problem);
	if (parser->context && builder->is_file)
		return fail_at(
			builder->error, &place,
			"%s %s from line %zu; check the indentation, brackets and quotes (an "
			"IPv6 address in brackets needs quotes)",
			problem, parser->context, parser->context_mark.line + 1);
	return fail_at(builder->error, &place, "%s; check the indentation, brackets and quotes",
		       problem);
}

static int next_event(struct builder *builder)
{
	yaml_event_delete(&builder->event);
	return yaml_parser_parse(&builder->parser, &builder->event) ? 0 : fail_syntax(builder);
}

static int add_weight(struct builder *builder, const struct place *place, struct weight weight)
{
	builder->total.nodes += weight.nodes;
	builder->total.bytes += weight.bytes;
	if (weight.depth > builder->total.depth)
		builder->total.depth = weight.depth;
	if (weight.depth > DOCUMENT_MAX_DEPTH)
		return fail_at(builder->error, place,
			       "nested more than %d deep, which no rule needs; check the brackets",
			       DOCUMENT_MAX_DEPTH);
	if (builder->total.nodes > DOCUMENT_MAX_NODES || builder->total.bytes > DOCUMENT_MAX_BYTES)
		return fail_at(builder->error, place,
			       "more than %d values or %d MiB, counting each alias as a copy; move "
			       "long lists to deny-files or allow-files",
			       DOCUMENT_MAX_NODES, DOCUMENT_MAX_BYTES >> 20);
	return 0;
}

static struct node *follow_alias(struct builder *builder, const struct place *place, size_t depth)
{
	const char *name = (const char *)builder->event.data.alias.anchor;

	if (!json_object_get(builder->anchor_indexes, name)) {
		fail_at(builder->error, place, "*%s has no anchor; write &%s on an earlier value",
			name, name);
		return NULL;
	}

	struct anchor anchor = builder->anchors.items[json_count_at(builder->anchor_indexes, name)];

	anchor.weight.depth += depth;
	return add_weight(builder, place, anchor.weight) ? NULL : anchor.node;
}

static int build_scalar(struct builder *builder, struct node *node)
{
	char *text = (char *)builder->event.data.scalar.value;
	size_t bytes = builder->event.data.scalar.length;
	bool is_null = builder->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
		       (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);

	if (strlen(text) != bytes)
		return fail_at(builder->error, &node->place, "a NUL character; remove it");
	node->text = is_null ? "" : arena_copy_text(builder->arena, text_trim(text));
	return add_weight(builder, &node->place, (struct weight){ .bytes = bytes });
}

static struct node *build_node(struct builder *builder, size_t depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH
static int build_children(struct builder *builder, struct node *parent, size_t depth)
{
	while (next_event(builder) == 0) {
		if (builder->event.type == YAML_SEQUENCE_END_EVENT ||
		    builder->event.type == YAML_MAPPING_END_EVENT)
			return 0;

		struct node *child = build_node(builder, depth + 1);

		if (!child)
			break;
		if (parent->kind == NODE_MAP && parent->count % 2 == 0 &&
		    child->kind != NODE_SCALAR)
			return fail_at(builder->error, &child->place,
				       "a key must be a plain word; check the brackets");
		node_append(builder->arena, parent, child);
	}
	return -1;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH
static struct node *build_node(struct builder *builder, size_t depth)
{
	const yaml_event_t *event = &builder->event;
	struct place place = place_of(builder, event->start_mark);

	if (event->type == YAML_ALIAS_EVENT)
		return follow_alias(builder, &place, depth);

	enum node_kind kind = NODE_MAP;
	const yaml_char_t *anchor = event->data.mapping_start.anchor;

	if (event->type == YAML_SCALAR_EVENT) {
		kind = NODE_SCALAR;
		anchor = event->data.scalar.anchor;
	} else if (event->type == YAML_SEQUENCE_START_EVENT) {
		kind = NODE_LIST;
		anchor = event->data.sequence_start.anchor;
	}

	AUTO_FREE char *anchor_name = anchor ? format_text("%s", (const char *)anchor) : NULL;
	struct node *node = node_new(builder->arena, kind, builder->source);
	struct weight before = builder->total;

	node->place = place;
	builder->total.depth = 0;
	if (add_weight(builder, &place, (struct weight){ .nodes = 1, .depth = depth }) ||
	    (kind == NODE_SCALAR ? build_scalar(builder, node)
				 : build_children(builder, node, depth)))
		return NULL;
	if (anchor_name) {
		json_object_set_new(builder->anchor_indexes, anchor_name,
				    json_integer((json_int_t)builder->anchors.count));
		*vector_append(&builder->anchors) = (struct anchor){
			node,
			{ builder->total.nodes - before.nodes, builder->total.bytes - before.bytes,
			  builder->total.depth - depth },
		};
	}
	if (before.depth > builder->total.depth)
		builder->total.depth = before.depth;
	return node;
}

// A stray `---` makes an empty document, which is passed over.
static struct node *build_stream(struct builder *builder)
{
	struct node *root = node_new(builder->arena, NODE_SCALAR, builder->source);

	root->place = place_of(builder, (yaml_mark_t){ 0 });
	while (next_event(builder) == 0) {
		if (builder->event.type == YAML_STREAM_END_EVENT)
			return root;
		if (builder->event.type != YAML_DOCUMENT_START_EVENT)
			continue;

		struct node *node = next_event(builder) ? NULL : build_node(builder, 0);

		if (!node)
			break;
		if (node_is_empty(node))
			continue;
		if (!node_is_empty(root)) {
			fail_at(builder->error, &node->place,
				"a second YAML document; remove the --- above it");
			break;
		}
		root = node;
	}
	return NULL;
}

struct node *document_parse(struct arena *arena, const char *source, bool is_file, const char *text,
			    size_t bytes, struct error *error)
{
	struct builder builder = {
		.arena = arena,
		.source = arena_copy_text(arena, source),
		.text = text,
		.is_file = is_file,
		.anchor_indexes = must_exist(json_object()),
		.error = error,
	};

	must_exist(yaml_parser_initialize(&builder.parser) ? &builder : NULL);
	yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text, bytes);

	struct node *root = build_stream(&builder);

	yaml_event_delete(&builder.event);
	yaml_parser_delete(&builder.parser);
	json_decref(builder.anchor_indexes);
	free(builder.anchors.items);
	return root;
}
