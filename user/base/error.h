// Failures travel as one line of text that names the place and the cure.
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct error {
	bool invalid_input; // wrong usage or invalid rules, rather than a failure to act
	bool located;	    // the text starts with FILE:LINE:COLUMN
	char text[1024];
};

// Each fills in `error` and returns -1. The text is made printable UTF-8.
PRINTF_LIKE(2) int fail(struct error *error, const char *format, ...);
PRINTF_LIKE(2) int fail_invalid(struct error *error, const char *format, ...);

// Copies as many whole characters as fit, made printable. `shown` must start as zeros.
void copy_printable(char *shown, size_t room_bytes, const char *text);
