#include "expect.h"

#include <stdarg.h>
#include <stdio.h>

enum { MAX_NOTE_BYTES = 1024 };

void expect_number_at(const char *file, int line, const char *what, long double actual,
		      long double least, long double most, const char *format, ...)
{
	char note[MAX_NOTE_BYTES];
	va_list arguments;

	if (actual >= least && actual <= most)
		return;
	va_start(arguments, format);
	vsnprintf(note, sizeof(note), format, arguments);
	va_end(arguments);
	if (least == most)
		cr_expect_fail("%s:%d: %s is %.19Lg, not %.19Lg.%s", file, line, what, actual,
			       least, note);
	else
		cr_expect_fail("%s:%d: %s is %.19Lg, not from %.19Lg to %.19Lg.%s", file, line,
			       what, actual, least, most, note);
}

void expect_text_at(const char *file, int line, const char *actual, const char *expected,
		    bool whole, const char *format, ...)
{
	char note[MAX_NOTE_BYTES];
	va_list arguments;

	if (actual && (whole ? strcmp(actual, expected) == 0 : strstr(actual, expected) != NULL))
		return;
	va_start(arguments, format);
	vsnprintf(note, sizeof(note), format, arguments);
	va_end(arguments);
	cr_expect_fail("%s:%d: \"%s\" %s \"%s\".%s", file, line, actual ? actual : "(null)",
		       whole ? "is not" : "lacks", expected, note);
}

void skip_because(const char *format, ...)
{
	char reason[MAX_NOTE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	// A warning through Criterion would fail the whole run.
	fprintf(stderr, "skipped: %s\n", reason);
	cr_skip_test("%s", reason);
}

static const json_t *follow_path(const json_t *root, const char *path)
{
	for (const char *key = path; *key;) {
		size_t length = strcspn(key, ".");

		root = json_object_getn(root, key, length);
		key += length + (key[length] == '.');
	}
	return root;
}

const json_t *value_at_path(const json_t *root, const char *format, ...)
{
	char path[MAX_NOTE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	root = follow_path(root, path);
	cr_assert(root, "there is nothing at %s", path);
	return root;
}

uint64_t count_at_path(const json_t *root, const char *format, ...)
{
	char path[MAX_NOTE_BYTES];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	root = follow_path(root, path);
	cr_assert(json_is_integer(root), "there is no count at %s", path);
	return (uint64_t)json_integer_value(root);
}
