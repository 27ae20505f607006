#pragma once

#include <stddef.h>

// Returns hexadecimal digits for the caller to free. `algorithm` is OpenSSL's name for it.
char *digest_of(const char *algorithm, const void *data, size_t bytes);
char *sha256_of_text(const char *text);
