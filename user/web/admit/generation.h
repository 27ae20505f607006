// What the admit server has of the running generation. It cannot open the pins, so its reader hands
// it the one program that it runs, and copies of the rest.
#pragma once

#include "rules/model.h"
#include "weir/requests.h"

enum { MAX_CLIENT_HEADER_BYTES = 256 };

// A service or a route, at its place among the rules' services.
struct named_row {
	char name[2 * (MAX_NAME_LENGTH + 1)];
	char client_header[MAX_CLIENT_HEADER_BYTES];
	bool takes_questions;
};

struct generation {
	uint64_t number; // as store_generation() names it
	bool is_read;	 // if not, weir is down or cannot be read
	int dir;	 // shows when it has been replaced, and opens nothing; or -1
	int program;	 // or -1
	VECTOR(struct named_row) rows;
	VECTOR(struct http_answer) answers;
	VECTOR(const struct named_row *) asked; // those that take questions, by name
};

#define NO_GENERATION { .dir = -1, .program = -1 }

// The reader's side of the channel. It never returns.
void generations_serve(int channel);

// Whether the command that replaces it may have returned. It costs one system call.
bool generation_may_be_stale(const struct generation *generation);
// Asks the reader. Without its reader, the process ends.
void generation_follow(struct generation *generation, int channel);
// Has the reader log that the program could not be run, since the server has no log of its own.
void generation_log_failure(int channel, int error_number);

// Returns null unless the service takes questions.
const struct named_row *generation_find(const struct generation *generation, const char *service);
