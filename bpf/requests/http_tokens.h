// The states of the HTTP/1 parser, and the runs of ordinary bytes that each passes over. A step of
// the parser is one such run, and then the byte that stopped it.
#pragma once

#include "requests/words.h"
#include "weir/letters.h"

#define EIGHT(a, b, c, d, e, f, g, h) \
	((__u64)(a) | (__u64)(b) << 8 | (__u64)(c) << 16 | (__u64)(d) << 24 | (__u64)(e) << 32 | \
	 (__u64)(f) << 40 | (__u64)(g) << 48 | (__u64)(h) << 56)

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a word's first byte is its lowest");

enum byte_class {
	CLASS_ANY = 1 << 0,
	CLASS_CONTROL = 1 << 1,
	CLASS_SPACE = 1 << 2,
	CLASS_NO_METHOD = 1 << 3,
	CLASS_PATH = 1 << 4,
	CLASS_CAPITAL = 'a' - 'A',
	CLASS_PERCENT = 1 << 6,
	CLASS_QUERY = 1 << 7,
	CLASS_COLON = 1 << 8,
	CLASS_COOKIE = 1 << 9,
	CLASS_COMMA = 1 << 10,
	CLASS_HASHED = 1 << 11, // of no byte
	CLASS_BLANK = CLASS_CONTROL | CLASS_SPACE,
};

#define IS_WITHIN(c, first, last) ((c) >= (first) && (c) <= (last))
#define CLASS_OF(c) \
	(CLASS_ANY | ((c) < ' ' || (c) == 0x7f) * CLASS_CONTROL | ((c) == ' ') * CLASS_SPACE | \
	 !(IS_WITHIN((c) | 0x20, 'a', 'z') || IS_WITHIN(c, '0', '9') || (c) == '-' || \
	   (c) == '_') * \
		 CLASS_NO_METHOD | \
	 ((c) == '/' || (c) == '?' || (c) == '#') * CLASS_PATH | \
	 IS_WITHIN(c, 'A', 'Z') * CLASS_CAPITAL | ((c) == '%') * CLASS_PERCENT | \
	 ((c) == '&' || (c) == '=' || (c) == '+' || (c) == '#') * CLASS_QUERY | \
	 ((c) == ':' || (c) == '@') * CLASS_COLON | \
	 ((c) == ';' || (c) == '=' || (c) == '"') * CLASS_COOKIE | ((c) == ',') * CLASS_COMMA)
#define CLASSES_4(c) CLASS_OF(c), CLASS_OF((c) + 1), CLASS_OF((c) + 2), CLASS_OF((c) + 3)
#define CLASSES_16(c) CLASSES_4(c), CLASSES_4((c) + 4), CLASSES_4((c) + 8), CLASSES_4((c) + 12)
#define CLASSES_64(c) \
	CLASSES_16(c), CLASSES_16((c) + 16), CLASSES_16((c) + 32), CLASSES_16((c) + 48)

static const __u16 byte_classes[256] = { CLASSES_64(0), CLASSES_64(64), CLASSES_64(128),
					 CLASSES_64(192) };

