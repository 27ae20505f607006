#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"

enum { FIRST_BUFFER_BYTES = 16384 };

// The size is not asked for, since pipes and files under /proc have none.
char *file_read(const char *path, size_t max_bytes, size_t *bytes, struct error *error)
{
	AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
	size_t capacity = 0;
	char *text = NULL;
	ssize_t got = file < 0 ? -1 : 1;

	for (*bytes = 0; got > 0 && *bytes <= max_bytes; *bytes += got > 0 ? (size_t)got : 0) {
		if (*bytes == capacity) {
			capacity = capacity ? 2 * capacity : FIRST_BUFFER_BYTES;
			text = must_exist(realloc(text, capacity + 1));
		}
		got = read(file, text + *bytes, capacity - *bytes);
	}
	if (got == 0) {
		text[*bytes] = '\0';
		return text;
	}
	if (got < 0)
		fail_invalid(error, "cannot read %s: %s", path, strerror(errno));
	else
		fail_invalid(error, "%s is larger than the %zu KiB that weir reads; shorten it",
			     path, max_bytes / 1024);
	free(text);
	return NULL;
}
