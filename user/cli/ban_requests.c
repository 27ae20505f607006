#include "cli/ban_requests.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "rules/units.h"

#define SPACES " \t\r"
#define COMMENT_MARKS "#;"
#define MAX_BARE_SECONDS (100UL * 366 * 86400)

enum { BUFFER_BYTES = 1 << 18, MAX_LINE_BYTES = 4096, REPORTED_LINES = 1000 };

static int parse_address(const char *text, struct ban_request *request, struct error *error)
{
	char host[PREFIX_TEXT_BYTES];
	struct prefix address;
	struct error ignored;

	if (strcasecmp(text, "all") == 0)
		return fail_invalid(error,
				    "'all' is not an address; every one is in 0.0.0.0/0 ::/0");
	if (prefix_parse(text, &request->prefix, error))
		return request->line || duration_parse(text, &(uint64_t){ 0 }, &ignored)
			       ? -1
			       : fail_invalid(error,
					      "'%s' is not an address; did you mean --for %s?",
					      text, text);
	if (!strchr(text, '/'))
		return 0;
	// As `ip address` prints one.
	snprintf(host, sizeof(host), "%.*s", (int)strcspn(text, "/"), text);
	if (!prefix_parse(host, &address, &ignored) &&
	    prefix_first(&address) != prefix_first(&request->prefix))
		memcpy(request->host, host, sizeof(host));
	return 0;
}

// fail2ban writes a number of seconds, or -1.
static int parse_duration(const char *text, uint64_t *duration_ns, struct error *error)
{
	unsigned long seconds;

	if (strcmp(text, "-1") == 0)
		*duration_ns = BAN_NEVER_ENDS;
	else if (text_to_number(text, MAX_BARE_SECONDS, &seconds) && seconds)
		*duration_ns = seconds * NS_PER_SECOND;
	else if (duration_parse(text, duration_ns, error))
		return fail_invalid(error, "%s, or a number of seconds, or -1 for no end",
				    error->text);
	return 0;
}

// A long reason is cut, since it is no cause to leave an offender in.
static void set_reason(struct ban_request *request, char *text)
{
	for (char *c = text; (c = strpbrk(c, "\t\r\n"));)
		*c = ' ';
	memset(request->reason, 0, sizeof(request->reason));
	copy_printable(request->reason, sizeof(request->reason), text_trim(text));
	text_trim(request->reason);
}

static char *take_word(char **rest)
{
	char *word = *rest, *end = word + strcspn(word, SPACES);

	*rest = end + strspn(end, SPACES);
	*end = '\0';
	return word;
}

static bool starts_with_address(const char *text)
{
	char word[PREFIX_TEXT_BYTES];
	size_t bytes = strcspn(text, SPACES);
	struct error ignored;

	snprintf(word, sizeof(word), "%.*s", (int)bytes, text);
	return strpbrk(word, ".:") && !prefix_parse(word, &(struct prefix){ 0 }, &ignored);
}

static bool starts_with_unit(const char *text)
{
	// "second" more likely starts a reason, and a number alone is of seconds anyway.
	static const char *const units[] = { "ms",   "s",    "sec",    "secs",	  "seconds", "m",
					     "min",  "mins", "minute", "minutes", "h",	     "hr",
					     "hrs",  "hour", "hours",  "d",	  "day",     "days",
					     "w",    "week", "weeks",  "month",	  "months",  "y",
					     "year", "years" };
	size_t bytes = strcspn(text, SPACES ",:" COMMENT_MARKS);

	for (size_t i = 0; i < ARRAY_LENGTH(units); i++)
		if (strlen(units[i]) == bytes && strncasecmp(text, units[i], bytes) == 0)
			return true;
	return false;
}

// As in "10 minutes", "1h 30m" and "1h 30 min".
static bool continues_duration(const char *duration, const char *rest)
{
	size_t digits = strspn(rest, "0123456789.");

	if (isdigit((unsigned char)duration[strlen(duration) - 1]))
		return starts_with_unit(rest);
	return digits && starts_with_unit(rest + digits + strspn(rest + digits, SPACES));
}

static int take_duration(char **rest, struct ban_request *request, struct error *error)
{
	const char *duration = take_word(rest);

	if (parse_duration(duration, &request->duration_ns, error))
		return -1;
	if (continues_duration(duration, *rest))
		return fail_invalid(
			error,
			"the duration goes on after '%s'; write it as one word, like 10m or 90m",
			duration);
	return 0;
}