// STATE(name, the classes that stop its run). With CLASS_CAPITAL, the run is read in lower case. It
// is hashed with CLASS_HASHED, or if it is a value that a limit counts by.
#define HTTP_STATES(STATE) \
	/* These four read no bytes. */ \
	STATE(LOST, CLASS_ANY) /* until a segment starts a request */ \
	STATE(TUNNEL, CLASS_ANY) \
	STATE(BODY, CLASS_ANY) \
	STATE(ANSWER_END, CLASS_ANY) \
	/* Before a head */ \
	STATE(START, CLASS_ANY) \
	STATE(SWITCHED, CLASS_ANY) \
	STATE(PROXY_FAMILY, CLASS_BLANK) \
	STATE(PROXY_SOURCE, CLASS_BLANK) \
	STATE(PROXY_REST, CLASS_CONTROL) \
	STATE(PROXY2, CLASS_ANY) \
	STATE(HTTP2_PREFACE, CLASS_ANY) \
	STATE(HTTP2_FRAME, CLASS_ANY) \
	/* The first line */ \
	STATE(METHOD, CLASS_NO_METHOD | CLASS_CAPITAL | CLASS_HASHED) \
	STATE(TARGET, CLASS_ANY) \
	STATE(SCHEME, CLASS_BLANK | CLASS_PATH) \
	STATE(SLASH, CLASS_ANY) \
	STATE(AUTHORITY, CLASS_BLANK | CLASS_PATH | CLASS_COLON | CLASS_CAPITAL | CLASS_HASHED) \
	STATE(AUTHORITY_PORT, CLASS_BLANK | CLASS_PATH | CLASS_COLON) \
	STATE(SEGMENT, CLASS_BLANK | CLASS_PATH | CLASS_PERCENT | CLASS_HASHED) \
	STATE(QUERY_NAME, CLASS_BLANK | CLASS_QUERY | CLASS_PERCENT | CLASS_HASHED) \
	STATE(QUERY_VALUE, CLASS_BLANK | CLASS_QUERY | CLASS_PERCENT) \
	STATE(TARGET_REST, CLASS_BLANK) \
	STATE(VERSION, CLASS_BLANK) \
	STATE(ANSWER_VERSION, CLASS_BLANK) \
	STATE(STATUS, CLASS_BLANK) \
	/* Header fields */ \
	STATE(LINE, CLASS_ANY) \
	STATE(SKIP, CLASS_ANY) /* http_skip_lines() is its run */ \
	STATE(NAME, CLASS_BLANK | CLASS_COLON | CLASS_CAPITAL | CLASS_HASHED) \
	STATE(LENGTH, CLASS_CONTROL | CLASS_SPACE) \
	STATE(CODING, CLASS_BLANK | CLASS_COMMA | CLASS_CAPITAL) \
	STATE(HOST, CLASS_BLANK | CLASS_COLON | CLASS_CAPITAL | CLASS_HASHED) \
	STATE(CLIENT, CLASS_BLANK | CLASS_COMMA) \
	STATE(COOKIE_NAME, CLASS_BLANK | CLASS_COOKIE | CLASS_HASHED) \
	STATE(COOKIE_VALUE, CLASS_BLANK | CLASS_COOKIE | CLASS_PERCENT) \
	STATE(VALUE, CLASS_BLANK) \
	STATE(JUNK, CLASS_BLANK) \
	/* Chunks */ \
	STATE(CHUNK_SIZE, CLASS_BLANK | CLASS_COOKIE) \
	STATE(CHUNK_EXTENSION, CLASS_CONTROL) \
	STATE(CHUNK_END, CLASS_ANY) \
	/* Within others */ \
	STATE(ESCAPE, CLASS_ANY) \
	STATE(LINE_FEED, CLASS_ANY) \
	STATE(HEAD_END, CLASS_ANY) /* this and the next are only resumed */ \
	STATE(CHUNK_DATA, CLASS_ANY) \
	/* After an answer's head */ \
	STATE(BODY_OR_ANSWER, CLASS_ANY)

enum { HTTP_STATE_ROWS = 64 };

enum http_state {
#define STATE_NAME(name, stops) HTTP_##name,
	HTTP_STATES(STATE_NAME)
};

static const __u16 state_stops[HTTP_STATE_ROWS] = {
#define STATE_STOPS(name, stops) stops,
	HTTP_STATES(STATE_STOPS)
};

enum message_flag {
	// Of the stream. It was taken up in mid-course, from a client that may lie about where a
	// body ends, so every byte is searched for requests.
	MESSAGE_IS_UNSURE = 1 << 0,
	MESSAGE_IS_FIRST = 1 << 1, // and so may follow a PROXY header
	MESSAGE_IS_HTTP2 = 1 << 2,
	// Its reading began where a request was only guessed to start.
	MESSAGE_IS_GUESSED = 1 << 13,
	// An outstanding HEAD has lost its bit to a later request.
	MESSAGE_FORGETS_HEADS = 1 << 14,
	// The server has yet to answer all that was read since that guess.
	MESSAGE_IS_UNPROVEN = 1 << 15,
	MESSAGE_STREAM_FLAGS = MESSAGE_IS_UNSURE | MESSAGE_IS_HTTP2 | MESSAGE_IS_GUESSED |
			       MESSAGE_FORGETS_HEADS | MESSAGE_IS_UNPROVEN,

