// Makes calls to a fleet's Redis, one at a time, and connects whenever it has to. libevent carries
// the bytes, so nothing here waits, and hiredis only encodes and decodes them. Its own connections
// will not do:
//
// - redisAsyncConnect() waits in getaddrinfo(), and tries no other address after a refusal or a
//   timeout.
// - Debian 12's hiredis 0.14 has no TLS, and no time limit on an asynchronous call. It reads the
//   socket itself, so TLS cannot be put in between.
// - It buffers a reply of any size, and aborts on one that nobody asked for.
#pragma once

#include <event2/event.h>

#include "base/bytes.h"
#include "fleet/scripts.h"
#include "rules/rules.h"

enum { MAX_CALL_ARGUMENTS = 4 };

struct redis_call {
	enum script script;
	struct bytes arguments[MAX_CALL_ARGUMENTS];
	size_t max_answer_bytes;
	unsigned patience_s;
	const char *command; // to send in place of the script; its nil is an empty answer
};

// `error` is null on success. The answer ends with a NUL, and holds until the handler returns. The
// handler may make the next call, but may not close the client.
typedef void answer_handler(void *context, struct bytes answer, const struct error *error);

// The rule must outlive the client.
struct redis *redis_open(struct event_base *loop, const struct fleet_rule *fleet);
// No handler is called after this.
void redis_close(struct redis *redis);

// The handler is called once, from the loop.
void redis_call(struct redis *redis, const struct redis_call *call, answer_handler *handler,
		void *context);
bool redis_is_busy(const struct redis *redis);
// If not, the next call may reach another server than the last.
bool redis_is_connected(const struct redis *redis);

// Runs the loop until the answer comes, and returns it for the caller to free; null on failure.
char *redis_call_and_wait(struct redis *redis, const struct redis_call *call, size_t *bytes,
			  struct error *error);

// Returns the server's addresses as text, as its name was last looked up.
struct texts redis_addresses(const struct redis *redis, struct arena *arena);
