// Has the programs decide on a request that weir cannot read from the wire.
#pragma once

#include "base/error.h"
#include "weir/question.h"

// `program` is ASK_PROGRAM, `question` has its asker and its service, and `head` is a request's
// whole head in HTTP/1. The ruling is never RULING_READ_ON.
int ask(int program, struct question *question, const char *head, size_t head_bytes,
	struct error *error);

// The same, but only has `inquiry` answered for the request.
int ask_inquiring(int program, struct question *question, const char *head, size_t head_bytes,
		  struct inquiry *inquiry, struct error *error);

struct whole_question {
	struct question question;
	const char *head;
	size_t head_bytes;
};

// As ask() for each in turn, with fewer system calls. A head without an end gets RULING_READ_ON.
// Those of a run that fails get RULING_NONE, and it returns that run's errno. Otherwise it returns
// 0.
int ask_all(int program, struct whole_question *questions, size_t count);
