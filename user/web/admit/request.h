// Reads an asker's request, and makes from it the head of the request that it asks about.
#pragma once

#include "base/buffer.h"
#include "rules/model.h"

// Part of a head.
struct span {
	const char *start;
	size_t bytes;
};

enum asking_problem { ASKING_IS_SOUND, ASKING_IS_MALFORMED, ASKING_METHOD, ASKING_QUERY };

// Its spans are of the head that it was read from.
struct asking {
	enum asking_problem problem;
	char service[MAX_NAME_LENGTH + 1]; // empty if it is too long
	bool denies_with_403;
	unsigned long fallback; // which it fetches in place of asking, or 0
	bool wants_body;
	bool keeps_alive;

	// The start of each is null if it is missing.
	struct span method;
	struct span host;
	struct span uri;
	struct span peer; // the last entry of X-Forwarded-For, which the asker itself has added
	struct span fields;
};

// The bytes of the first head, or 0 if it is not whole yet. An earlier call has looked at the first
// `seen_bytes`. A first line that ends in a bare line feed is taken for a whole, malformed head.
size_t asking_head_bytes(const char *data, size_t bytes, size_t seen_bytes);

// Of a head that is not whole, it reads the first line and finds it malformed.
struct asking asking_read(struct span head);

// Appends the head of the request that a sound one describes. `client_header` is the service's.
void asking_rebuild(const struct asking *asking, const char *client_header, struct buffer *head);
