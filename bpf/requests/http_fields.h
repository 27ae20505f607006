// Reads the header fields of a request or an answer, and the lines of a chunked body. Whatever
// servers are known to read in different ways is malformed.
#pragma once

#include "requests/http_target.h"

#define MAX_CHUNK_SIZE_DIGITS 32
#define NO_NUMBER (~0ULL)

// The token as a number in that base, or NO_NUMBER.
VERIFIED_ONCE __u64 token_as_number(const struct token *token, __u32 base)
{
	__u64 number = 0;

	if (!token || token->bytes - 1 >= MAX_CHUNK_SIZE_DIGITS)
		return NO_NUMBER;
	for (__u32 i = 0; i < MAX_CHUNK_SIZE_DIGITS && i < READ_ONCE(token->bytes); i++) {
		__u32 digit = (__u32)opaque(hex_digit_of(token->text[i]));

		if (digit >= base || number >> 56)
			return NO_NUMBER;
		number = opaque(number * base + digit);
	}
	return number;
}

// In an unsure stream, any line may turn out to be a request's first.
static __always_inline enum http_state http_skipping_state(const struct message *message)
{
	return message->flags & MESSAGE_IS_UNSURE ? HTTP_JUNK : HTTP_SKIP;
}

static __always_inline enum reading http_on_line(struct reader *reader, __u8 byte)
{
	if (is_line_end(byte))
		return http_end_line(reader, byte, HTTP_HEAD_END);
	if (byte <= ' ')
		return READ_MALFORMED;
	return http_reenter(reader,
			    reader->message.flags & MESSAGE_IN_TRAILERS ? HTTP_SKIP : HTTP_NAME);
}

static __always_inline enum reading http_on_skip(struct reader *reader, __u8 byte)
{
	if (!is_line_end(byte))
		return READ_ON;
	http_end_line(reader, byte, HTTP_LINE);
	if (reader->message.state != HTTP_LINE || reader->at >= reader->chunk_bytes)
		return READ_ON;
	return http_on_line(reader, *chunk_at(reader, reader->at++));
}

static __always_inline enum http_state http_state_for_role(const struct reader *reader, __u32 role)
{
	bool is_sure = !(reader->message.flags & MESSAGE_IS_UNSURE);

	if (role == ROLE_CONTENT_LENGTH && is_sure)
		return HTTP_LENGTH;
	if (role == ROLE_TRANSFER_ENCODING && is_sure)
		return HTTP_CODING;
	if (reader->is_of_answers)
		return HTTP_SKIP;
	if (role == ROLE_HOST && !reader->request.has_absolute_target)
		return HTTP_HOST;
	if (role == ROLE_CLIENT && reader->may_name_client)
		return HTTP_CLIENT;
	if (role == ROLE_COOKIE)
		return HTTP_COOKIE_NAME;
	return role == ROLE_VALUE ? HTTP_VALUE : http_skipping_state(&reader->message);
}

// A name that is malformed is passed over, as its line is when the filter lets it by, unless it is
// one that matters in a request, with white space after it.
static __always_inline enum reading http_on_name(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;
	__u32 meaning = words_find(WORD_HEADER, reader->protocol, message->token.hash);

	if (byte != ':')
		return meaning && !reader->is_of_answers
			       ? READ_MALFORMED
			       : http_reenter(reader, http_skipping_state(message));

	enum http_state state = http_state_for_role(reader, meaning >> ROLE_SHIFT);

	reader->at += *chunk_at(reader, reader->at) == ' ';
	message->value = state == HTTP_VALUE ? (__u8)meaning : 0;
	message->flags &= (__u16)~MESSAGE_HAS_GAP;
	return http_enter(reader, state);
}

// White space is no part of any value. Returns whether the byte is some.
static __always_inline bool http_passes_white_space(struct reader *reader, __u8 byte)
{
	if (!is_white_space(byte))
		return false;
	if (!reader->message.token.bytes)
		reader->message.token.start = reader_position(reader);
	return true;
}

