// What the programs remember of a TCP connection whose requests they read.
#pragma once

#include "weir/requests.h"

enum { TOKEN_TEXT_BYTES = 64, STREAM_PIECES = 8, RECENT_REQUESTS = 64, HEAD_SLOTS = 8192 };
enum { REASSEMBLY_SLOTS = 32, COPY_PAGE_BYTES = 1024, COPY_WAYS = 8, COPY_SETS = 1024 };

// The text that is being read, as far as it has come. Of a long one, only so many bytes are kept,
// and the last.
enum { TOKEN_KEPT_BYTES = 48, TOKEN_LAST = TOKEN_TEXT_BYTES - 1 };

struct token {
	__u64 hash;
	__u32 start;
	__u32 bytes;
	union {
		__u8 text[TOKEN_TEXT_BYTES] __attribute__((aligned(8)));
		__u64 first_eight;
	};
};

// Where the reading of one direction stands.
struct message {
	__u64 body_bytes; // that its head declares; in a body, those that lie beyond `next`
	__u32 next;	  // the sequence number of the next byte to read, past any body
	__u32 start;	  // of this head, or of this line of a chunked body
	__u16 flags;
	__u16 status;
	__u8 state;
	__u8 resumed_state; // after a line's end, an escape or a body
	__u8 value;	    // that the token will be, or 0
	union {
		__u8 escaped;	 // an escape's first digit
		__u8 word_bytes; // of the token, before white space
	};
	struct token token;
};

// Bytes that weir has read, and that the server has yet to acknowledge.
struct piece {
	__u32 start;
	__u32 bytes; // 0 in a free one
	__u32 digest;
};

// What is kept of one range of a stream's sequence numbers.
struct copy_page {
	__u64 stream_key; // or 0
	__u32 start;
	__u32 end; // of the last byte that it has
	__u32 client_hash;
	__u32 kept_s;
	__u16 salt; // its stream's
	__u8 unused[6];
	__u64 present[COPY_PAGE_BYTES / 64]; // a bit for each byte
};

// The texts come first, since the verifier bounds an offset and a length each on its own.
struct copy_set {
	__u64 text[COPY_WAYS][COPY_PAGE_BYTES / sizeof(__u64)];
	struct copy_page pages[COPY_WAYS];
	__u64 lock;
};

// A stream's are lost if another has taken one of its pages.
enum copy_state { COPIES_NONE, COPIES_KEPT, COPIES_LOST };

enum refusal_stage { REFUSAL_NONE, REFUSAL_DUE, REFUSAL_MADE };

struct stream_refusal {
	__u32 cutoff; // the first byte that the server must not get
	__u32 retry_after_s;
	__u32 made_s;
	__u16 answer; // as in struct refusal
	__u8 kind;
	__u8 stage;
	bool omits_body;
	bool is_draining; // weir has acknowledged bytes past the cutoff, and the server is still
			  // there
	bool was_window_shut; // the client's
	__u8 unused;
};

// Which of a service's connections without a stream are taken to be older than its rules.
struct older_connections {
	__u32 until_s;	  // all that turn up before this; 0 until the service's first connection
	__u32 latecomers; // that have been taken since
};

struct stream {
	__u64 lock; // 0 unless a CPU is reading a segment of the client's
	struct message request;
	struct message answer;
	struct client_address proxied; // by a PROXY header
	// Requests are known by their numbers, which count from 0.
	__u64 bodiless;		// a bit for each HEAD among the last RECENT_REQUESTS
	__u32 connect_end;	// follows the last CONNECT
	__u32 placed_end;	// follows the last that `concurrent` limits count
	__u32 place_base;	// the last that took a place while the stream had none
	bool has_pipelined;	// in HTTP, where weir is sure of its count
	bool has_unasked_error; // as a server may send once, with no request or before a head's end
	__u16 active_s;		// when its server last had a request to answer, or sent data
	union {
		__u64 held_until_ns;
		struct older_connections older; // of a service's marker
	};
	__u32 held_start; // of the segment that a queue holds
	__u32 held_end;
	__u32 requests;	 // admitted
	__u32 answered;	 // whole
	__u32 confirmed; // the server has all of the client's bytes before this one
	__u32 server_next;
	__u32 read_s; // when a piece was last added
	struct piece pieces[STREAM_PIECES];
	struct piece unrecorded; // bytes of heads that have neither a piece nor a copy
	union {
		__u32 head_end; // of the last that was read
		__u32 drained;	// what a refusal that is draining has acknowledged
	};
	struct stream_refusal refusal;
	bool has_missed_answers;
	bool sees_server;
	bool is_server_closed;
	bool is_call_unfinished; // the call that is pending has more to send
	bool is_unacknowledged;	 // it began with its handshake, and the server has none of it yet
	bool may_hide_client;	 // it may have begun with a PROXY header that went unseen
	bool has_unasked_answer; // the server has begun one to a request that went unread
	__u8 copy_state;
	__u32 copies_end;
	union {
		struct { // of DNS
			bool has_transfer;
			__u8 surplus_answers;
		};
		struct {		       // of HTTP
			bool has_read_version; // or what may be one, since it last skipped bytes
			__u8 hidden_ends;      // of heads, that those bytes may have had
		};
	};
	__u16 copy_salt; // tells its pages from earlier ones at the same numbers
};
