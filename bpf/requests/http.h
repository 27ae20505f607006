// The HTTP/1 parser: a state machine over one direction of a stream, which can stop after any byte
// and go on with the next segment. It reads heads, and passes over bodies.
#pragma once

#include "requests/http_fields.h"

#define STEPS_PER_TURN 12
#define MAX_TURNS (1 << 20)

// A PROXY header of version 2 starts like two empty lines. These offsets count from after those.
enum {
	PROXY2_SKIPPED_BYTES = 4,
	PROXY2_COMMAND = 8,
	PROXY2_FAMILY = 9,
	PROXY2_LENGTH = 10,
	PROXY2_SOURCE = 12,
	PROXY2_SOURCE_BYTES = 16,
	PROXY2_COMMAND_PROXY = 0x21,
	PROXY2_FAMILY_TCP4 = 0x11,
	PROXY2_FAMILY_TCP6 = 0x21,
};

enum { HTTP2_FRAME_HEADER_BYTES = 9, HTTP2_TYPE_OFFSET = 3, HTTP2_TYPE_HEADERS = 1 };

// For the start of the next message, which is at `message->next`.
static __always_inline void message_restart(struct message *message, enum http_state state)
{
	message->state = (__u8)state;
	message->flags &= MESSAGE_STREAM_FLAGS;
	message->start = message->next;
	message->body_bytes = 0;
	message->value = 0;
}

// For a message that is to be kept. The states that may be in a secret need only its hash, and junk
// only its start.
static __always_inline void message_hide_secrets(struct message *message)
{
	struct token *token = &message->token;
	__u32 state = message->state == HTTP_ESCAPE ? message->resumed_state : message->state;

	if (state == HTTP_QUERY_VALUE || state == HTTP_COOKIE_VALUE || state == HTTP_VALUE ||
	    state == HTTP_TARGET_REST)
		__builtin_memset(token->text, 0, sizeof(token->text));
	else if (state == HTTP_JUNK && !token_starts_as_version(token))
		__builtin_memset(token->text + sizeof(token->first_eight), 0,
				 sizeof(token->text) - sizeof(token->first_eight));
}

static __always_inline bool message_is_in_head(const struct message *message)
{
	return message->state >= HTTP_METHOD && !(message->flags & MESSAGE_IN_BODY);
}

// A client behind a PROXY header is the connection's other end, and only a proxy names others.
static __always_inline void reader_settle_client(struct reader *reader)
{
	reader->may_name_client =
		reader->is_from_proxy &&
		(!reader->proxied.is_named || client_is_proxy(reader, &reader->proxied));
}

static __always_inline void http_take_proxied(struct reader *reader, struct client_address client)
{
	reader->message.flags &= (__u16)~MESSAGE_IS_FIRST;
	if (reader->is_from_proxy) {
		reader->proxied = client;
		reader->has_read_proxy_header = true;
	}
	reader_settle_client(reader);
}

static __always_inline enum reading http_on_start(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;

	if (is_line_end(byte))
		return READ_ON;
	if (reader->is_of_answers)
		return http_reenter(reader, HTTP_ANSWER_VERSION);
	if (!byte && (message->flags & MESSAGE_IS_FIRST) &&
	    reader_position(reader) - message->start == PROXY2_SKIPPED_BYTES + 1)
		return http_reenter(reader, HTTP_PROXY2);
	message->flags &= MESSAGE_STREAM_FLAGS | MESSAGE_IS_FIRST;
	request_clear(&reader->request);
	return http_reenter(reader, HTTP_METHOD);
}

static __always_inline enum reading http_on_proxy_rest(struct reader *reader, __u8 byte)
{
	return is_line_end(byte) ? http_end_line(reader, byte, HTTP_START) : READ_MALFORMED;
}

