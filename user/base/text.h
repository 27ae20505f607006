// Small things that readers of typed text share.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/memory.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

static inline bool text_starts_with(const char *text, const char *start)
{
	return *text == *start && strncmp(text, start, strlen(start)) == 0;
}

// Cuts white space off both ends, in place.
char *text_trim(char *text);

// Copies `text` without its outer white space. Returns false if it does not fit.
bool text_copy_trimmed(char *buffer, size_t buffer_bytes, const char *text);

// Reads a whole decimal number of at most `max`, with nothing after it but white space.
bool text_to_number(const char *text, unsigned long max, unsigned long *number);

// Returns text for the caller to free.
char *texts_join(const struct texts *texts, const char *separator);

// Collects the words that would have been right, to offer them when another is typed.
struct choices {
	const char *typed;
	const char *nearest;
	size_t nearest_distance;
	char all[512];
};

void choices_add(struct choices *choices, const char *word);

// "did you mean X?" if one is close, and otherwise "choose from A, B, C". Call it once.
const char *choices_advice(struct choices *choices);
