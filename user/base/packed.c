// The bytes are the rows, the texts, and last the size of the rows.
#include "base/packed.h"

#include <string.h>
#include <sys/param.h>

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

void packer_resume(struct packer *packer, const json_t *table)
{
	struct packed packed = packed_open(table, 1);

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

json_t *packer_finish(struct packer *packer)
{
	uint64_t rows_bytes = packer->rows.count;

	append(&packer->rows, packer->texts.items, packer->texts.count);
	append(&packer->rows, &rows_bytes, sizeof(rows_bytes));

	json_t *table = must_exist(json_stringn_nocheck(packer->rows.items, packer->rows.count));

	packer_free(packer);
	return table;
}

void packer_free(struct packer *packer)
{
	free(packer->rows.items);
	free(packer->texts.items);
	*packer = (struct packer){ 0 };
}

bool packed_is_whole(const char *data, size_t bytes)
{
	uint64_t rows_bytes;

	if (bytes < sizeof(rows_bytes))
		return false;
	bytes -= sizeof(rows_bytes);
	memcpy(&rows_bytes, data + bytes, sizeof(rows_bytes));
	return rows_bytes && (rows_bytes == bytes || (rows_bytes < bytes && !data[bytes - 1]));
}

struct packed packed_open(const json_t *table, size_t row_bytes)
{
	char *data = (char *)json_string_value(table);
	uint64_t rows_bytes;

	if (!data)
		return (struct packed){ 0 };

	size_t bytes = json_string_length(table) - sizeof(rows_bytes);

	memcpy(&rows_bytes, data + bytes, sizeof(rows_bytes));
	return (struct packed){ data, rows_bytes / row_bytes, data + rows_bytes,
				bytes - rows_bytes };
}

struct packed packer_view(const struct packer *packer, size_t row_bytes)
{
	return (struct packed){ packer->rows.items, packer->rows.count / row_bytes,
				packer->texts.items, packer->texts.count };
}
