// Bytes that grow at their end. A buffer starts zeroed.
#pragma once

#include <string.h>

#include "base/memory.h"

struct buffer {
	char *data;
	size_t bytes;
	size_t capacity;
};

static inline void buffer_add(struct buffer *buffer, const char *data, size_t bytes)
{
	if (!buffer->data || buffer->bytes + bytes > buffer->capacity) {
		buffer->capacity = 2 * (buffer->bytes + bytes) + 1;
		buffer->data = must_exist(realloc(buffer->data, buffer->capacity));
	}
	memcpy(buffer->data + buffer->bytes, data, bytes);
	buffer->bytes += bytes;
}

static inline void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

static inline void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}
