#include <arpa/inet.h>
#include <string.h>

#include "report/why/why.h"
#include "rules/dns_texts.h"

#include "base/text.h"
#include "cli/command.h"

static const struct option_spec why_options[] = {
	{ "port", 'p', "PORT", "only the services of this destination port", false },
	{ "source-port", 0, "PORT", "for limits that are per source-port", false },
	{ "local", 0, "ADDRESS", "this host's address, for limits that go by it", false },
	{ "interface", 0, "NAME", "where its packets pass, if not as the routes say", false },
	{ "request", 0, "LINE", "explain this request, like 'POST /order/1?item=7'", false },
	{ "header", 0, "LINE", "a header of that request, like 'X-User-Id: 7'", true },
	{ "name", 0, "NAME", "explain a DNS query for this name", false },
	{ "type", 0, "TYPE", "the type of that query; the default is A", false },
	{ 0 },
};

// A /64 is taken too, since that is how reports name an IPv6 source.
static int read_address(const char *text, struct prefix *address, struct error *error)
{
	if (prefix_parse(text, address, error))
		return -1;
	if (address->length <
	    (address->family == FAMILY_V4 ? family_bits(FAMILY_V4) : V6_SOURCE_BITS))
		return fail_invalid(error, "%s is a network; name one address in it", text);
	return 0;
}

static int read_port(const struct arguments *arguments, const char *option, uint16_t *port,
		     struct error *error)
{
	const char *text = option_value(arguments, option);
	unsigned long number = 0;

	if (text && (!text_to_number(text, UINT16_MAX, &number) || !number))
		return fail_invalid(error, "--%s is a number from 1 to 65535, not '%s'", option,
				    text);
	*port = (uint16_t)number;
	return 0;
}

static int add_header(char **head, const char *header, struct error *error)
{
	AUTO_FREE char *before = *head;

	*head = format_text("%s%s\r\n", before, header);
	if (strpbrk(header, "\r\n") || header[strcspn(header, ": \t")] != ':' || header[0] == ':')
		return fail_invalid(error, "--header is one line, like 'X-User-Id: 7'");
	return 0;
}

// Leaves `head` null without --request. The caller frees it, even after a failure.
static int read_request(const struct arguments *arguments, char **head, struct error *error)
{
	const char *line = option_value(arguments, "request");

	if (!line)
		return option_value(arguments, "header")
			       ? fail_invalid(error, "--header is of a request; add --request")
			       : 0;
	if (!line[0] || strpbrk(line, "\r\n"))
		return fail_invalid(error, "--request is one line, like 'GET /product/7'");
	*head = format_text("%s%s%s\r\n", strchr(line, ' ') ? "" : "GET ", line,
			    strstr(line, " HTTP/1.") ? "" : " HTTP/1.1");
	vector_for_each(option, &arguments->options)
		if (strcmp(option->spec->name, "header") == 0 &&
		    add_header(head, option->value, error))
			return -1;

	AUTO_FREE char *unended = *head;

	*head = format_text("%s\r\n", unended);
	return 0;
}

// Leaves `head` as it is without --name. The caller frees it.
static int read_query(const struct arguments *arguments, char **head, size_t *bytes,
		      struct error *error)
{
	const char *name = option_value(arguments, "name"), *type = option_value(arguments, "type");
	struct dns_message query = { .header.questions = htons(1) };
	uint16_t number = 0;

	if (!name)
		return type ? fail_invalid(error, "--type is of a DNS query; add --name") : 0;
	if (*head)
		return fail_invalid(error, "--name is of DNS and --request of HTTP; keep one");

	const char *fault = dns_name_parse(name, (char *)query.question);

	if (fault)
		return fail_invalid(error, "--name %s", fault);
	fault = dns_type_parse(type ? type : "A", &number);
	if (fault)
		return fail_invalid(error, "--type %s", fault);

	size_t name_bytes = strlen((char *)query.question) + 1;
	const uint16_t type_and_class[] = { htons(number), htons(DNS_CLASS_IN) };
	size_t length = sizeof(query.header) + name_bytes + sizeof(type_and_class);

	memcpy(query.question + name_bytes, type_and_class, sizeof(type_and_class));
	query.length = htons((uint16_t)length);
	*bytes = sizeof(query.length) + length;
	*head = memcpy(allocate_zeroed(1, *bytes),
		       (char *)&query + offsetof(struct dns_message, length), *bytes);
	return 0;
}

static int run_why(const struct arguments *arguments, struct error *error)
{
	const char *local = option_value(arguments, "local");
	struct why_question question = { .interface = option_value(arguments, "interface") };
	AUTO_FREE char *head = NULL;

	if (read_address(arguments->operands.items[0], &question.address, error) ||
	    (local && read_address(local, &question.local, error)) ||
	    read_port(arguments, "port", &question.port, error) ||
	    read_port(arguments, "source-port", &question.source_port, error) ||
	    read_request(arguments, &head, error) ||
	    read_query(arguments, &head, &question.query_bytes, error))
		return -1;
	question.head = head;
	if (local && question.local.family != question.address.family)
		return fail_invalid(error, "--local must be of the same IP version as the address");

	CLEANUP(explanation_free) struct explanation explanation = { 0 };

	if (why_explain(&question, &explanation, error))
		return -1;

	json_auto_t *report = option_value(arguments, "json") ? why_to_json(&explanation) : NULL;

	if (!print_if_json(arguments, report))
		why_print(&explanation, stdout);
	return 0;
}

COMMAND(why_command) = {
	.name = "why",
	.topic = TOPIC_SEEING,
	.operands = "ADDRESS",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "tell what refuses an address, and when it will pass again",
	.examples = "  weir why 203.0.113.7\n"
		    "  weir why 2001:db8::7 --port 443\n"
		    "  weir why 203.0.113.7 --name www.example.com --type AAAA\n"
		    "  weir why 203.0.113.7 --request 'POST /order/1' --header 'X-User-Id: 7'\n",
	.options = { why_options },
	.run = run_why,
};
