// The bytes are the rows, the texts, and last the size of the rows.
#include "base/packed.h"

#include <string.h>
#include <sys/param.h>

static struct packed *table_of(const char *data, size_t bytes)
{
	struct packed *table = shared_new(sizeof(*table) + bytes, NULL);

	table->bytes = bytes;
	memcpy(table->data, data, bytes);
	return table;
}

static size_t rows_bytes_of(const char *data, size_t bytes)
{
	uint64_t rows_bytes;

	memcpy(&rows_bytes, data + bytes - sizeof(rows_bytes), sizeof(rows_bytes));
	return rows_bytes;
}

static void *extend(struct packer_bytes *bytes, size_t more)
{
	if (!bytes->items || bytes->count + more > bytes->capacity) {
		bytes->capacity = MAX(2 * bytes->capacity, bytes->count + more + 1);
		bytes->items = must_exist(realloc(bytes->items, bytes->capacity));
	}
	bytes->count += more;
	return bytes->items + bytes->count - more;
}

static void append(struct packer_bytes *bytes, const void *data, size_t count)
{
	if (count)
		memcpy(extend(bytes, count), data, count);
}

void packer_resume(struct packer *packer, const struct packed *table)
{
	struct packed_view packed = packed_open(table, 1);

	append(&packer->rows, packed.rows, packed.count);
	append(&packer->texts, packed.texts, packed.text_bytes);
}

void *packer_add_row(struct packer *packer, size_t row_bytes)
{
	return memset(extend(&packer->rows, row_bytes), 0, row_bytes);
}

uint32_t packer_add_text(struct packer *packer, const char *text)
{
	if (!text)
		return 0;

	size_t length = 0, hash = 0;

	for (; text[length]; length++)
		hash = hash * 33 + (unsigned char)text[length];

	uint32_t *recent = &packer->recent_texts[hash % PACKER_RECENT_TEXTS];

	if (!*recent || strcmp(packer->texts.items + *recent - 1, text) != 0) {
		*recent = (uint32_t)packer->texts.count + 1;
		append(&packer->texts, text, length + 1);
	}
	return *recent;
}

struct packed *packer_finish(struct packer *packer)
{
	uint64_t rows_bytes = packer->rows.count;

	append(&packer->rows, packer->texts.items, packer->texts.count);
	append(&packer->rows, &rows_bytes, sizeof(rows_bytes));

	struct packed *table = table_of(packer->rows.items, packer->rows.count);

	packer_free(packer);
	return table;
}

void packer_free(struct packer *packer)
{
	free(packer->rows.items);
	free(packer->texts.items);
	*packer = (struct packer){ 0 };
}

struct packed *packed_from_bytes(const char *data, size_t bytes)
{
	if (bytes < sizeof(uint64_t))
		return NULL;

	size_t end = bytes - sizeof(uint64_t), rows_bytes = rows_bytes_of(data, bytes);

	if (!rows_bytes || rows_bytes > end || (rows_bytes < end && data[end - 1]))
		return NULL;
	return table_of(data, bytes);
}

struct packed *packed_copy(const struct packed *table)
{
	return table_of(table->data, table->bytes);
}

bool packed_equal(const struct packed *a, const struct packed *b)
{
	return a && b && a->bytes == b->bytes && memcmp(a->data, b->data, a->bytes) == 0;
}

struct packed_view packed_open(const struct packed *table, size_t row_bytes)
{
	if (!table)
		return (struct packed_view){ 0 };

	size_t rows_bytes = rows_bytes_of(table->data, table->bytes);

	return (struct packed_view){ (void *)table->data, rows_bytes / row_bytes,
				     table->data + rows_bytes,
				     table->bytes - sizeof(uint64_t) - rows_bytes };
}

struct packed_view packer_view(const struct packer *packer, size_t row_bytes)
{
	return (struct packed_view){ packer->rows.items, packer->rows.count / row_bytes,
				     packer->texts.items, packer->texts.count };
}
