#include "rules/address.h"

#include <arpa/inet.h>
#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum { MAPPED_PREFIX_BITS = 96 };

unsigned family_bits(enum family family)
{
	return family == FAMILY_V4 ? 32 : 128;
}

void prefix_shorten(struct prefix *prefix, unsigned length)
{
	prefix->length = (uint8_t)length;
	for (unsigned i = length / 8; i < sizeof(prefix->address); i++)
		prefix->address[i] &= (uint8_t)(i == length / 8 ? 0xff00 >> length % 8 : 0);
}

void prefix_unmap(struct prefix *prefix)
{
	static const uint8_t mapped[MAPPED_PREFIX_BITS / 8] = { [10] = 0xff, 0xff };

	if (prefix->length < MAPPED_PREFIX_BITS ||
	    memcmp(prefix->address, mapped, sizeof(mapped)) != 0)
		return;
	memmove(prefix->address, prefix->address + sizeof(mapped), sizeof(struct in_addr));
	prefix->family = FAMILY_V4;
	prefix_shorten(prefix, prefix->length - MAPPED_PREFIX_BITS);
}

static bool has_leading_zero(const char *text)
{
	for (const char *c = text; *c; c++)
		if (*c == '0' && (c == text || c[-1] == '.') && c[1] >= '0' && c[1] <= '9')
			return true;
	return false;
}

// 192.0.2.7:443 or [2001:db8::7]:443
static bool has_port(const char *text)
{
	const char *colon = strrchr(text, ':');
	unsigned long port;

	return colon && colon > text && text_to_number(colon + 1, UINT16_MAX, &port) &&
	       (colon[-1] == ']' || (colon == strchr(text, ':') && strchr(text, '.')));
}

static int fail_address(const char *text, struct error *error)
{
	if (has_port(text))
		return fail_invalid(error, "'%.60s' is not an address alone; leave out the port%s",
				    text, text[0] == '[' ? " and the brackets" : "");
	if (strchr(text, '-') && text[0] >= '0' && text[0] <= '9')
		return fail_invalid(
			error, "'%.60s' is a range; write it as prefixes, like 192.0.2.0/24", text);
	if (has_leading_zero(text))
		return fail_invalid(error,
				    "'%.60s' is not an address; leading zeros could mean octal, so "
				    "leave them out",
				    text);
	return fail_invalid(error,
			    "'%.60s' is not an address or prefix; write one like 192.0.2.7, "
			    "192.0.2.0/24 or 2001:db8::/48",
			    text);
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *error)
{
	char buffer[2 * PREFIX_TEXT_BYTES], *length_text = buffer;

	if (!text_copy_trimmed(buffer, sizeof(buffer), text))
		return fail_address(text, error);

	const char *address = text_trim(strsep(&length_text, "/"));

	*prefix = (struct prefix){ .family = strchr(address, ':') ? FAMILY_V6 : FAMILY_V4 };
	if (inet_pton(prefix->family == FAMILY_V4 ? AF_INET : AF_INET6, address, prefix->address) !=
	    1)
		return fail_address(text, error);

	unsigned long bits = family_bits(prefix->family), length = bits;

	if (length_text && !text_to_number(length_text, bits, &length))
		return fail_invalid(error, "'%.60s' needs a length from 0 to %lu after the slash",
				    text, bits);
	prefix_shorten(prefix, (unsigned)length);
	prefix_unmap(prefix);
	return 0;
}

const char *prefix_format(const struct prefix *prefix, char text[PREFIX_TEXT_BYTES])
{
	inet_ntop(prefix->family == FAMILY_V4 ? AF_INET : AF_INET6, prefix->address, text,
		  INET6_ADDRSTRLEN);
	if (prefix->length < family_bits(prefix->family))
		snprintf(text + strlen(text), sizeof("/128"), "/%u", prefix->length);
	return text;
}

struct prefix prefix_of_bytes(enum family family, const void *address)
{
	struct prefix prefix = { .family = (uint8_t)family,
				 .length = (uint8_t)family_bits(family) };

	memcpy(prefix.address, address, prefix.length / 8);
	prefix_unmap(&prefix);
	return prefix;
}

struct prefix prefix_of_halves(enum family family, uint64_t high, uint64_t low)
{
	uint64_t halves[2] = { htobe64(high), htobe64(low) };

	return prefix_of_bytes(family, halves);
}

uint16_t prefix_of_socket_address(const struct sockaddr *address, struct prefix *prefix)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

	*prefix = address->sa_family == AF_INET ? prefix_of_bytes(FAMILY_V4, &v4->sin_addr)
						: prefix_of_bytes(FAMILY_V6, &v6->sin6_addr);
	return ntohs(address->sa_family == AF_INET ? v4->sin_port : v6->sin6_port);
}

void prefix_to_fields(const struct prefix *prefix, struct packet *packet, enum field high_half)
{
	packet->field[FIELD_FAMILY] = prefix->family;
	packet->field[high_half] = (uint64_t)(prefix_first(prefix) >> 64);
	packet->field[high_half + 1] = (uint64_t)prefix_first(prefix);
}

uint128 prefix_first(const struct prefix *prefix)
{
	uint64_t halves[2];

	memcpy(halves, prefix->address, sizeof(halves));
	return (uint128)be64toh(halves[0]) << 64 | be64toh(halves[1]);
}

uint128 prefix_last(const struct prefix *prefix)
{
	return prefix_first(prefix) | (prefix->length < 128 ? ~(uint128)0 >> prefix->length : 0);
}

bool prefix_contains(const struct prefix *outer, const struct prefix *inner)
{
	return outer->family == inner->family && prefix_first(outer) <= prefix_first(inner) &&
	       prefix_last(inner) <= prefix_last(outer);
}

bool prefix_is_loopback(const struct prefix *address)
{
	return address->family == FAMILY_V4 ? address->address[0] == IN_LOOPBACKNET
					    : prefix_first(address) == 1;
}

int prefix_compare(const struct prefix *a, const struct prefix *b)
{
	if (a->family != b->family)
		return THREE_WAY(a->family, b->family);

	uint128 a_first = prefix_first(a), b_first = prefix_first(b);

	return a_first != b_first ? THREE_WAY(a_first, b_first) : THREE_WAY(a->length, b->length);
}

int port_range_parse(const char *text, struct port_range *range, struct error *error)
{
	char buffer[32], *last_text = buffer;
	unsigned long first = 0, last = 0;

	if (!text_copy_trimmed(buffer, sizeof(buffer), text) ||
	    !text_to_number(strsep(&last_text, "-"), UINT16_MAX, &first) ||
	    !text_to_number(last_text ? last_text : buffer, UINT16_MAX, &last))
		return fail_invalid(
			error,
			"'%.60s' is not a port; write one from 0 to 65535, or a range like "
			"27000-27100, and several as a list",
			text);
	if (first > last)
		return fail_invalid(error, "the range '%s' runs backwards; write %lu-%lu", text,
				    last, first);
	*range = (struct port_range){ (uint16_t)first, (uint16_t)last };
	return 0;
}
