// Text that is written piece by piece, such as generated rules.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "base/memory.h"

struct text {
	char *data;
	size_t bytes;
	size_t capacity;
};

#define AUTO_TEXT CLEANUP(free_pointed_to) struct text

PRINTF_LIKE(2) void text_add(struct text *text, const char *format, ...);
// Takes back what was added since the text was `bytes` long.
void text_cut(struct text *text, size_t bytes);

// Returns what `print` writes, for the caller to free.
char *printed(void (*print)(const json_t *, FILE *), const json_t *report);
