// Allocation that cannot fail (the process ends instead), growing arrays, and scoped cleanup.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointed_to)
#define AUTO_CLOSE CLEANUP(close_pointed_to)

void free_pointed_to(void *pointer_to_pointer);
void close_pointed_to(int *fd);

// Hands a descriptor out of its AUTO_CLOSE variable.
int take_fd(int *fd);

__attribute__((returns_nonnull)) void *must_exist(void *allocation);
__attribute__((returns_nonnull)) void *allocate_zeroed(size_t count, size_t item_bytes);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *format_text(const char *format, ...);

#define VECTOR(type) NAMED_VECTOR(, type)
#define NAMED_VECTOR(name, type) \
	struct name { \
		type *items; \
		size_t count; \
		size_t capacity; \
	}
#define AUTO_VECTOR(type) CLEANUP(free_pointed_to) VECTOR(type)

// Appends a zeroed item and yields its address, which holds until the next append.
#define vector_append(vector) \
	((vector)->items = vector_grow((vector)->items, (vector)->count, &(vector)->capacity, \
				       sizeof(*(vector)->items)), \
	 &(vector)->items[(vector)->count++])
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name to declare
#define vector_for_each(item, vector) \
	for (typeof((vector)->items + 0) item = (vector)->items; \
	     item && item < (vector)->items + (vector)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)
#define vector_sort(vector, compare) \
	((vector)->count \
		 ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare) \
		 : (void)0)

__attribute__((returns_nonnull)) void *vector_grow(void *items, size_t count, size_t *capacity,
						   size_t item_bytes);

// For comparison functions.
#define THREE_WAY(a, b) (((a) > (b)) - ((a) < (b)))

// Memory from mmap().
struct mapping {
	void *data;
	size_t bytes;
};

void mapping_close(struct mapping *mapping);

// Allocations that are freed together.
struct arena {
	VECTOR(void *) blocks;
	VECTOR(struct mapping) mappings;
	char *spare; // the rest of the block that small allocations are cut from
	size_t spare_bytes;
};

// The memory is zeroed.
__attribute__((returns_nonnull)) void *arena_allocate(struct arena *arena, size_t count,
						      size_t item_bytes);
// Takes over a block from malloc.
void *arena_adopt(struct arena *arena, void *block);
#define arena_format(arena, ...) ((char *)arena_adopt(arena, format_text(__VA_ARGS__)))
void arena_adopt_mapping(struct arena *arena, struct mapping mapping);
// Returns null for null.
char *arena_copy_text(struct arena *arena, const char *text);
void arena_free(struct arena *arena);

// As vector_append(), for a vector whose items are in the arena.
#define arena_append(arena, vector) \
	((vector)->items = arena_grow(arena, (vector)->items, (vector)->count, \
				      &(vector)->capacity, sizeof(*(vector)->items)), \
	 &(vector)->items[(vector)->count++])

__attribute__((returns_nonnull)) void *arena_grow(struct arena *arena, void *items, size_t count,
						  size_t *capacity, size_t item_bytes);

NAMED_VECTOR(texts, const char *);

// Both put the list and a copy of each text in the arena.
void texts_add(struct arena *arena, struct texts *texts, const char *text);
struct texts texts_copy(struct arena *arena, const struct texts *texts);

#define texts_add_format(arena, texts, ...) \
	(*arena_append(arena, texts) = arena_format(arena, __VA_ARGS__))

// A zeroed allocation with a count of references, which starts at one. The last shared_drop() calls
// `destroy`, unless that is null, and frees it.
__attribute__((returns_nonnull)) void *shared_new(size_t bytes, void (*destroy)(void *object));
// These take null too.
void *shared_hold(const void *object);
void shared_drop(const void *object);
void drop_pointed_to(void *pointer_to_pointer);
#define AUTO_DROP CLEANUP(drop_pointed_to)
