// How two sets of rules differ, in words.
#pragma once

#include "base/json.h"
#include "rules/document.h"

// JSON is YAML, so this too is a valid rules file. Every scalar is a string.
json_t *document_to_json(const struct node *node);

// Returns an array of lines like "web.each-client rate: 20 cps -> 50 cps". What the two have in
// common costs little.
json_t *document_differences(const struct node *before, const struct node *after);
