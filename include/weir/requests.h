// Requests, and the tables by which the programs read them and find their routes.
#pragma once

#include "weir/dns.h"
#include "weir/packet.h"
#include "weir/state.h"

// What a service's requests are. weir cannot read those of APP_HTTPS, so its server asks.
enum app_protocol { APP_NONE, APP_HTTP, APP_HTTPS, APP_DNS };

enum {
	MAX_PATH_SEGMENTS = 16, // that routes and keys tell apart
	MAX_ROUTE_PARAMS = 4,	// that limits count by
	MAX_KEY_VALUES = 4,
	// Go's servers accept the most by default, a little over 1 MiB.
	MAX_HEAD_BYTES = 2 << 20,
	MAX_FALLBACK_BYTES = 1024,
};

// Texts are known only by their hashes, which start from a secret salt.
static inline __u64 text_hash_add(__u64 hash, __u8 byte)
{
	hash = (hash ^ byte) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

static inline __u64 path_hash_add(__u64 hash, __u64 segment_hash)
{
	return hash_mix(hash ^ segment_hash) + 1;
}

// A piece of a request's text. Its place is in TCP's sequence numbers, and is of the text as it was
// sent.
struct request_value {
	__u64 hash;
	__u32 start;
	__u32 bytes;
};

// The params, query members, headers and cookies that a service's limits name follow these.
enum { VALUE_METHOD, VALUE_HOST, VALUE_PATH, FIRST_NAMED_VALUE };
enum { VALUE_COUNT = 32 };
// Those of a DNS query.
enum { VALUE_NAME = VALUE_HOST, VALUE_TYPE };

// As in enum field.
struct client_address {
	__u64 high;
	__u64 low;
	__u8 family;
	bool is_named;
	__u8 unused[6];
};

struct request_head {
	__u32 present;	 // a bit for each value
	__u32 ambiguous; // of those, the ones that it gives twice, and differently
	__u32 depth;	 // of its path
	bool has_absolute_target;
	bool is_irregular;    // its route cannot be told
	bool may_lack_method; // what was taken for its method may be more or less than that
	__u8 unused;
	struct client_address client; // as a proxy names it
	union {
		struct request_value segment[MAX_PATH_SEGMENTS];
		struct dns_message dns;
	};
	struct request_value value[VALUE_COUNT];
};

// A request's route is the first whose pattern fits it in each of these.
enum route_dimension {
	DIMENSION_METHOD,
	DIMENSION_HOST,
	DIMENSION_FIRST_SEGMENT,
};

enum {
	DIMENSION_DEPTH = DIMENSION_FIRST_SEGMENT + MAX_PATH_SEGMENTS,
	ROUTE_DIMENSIONS,
};

// One table gives the meaning of every text that the rules name. A word's kind says where the text
// is found, and what its meaning is.
enum word_kind {
	// The kinds below this one are dimensions: 1 + the first block of the patterns that it
	// fits.
	WORD_HEADER = ROUTE_DIMENSIONS, // its enum header_role, over any value that it is
	WORD_QUERY,			// the value that it is
	WORD_COOKIE,
	WORD_EXCEPTION, // 1 + the index of the limit that applies to it
	WORD_ZONE,	// or a zone and a type: the row of the first route that names it
};

enum header_role {
	ROLE_NONE,
	ROLE_CONTENT_LENGTH,
	ROLE_TRANSFER_ENCODING,
	ROLE_HOST,
	ROLE_CLIENT,
	ROLE_COOKIE,
	ROLE_VALUE,
};

enum { ROLE_SHIFT = 8, MAX_WORD_PROBES = 32 };

struct word_slot {
	__u64 key; // 0 in a free one
	__u32 meaning;
	__u32 unused;
};

// `scope` is the number of a protocol's plan, or of a limit's exceptions.
static inline __u64 word_key(__u32 kind, __u32 scope, __u64 text_hash)
{
	return hash_mix(text_hash ^ hash_mix((__u64)scope << 8 | kind)) | 1;
}

// Most header lines are skipped by their first four bytes, which this finds a bit for.
static inline __u64 header_filter_bit(__u32 first_bytes)
{
	return 1ULL << ((first_bytes | 0x20202020U) * 0x9e3779b1U >> 26);
}

enum { BLOCK_WORDS = 8, BLOCK_PATTERNS = 64 * BLOCK_WORDS, MAX_PATTERN_BLOCKS = 8 };

// A set of a service's patterns is a run of these.
struct pattern_block {
	__u64 word[BLOCK_WORDS];
};

// A route has one for each of its paths.
struct route_pattern {
	__u32 service; // the route's row
	__u32 unused;
	struct {
		__u8 value; // 0 past the last
		__u8 segment;
	} params[MAX_ROUTE_PARAMS];
};

// Each filter has a dns_filter_bit() for what some route names.
struct dns_plan {
	__u64 zone_filter; // by length, of the routes that take any type
	__u64 typed_zone_filter;
	__u64 type_filter;
	// Of the datagrams whose queries are refused.
	__u32 refused_counter;
	__u32 dry_refused_counter;
	bool counts_by_text;
	__u8 unused[7];
};

// How one service's requests are read, and to which rows of the service table they go.
struct protocol_plan {
	__u64 header_filter; // see header_filter_bit()
	__u64 answer_filter;
	__u64 stream_salt; // outlasts a reload for as long as the service is read
	struct dns_plan dns;
	__u32 default_service;
	__u32 strictest_service;
	__u32 first_pattern;
	__u32 set_blocks; // 0 without routes
	__u32 dimensions; // a bit for each that some pattern narrows
	// Sets of patterns, each as its first block.
	__u32 all_patterns;
	__u32 open_patterns[DIMENSION_DEPTH]; // that fit any value
	__u32 depth_patterns[MAX_PATH_SEGMENTS + 2];
	__u32 malformed_counter;
	__u32 oversized_counter;
	__u8 protocol;
	bool reads_query;
	bool counts_by_path;
	bool is_dry_run;
	// The service id of the places under `concurrent` of requests that no route takes.
	__u16 places_id;
	// The programs write these.
	bool has_seen_proxy_header;
	bool has_seen_connection;
};

enum {
	STATUS_MALFORMED = 400,
	STATUS_DENIED = 403,
	STATUS_TOO_MANY = 429,
	STATUS_OVERSIZED = 431,
	STATUS_UNAVAILABLE = 503,
	STATUS_TIMED_OUT = 504,
};

enum { ANSWER_HEAD_BYTES = 192 };

// The head of an HTTP answer lacks only the value of any Retry-After, and the line ends after that.
struct http_answer {
	__u16 head_bytes;
	__u16 body_bytes;
	__u16 status;
	__u16 head_start_bytes; // the whole lines before Connection, which suit any connection
	bool has_retry_after;
	bool is_fallback; // its body is a file's
	__u8 unused[6];
	char head[ANSWER_HEAD_BYTES];
	char body[MAX_FALLBACK_BYTES];
};
