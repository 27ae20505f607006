#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void free_pointed_to(void *pointer_to_pointer)
{
	void *pointer;

	memcpy((void *)&pointer, pointer_to_pointer, sizeof(pointer));
	free(pointer);
}

void close_pointed_to(int *descriptor)
{
	if (*descriptor >= 0)
		close(take_descriptor(descriptor));
}

int take_descriptor(int *descriptor)
{
	int taken = *descriptor;

	*descriptor = -1;
	return taken;
}

void *must_exist(void *allocation)
{
	if (!allocation) {
		fputs("weir: out of memory\n", stderr);
		exit(EXIT_FAILURE);
	}
	return allocation;
}

void *allocate_zeroed(size_t count, size_t item_bytes)
{
	return must_exist(calloc(count ? count : 1, item_bytes));
}

char *format_text(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);

	va_end(arguments);
	return must_exist(length < 0 ? NULL : text);
}

void *vector_grow(void *items, size_t count, size_t *capacity, size_t item_bytes)
{
	if (count >= *capacity) {
		*capacity = count ? 2 * count : 2;
		items = must_exist(reallocarray(items, *capacity, item_bytes));
	}
	memset((char *)items + count * item_bytes, 0, item_bytes);
	return items;
}

void *arena_adopt(struct arena *arena, void *block)
{
	*vector_append(&arena->blocks) = block;
	return block;
}

void *arena_allocate(struct arena *arena, size_t count, size_t item_bytes)
{
	return arena_adopt(arena, allocate_zeroed(count, item_bytes));
}

char *arena_copy_text(struct arena *arena, const char *text)
{
	return arena_adopt(arena, must_exist(strdup(text)));
}

void arena_free(struct arena *arena)
{
	vector_for_each(block, &arena->blocks)
		free(*block);
	free((void *)arena->blocks.items);
	*arena = (struct arena){ 0 };
}
