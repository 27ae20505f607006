// Criterion, and expectations that show both values when they fail.
#pragma once

#include <criterion/criterion.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"

// Holds any 64-bit integer exactly. The value is worked out in its own type first.
#define AS_NUMBER(value) \
	({ \
		__auto_type own_type = (value); \
		(long double)own_type; \
	})

// Each takes an optional format and arguments, which name the case.
#define expect_between(actual, least, most, ...) \
	expect_number_at(__FILE__, __LINE__, #actual, AS_NUMBER(actual), AS_NUMBER(least), \
			 AS_NUMBER(most), " " __VA_ARGS__)
#define expect_number(actual, expected, ...) expect_between(actual, expected, expected, __VA_ARGS__)
#define expect_text(actual, expected, ...) \
	expect_text_at(__FILE__, __LINE__, actual, expected, true, " " __VA_ARGS__)
#define expect_text_has(actual, part, ...) \
	expect_text_at(__FILE__, __LINE__, actual, part, false, " " __VA_ARGS__)

// For a call that returns 0 on success, and otherwise fills in `error`.
#define assert_succeeds(call, error) cr_assert((call) == 0, "%s", (error).text)

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here
#define for_each_case(item, cases) \
	for (typeof(&(cases)[0]) item = (cases); item < (cases) + ARRAY_LENGTH(cases); item++)
// NOLINTEND(bugprone-macro-parentheses)

PRINTF_LIKE(7)
void expect_number_at(const char *file, int line, const char *what, long double actual,
		      long double least, long double most, const char *format, ...);
PRINTF_LIKE(6)
void expect_text_at(const char *file, int line, const char *actual, const char *expected,
		    bool whole, const char *format, ...);

// Ends the test, and says why even when Criterion is not verbose.
PRINTF_LIKE(1) void skip_because(const char *format, ...);

// The value at a path like "services.dns.breaker". The test fails if there is none.
PRINTF_LIKE(2) const json_t *value_at_path(const json_t *root, const char *format, ...);
// The count at a path like "services.dns.passed". The test fails if there is none.
PRINTF_LIKE(2) uint64_t count_at_path(const json_t *root, const char *format, ...);
