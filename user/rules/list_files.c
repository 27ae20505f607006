#include "rules/list_files.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"

struct list_file *list_files_find(const struct list_files *files, enum listing listing,
				  const char *path)
{
	uint32_t position;

	return hash_index_get(&files->index, hash_text(listing, path), &position)
		       ? &files->items[position]
		       : NULL;
}

struct list_file *list_files_add(struct list_files *files, enum listing listing, const char *path)
{
	struct list_file *file = list_files_find(files, listing, path);

	if (file)
		return file;
	hash_index_set(&files->index, hash_text(listing, path), (uint32_t)files->count);
	file = vector_append(files);
	*file = (struct list_file){ .path = path, .listing = listing };
	return file;
}

static void list_content_free(struct list_content *content)
{
	if (content->entries.capacity)
		free(content->entries.items);
	*content = (struct list_content){ 0 };
}

void list_files_free(struct list_files *files)
{
	vector_for_each(file, files)
		list_content_free(&file->content);
	free(files->items);
	hash_index_free(&files->index);
	*files = (struct list_files){ 0 };
}

const char *listing_key(enum listing listing)
{
	static const char *const keys[] = { [LISTING_NONE] = "services",
					    [LISTING_DENY] = "deny",
					    [LISTING_PROXY] = "proxies",
					    [LISTING_ALLOW] = "allow" };

	return keys[listing];
}

static int compare_entries(const void *a, const void *b)
{
	const struct list_entry *first = a, *second = b;
	int order = prefix_compare(&first->prefix, &second->prefix);

	return order ? order : THREE_WAY(second->listing, first->listing);
}

static size_t pile_of(const struct list_entry *entry)
{
	return (size_t)entry->prefix.family << 16 | (size_t)entry->prefix.address[0] << 8 |
	       entry->prefix.address[1];
}

// A long list is first dealt into piles by its leading bits, which saves most comparisons.
void list_entries_sort(struct list_entries *entries)
{
	enum { PILE_COUNT = FAMILY_COUNT << 16, LEAST_DEALT = 10000 };

	if (entries->count < LEAST_DEALT) {
		vector_sort(entries, compare_entries);
		return;
	}

	AUTO_FREE uint32_t *next = allocate_zeroed(PILE_COUNT + 1, sizeof(*next));
	struct list_entry *dealt = allocate_zeroed(entries->count, sizeof(*dealt));

	vector_for_each(entry, entries)
		next[pile_of(entry) + 1]++;
	for (size_t pile = 0; pile < PILE_COUNT; pile++)
		next[pile + 1] += next[pile];
	vector_for_each(entry, entries)
		dealt[next[pile_of(entry)]++] = *entry;
	free(entries->items);
	*entries = (struct list_entries){ dealt, entries->count, entries->count };
	for (size_t pile = 0, first = 0; pile < PILE_COUNT; first = next[pile++])
		qsort(dealt + first, next[pile] - first, sizeof(*dealt), compare_entries);
}

static int fail_for_size(const struct list_file *file, struct error *error)
{
	return fail_at(error, &file->name->place,
		       "the list files come to more than %d MiB with this one; shorten them, or "
		       "name fewer",
		       MAX_ALL_LIST_FILES_BYTES >> 20);
}

int list_file_read(struct list_file *file, struct list_allowance *allowance, struct error *error)
{
	struct feed feed = { file->path, (uint8_t)file->listing,
			     .max_entries = MIN(allowance->entries, MAX_LIST_ENTRIES) };
	struct stat status = { 0 };
	size_t bytes;

	stat(file->path, &status);

	AUTO_FREE char *text = file_read(file->path, MAX_LIST_FILE_BYTES, &bytes, error);

	if (!text)
		return fail_at(error, &file->name->place, "%s", error->text);

	int result = feed_parse(&feed, text, bytes, error);

	bytes = MAX(bytes, feed.unpacked_bytes);
	if (result >= 0 && bytes > allowance->bytes)
		result = fail_for_size(file, error);
	if (result < 0) {
		free(feed.entries.items);
		return -1;
	}
	allowance->bytes -= bytes;
	allowance->entries -= feed.entries.count;

	struct prefix open_end = feed.ends_in_entry
					 ? feed.entries.items[feed.entries.count - 1].prefix
					 : (struct prefix){ 0 };

	// Each edit classifies them again, which is quick if they are in order.
	if (file->listing == LISTING_NONE)
		list_entries_sort(&feed.entries);
	file->content = (struct list_content){ .entries = feed.entries,
					       .digest = HASH_ITEMS(0, feed.entries),
					       .modified_s = (uint64_t)MAX(status.st_mtime, 0),
					       .open_end = open_end };
	return result;
}

struct list_content list_content_borrow(const struct list_content *content)
{
	struct list_content view = *content;

	view.entries.capacity = 0;
	return view;
}