// For Content-Length and Transfer-Encoding, each of which must be one word.
static __always_inline enum reading http_on_framing(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;
	const struct token *token = &message->token;

	if (message_has_second_word(message))
		return READ_MALFORMED;
	if (is_white_space(byte))
		return http_note_gap(message);
	// Other codings may come before `chunked`.
	if (byte == ',' && !token_is(token, 7, EIGHT('c', 'h', 'u', 'n', 'k', 'e', 'd', 0))) {
		message->flags &= (__u16)~MESSAGE_HAS_GAP;
		return http_enter(reader, HTTP_CODING);
	}
	if (!is_line_end(byte) || (message->flags & MESSAGE_IS_CHUNKED))
		return READ_MALFORMED;
	if (message->state == HTTP_CODING) {
		if ((message->flags & (MESSAGE_HAS_LENGTH | MESSAGE_IS_HTTP10)) ||
		    !token_is(token, 7, EIGHT('c', 'h', 'u', 'n', 'k', 'e', 'd', 0)))
			return READ_MALFORMED;
		message->flags |= MESSAGE_IS_CHUNKED;
		return http_reenter(reader, HTTP_SKIP);
	}

	__u64 length = token_as_number(token, 10);

	if (length == NO_NUMBER ||
	    ((message->flags & MESSAGE_HAS_LENGTH) && length != message->body_bytes))
		return READ_MALFORMED;
	message->body_bytes = length;
	message->flags |= MESSAGE_HAS_LENGTH;
	return http_reenter(reader, HTTP_SKIP);
}

static __always_inline enum reading http_on_host(struct reader *reader, __u8 byte)
{
	if (http_passes_white_space(reader, byte) || !http_ends_host(reader, byte))
		return READ_ON;
	if (reader->request.ambiguous & 1 << VALUE_HOST)
		return READ_MALFORMED;
	return http_reenter(reader, http_skipping_state(&reader->message));
}

static __always_inline enum reading http_on_client(struct reader *reader, __u8 byte)
{
	if (byte != ',' && !is_line_end(byte))
		return READ_ON;
	client_note_entry(reader);
	return byte == ',' ? http_enter(reader, HTTP_CLIENT)
			   : http_reenter(reader, http_skipping_state(&reader->message));
}

static __always_inline enum reading http_on_value(struct reader *reader, __u8 byte)
{
	if (http_passes_white_space(reader, byte) || !is_line_end(byte))
		return READ_ON;
	http_end_value(reader);
	return http_reenter(reader, http_skipping_state(&reader->message));
}

// Quotes are no part of a cookie.
static __always_inline enum reading http_on_cookie(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;

	if (byte == '%')
		return http_begin_escape(message);
	if (byte == '=' && message->state == HTTP_COOKIE_NAME) {
		message->value =
			(__u8)words_find(WORD_COOKIE, reader->protocol, message->token.hash);
		return http_enter(reader, HTTP_COOKIE_VALUE);
	}
	if (byte == '=')
		token_add(&message->token, byte);
	if (byte != ';')
		return http_on_value(reader, byte);
	http_end_value(reader);
	return http_enter(reader, HTTP_COOKIE_NAME);
}

// Whatever a server takes for a request has a line that ends in its version, in which nginx
// takes any number of digits. Its first letter may have passed unread.
static __always_inline enum reading http_on_junk(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;
	bool lacks_first_letter =
		message->token.first_eight << 16 == EIGHT(0, 0, 'T', 'T', 'P', '/', '1', '.');
	bool is_version = (token_starts_as_version(&message->token) || lacks_first_letter) &&
			  IS_WITHIN(token_last(&message->token), '0', '9') &&
			  !message_has_second_word(message);

	if (byte != '\n' && is_version)
		return http_note_gap(message);
	message->flags &= (__u16)~MESSAGE_HAS_GAP;
	if (byte != '\n')
		return http_enter(reader, HTTP_JUNK);
	if (is_version) {
		reader->request.is_irregular = true;
		message->flags |= MESSAGE_IN_FIELDS;
	}
	return http_enter(reader, message->flags & MESSAGE_IN_FIELDS ? HTTP_LINE : HTTP_START);
}

// Servers differ on a line feed alone in a chunk's lines.
static __always_inline enum reading http_on_chunk_extension(struct reader *reader, __u8 byte)
{
	if (byte == '\r')
		return http_end_line(reader, byte, HTTP_CHUNK_DATA);
	return byte == '\t' ? READ_ON : READ_MALFORMED;
}

static __always_inline enum reading http_on_chunk_size(struct reader *reader, __u8 byte)
{
	struct message *message = &reader->message;

	message->body_bytes = token_as_number(&message->token, 16);
	if (message->body_bytes == NO_NUMBER || byte == '=' || byte == '"')
		return READ_MALFORMED;
	return http_reenter(reader, HTTP_CHUNK_EXTENSION);
}

static __always_inline enum reading http_on_chunk_data(struct reader *reader)
{
	struct message *message = &reader->message;

	if (message->body_bytes)
		return http_pass_over(reader, message->body_bytes, HTTP_CHUNK_END);
	message->flags |= MESSAGE_IN_TRAILERS;
	return http_enter(reader, HTTP_LINE);
}
