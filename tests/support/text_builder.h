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
#define printed(print, subject) \
	({ \
		char *printed_text = NULL; \
		size_t printed_bytes; \
		FILE *printed_to = must_exist(open_memstream(&printed_text, &printed_bytes)); \
\
		print(subject, printed_to); \
		fclose(printed_to); \
		printed_text; \
	})