// A server that expects no PROXY header would take a looser one for a request.
static __always_inline enum reading http_on_proxy_family(struct reader *reader, __u8 byte)
{
	const struct token *token = &reader->message.token;

	reader->message.flags &= (__u16)~MESSAGE_IS_FIRST;
	if (token_is(token, 7, EIGHT('U', 'N', 'K', 'N', 'O', 'W', 'N', 0)))
		return http_reenter(reader, HTTP_PROXY_REST);
	return byte == ' ' && (token_is(token, 4, EIGHT('T', 'C', 'P', '4', 0, 0, 0, 0)) ||
			       token_is(token, 4, EIGHT('T', 'C', 'P', '6', 0, 0, 0, 0)))
		       ? http_enter(reader, HTTP_PROXY_SOURCE)
		       : READ_MALFORMED;
}

static __always_inline enum reading http_on_proxy_source(struct reader *reader, __u8 byte)
{
	client_read(reader);
	if (byte != ' ' || !reader->address.head.is_named)
		return READ_MALFORMED;
	http_take_proxied(reader, reader->address.head);
	return http_enter(reader, HTTP_PROXY_REST);
}

static __always_inline enum reading http_on_proxy2(struct reader *reader, __u8 byte)
{
	struct token *token = &reader->message.token;
	const __u8 *text = token->text;

	token_add(token, byte);

	__u32 bytes = PROXY2_SOURCE + ((__u32)text[PROXY2_LENGTH] << 8 | text[PROXY2_LENGTH + 1]);

	if (token->bytes < PROXY2_SOURCE ||
	    token->bytes < least_of(bytes, PROXY2_SOURCE + PROXY2_SOURCE_BYTES))
		return READ_ON;
	if (token->first_eight != EIGHT(0, '\r', '\n', 'Q', 'U', 'I', 'T', '\n'))
		return READ_MALFORMED;

	const __u32 *source = (const __u32 *)&text[PROXY2_SOURCE];
	struct client_address client = { 0 };

	if (text[PROXY2_COMMAND] == PROXY2_COMMAND_PROXY &&
	    text[PROXY2_FAMILY] == PROXY2_FAMILY_TCP4)
		client = client_of_ipv4(bpf_ntohl(source[0]));
	if (text[PROXY2_COMMAND] == PROXY2_COMMAND_PROXY &&
	    text[PROXY2_FAMILY] == PROXY2_FAMILY_TCP6)
		client = client_of_ipv6((__u64)bpf_ntohl(source[0]) << 32 | bpf_ntohl(source[1]),
					(__u64)bpf_ntohl(source[2]) << 32 | bpf_ntohl(source[3]));
	http_take_proxied(reader, client);
	return http_pass_over(reader, bytes - token->bytes, HTTP_START);
}

// For what follows "PRI ". With any other bytes it could be a request in HTTP/1, whose server would
// find more of those in what weir takes for frames.
static __always_inline enum reading http_on_http2_preface(struct reader *reader, __u8 byte)
{
	static const __u8 rest[TOKEN_TEXT_BYTES] = "* HTTP/2.0\r\n\r\nSM\r\n\r\n";
	const __u8 *expected = &rest[index_below(reader->message.token.bytes++, sizeof(rest) / 2)];

	if (byte != expected[0])
		return READ_MALFORMED;
	if (expected[1])
		return READ_ON;
	reader->message.flags |= MESSAGE_IS_HTTP2;
	return http_enter(reader, HTTP_HTTP2_FRAME);
}

// HTTP/2 compresses its heads, so all that can be told is where each begins.
static __always_inline enum reading http_on_http2_frame(struct reader *reader, __u8 byte)
{
	struct token *token = &reader->message.token;
	const __u8 *text = token->text;

	token_add(token, byte);
	if (token->bytes < HTTP2_FRAME_HEADER_BYTES)
		return READ_ON;
	http_pass_over(reader, (__u64)text[0] << 16 | (__u64)text[1] << 8 | text[2],
		       HTTP_HTTP2_FRAME);
	if (text[HTTP2_TYPE_OFFSET] != HTTP2_TYPE_HEADERS)
		return READ_ON;
	request_clear(&reader->request);
	reader->request.is_irregular = true;
	return READ_HEAD;
}

