// Bytes that grow at their end. A buffer starts zeroed.
#pragma once

#include <string.h>

#include "base/memory.h"

enum { LEAST_BUFFER_BYTES = 128 };

struct buffer {
	char *data;
	size_t bytes;
	size_t capacity;
};

static inline void buffer_add(struct buffer *buffer, const char *data, size_t bytes)
{
	if (!bytes)
		return;
	if (!buffer->data || buffer->bytes + bytes > buffer->capacity) {
		buffer->capacity = 2 * (buffer->bytes + bytes) + LEAST_BUFFER_BYTES;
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

// Takes bytes off its start. An empty buffer then holds no memory.
static inline void buffer_consume(struct buffer *buffer, size_t bytes)
{
	buffer->bytes -= bytes;
	if (buffer->bytes)
		memmove(buffer->data, buffer->data + bytes, buffer->bytes);
	else
		buffer_free(buffer);
}
