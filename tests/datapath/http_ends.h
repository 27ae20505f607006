// The two ends of an HTTP connection, played against the programs. Every segment is sent with true
// checksums, and whatever comes of it must have true ones too.
#pragma once

#include "fixture.h"

#define NS_PER_MINUTE (60 * NS_PER_SECOND)

enum { SEGMENT_BYTES = 1400, ADMITTED = 200, DROPPED = 0 };

#define GET(path) "GET " path " HTTP/1.1\r\n\r\n"
#define GET_WITH(lines) "GET / HTTP/1.1\r\n" lines "\r\n\r\n"
#define OK_ANSWER "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// The programs then act as they do on a live host.
void load_http_rules(const char *yaml);
void reload_http_rules(const char *yaml);

struct http_ends {
	struct flow flow;
	enum direction direction; // of what the client sends
	uint32_t client_next;
	uint32_t server_next;
	bool has_timestamps;
	bool is_window_shut; // the client's
};

// What has become of a segment, or of the last that was sent of a text.
struct fate {
	size_t passed_bytes; // of all the text
	unsigned status;     // of weir's answer; or else ADMITTED if all has passed, or DROPPED
	bool is_answered;
	uint8_t bits; // of the answer, or of what has passed
	uint32_t sequence;
	uint32_t acknowledgement;
	uint64_t wait_ns;
	char answer[SEGMENT_BYTES + 1];
};

// From a source port that is new, with random sequence numbers.
struct http_ends http_ends_of(struct prefix source, unsigned port);
struct http_ends http_shake_hands(struct http_ends ends);
struct http_ends http_connect(struct prefix source, unsigned port);
// One that weir did not see begin, and learns of from the server's acknowledgement.
struct http_ends http_unseen_connection(struct prefix source, unsigned port);
// Once weir has stopped expecting such connections, it takes so many more to be older than itself.
enum { LATECOMERS = 256 };
void outwait_older_connections(unsigned port);
// After this, such a connection is taken to have been crowded out.
void outlast_older_connections(unsigned port);

// One segment each, which moves neither end on. `offset` counts from the sender's next byte.
struct fate client_segment(const struct http_ends *ends, int64_t offset, const void *data,
			   size_t bytes, uint8_t bits);
struct fate server_segment(const struct http_ends *ends, int64_t offset, const void *data,
			   size_t bytes, uint8_t bits);
struct fate client_acknowledges(const struct http_ends *ends);
struct fate server_acknowledges(const struct http_ends *ends);

// These send segments until one does not pass whole, and move the sender on by what has passed.
// The server acknowledges each of the client's.
struct fate client_sends(struct http_ends *ends, const void *data, size_t bytes,
			 size_t segment_bytes);
struct fate client_says(struct http_ends *ends, const char *text);
struct fate server_says(struct http_ends *ends, const char *text);

// Sends a request that is to be refused on a connection whose answers weir has not all followed.
// Returns its status once the server has been silent.
unsigned status_after_silence(struct http_ends *ends, const char *request);

// Sends a request, and answers it if it is admitted. Returns its status.
unsigned http_exchange(struct http_ends *ends, const char *request);
// The same on a new connection.
PRINTF_LIKE(3) unsigned http_status(struct prefix source, unsigned port, const char *format, ...);
// Repeats that until one is refused, and returns how many were not.
unsigned http_drain(struct prefix source, unsigned port, const char *request);

// Of a service or route's requests. `reason` is null for those that were admitted.
size_t request_counter(const char *service, enum counter_kind kind, const char *reason);
uint64_t requests_admitted(const char *service);
uint64_t requests_refused(const char *service, const char *reason);
