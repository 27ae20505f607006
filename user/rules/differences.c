#include "rules/differences.h"

#include <string.h>
#include <strings.h>

// NOLINTBEGIN(misc-no-recursion): bounded by DOCUMENT_MAX_DEPTH

json_t *document_to_json(const struct node *node)
{
	if (node->kind == NODE_SCALAR)
		return json_string(node->text);

	json_t *json = node->kind == NODE_LIST ? json_array() : json_object();

	for (size_t i = 0; i < node->count; i++) {
		if (node->kind == NODE_LIST)
			json_array_append_new(json, document_to_json(node->children[i]));
		else if (i % 2)
			json_object_set_new(json, node->children[i - 1]->text,
					    document_to_json(node->children[i]));
	}
	return json;
}

// A lone value stands for a list of one.
static json_t *set_of_items(const json_t *value)
{
	json_t *set = json_object();

	for (size_t i = 0; i < json_array_size(value); i++)
		json_object_set_new(set, json_string_value(json_array_get(value, i)), json_true());
	json_object_set_new(set, json_string_value(value), json_true());
	return set;
}

static void add_items_missing(json_t *lines, const char *path, const char *verb, json_t *items,
			      const json_t *from)
{
	const char *item;
	json_t *ignored;

	json_object_foreach(items, item, ignored)
		if (!json_object_get(from, item))
			json_array_append_new(lines, json_sprintf("%s: %s %s", path, verb, item));
}

static void compare(json_t *lines, const char *path, bool holds_names, json_t *before,
		    json_t *after);

// Paths are as `weir set` takes them, without "services", "routes" and "limits".
static void compare_member(json_t *lines, const char *path, bool is_name, const char *key,
			   json_t *before, json_t *after)
{
	bool holds_names =
		!is_name && (strcasecmp(key, "services") == 0 || strcasecmp(key, "routes") == 0 ||
			     strcasecmp(key, "limits") == 0);
	const char *separator = is_name ? "." : " ";
	AUTO_FREE char *inner = format_text(
		"%s%s%s", path, path[0] && !holds_names ? separator : "", holds_names ? "" : key);

	compare(lines, inner, holds_names, json_object_get(before, key),
		json_object_get(after, key));
}

static void compare(json_t *lines, const char *path, bool holds_names, json_t *before,
		    json_t *after)
{
	const char *key;
	json_t *value;

	if (json_equal(before, after))
		return;
	if (holds_names || (json_is_object(before) && json_is_object(after))) {
		json_object_foreach(before, key, value)
			compare_member(lines, path, holds_names, key, before, after);
		json_object_foreach(after, key, value)
			if (!json_object_get(before, key))
				compare_member(lines, path, holds_names, key, before, after);
	} else if (json_is_object(before) || json_is_object(after)) {
		const char *change = after ? "changed" : "removed";

		json_array_append_new(lines,
				      json_sprintf("%s: %s", path, before ? change : "added"));
	} else if (json_is_array(before) || json_is_array(after)) {
		json_auto_t *old = set_of_items(before);
		json_auto_t *new = set_of_items(after);

		add_items_missing(lines, path, "removed", old, new);
		add_items_missing(lines, path, "added", new, old);
	} else {
		json_array_append_new(lines,
				      json_sprintf("%s: %s -> %s", path,
						   before ? json_string_value(before) : "unset",
						   after ? json_string_value(after) : "unset"));
	}
}

static bool are_equal(const struct node *a, const struct node *b)
{
	if (a == b)
		return true;

	bool is_equal = a->kind == b->kind && a->count == b->count && strcmp(a->text, b->text) == 0;

	for (size_t i = 0; is_equal && i < a->count; i++)
		is_equal = are_equal(a->children[i], b->children[i]);
	return is_equal;
}

// As document_to_json(), without the keys that have the same place and value in `other`.
static json_t *to_json_apart_from(const struct node *node, const struct node *other)
{
	if (node->kind != NODE_MAP || other->kind != NODE_MAP)
		return document_to_json(node);

	json_t *json = json_object();

	for (size_t i = 0; i < node->count; i += 2) {
		const struct node *key = node->children[i], *value = node->children[i + 1];

		if (i >= other->count || !are_equal(key, other->children[i]))
			json_object_set_new(json, key->text, document_to_json(value));
		else if (!are_equal(value, other->children[i + 1]))
			json_object_set_new(json, key->text,
					    to_json_apart_from(value, other->children[i + 1]));
	}
	return json;
}

// NOLINTEND(misc-no-recursion)

json_t *document_differences(const struct node *before, const struct node *after)
{
	json_auto_t *old = to_json_apart_from(before, after);
	json_auto_t *new = to_json_apart_from(after, before);
	json_t *lines = json_array();

	compare(lines, "", false, old, new);
	return lines;
}