	MESSAGE_IN_FIELDS = 1 << 3, // past its first line
	MESSAGE_IN_TRAILERS = 1 << 4,
	MESSAGE_HAS_LENGTH = 1 << 5,
	MESSAGE_IS_CHUNKED = 1 << 6,
	MESSAGE_IS_HTTP10 = 1 << 7,
	MESSAGE_IS_HEAD = 1 << 8,
	MESSAGE_IS_CONNECT = 1 << 9,
	MESSAGE_IN_BODY = 1 << 10, // past its head
	MESSAGE_HAS_GAP = 1 << 11, // white space has followed a part of the token
	// Its first byte has made the stream a tunnel, and the server may not have that yet.
	MESSAGE_OPENS_TUNNEL = 1 << 12,
};

// Sequence numbers can tell only so much apart.
#define MAX_BODY_STEP_BYTES (1U << 30)
#define MAX_RUN_WORDS 4
#define MAX_SKIP_STRIDES 24
#define SKIP_STRIDE_WORDS 4

// Where the token's next bytes go. There is room for a word.
static __always_inline __u8 *token_end(struct token *token)
{
	__u64 place = token->bytes;

	barrier_var(place);
	if (place > TOKEN_KEPT_BYTES)
		place = TOKEN_KEPT_BYTES;
	barrier_var(place);
	return &token->text[place];
}

static __always_inline void token_add(struct token *token, __u8 byte)
{
	token->hash = text_hash_add(token->hash, byte);
	*token_end(token) = token->text[TOKEN_LAST] = byte;
	token->bytes++;
}

static __always_inline __u8 token_last(const struct token *token)
{
	__u32 last = token->bytes - 1;

	return token
		->text[index_below(last < TOKEN_KEPT_BYTES ? last : TOKEN_LAST, TOKEN_TEXT_BYTES)];
}

// `text` has at most eight bytes.
static __always_inline bool token_is(const struct token *token, __u32 bytes, __u64 text)
{
	return token->bytes == bytes && token->first_eight == text;
}

static __always_inline bool eight_starts_version(__u64 eight)
{
	return eight << 8 == EIGHT(0, 'H', 'T', 'T', 'P', '/', '1', '.');
}

static __always_inline bool token_starts_as_version(const struct token *token)
{
	return eight_starts_version(token->first_eight);
}

static __always_inline bool token_is_version(const struct token *token)
{
	return token->bytes == sizeof(token->first_eight) && token_starts_as_version(token);
}

// The token, as far as the byte that has just been read.
static __always_inline struct request_value token_as_value(const struct reader *reader)
{
	const struct token *token = &reader->message.token;

	return (struct request_value){ token->hash, token->start,
				       reader_position(reader) - 1 - token->start };
}

// Goes to the state with an empty token.
static __always_inline enum reading http_enter(struct reader *reader, enum http_state state)
{
	struct token *token = &reader->message.token;

	reader->message.state = (__u8)state;
	token->hash = settings.text_salt;
	token->start = reader_position(reader);
	token->bytes = 0;
	// Or clang would clear the two as one, four bytes at a time.
	barrier();
	__builtin_memset(token->text, 0, sizeof(token->text));
	return READ_ON;
}

// For white space in what must be one word.
static __always_inline enum reading http_note_gap(struct message *message)
{
	message->flags |= message->token.bytes ? MESSAGE_HAS_GAP : 0;
	message->word_bytes = (__u8)message->token.bytes;
	return READ_ON;
}

static __always_inline bool message_has_second_word(const struct message *message)
{
	return (message->flags & MESSAGE_HAS_GAP) && message->token.bytes != message->word_bytes;
}

// Has the state read the last byte again.
static __always_inline enum reading http_reenter(struct reader *reader, enum http_state state)
{
	reader->at--;
	return http_enter(reader, state);
}

static __always_inline bool is_line_end(__u8 byte)
{
	return byte == '\r' || byte == '\n';
}

static __always_inline bool is_white_space(__u8 byte)
{
	return byte == ' ' || byte == '\t';
}

// For a byte that is_line_end(). Some servers take a carriage return alone for a line's end and
// some do not, so only a line feed may follow one.
static __always_inline enum reading http_end_line(struct reader *reader, __u8 byte,
						  enum http_state next)
{
	if (byte == '\r' && reader->at < reader->chunk_bytes &&
	    *chunk_at(reader, reader->at) == '\n') {
		reader->at++;
	} else if (byte == '\r') {
		reader->message.resumed_state = (__u8)next;
		next = HTTP_LINE_FEED;
	}
	return http_enter(reader, next);
}