// After an upgrade. No WebSocket frame starts as HTTP/2's preface does.
static __always_inline enum reading http_on_switched(struct reader *reader, __u8 byte)
{
	if (byte == 'P')
		return http_reenter(reader, HTTP_START);
	reader->message.flags |= MESSAGE_OPENS_TUNNEL;
	return http_enter(reader, HTTP_TUNNEL);
}

static __always_inline enum reading http_on_status(struct reader *reader)
{
	struct message *message = &reader->message;
	const __u8 *digits = message->token.text;

	if (message->token.bytes != 3)
		return READ_MALFORMED;
	message->status = (__u16)(100 * digits[0] + 10 * digits[1] + digits[2] - 111 * '0');
	return http_reenter(reader, HTTP_SKIP);
}

static __always_inline enum http_state http_state_after_message(const struct reader *reader)
{
	return reader->is_of_answers ? HTTP_ANSWER_END : HTTP_START;
}

// For a message whose head has been read, and that has a body if its head declares one.
static __always_inline void http_begin_body(struct reader *reader)
{
	struct message *message = &reader->message;

	message->flags |= MESSAGE_IN_BODY;
	message->start = message->next;
	if (message->flags & MESSAGE_IS_CHUNKED)
		http_enter(reader, HTTP_CHUNK_SIZE);
	else if (reader->is_of_answers && !(message->flags & MESSAGE_HAS_LENGTH))
		message->state = HTTP_TUNNEL; // It ends with the connection.
	else if (message->body_bytes || reader->is_of_answers)
		http_pass_over(reader, message->body_bytes, http_state_after_message(reader));
	else
		message_restart(message, HTTP_START);
}

// Whether a version starts at that byte of the chunk, as far as the segment goes.
static __always_inline bool chunk_starts_version(struct reader *reader, __u32 at)
{
	__u64 bytes = least_of(reader->chunk_bytes - at, sizeof("HTTP/") - 1);

	return at < reader->chunk_bytes &&
	       !((chunk_word_at(reader, at) ^ EIGHT('H', 'T', 'T', 'P', '/', 0, 0, 0))
		 << (64 - 8 * bytes));
}

// For the byte after the head of an answer that may be to a HEAD, and is not the last.
static __always_inline enum reading http_on_body_or_answer(struct reader *reader)
{
	reader->at--;
	if (chunk_starts_version(reader, reader->at))
		return http_pass_over(reader, 0, HTTP_ANSWER_END);
	http_begin_body(reader);
	return READ_ON;
}

// The states that a request without a body or any named value does not meet. Apart from the rest,
// they add nothing to the registers that each step must save.
VERIFIED_ONCE enum reading http_on_rarer_byte(struct reader *reader, __u32 wide_byte)
{
	if (!reader)
		return READ_ALL;

	struct message *message = &reader->message;
	__u8 byte = (__u8)wide_byte;

	switch (message->state) {
	case HTTP_SWITCHED:
		return http_on_switched(reader, byte);
	case HTTP_PROXY_FAMILY:
		return http_on_proxy_family(reader, byte);
	case HTTP_PROXY_SOURCE:
		return http_on_proxy_source(reader, byte);
	case HTTP_PROXY_REST:
		return http_on_proxy_rest(reader, byte);
	case HTTP_PROXY2:
		return http_on_proxy2(reader, byte);
	case HTTP_HTTP2_PREFACE:
		return http_on_http2_preface(reader, byte);
	case HTTP_HTTP2_FRAME:
		return http_on_http2_frame(reader, byte);
	case HTTP_SCHEME:
		return http_on_scheme(reader, byte);
	case HTTP_SLASH:
		return byte == '/' ? http_enter(reader, HTTP_AUTHORITY) : READ_MALFORMED;
	case HTTP_AUTHORITY:
		return http_on_authority(reader, byte);
	case HTTP_AUTHORITY_PORT:
		return http_on_port(reader, byte);
	case HTTP_QUERY_NAME:
	case HTTP_QUERY_VALUE:
		return http_on_query(reader, byte);
	case HTTP_LENGTH:
	case HTTP_CODING:
		return http_on_framing(reader, byte);
	case HTTP_HOST:
		return http_on_host(reader, byte);
	case HTTP_CLIENT:
		return http_on_client(reader, byte);
	case HTTP_COOKIE_NAME:
	case HTTP_COOKIE_VALUE:
		return http_on_cookie(reader, byte);
	case HTTP_VALUE:
		return http_on_value(reader, byte);
	case HTTP_JUNK:
		return http_on_junk(reader, byte);
	case HTTP_CHUNK_SIZE:
		return http_on_chunk_size(reader, byte);
	case HTTP_CHUNK_EXTENSION:
		return http_on_chunk_extension(reader, byte);
	case HTTP_CHUNK_END:
		return byte == '\r' ? http_end_line(reader, byte, HTTP_CHUNK_SIZE) : READ_MALFORMED;
	case HTTP_BODY_OR_ANSWER:
		return http_on_body_or_answer(reader);
	case HTTP_ESCAPE:
		return http_on_escape(reader, byte);
	case HTTP_LINE_FEED:
		return byte == '\n' ? http_enter(reader, message->resumed_state) : READ_MALFORMED;
	default:
		return READ_MALFORMED;
	}
}

