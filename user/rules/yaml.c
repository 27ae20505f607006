// Reads and writes a document as YAML. It is built from libyaml's events, since libyaml's own
// loader sets no bound on nesting or aliases. Aliases are written out.
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "base/json.h"
#include "base/text.h"
#include "rules/document.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define TAG_DIRECTIVE "%TAG"
#define CORE_TAG_PREFIX "tag:yaml.org,2002:"

enum { MAX_BLANK_BYTES = 4096, MAX_TAG_DIRECTIVES = 16, UTF8_TOP_BITS = 0xc0, UTF8_SEQUEL = 0x80 };

struct anchor {
	const struct node *node;
	bool is_whole;
};

struct builder {
	yaml_parser_t parser;
	yaml_event_t event;
	struct arena *arena;
	const char *source;
	const char *text;
	size_t bytes;
	bool is_file;
	struct document_size size;
	VECTOR(struct anchor) anchors;
	json_t *anchor_indexes;
	struct error *error;
};

static struct place place_of(const struct builder *builder, yaml_mark_t mark)
{
	return (struct place){ builder->source, builder->is_file ? (uint32_t)mark.line + 1 : 0,
			       (uint32_t)mark.column + 1 };
}

// Columns count characters, as libyaml's do.
static struct place place_at(const struct builder *builder, size_t offset)
{
	const char *text = builder->text;
	yaml_mark_t mark = { 0 };

	for (size_t i = 0; i < offset; i++) {
		mark.line += text[i] == '\r' || (text[i] == '\n' && !(i && text[i - 1] == '\r'));
		mark.column += (text[i] & UTF8_TOP_BITS) != UTF8_SEQUEL;
		if (text[i] == '\r' || text[i] == '\n')
			mark.column = 0;
	}
	return place_of(builder, mark);
}

// libyaml takes quadratic time over either of these: it compares each tag directive with all those
// before it, and after each word of a value it clears a buffer the size of the value's widest gap.
static int check_cheap_to_parse(const struct builder *builder)
{
	size_t blank_bytes = 0, directives = 0, matched = 0;

	for (size_t i = 0; i < builder->bytes; i++) {
		char c = builder->text[i];

		blank_bytes = isgraph((unsigned char)c) ? 0 : blank_bytes + 1;
		// UTF-16 has a NUL beside each letter.
		if (c)
			matched = c == TAG_DIRECTIVE[matched] ? matched + 1 : c == TAG_DIRECTIVE[0];
		directives += c && matched == strlen(TAG_DIRECTIVE);
		if (blank_bytes <= MAX_BLANK_BYTES && directives <= MAX_TAG_DIRECTIVES)
			continue;

		struct place place =
			place_at(builder, i + 1 - (blank_bytes ? blank_bytes : matched));

		if (blank_bytes)
			return fail_at(builder->error, &place,
				       "more than %d bytes in a row are blank, or are not text; "
				       "remove them",
				       MAX_BLANK_BYTES);
		return fail_at(builder->error, &place,
			       "rules have no use for %s; remove those lines", TAG_DIRECTIVE);
	}
	return 0;
}

