#include "base/error.h"

#include <ctype.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

// Returns the length of the character that `text` starts with, or 0 unless it is printable.
static size_t printable_bytes(const char *text)
{
	const unsigned char *c = (const unsigned char *)text;

	if (isascii(c[0]))
		return !iscntrl(c[0]);

	size_t bytes = strnlen(text, 2U + (c[0] >= 0xe0) + (c[0] >= 0xf0));
	json_auto_t *as_utf8 = json_stringn(text, bytes);
	bool is_c1_control = c[0] == 0xc2 && c[1] < 0xa0;

	return as_utf8 && !is_c1_control ? bytes : 0;
}

// What to show for the character that `text` starts with, or null to show it as it is.
static const char *stand_in_for(const char *text, bool is_printable)
{
	// Text that is pasted from a page brings these along, unseen.
	static const char *const names[][2] = {
		{ NO_BREAK_SPACE, "<no-break space>" },
		{ "\xe2\x80\xaf", "<narrow no-break space>" },
		{ "\xe2\x80\x8b", "<zero-width space>" },
		{ BYTE_ORDER_MARK, "<byte-order mark>" },
		{ "\t", "<tab>" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (text_starts_with(text, names[i][0]))
			return names[i][1];
	return is_printable ? NULL : "?";
}

void copy_printable(char *shown, size_t room_bytes, const char *text)
{
	while (*text) {
		size_t bytes = printable_bytes(text);
		const char *stand_in = stand_in_for(text, bytes > 0);
		size_t piece_bytes = stand_in ? strlen(stand_in) : bytes;

		if (piece_bytes >= room_bytes)
			return;
		shown = mempcpy(shown, stand_in ? stand_in : text, piece_bytes);
		room_bytes -= piece_bytes;
		text += bytes ? bytes : 1;
	}
}

static __attribute__((format(printf, 3, 0))) void describe(struct error *error, bool invalid_input,
							   const char *format, va_list arguments)
{
	// Built apart, so that the old text can be one of the arguments.
	struct error described = { .invalid_input = invalid_input };
	char text[sizeof(described.text)];

	vsnprintf(text, sizeof(text), format, arguments);
	copy_printable(described.text, sizeof(described.text), text);
	*error = described;
}

int fail(struct error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	describe(error, false, format, arguments);
	va_end(arguments);
	return -1;
}

int fail_invalid(struct error *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	describe(error, true, format, arguments);
	va_end(arguments);
	return -1;
}
