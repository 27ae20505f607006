// Reads a request's first line: its method, and its target as servers read it. Each function takes
// the byte that has stopped its state's run.
#pragma once

#include "requests/clients.h"
#include "requests/http_tokens.h"

static __always_inline enum reading http_begin_path(struct reader *reader)
{
	reader->request.value[VALUE_PATH].start = reader_position(reader) - 1;
	return http_enter(reader, HTTP_SEGMENT);
}

static __always_inline enum reading http_on_method(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;
	const struct token *token = &message->token;
	bool is_sure = !(message->flags & MESSAGE_IS_UNSURE);

	if (byte != ' ' || !token->bytes)
		return READ_MALFORMED;
	if ((message->flags & MESSAGE_IS_FIRST) &&
	    token_is(token, 5, EIGHT('p', 'r', 'o', 'x', 'y', 0, 0, 0)))
		return http_enter(reader, HTTP_PROXY_FAMILY);
	if (is_sure && token_is(token, 3, EIGHT('p', 'r', 'i', 0, 0, 0, 0, 0)))
		return http_enter(reader, HTTP_HTTP2_PREFACE);
	// The first letter may have passed before the stream was taken up.
	if (token_is(token, 4, EIGHT('h', 'e', 'a', 'd', 0, 0, 0, 0)) ||
	    ((message->flags & (MESSAGE_IS_UNSURE | MESSAGE_IS_GUESSED)) &&
	     token_is(token, 3, EIGHT('e', 'a', 'd', 0, 0, 0, 0, 0))))
		message->flags |= MESSAGE_IS_HEAD;
	if (token_is(token, 7, EIGHT('c', 'o', 'n', 'n', 'e', 'c', 't', 0)))
		message->flags |= MESSAGE_IS_CONNECT;
	reader->request.may_lack_method |= !is_sure;
	request_set_value(&reader->request, VALUE_METHOD, token_as_value(reader));
	if (*chunk_at(reader, reader->at) != '/')
		return http_enter(reader, HTTP_TARGET);
	reader->at++;
	return http_begin_path(reader);
}

static __always_inline enum reading http_on_target(struct reader *reader, __u8 byte)
{
	if (byte == ' ')
		return READ_ON;
	if (byte == '/')
		return http_begin_path(reader);
	return http_reenter(reader, reader->message.flags & MESSAGE_IS_CONNECT ? HTTP_TARGET_REST
									       : HTTP_SCHEME);
}

static __always_inline enum reading http_on_scheme(struct reader *reader, __u8 byte)
{
	const struct token *token = &reader->message.token;

	if (byte == ' ' && token_is(token, 1, '*'))
		return http_enter(reader, HTTP_VERSION);
	return byte == '/' && token_last(token) == ':' ? http_enter(reader, HTTP_SLASH)
						       : READ_MALFORMED;
}

// For a colon. A host is known with a dot at its end, and without its port. Returns false if the
// colon is within an IPv6 address.
static __always_inline bool http_ends_host(struct reader *reader, __u8 byte)
{
	struct token *token = &reader->message.token;

	if (byte == ':' && token->text[0] == '[' && token_last(token) != ']') {
		token_add(token, byte);
		return false;
	}
	if (token_last(token) != '.')
		token_add(token, '.');
	request_set_value(&reader->request, VALUE_HOST, token_as_value(reader));
	return true;
}

static __always_inline enum reading http_on_port(struct reader *reader, __u8 byte)
{
	if (byte == ':')
		return READ_ON;
	if (byte == '@')
		return READ_MALFORMED;
	http_begin_path(reader);
	reader->at--;
	return READ_ON;
}

// The host in a target takes the place of the one in a header.
static __always_inline enum reading http_on_authority(struct reader *reader, __u8 byte)
{
	if (!http_ends_host(reader, byte))
		return READ_ON;
	reader->request.has_absolute_target = true;
	return http_reenter(reader, HTTP_AUTHORITY_PORT);
}

static __always_inline void http_end_segment(struct reader *reader)
{
	struct request_head *request = &reader->request;
	const struct token *token = &reader->message.token;

	if (token_is(token, 2, '.' << 8 | '.')) {
		request->depth -= request->depth > 0;
	} else if (token->bytes && !token_is(token, 1, '.')) {
		if (request->depth < MAX_PATH_SEGMENTS)
			request->segment[index_below(request->depth, MAX_PATH_SEGMENTS)] =
				token_as_value(reader);
		request->depth++;
	}
}

