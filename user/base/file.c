#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

enum { FIRST_BUFFER_BYTES = 16384, WRITER_PATIENCE_MS = 1000, MAX_PEEKED_BYTES = 4 << 20 };

// A named pipe reads as empty until it has a writer, which poll() tells from one that has left.
static ssize_t read_when_ready(int file, bool is_pipe, char *buffer, size_t bytes,
			       bool *has_no_writer)
{
	struct pollfd input = { .fd = file, .events = POLLIN };
	bool is_silent = is_pipe && poll(&input, 1, WRITER_PATIENCE_MS) == 0;
	ssize_t got;

	while ((got = read(file, buffer, bytes)) < 0 && errno == EAGAIN) {
		is_silent = false;
		poll(&input, 1, -1);
	}
	*has_no_writer = is_silent && !got && poll(&input, 1, 0) == 0;
	return got;
}

// The size is not asked for, since pipes and files under /proc have none.
char *file_read(const char *path, size_t max_bytes, size_t *bytes, struct error *error)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;
	bool is_pipe = file >= 0 && fstat(file, &status) == 0 && S_ISFIFO(status.st_mode),
	     has_no_writer = false;
	size_t capacity = 0;
	char *text = NULL;
	ssize_t got = file < 0 ? -1 : 1;

	for (*bytes = 0; got > 0 && *bytes <= max_bytes; *bytes += got > 0 ? (size_t)got : 0) {
		if (*bytes == capacity) {
			capacity = MIN(capacity ? 2 * capacity : FIRST_BUFFER_BYTES, max_bytes + 1);
			text = must_exist(realloc(text, capacity + 1));
		}
		got = read_when_ready(file, is_pipe, text + *bytes, capacity - *bytes,
				      &has_no_writer);
	}
	if (got == 0 && !has_no_writer) {
		text[*bytes] = '\0';
		return text;
	}
	if (has_no_writer)
		fail_invalid(
			error,
			"%s is a pipe that nothing writes to; start its writer, or name a file",
			path);
	else if (got < 0)
		fail_invalid(error, "cannot read %s: %s", path, strerror(errno));
	else
		fail_invalid(error, "%s is larger than the %zu %s that weir reads; shorten it",
			     path, max_bytes >> (max_bytes >> 20 ? 20 : 10),
			     max_bytes >> 20 ? "MiB" : "KiB");
	free(text);
	return NULL;
}

char *file_peek(const char *path)
{
	return file_read(path, MAX_PEEKED_BYTES, &(size_t){ 0 }, &(struct error){ 0 });
}

char *boot_id(void)
{
	char *id = file_peek("/proc/sys/kernel/random/boot_id");

	return id ? id : format_text("%s", "");
}

const char *dir_next(DIR *dir)
{
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (entry->d_name[0] != '.')
			return entry->d_name;
	return NULL;
}

void dir_close(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

bool file_write_all(int file, struct bytes content)
{
	for (size_t done = 0; done < content.count;) {
		ssize_t written = write(file, content.data + done, content.count - done);

		if (written < 0)
			return false;
		done += (size_t)written;
	}
	return true;
}