// Text pasted from a web page has these, and they look like spaces. Comments may keep theirs.
static const char *find_no_break_space(const struct builder *builder)
{
	bool is_in_comment = false;

	for (size_t i = 0; i + strlen(NO_BREAK_SPACE) <= builder->bytes; i++) {
		const char *c = builder->text + i;

		is_in_comment = *c == '#' || (is_in_comment && *c != '\n');
		if (!is_in_comment && memcmp(c, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0)
			return c;
	}
	return NULL;
}

static int fail_syntax(struct builder *builder)
{
	const yaml_parser_t *parser = &builder->parser;
	// Only a want of memory leaves it unset.
	const char *problem = must_exist((void *)parser->problem);

	if (parser->error == YAML_READER_ERROR) {
		struct place place = place_at(builder, parser->problem_offset);

		return fail_at(builder->error, &place, "%s; save the file as UTF-8 text", problem);
	}

	const char *false_space = find_no_break_space(builder);
	struct place place = false_space ? place_at(builder, (size_t)(false_space - builder->text))
					 : place_of(builder, parser->problem_mark);

	if (false_space)
		return fail_at(builder->error, &place,
			       "a no-break space; type a plain space instead");
	if (place.column == 1 && memmem(builder->text, builder->bytes, "```", strlen("```")))
		return fail_at(builder->error, &place,
			       "%s; delete the ``` lines that Markdown puts around code", problem);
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

static int count_node(struct builder *builder, const struct node *node, const struct place *place,
		      size_t depth)
{
	if (depth > DOCUMENT_MAX_DEPTH)
		return fail_at(builder->error, place,
			       "nested more than %d deep, which no rule needs; check the brackets",
			       DOCUMENT_MAX_DEPTH);
	return document_size_add(&builder->size, node, place, builder->error);
}

// An alias is a copy, so that a change to one place never shows in another.
// NOLINTNEXTLINE(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH
static struct node *copy_node(struct builder *builder, const struct node *original,
			      const struct place *alias, size_t depth)
{
	struct node *copy = node_new(builder->arena, original->kind, builder->source);

	copy->place = original->place;
	copy->text = original->text;
	if (count_node(builder, copy, alias, depth))
		return NULL;
	for (size_t i = 0; i < original->count; i++) {
		struct node *child = copy_node(builder, original->children[i], alias, depth + 1);

		if (!child)
			return NULL;
		node_append(builder->arena, copy, child);
	}
	return copy;
}

static struct node *follow_alias(struct builder *builder, const struct place *place, size_t depth)
{
	const char *name = (const char *)builder->event.data.alias.anchor;
	size_t index = json_count_at(builder->anchor_indexes, name);

	if (json_object_get(builder->anchor_indexes, name) &&
	    builder->anchors.items[index].is_whole)
		return copy_node(builder, builder->anchors.items[index].node, place, depth);
	fail_at(builder->error, place, "*%.60s has no anchor; write &%.60s on an earlier value",
		name, name);
	return NULL;
}

// Someone who writes `from: ! 10.0.0.0/8` means "not", but YAML reads a tag and leaves the value.
static int check_tag(struct builder *builder, const char *tag, const struct place *place)
{
	static const char *const plain_types[] = { "str",  "int", "float", "bool",
						   "null", "seq", "map" };

	for (size_t i = 0; tag && i < ARRAY_LENGTH(plain_types); i++)
		if (text_starts_with(tag, CORE_TAG_PREFIX) &&
		    strcmp(tag + strlen(CORE_TAG_PREFIX), plain_types[i]) == 0)
			return 0;
	return tag ? fail_at(builder->error, place,
			     "! starts a YAML tag, and does not mean \"not\"; to leave something "
			     "out, "
			     "list it under allow or give it a service above this one")
		   : 0;
}

static int read_scalar(struct builder *builder, struct node *node)
{
	const yaml_event_t *event = &builder->event;
	char *text = (char *)event->data.scalar.value;
	const char *tag = (const char *)event->data.scalar.tag;
	bool is_null = tag ? strcmp(tag, YAML_NULL_TAG) == 0
			   : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
				       (strcmp(text, "~") == 0 || strcasecmp(text, "null") == 0);

	// YAML takes them for a part of the key, and the error would then be about something else.
	if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	    text_starts_with(text, NO_BREAK_SPACE))
		return fail_at(builder->error, &node->place,
			       "this is a no-break space; replace it with a plain one");
	if (strlen(text) != event->data.scalar.length)
		return fail_at(builder->error, &node->place, "a NUL character; remove it");
	if (!is_null)
		node->text = arena_copy_text(builder->arena, text_trim(text));
	return 0;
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
		if (parent->kind == NODE_MAP && parent->count % 2 == 0 &&
		    strcmp(child->text, "<<") == 0)
			return fail_at(builder->error, &child->place,
				       "<< merges nothing here; write the keys out, or use an "
				       "alias for a whole value, like 'limits: *usual'");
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
	const yaml_char_t *tag = event->data.mapping_start.tag;

	if (event->type == YAML_SCALAR_EVENT) {
		kind = NODE_SCALAR;
		anchor = event->data.scalar.anchor;
		tag = event->data.scalar.tag;
	} else if (event->type == YAML_SEQUENCE_START_EVENT) {
		kind = NODE_LIST;
		anchor = event->data.sequence_start.anchor;
		tag = event->data.sequence_start.tag;
	}

	struct node *node = node_new(builder->arena, kind, builder->source);
	size_t anchor_index = builder->anchors.count;

	node->place = place;
	if (anchor) {
		json_object_set_new(builder->anchor_indexes, (const char *)anchor,
				    json_integer((json_int_t)anchor_index));
		vector_append(&builder->anchors)->node = node;
	}
	if (check_tag(builder, (const char *)tag, &place) ||
	    (kind == NODE_SCALAR && read_scalar(builder, node)) ||
	    count_node(builder, node, &place, depth) ||
	    (kind != NODE_SCALAR && build_children(builder, node, depth)))
		return NULL;
	if (anchor)
		builder->anchors.items[anchor_index].is_whole = true;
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
		.bytes = bytes,
		.is_file = is_file,
		.anchor_indexes = must_exist(json_object()),
		.error = error,
	};

	must_exist(yaml_parser_initialize(&builder.parser) ? &builder : NULL);
	yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text, bytes);

	struct node *root = check_cheap_to_parse(&builder) ? NULL : build_stream(&builder);

	yaml_event_delete(&builder.event);
	yaml_parser_delete(&builder.parser);
	json_decref(builder.anchor_indexes);
	free(builder.anchors.items);
	return root;
}

