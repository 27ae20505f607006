#include "text_builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_add(struct text *text, const char *format, ...)
{
	va_list arguments;
	char *piece;

	va_start(arguments, format);
	int length = vasprintf(&piece, format, arguments);

	va_end(arguments);
	must_exist(length < 0 ? NULL : piece);

	size_t needed_bytes = text->bytes + (size_t)length + 1;

	if (!text->data || needed_bytes > text->capacity) {
		text->capacity = 2 * needed_bytes;
		text->data = must_exist(realloc(text->data, text->capacity));
	}
	memcpy(text->data + text->bytes, piece, (size_t)length + 1);
	text->bytes += (size_t)length;
	free(piece);
}

void text_cut(struct text *text, size_t bytes)
{
	text->bytes = bytes;
	text->data[bytes] = '\0';
}