static __always_inline enum reading http_on_byte(struct reader *reader, __u8 byte)
{
	switch (reader->message.state) {
	case HTTP_START:
		return http_on_start(reader, byte);
	case HTTP_METHOD:
		return http_on_method(reader, byte);
	case HTTP_TARGET:
		return http_on_target(reader, byte);
	case HTTP_SEGMENT:
		return http_on_segment(reader, byte);
	case HTTP_TARGET_REST:
		return http_on_target_rest(reader, byte);
	case HTTP_VERSION:
		return http_on_version(reader, byte);
	case HTTP_ANSWER_VERSION:
		return byte == ' ' && token_is_version(&reader->message.token)
			       ? http_enter(reader, HTTP_STATUS)
			       : READ_MALFORMED;
	case HTTP_STATUS:
		return http_on_status(reader);
	case HTTP_LINE:
		return http_on_line(reader, byte);
	case HTTP_SKIP:
		return http_on_skip(reader, byte);
	case HTTP_NAME:
		return http_on_name(reader, byte);
	default:
		return http_on_rarer_byte(reader, byte);
	}
}

// Returns READ_ALL when the chunk has no more for it.
static __always_inline enum reading http_step(struct reader *reader)
{
	struct message *message = &reader->message;
	__u32 stops = state_stops[index_below(message->state, HTTP_STATE_ROWS)];

	if (message->state == HTTP_SKIP ? !http_skip_lines(reader)
					: stops != CLASS_ANY && !http_run(reader, stops))
		return READ_ON;
	barrier();
	if (reader->at >= reader->chunk_bytes)
		return READ_ALL;

	enum reading reading = http_on_byte(reader, *chunk_at(reader, reader->at++));

	barrier();
	if (unlikely(reading == READ_MALFORMED) && message->state != HTTP_JUNK &&
	    (message->flags & MESSAGE_IS_UNSURE)) {
		reader->at--;
		message->state = HTTP_JUNK;
		message->value = 0;
		return READ_ON;
	}
	if (reading != READ_ON)
		return reading;
	if (message->state == HTTP_CHUNK_DATA)
		http_on_chunk_data(reader);
	if (message->state == HTTP_HEAD_END && !(message->flags & MESSAGE_IN_TRAILERS))
		return READ_HEAD;
	if (message->state == HTTP_HEAD_END)
		http_pass_over(reader, 0, http_state_after_message(reader));
	return message->state < HTTP_START ? READ_ALL : READ_ON;
}

// A call costs as much as a step, so many are made in one.
VERIFIED_ONCE enum reading http_take_steps(struct reader *reader)
{
	if (!reader)
		return READ_ALL;
#pragma nounroll
	for (int i = 0; i < STEPS_PER_TURN; i++) {
		reader->reading = http_step(reader);
		barrier();
		if (READ_ONCE(reader->reading) != READ_ON)
			break;
	}
	return reader->reading;
}