// Passes over so many bytes unread, and then resumes.
static __always_inline enum reading http_pass_over(struct reader *reader, __u64 bytes,
						   enum http_state next)
{
	__u64 step = least_of(bytes, MAX_BODY_STEP_BYTES);

	reader->message.body_bytes = bytes - step;
	reader->message.next = reader_position(reader) + (__u32)step;
	reader->message.resumed_state = (__u8)next;
	reader->message.state = HTTP_BODY;
	return READ_ON;
}

// How many of the next eight bytes come before one that stops the run.
static __always_inline __u64 count_ordinary(const __u8 *bytes, __u32 stops)
{
#pragma unroll
	for (__u64 count = 0; count < sizeof(__u64); count++)
		if (byte_classes[bytes[count]] & stops)
			return count;
	return sizeof(__u64);
}

// For the first `count` bytes of the word, which are at least one.
static __always_inline void token_add_word(struct token *token, __u64 word, __u64 count,
					   bool is_hashed)
{
	word &= ~0ULL >> (64 - 8 * count);
	*(__u64 *)token_end(token) = word;
	token->text[TOKEN_LAST] = (__u8)(word >> (8 * count - 8));
	token->bytes += (__u32)count;
	if (!is_hashed)
		return;

	__u64 hash = token->hash;

	// Zero stops every run, so it can only be past the end.
#pragma unroll
	for (__u64 i = 0; i < sizeof(word) && word; i++, word >>= 8)
		hash = text_hash_add(hash, (__u8)word);
	token->hash = hash;
}

// Adds ordinary bytes to the token, eight at a time. Returns whether it has come to one that is
// not.
static __always_inline bool http_run(struct reader *reader, __u32 stops)
{
	struct message *message = &reader->message;

#pragma nounroll
	for (int i = 0; i < MAX_RUN_WORDS; i++) {
		// Or clang keeps each flag apart, and the verifier follows every combination.
		barrier_var(stops);

		const __u8 *bytes = chunk_at(reader, reader->at);
		__u64 count = opaque(count_ordinary(bytes, stops & ~(__u32)CLASS_CAPITAL));
		__u64 word = *(const __u64 *)bytes;

		// Or clang tests the count before it is opaque.
		barrier_var(count);
		if (!count)
			return true;
		reader->at += (__u32)count;
		token_add_word(&message->token,
			       stops & CLASS_CAPITAL ? eight_in_lower_case(word) : word, count,
			       (stops & CLASS_HASHED) || message->value);
		if (count < sizeof(word))
			return true;
	}
	return false;
}

static __always_inline bool http_line_may_matter(const struct reader *reader, __u32 first_bytes)
{
	return (__u8)first_bytes <= ' ' || (reader->header_filter & header_filter_bit(first_bytes));
}

// Moves `at` to the first byte of a stride that is no more than a carriage return, or else past the
// stride. Returns whether it found one.
static __always_inline bool find_low_byte(struct reader *reader, __u64 *at)
{
	const __u64 *words = (const __u64 *)chunk_at(reader, *at);
	__u64 lows = 0;

#pragma unroll
	for (int i = 0; i < SKIP_STRIDE_WORDS; i++) {
		lows = (words[i] - EACH_BYTE('\r' + 1)) & ~words[i] & EACH_BYTE(0x80);
		if (lows)
			break;
		*at += sizeof(*words);
	}
	if (!lows)
		return false;
	*at += ((lows & -lows) >> 7) * EIGHT(7, 6, 5, 4, 3, 2, 1, 0) >> 56;
	return true;
}

// Passes over the rest of a line, and over the lines after it that cannot matter. Returns whether
// it has come to a byte that may be a line's end.
VERIFIED_ONCE int http_skip_lines(struct reader *reader)
{
	enum { CRLF = '\r' | '\n' << 8, CRLF_BYTES = 2 };

	if (!reader)
		return false;

	__u64 at = reader->at;

#pragma nounroll
	for (int i = 0; i < MAX_SKIP_STRIDES; i++) {
		if (!find_low_byte(reader, &at))
			continue;

		__u64 word = chunk_word_at(reader, at);

		if ((__u16)word != CRLF || at + CRLF_BYTES + sizeof(__u32) > reader->chunk_bytes ||
		    http_line_may_matter(reader, (__u32)(word >> 16))) {
			reader->at = (__u32)at;
			return true;
		}
		at = opaque(at + CRLF_BYTES);
	}
	reader->at = (__u32)at;
	return false;
}
