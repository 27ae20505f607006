#include "rules/http_texts.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "rules/dns_texts.h"

enum { MAX_HOST_LENGTH = 253 };

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define TOKEN_CHARACTERS LETTERS_AND_DIGITS "!#$%&'*+-.^_`|~"
#define WHITE_SPACE " \t\r\n"

static bool is_made_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool is_param_name(const char *text)
{
	return is_made_of(text, LETTERS_AND_DIGITS "_-");
}

static bool is_dot_segment(const char *text)
{
	return strcmp(text, ".") == 0 || strcmp(text, "..") == 0;
}

static char *copy_of(struct reader *reader, const char *text)
{
	return arena_copy_text(&reader->rules->arena, text);
}

// These three work in place, and return the text.
static char *in_lower_case(char *text)
{
	for (char *c = text; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	return text;
}

static char *without(char *text, const char *characters)
{
	char *end = text;

	for (const char *c = text; *c; c++)
		if (!strchr(characters, *c))
			*end++ = *c;
	*end = '\0';
	return text;
}

// A percent sign that starts no escape stands for itself.
static char *decoded(char *text, enum text_kind kind)
{
	char *end = text;

	for (const char *c = text; *c; c++) {
		if (*c == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2])) {
			*end++ = (char)strtoul((char[]){ c[1], c[2], '\0' }, NULL, 16);
			c += 2;
		} else {
			*end++ = (char)(*c == '+' && kind == TEXT_QUERY ? ' ' : *c);
		}
	}
	*end = '\0';
	return text;
}

static int fail_text(struct reader *reader, const struct node *node, const char *why)
{
	return fail_at(reader->error, &node->place, "'%.60s' %s", node->text, why);
}

static int check_no_nul(struct reader *reader, const struct node *node)
{
	return strstr(node->text, "%00") ? fail_text(reader, node,
						     "has %00, which no text in the rules can "
						     "hold; remove it")
					 : 0;
}

// Returns null if nothing is wrong with the path as a whole.
static const char *fault_of_path(const char *path)
{
	if (*path != '/')
		return "is not a path; start it with /, like /product/:id, and put any method or "
		       "host under its own key";
	if (strpbrk(path, "^|\\()[]") || path[strlen(path) - 1] == '$')
		return "looks like a regular expression; write :name for a segment, a final * for "
		       "the rest, and a character that stands for itself as an escape like %28";
	if (strpbrk(path, "?#"))
		return "has a query or a fragment, and paths are compared without them; remove it";
	if (strpbrk(path, "{}<>"))
		return "has a placeholder that weir does not read; write it like /product/:id";
	if (strpbrk(path, WHITE_SPACE))
		return "has white space; write a space as %20, and several paths as a list like "
		       "[/a, /b]";
	if (strcasestr(path, "%2f"))
		return "has %2F, which is read as a slash; write /";
	return NULL;
}

bool path_has_param(const struct path_pattern *path, const char *name)
{
	for (size_t i = 0; i < path->count; i++)
		if (path->segments[i].is_param && strcmp(path->segments[i].text, name) == 0)
			return true;
	return false;
}

// Returns what is wrong, or null.
static const char *add_segment(struct path_pattern *path, char *text)
{
	bool is_param = *text == ':';

	if (path->takes_rest || (strchr(text, '*') && text[1]))
		return "has a * that is not its whole last segment; write :name for one segment, "
		       "and a final /* for the rest";
	if (*text == '*') {
		path->takes_rest = true;
		return NULL;
	}
	if (is_param && !is_param_name(text + 1))
		return "has a param that is not a whole segment with a name; write it like /:id, "
		       "in letters, digits, - and _";
	if (is_param && path_has_param(path, text + 1))
		return "has two params of one name; rename one";
	if (!is_param && is_dot_segment(decoded(text, TEXT_PATH)))
		return "has a . or .. segment, and requests are compared with those resolved; "
		       "write the path that it leads to";
	path->segments[path->count++] = (struct path_segment){ text + is_param, is_param };
	return NULL;
}

int read_path_pattern(struct reader *reader, struct node *value, void *target)
{
	struct path_pattern *path = target;

	if (!read_text(reader, value, "/product/:id") || check_no_nul(reader, value))
		return -1;

	const char *fault = fault_of_path(value->text);

	for (char *rest = copy_of(reader, value->text); rest && !fault;) {
		char *segment = strsep(&rest, "/");

		if (!*segment)
			continue;
		if (path->count == MAX_PATH_SEGMENTS && strcmp(segment, "*") != 0)
			return fail_at(reader->error, &value->place,
				       "'%.60s' has over %d segments, and weir tells no more "
				       "apart; end it sooner, with /*",
				       value->text, MAX_PATH_SEGMENTS);
		fault = add_segment(path, segment);
	}
	return fault ? fail_text(reader, value, fault) : 0;
}

static bool is_bracketed_address(const char *host)
{
	size_t length = 1 + strspn(host + 1, "0123456789abcdefABCDEF:.");

	return *host == '[' && strchr(host, ':') && strcmp(host + length, "]") == 0;
}

