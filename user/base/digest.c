#include "base/digest.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

char *digest_of(const char *algorithm, const void *data, size_t bytes)
{
	unsigned char digest[EVP_MAX_MD_SIZE];
	size_t length = 0;

	must_exist(EVP_Q_digest(NULL, algorithm, NULL, data, bytes, digest, &length) ? digest
										     : NULL);

	char *text = allocate_zeroed(2 * length + 1, 1);

	for (size_t i = 0; i < length; i++)
		snprintf(text + 2 * i, sizeof("ff"), "%02x", digest[i]);
	return text;
}

char *sha256_of_text(const char *text)
{
	return digest_of("SHA256", text, strlen(text));
}
