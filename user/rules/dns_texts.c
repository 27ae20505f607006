#include "rules/dns_texts.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

#define UNNAMED_TYPE_PREFIX "TYPE" // RFC 3597

static const struct {
	const char *name;
	uint16_t number;
} types[] = {
	{ "A", 1 },
	{ "NS", 2 },
	{ "CNAME", 5 },
	{ "SOA", 6 },
	{ "NULL", 10 },
	{ "PTR", 12 },
	{ "HINFO", 13 },
	{ "MX", 15 },
	{ "TXT", 16 },
	{ "RP", 17 },
	{ "AAAA", 28 },
	{ "LOC", 29 },
	{ "SRV", 33 },
	{ "NAPTR", 35 },
	{ "CERT", 37 },
	{ "DNAME", 39 },
	{ "DS", 43 },
	{ "SSHFP", 44 },
	{ "RRSIG", 46 },
	{ "NSEC", 47 },
	{ "DNSKEY", 48 },
	{ "NSEC3", 50 },
	{ "NSEC3PARAM", 51 },
	{ "TLSA", 52 },
	{ "SMIMEA", 53 },
	{ "CDS", 59 },
	{ "CDNSKEY", 60 },
	{ "OPENPGPKEY", 61 },
	{ "CSYNC", 62 },
	{ "ZONEMD", 63 },
	{ "SVCB", 64 },
	{ "HTTPS", 65 },
	{ "SPF", 99 },
	{ "TKEY", 249 },
	{ "IXFR", DNS_TYPE_IXFR },
	{ "AXFR", DNS_TYPE_AXFR },
	{ "ANY", 255 },
	{ "URI", 256 },
	{ "CAA", 257 },
};

// RFC 2317 puts slashes in the names of reverse zones.
static bool is_label_character(char c)
{
	return isascii(c) && (isalnum((unsigned char)c) || strchr("-_/", c));
}

const char *dns_name_parse(const char *text, char name[DNS_MAX_NAME_BYTES])
{
	size_t bytes = 0;

	if (strchr(text, '*'))
		return "is a wildcard; a route's zone takes every name under it, so write the zone "
		       "alone there";
	if (!*text)
		return "is empty; write the root as \".\"";
	for (const char *label = text + (strcmp(text, ".") == 0); *label;) {
		size_t length = strcspn(label, ".");

		if (!length || length > DNS_MAX_LABEL_BYTES)
			return "has a label that is empty or over 63 characters; write it like "
			       "example.com";
		if (bytes + 1 + length >= DNS_MAX_NAME_BYTES)
			return "is over 253 characters, which no name is; shorten it";
		name[bytes++] = (char)length;
		for (; length; length--, label++) {
			if (!is_label_character(*label))
				return "is not a name; write one like example.com, an "
				       "international "
				       "name in its xn-- form, and several as a list";
			name[bytes++] = (char)tolower((unsigned char)*label);
		}
		label += *label == '.';
	}
	name[bytes] = '\0';
	return NULL;
}

const char *dns_type_parse(const char *text, uint16_t *type)
{
	size_t prefix_length = strlen(UNNAMED_TYPE_PREFIX);
	unsigned long number = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(types); i++) {
		if (strcasecmp(text, types[i].name) == 0) {
			*type = types[i].number;
			return NULL;
		}
	}
	if (strncasecmp(text, UNNAMED_TYPE_PREFIX, prefix_length) == 0)
		text += prefix_length;
	if (!text_to_number(text, UINT16_MAX, &number))
		return "is not a type that weir knows by name; write one like AAAA or TYPE65, and "
		       "several as a list like [ANY, TXT]";
	*type = (uint16_t)number;
	return NULL;
}

static int take_text(struct reader *reader, const struct node *node, const char *fault,
		     const char *text, void *target)
{
	if (fault)
		return fail_at(reader->error, &node->place, "'%.60s' %s", node->text, fault);
	*(const char **)target = arena_copy_text(&reader->rules->arena, text);
	return 0;
}

int read_dns_name(struct reader *reader, struct node *value, void *target)
{
	char name[DNS_MAX_NAME_BYTES];

	if (!read_text(reader, value, "example.com"))
		return -1;
	return take_text(reader, value, dns_name_parse(value->text, name), name, target);
}

int read_dns_type(struct reader *reader, struct node *value, void *target)
{
	uint16_t type = 0;

	if (!read_text(reader, value, "ANY"))
		return -1;

	const char *fault = dns_type_parse(value->text, &type);
	AUTO_FREE char *decimal = format_text("%u", type);

	return take_text(reader, value, fault, decimal, target);
}

uint16_t dns_type_number(const char *decimal)
{
	return (uint16_t)strtoul(decimal, NULL, 10);
}

bool dns_name_is_in_zone(const char *name, const char *zone)
{
	while (*name && strcmp(name, zone) != 0)
		name = dns_name_parent(name);
	return strcmp(name, zone) == 0;
}