// Notes which bytes have been read, for requests/resends.h.
static __always_inline void reader_note_framing(struct reader *reader, __u32 start, __u32 end)
{
	if (!reader->wire_bytes || start == end)
		return;

	__u64 first = least_of((start - reader->start) / reader->wire_bytes, 63);
	__u64 last = least_of((end - 1 - reader->start) / reader->wire_bytes, 63);

	if (!reader->framed_wires)
		reader->framing_start = start;
	reader->framing_end = end;
	reader->framed_wires |= (2ULL << last) - (1ULL << first);
}

// For a segment that reaches the end of what was being passed over.
static __always_inline enum reading http_resume(struct reader *reader)
{
	struct message *message = &reader->message;

	message->start = message->next;
	if (message->resumed_state == HTTP_START || message->resumed_state == HTTP_ANSWER_END) {
		message_restart(message, HTTP_START);
		return reader->is_of_answers ? READ_ANSWER : READ_ON;
	}
	http_enter(reader, message->resumed_state);
	return READ_ON;
}

// A bounded part of the reading.
static __always_inline enum reading http_take_turn(struct __sk_buff *skb, struct reader *reader)
{
	struct message *message = &reader->message;
	__u32 start = message->next;

	if (message->state == HTTP_BODY)
		return message->body_bytes || sequence_before(reader->end, start)
			       ? READ_ALL
			       : http_resume(reader);
	if (message->state < HTTP_START || !sequence_before(start, reader->end))
		return READ_ALL;
	if (start - message->start > MAX_HEAD_BYTES && !(message->flags & MESSAGE_IS_UNSURE))
		return READ_OVERSIZED;
	if (start - reader->chunk_start >= reader->chunk_bytes && !reader_load(skb, reader, start))
		return READ_MALFORMED;
	reader->at = start - reader->chunk_start;

	enum reading reading = http_take_steps(reader);

	reader_note_framing(reader, start, reader_position(reader));
	if (message->state != HTTP_BODY)
		message->next = reader_position(reader);
	return reading == READ_ALL ? READ_ON : reading;
}

struct turns {
	struct __sk_buff *skb;
	struct reader *reader;
};

static long http_turn(__u32 number, struct turns *turns)
{
	(void)number;
	turns->reader->reading = http_take_turn(turns->skb, turns->reader);
	return turns->reader->reading != READ_ON;
}

// Reads on in the segment until something has to be done. After READ_HEAD, the caller goes on with
// http_begin_body(), unless the stream is of HTTP/2.
VERIFIED_ONCE enum reading http_read(struct __sk_buff *skb, struct reader *reader)
{
	struct turns turns = { skb, reader };

	if (!reader)
		return READ_ALL;
	bpf_loop(MAX_TURNS, http_turn, &turns, 0);
	return reader->reading;
}

// Whether the segment's bytes from `message.next` on look like a request's first: a word in
// capitals, a space, and the start of a path or URL.
VERIFIED_ONCE int http_starts_request(struct __sk_buff *skb, struct reader *reader)
{
	enum { MAX_METHOD_BYTES = 16 };

	if (!reader || !reader_load(skb, reader, reader->message.next))
		return false;
	for (int i = 0; i <= MAX_METHOD_BYTES; i++) {
		const __u8 *byte = &reader->chunk[i];

		if (*byte == ' ')
			return i &&
			       (byte[1] == '/' || (*(const __u32 *)&byte[1] ==
						   (__u32)EIGHT('h', 't', 't', 'p', 0, 0, 0, 0)));
		if (!IS_WITHIN(*byte, 'A', 'Z'))
			break;
	}
	return false;
}

// Readies the reader for one direction of a service's streams.
static __always_inline void reader_set_protocol(struct reader *reader, __u32 number,
						const struct protocol_plan *plan,
						bool is_of_answers)
{
	reader->protocol = number;
	reader->is_of_answers = is_of_answers;
	reader->header_filter = is_of_answers ? plan->answer_filter : plan->header_filter;
	reader->reads_query = plan->reads_query;
	reader->wire_bytes = 0;
}
