#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

// ASan sees an overflow only at the end of a whole block. GCC and Clang announce it differently.
#if defined(__SANITIZE_ADDRESS__)
#define CUTS_BLOCKS false
#elif defined(__has_feature)
#define CUTS_BLOCKS (!__has_feature(address_sanitizer))
#else
#define CUTS_BLOCKS true
#endif

enum { SMALL_BYTES = 2048, BLOCK_BYTES = 64 * 1024 };

void free_pointed_to(void *pointer_to_pointer)
{
	void *pointer;

	memcpy((void *)&pointer, pointer_to_pointer, sizeof(pointer));
	free(pointer);
}

void close_pointed_to(int *fd)
{
	if (*fd >= 0)
		close(take_fd(fd));
}

int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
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

void mapping_close(struct mapping *mapping)
{
	if (mapping->data)
		munmap(mapping->data, mapping->bytes);
	*mapping = (struct mapping){ 0 };
}

void *arena_adopt(struct arena *arena, void *block)
{
	*vector_append(&arena->blocks) = block;
	return block;
}

void arena_adopt_mapping(struct arena *arena, struct mapping mapping)
{
	*vector_append(&arena->mappings) = mapping;
}

void *arena_allocate(struct arena *arena, size_t count, size_t item_bytes)
{
	if (!CUTS_BLOCKS || count > SMALL_BYTES || item_bytes > SMALL_BYTES ||
	    count * item_bytes > SMALL_BYTES)
		return arena_adopt(arena, allocate_zeroed(count, item_bytes));

	size_t bytes = roundup(MAX(count * item_bytes, 1), _Alignof(max_align_t));

	if (bytes > arena->spare_bytes) {
		arena->spare = arena_adopt(arena, allocate_zeroed(1, BLOCK_BYTES));
		arena->spare_bytes = BLOCK_BYTES;
	}
	arena->spare += bytes;
	arena->spare_bytes -= bytes;
	return arena->spare - bytes;
}

char *arena_copy_text(struct arena *arena, const char *text)
{
	if (!text)
		return NULL;

	size_t bytes = strlen(text) + 1;

	return memcpy(arena_allocate(arena, bytes, 1), text, bytes);
}

void arena_free(struct arena *arena)
{
	vector_for_each(block, &arena->blocks)
		free(*block);
	vector_for_each(mapping, &arena->mappings)
		mapping_close(mapping);
	free((void *)arena->blocks.items);
	free(arena->mappings.items);
	*arena = (struct arena){ 0 };
}

void *arena_grow(struct arena *arena, void *items, size_t count, size_t *capacity,
		 size_t item_bytes)
{
	if (count < *capacity)
		return items;
	*capacity = 2 * count + 1;

	void *grown = arena_allocate(arena, *capacity, item_bytes);

	return count ? memcpy(grown, items, count * item_bytes) : grown;
}

void texts_add(struct arena *arena, struct texts *texts, const char *text)
{
	const char *copy = arena_copy_text(arena, text);

	*arena_append(arena, texts) = copy;
}

struct texts texts_copy(struct arena *arena, const struct texts *texts)
{
	struct texts copy = { 0 };

	vector_for_each(text, texts)
		texts_add(arena, &copy, *text);
	return copy;
}

// It comes just before the object.
struct shared_header {
	_Alignas(max_align_t) size_t references;
	void (*destroy)(void *object);
};

void *shared_new(size_t bytes, void (*destroy)(void *object))
{
	struct shared_header *header = allocate_zeroed(1, sizeof(*header) + bytes);

	*header = (struct shared_header){ 1, destroy };
	return header + 1;
}

void *shared_hold(const void *object)
{
	if (object)
		((struct shared_header *)object - 1)->references++;
	return (void *)object;
}

void shared_drop(const void *object)
{
	struct shared_header *header = object ? (struct shared_header *)object - 1 : NULL;

	if (!header || --header->references)
		return;
	if (header->destroy)
		header->destroy(header + 1);
	free(header);
}

void drop_pointed_to(void *pointer_to_pointer)
{
	shared_drop(*(void **)pointer_to_pointer);
}
