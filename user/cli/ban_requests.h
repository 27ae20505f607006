// Reads what `weir ban` and `weir unban` are asked to do, from operands or standard input.
#pragma once

#include "cli/command.h"
#include "plan/ops.h"

struct ban_request {
	struct prefix prefix;
	uint64_t duration_ns; // or BAN_NEVER_ENDS
	char reason[MAX_REASON_BYTES + 1];
	size_t line; // of standard input; 0 for an operand
	// The address as it was written, if that has bits past the prefix's length; otherwise
	// empty.
	char host[PREFIX_TEXT_BYTES];
	bool is_outlasted; // by a ban that the prefix had already
};

NAMED_VECTOR(ban_requests, struct ban_request);

// It starts zeroed.
struct request_reader {
	struct ban_request defaults;
	bool is_stream;
	size_t declined_lines;
	char *buffer;
	size_t held_bytes;
	size_t line;
	bool is_in_long_line;
	bool is_after_cr;
	bool has_ended;
};

// Reads the options, and the operands unless those say to read standard input.
int request_reader_open(struct request_reader *reader, const struct arguments *arguments,
			struct ban_requests *requests, struct error *error);
void request_reader_close(struct request_reader *reader);

// Replaces the requests with those of all the lines that have come, and waits if none has. Returns
// 0 at the end of the input, and otherwise 1 or -1.
int request_reader_read(struct request_reader *reader, struct ban_requests *requests,
			struct error *error);

// A wrong operand fails the whole command, so this returns -1. A wrong line is only reported.
int request_decline(struct request_reader *reader, const struct ban_request *request,
		    const struct error *why);
// Fails if any line was declined.
int request_reader_finish(const struct request_reader *reader, struct error *error);