static __always_inline enum reading http_begin_escape(struct message *message)
{
	message->resumed_state = message->state;
	message->state = HTTP_ESCAPE;
	message->escaped = 0;
	return READ_ON;
}

// A percent sign that starts no escape stands for itself.
static __always_inline enum reading http_on_escape(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;
	__u32 digit = hex_digit_of(byte);

	if (digit < 16 && !message->escaped) {
		message->escaped = byte;
		return READ_ON;
	}
	message->state = message->resumed_state;
	if (digit >= 16) {
		token_add(&message->token, '%');
		if (message->escaped)
			token_add(&message->token, message->escaped);
		reader->at--;
		return READ_ON;
	}
	byte = (__u8)(hex_digit_of(message->escaped) << 4 | digit);
	if (byte != '/' || message->state != HTTP_SEGMENT) {
		token_add(&message->token, byte);
		return READ_ON;
	}
	http_end_segment(reader);
	return http_enter(reader, HTTP_SEGMENT);
}

static __always_inline enum reading http_on_target_rest(struct reader *reader, __u8 byte)
{
	return byte == ' ' ? http_enter(reader, HTTP_VERSION) : READ_MALFORMED;
}

static __always_inline enum reading http_on_segment(struct reader *reader, __u8 byte)
{
	struct request_value *path = &reader->request.value[VALUE_PATH];

	if (byte == '%')
		return http_begin_escape(&reader->message);
	http_end_segment(reader);
	if (byte == '/')
		return http_enter(reader, HTTP_SEGMENT);
	path->bytes = reader_position(reader) - 1 - path->start;
	if (byte == '?' || byte == '#')
		return http_enter(reader, byte == '?' && reader->reads_query ? HTTP_QUERY_NAME
									     : HTTP_TARGET_REST);
	return http_on_target_rest(reader, byte);
}

// The token is the named value that was awaited, if one was. An empty one is none.
static __always_inline void http_end_value(struct reader *reader)
{
	struct message *message = &reader->message;

	if (message->value && message->token.bytes)
		request_set_value(&reader->request, message->value, token_as_value(reader));
	message->value = 0;
}

static __always_inline enum reading http_on_query(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;

	if (byte == '%')
		return http_begin_escape(message);
	if (byte == '=' && message->state == HTTP_QUERY_NAME) {
		message->value =
			(__u8)words_find(WORD_QUERY, reader->protocol, message->token.hash);
		return http_enter(reader, HTTP_QUERY_VALUE);
	}
	if (byte == '=' || byte == '+') {
		token_add(&message->token, byte == '+' ? ' ' : byte);
		return READ_ON;
	}
	http_end_value(reader);
	if (byte == '&' || byte == '#')
		return http_enter(reader, byte == '&' ? HTTP_QUERY_NAME : HTTP_TARGET_REST);
	return http_on_target_rest(reader, byte);
}

static __always_inline enum reading http_on_version(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;

	if (byte == ' ' && (!message->token.bytes || token_is_version(&message->token)))
		return http_note_gap(message);
	if (!is_line_end(byte) || !token_is_version(&message->token))
		return READ_MALFORMED;
	message->flags &= (__u16)~MESSAGE_HAS_GAP;
	message->flags |=
		MESSAGE_IN_FIELDS | (token_last(&message->token) == '0' ? MESSAGE_IS_HTTP10 : 0);
	if (message->flags & MESSAGE_IS_UNSURE)
		return http_end_line(reader, byte, HTTP_LINE);
	return http_reenter(reader, HTTP_SKIP);
}

// Gives the request its path as a value.
VERIFIED_ONCE int request_hash_path(struct request_head *request)
{
	__u64 hash = settings.text_salt;

	if (!request)
		return 0;
	for (__u32 i = 0; i < MAX_PATH_SEGMENTS && i < request->depth; i++)
		hash = path_hash_add(hash, request->segment[i].hash);
	request->value[VALUE_PATH].hash = hash;
	request->present |= 1 << VALUE_PATH;
	return 0;
}