// Returns null if it is a host.
static const char *fault_of_host(const char *host)
{
	const char *colon = strrchr(host, ':');

	if (is_bracketed_address(host))
		return NULL;
	if (strchr(host, '*') || *host == '.')
		return "is a wildcard, and hosts are compared whole; list each one";
	if (colon && is_made_of(colon + 1, "0123456789") &&
	    (colon == strchr(host, ':') || colon[-1] == ']'))
		return "has a port, and hosts are compared without theirs; remove it";
	if (!is_made_of(host, LETTERS_AND_DIGITS "-_.") || strstr(host, "..") ||
	    strlen(host) > MAX_HOST_LENGTH + 1)
		return "is not a host; write one like shop.example, an international name in its "
		       "xn-- form, and an IPv6 address like \"[2001:db8::1]\"";
	return NULL;
}

int read_host(struct reader *reader, struct node *value, void *target)
{
	const char *host = read_text(reader, value, "shop.example");

	if (!host)
		return -1;
	if (fault_of_host(host))
		return fail_text(reader, value, fault_of_host(host));
	*(const char **)target = in_lower_case(arena_format(
		&reader->rules->arena, "%s%s", host, host[strlen(host) - 1] == '.' ? "" : "."));
	return 0;
}

int read_method(struct reader *reader, struct node *value, void *target)
{
	if (!read_text(reader, value, "POST"))
		return -1;
	if (!is_made_of(value->text, TOKEN_CHARACTERS) || strpbrk(value->text, "*|"))
		return fail_text(reader, value,
				 "is not a method; write one like POST, several as a list like "
				 "[GET, POST], and for any, no method at all");
	*(const char **)target = in_lower_case(copy_of(reader, value->text));
	return 0;
}

const char *read_value_name(struct reader *reader, const struct node *node, enum text_kind kind,
			    const char *name)
{
	if (kind == TEXT_PARAM && is_param_name(name + (*name == ':')))
		return copy_of(reader, name + (*name == ':'));
	if (kind == TEXT_HEADER && is_made_of(name, TOKEN_CHARACTERS))
		return in_lower_case(copy_of(reader, name));
	if ((kind == TEXT_QUERY && !strpbrk(name, WHITE_SPACE "?&=#")) ||
	    (kind == TEXT_COOKIE && !strpbrk(name, WHITE_SPACE ";=\"")))
		return check_no_nul(reader, node) ? NULL : decoded(copy_of(reader, name), kind);
	fail_at(reader->error, &node->place,
		"'%.60s' cannot be a name in a request; write one name alone, without a value",
		name);
	return NULL;
}

int read_header_name(struct reader *reader, struct node *value, void *target)
{
	const char **name = target;

	if (!read_text(reader, value, "X-Real-IP"))
		return -1;
	*name = read_value_name(reader, value, TEXT_HEADER, value->text);
	return *name ? 0 : -1;
}

static int read_plain_path(struct reader *reader, struct node *node, struct texts *segments)
{
	struct path_pattern path = { 0 };

	if (read_path_pattern(reader, node, &path))
		return -1;

	bool is_pattern = path.takes_rest;

	for (size_t i = 0; i < path.count; i++) {
		is_pattern |= path.segments[i].is_param;
		*arena_append(&reader->rules->arena, segments) = path.segments[i].text;
	}
	return is_pattern ? fail_text(reader, node,
				      "is a pattern, and an exception is for one path; give it a "
				      "route of its own")
			  : 0;
}

// Returns null on failure.
static const char *read_named_value(struct reader *reader, struct node *node, enum text_kind kind)
{
	if (!read_text(reader, node, "gold") || (kind != TEXT_HEADER && check_no_nul(reader, node)))
		return NULL;

	char *text = copy_of(reader, node->text);

	if (kind == TEXT_HEADER || kind == TEXT_COOKIE)
		without(text, kind == TEXT_COOKIE ? WHITE_SPACE "\"" : WHITE_SPACE);
	if (kind != TEXT_HEADER)
		decoded(text, kind);
	if (!*text)
		fail_text(reader, node, "is empty as weir reads it, which is no value; remove it");
	else if (kind == TEXT_PARAM && (strchr(text, '/') || is_dot_segment(text)))
		fail_text(reader, node,
			  "cannot be a param, which is one segment; write that alone");
	else if (kind == TEXT_COOKIE && strchr(node->text, ';'))
		fail_text(reader, node, "cannot be a cookie's value, which a ; ends; remove that");
	else
		return text;
	return NULL;
}

int read_value_texts(struct reader *reader, struct node *node, enum text_kind kind,
		     struct texts *texts)
{
	if (kind == TEXT_PATH)
		return read_plain_path(reader, node, texts);

	const char **text = arena_append(&reader->rules->arena, texts);

	if (kind == TEXT_NAME || kind == TEXT_TYPE)
		return (kind == TEXT_NAME ? read_dns_name : read_dns_type)(reader, node,
									   (void *)text);
	if (kind == TEXT_HOST)
		return read_host(reader, node, (void *)text);
	*text = read_named_value(reader, node, kind);
	return *text ? 0 : -1;
}

const char *header_other_role(const char *name)
{
	if (strcmp(name, "content-length") == 0 || strcmp(name, "transfer-encoding") == 0)
		return "says where a request ends; count by another";
	if (strcmp(name, "cookie") == 0)
		return "holds all the cookies; name one, like 'cookie session'";
	return strcmp(name, "host") == 0 ? "names the host; write 'host'" : NULL;
}
