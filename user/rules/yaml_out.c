// Writes a document as YAML, with aliases written out.
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

#include "rules/document.h"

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
