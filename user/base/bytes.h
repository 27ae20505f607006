// A run of bytes that belongs to somebody else.
#pragma once

#include <string.h>

struct bytes {
	const char *data;
	size_t count;
};

static inline struct bytes bytes_of_text(const char *text)
{
	return (struct bytes){ text, strlen(text) };
}