enum { MAX_ONE_LINE_CHILDREN = 8, MIN_ONE_LINE_MAP_DEPTH = 2 };

static void emit(yaml_emitter_t *emitter, yaml_event_t *event, int initialized)
{
	// Scalars are valid UTF-8 by the time rules are accepted, so only memory can run out.
	must_exist(initialized && yaml_emitter_emit(emitter, event) ? event : NULL);
}

static bool fits_one_line(const struct node *node, int depth)
{
	if (node->count > MAX_ONE_LINE_CHILDREN ||
	    (node->kind == NODE_MAP && depth < MIN_ONE_LINE_MAP_DEPTH))
		return false;
	for (size_t i = 0; i < node->count; i++)
		if (node->children[i]->kind != NODE_SCALAR || node_is_empty(node->children[i]))
			return false;
	return true;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH
static void emit_node(yaml_emitter_t *emitter, const struct node *node, int depth)
{
	yaml_event_t event;

	if (node->kind == NODE_SCALAR) {
		bool looks_null =
			strcasecmp(node->text, "null") == 0 || strcmp(node->text, "~") == 0;

		emit(emitter, &event,
		     yaml_scalar_event_initialize(&event, NULL, NULL,
						  (const yaml_char_t *)node->text, -1, !looks_null,
						  1, YAML_ANY_SCALAR_STYLE));
		return;
	}

	bool one_line = fits_one_line(node, depth), is_list = node->kind == NODE_LIST;

	emit(emitter, &event,
	     is_list ? yaml_sequence_start_event_initialize(&event, NULL, NULL, 1,
							    one_line ? YAML_FLOW_SEQUENCE_STYLE
								     : YAML_BLOCK_SEQUENCE_STYLE)
		     : yaml_mapping_start_event_initialize(&event, NULL, NULL, 1,
							   one_line ? YAML_FLOW_MAPPING_STYLE
								    : YAML_BLOCK_MAPPING_STYLE));
	for (size_t i = 0; i < node->count; i++)
		emit_node(emitter, node->children[i], depth + 1);
	emit(emitter, &event,
	     is_list ? yaml_sequence_end_event_initialize(&event)
		     : yaml_mapping_end_event_initialize(&event));
}

char *document_format(const struct node *root)
{
	yaml_emitter_t emitter;
	yaml_event_t event;
	char *text = NULL;
	size_t bytes = 0;
	FILE *stream = must_exist(open_memstream(&text, &bytes));

	must_exist(yaml_emitter_initialize(&emitter) ? &emitter : NULL);
	yaml_emitter_set_output_file(&emitter, stream);
	yaml_emitter_set_unicode(&emitter, 1);
	yaml_emitter_set_width(&emitter, -1);
	emit(&emitter, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
	emit(&emitter, &event, yaml_document_start_event_initialize(&event, NULL, NULL, NULL, 1));
	emit_node(&emitter, root, 0);
	emit(&emitter, &event, yaml_document_end_event_initialize(&event, 1));
	emit(&emitter, &event, yaml_stream_end_event_initialize(&event));
	yaml_emitter_delete(&emitter);
	fclose(stream);
	return must_exist(text);
}