static int parse_line(char *text, struct ban_request *request, struct error *error)
{
	if (parse_address(take_word(&text), request, error))
		return -1;
	if (starts_with_address(text))
		return fail_invalid(error,
				    "there are two addresses; write each on a line of its own");
	if (isdigit((unsigned char)text[text[0] == '-']) && take_duration(&text, request, error))
		return -1;
	if (text[0] && !strchr(COMMENT_MARKS, text[0]))
		set_reason(request, text);
	return 0;
}

int request_reader_open(struct request_reader *reader, const struct arguments *arguments,
			struct ban_requests *requests, struct error *error)
{
	const char *duration = option_value(arguments, "for");
	const char *reason = option_value(arguments, "reason");
	AUTO_FREE char *reason_copy = format_text("%s", reason ? reason : "");

	reader->defaults.duration_ns = BAN_NEVER_ENDS;
	set_reason(&reader->defaults, reason_copy);
	if (duration && parse_duration(duration, &reader->defaults.duration_ns, error))
		return -1;
	vector_for_each(operand, &arguments->operands)
		reader->is_stream |= strcmp(*operand, "-") == 0;
	if (reader->is_stream && arguments->operands.count > 1)
		return fail_invalid(error, "'-' stands for standard input, and takes no address "
					   "beside it; use two commands");
	if (reader->is_stream) {
		reader->buffer = must_exist(malloc(BUFFER_BYTES + 1));
		return 0;
	}
	vector_for_each(operand, &arguments->operands) {
		struct ban_request *request = vector_append(requests);

		*request = reader->defaults;
		if (parse_address(*operand, request, error))
			return -1;
	}
	return 0;
}

void request_reader_close(struct request_reader *reader)
{
	free(reader->buffer);
}

int request_decline(struct request_reader *reader, const struct ban_request *request,
		    const struct error *why)
{
	if (!reader->is_stream)
		return -1;
	if (++reader->declined_lines <= REPORTED_LINES || request->line == reader->line)
		fprintf(stderr, "standard input:%zu: %s\n", request->line, why->text);
	return 0;
}

static void read_line(struct request_reader *reader, char *text, size_t bytes,
		      struct ban_requests *requests)
{
	struct ban_request request = reader->defaults;
	bool is_text = strlen(text) == bytes;
	struct error error;

	request.line = ++reader->line;
	if (text_starts_with(text, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	text = text_trim(text);
	if (!is_text)
		fail_invalid(&error, "this is not plain text; save it as UTF-8, not compressed");
	else if (bytes > MAX_LINE_BYTES)
		fail_invalid(&error, "the line is over %d bytes; write one address on each",
			     MAX_LINE_BYTES);
	else if (!text[0] || strchr(COMMENT_MARKS, text[0]))
		return;
	else if (!parse_line(text, &request, &error)) {
		*vector_append(requests) = request;
		return;
	}
	request_decline(reader, &request, &error);
}

// A line ends in LF, CR or both. Returns null if it has no end yet.
static char *find_line_end(char *line, const char *end)
{
	for (; line < end; line++)
		if (*line == '\n' || *line == '\r')
			return line;
	return NULL;
}

static void read_lines(struct request_reader *reader, struct ban_requests *requests)
{
	char *line = reader->buffer, *end = line + reader->held_bytes;

	while (line < end) {
		char *newline = find_line_end(line, end);
		char *line_end = newline ? newline : end;

		if (!newline && !reader->has_ended && end - line <= MAX_LINE_BYTES)
			break;

		bool completes_crlf = reader->is_after_cr && *line == '\n';

		reader->is_after_cr = newline && *newline == '\r';
		*line_end = '\0';
		if (!reader->is_in_long_line && !completes_crlf)
			read_line(reader, line, (size_t)(line_end - line), requests);
		reader->is_in_long_line = !newline;
		line = newline ? newline + 1 : end;
	}
	reader->held_bytes = (size_t)(end - line);
	memmove(reader->buffer, line, reader->held_bytes);
}

int request_reader_read(struct request_reader *reader, struct ban_requests *requests,
			struct error *error)
{
	requests->count = 0;
	while (!requests->count && !reader->has_ended) {
		ssize_t got = read(STDIN_FILENO, reader->buffer + reader->held_bytes,
				   BUFFER_BYTES - reader->held_bytes);

		if (got < 0)
			return fail(error, "cannot read standard input: %s", strerror(errno));
		reader->has_ended = !got;
		reader->held_bytes += (size_t)got;
		read_lines(reader, requests);
	}
	return requests->count > 0;
}

int request_reader_finish(const struct request_reader *reader, struct error *error)
{
	if (!reader->declined_lines)
		return 0;
	return fail_invalid(error, "lines that were left out: %zu; the rest are applied",
			    reader->declined_lines);
}
