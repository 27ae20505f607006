#include "cli/list_copies.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/state_dir.h"
#include "base/text.h"
#include "fleet/revision_cache.h"

#define COPY_PREFIX "list-"

enum {
	COPY_FORMAT = 1,
	MAX_COPY_BYTES = 128 << 20,
	// Rules that stand in for a while must not cost the usual ones their copies.
	UNUSED_COPY_DAYS = 30,
};

static char *name_of(const struct list_file *file)
{
	AUTO_FREE char *digest = sha256_of_text(file->path);

	return format_text(COPY_PREFIX "%s-%s", listing_key(file->listing), digest);
}

static uint64_t checksum(struct bytes bytes)
{
	return crc32_z(0, (const Bytef *)bytes.data, bytes.count);
}

static bool is_up_to_date(const char *path, const struct list_content *content)
{
	FILE *copy = fopen(path, "re");
	struct stat status;

	if (!copy)
		return false;

	json_auto_t *header = json_loadf(copy, JSON_DISABLE_EOF_CHECK, NULL);
	size_t bytes = (size_t)ftell(copy) + 1 + content->entries.count * sizeof(struct list_entry);
	bool is_whole = fstat(fileno(copy), &status) == 0 && (size_t)status.st_size == bytes;

	fclose(copy);
	return is_whole && json_count_at(header, "format") == COPY_FORMAT &&
	       json_count_at(header, "digest") == content->digest;
}

static int keep_copy(const struct list_file *file, struct error *error)
{
	const struct list_content *content = &file->content;
	AUTO_FREE char *name = name_of(file);
	AUTO_FREE char *path = state_dir_writable_path("", name, error);

	if (!path)
		return -1;
	// A fleet's revision has its own copies here.
	if (strncmp(file->path, path, strlen(path) - strlen(name)) == 0 &&
	    text_starts_with(basename(file->path), REVISION_CACHE_FILE_PREFIX))
		return 0;
	if (is_up_to_date(path, content) && utimensat(AT_FDCWD, path, NULL, 0) == 0)
		return 0;

	struct bytes entries = { (const char *)content->entries.items,
				 content->entries.count * sizeof(struct list_entry) };
	json_auto_t *header = must_exist(
		json_pack("{si ss sI sI sI}", "format", COPY_FORMAT, "path", file->path,
			  "modified_s", (json_int_t)content->modified_s, "digest",
			  (json_int_t)content->digest, "crc32", (json_int_t)checksum(entries)));
	AUTO_FREE char *line = must_exist(json_dumps(header, JSON_COMPACT));
	size_t bytes = strlen(line) + 1 + entries.count;
	AUTO_FREE char *copy = allocate_zeroed(bytes, 1);
	char *end_of_line = stpcpy(copy, line);

	*end_of_line = '\n';
	if (entries.count)
		memcpy(end_of_line + 1, entries.data, entries.count);
	return state_dir_replace(path, (struct bytes){ copy, bytes }, OUTLASTS_POWER_CUT, error);
}

// Those in use have just been touched.
static void remove_unused_copies(void)
{
	time_t oldest_s = time(NULL) - (time_t)(UNUSED_COPY_DAYS * NS_PER_DAY / NS_PER_SECOND);
	AUTO_DIR *dir = opendir(state_dir());
	struct stat status;

	for (const char *entry; (entry = dir_next(dir));) {
		AUTO_FREE char *path = format_text("%s/%s", state_dir(), entry);

		if (text_starts_with(entry, COPY_PREFIX) && stat(path, &status) == 0 &&
		    status.st_mtime < oldest_s)
			unlink(path);
	}
}

void list_copies_keep(const struct rules *rules)
{
	struct error error;

	// Only entries that were carried over as they were come with a digest.
	if (!rules->list_files.count || rules->file_entries_digest)
		return;
	vector_for_each(file, &rules->list_files) {
		if (file->content.is_incomplete || !keep_copy(file, &error))
			continue;
		fprintf(stderr, "The lists are in force, but have no copy for the next boot: %s.\n",
			error.text);
		return;
	}
	remove_unused_copies();
}

bool list_copy_read(struct list_file *file)
{
	AUTO_FREE char *name = name_of(file);
	AUTO_FREE char *path = format_text("%s/%s", state_dir(), name);
	size_t bytes;
	AUTO_FREE char *copy = file_read(path, MAX_COPY_BYTES, &bytes, &(struct error){ 0 });
	const char *end_of_line = copy ? strchr(copy, '\n') : NULL;

	if (!end_of_line)
		return false;

	json_auto_t *header = json_loadb(copy, (size_t)(end_of_line - copy), 0, NULL);
	struct bytes kept = { end_of_line + 1, bytes - (size_t)(end_of_line + 1 - copy) };
	size_t count = kept.count / sizeof(struct list_entry);

	if (json_count_at(header, "format") != COPY_FORMAT ||
	    json_count_at(header, "crc32") != checksum(kept)) {
		// So that it is written afresh, though its first line may be right.
		unlink(path);
		return false;
	}

	struct list_entries entries = { allocate_zeroed(count + 1, sizeof(struct list_entry)),
					count, count + 1 };

	memcpy(entries.items, kept.data, count * sizeof(struct list_entry));
	file->content = (struct list_content){ .entries = entries,
					       .digest = HASH_ITEMS(0, entries),
					       .modified_s = json_count_at(header, "modified_s") };
	return true;
}
