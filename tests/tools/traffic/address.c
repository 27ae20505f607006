#include <arpa/inet.h>
#include <err.h>
#include <stdlib.h>

#include "traffic.h"

// 198.18.0.0/15, 100.64.0.0/10 and 2001:db8::/32.
static union address checked(union address address)
{
	uint32_t v4 = ntohl(address.v4.sin_addr.s_addr);
	bool is_for_tests =
		address.any.sa_family == AF_INET
			? (v4 & 0xfffe0000) == 0xc6120000 || (v4 & 0xffc00000) == 0x64400000
			: ntohl(address.v6.sin6_addr.s6_addr32[0]) == 0x20010db8;

	if (!is_for_tests)
		errx(EXIT_FAILURE,
		     "give addresses in 198.18.0.0/15, 100.64.0.0/10 or 2001:db8::/32");
	return address;
}

union address address_parse(const char *text)
{
	union address address = { .v6 = { 0 } };

	if (inet_pton(AF_INET, text, &address.v4.sin_addr) == 1)
		address.any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &address.v6.sin6_addr) == 1)
		address.any.sa_family = AF_INET6;
	else
		errx(EXIT_FAILURE, "'%s' is not an address", text);
	return checked(address);
}

// Both families keep their port in the same place.
static union address with_port(union address address, uint64_t port)
{
	address.v4.sin_port = htons((uint16_t)port);
	return address;
}

union address address_of_target(const struct options *options)
{
	return with_port(checked(options->to), options->port);
}

union address address_of_source(const struct options *options, uint64_t index)
{
	union address source = with_port(options->from, options->from_port);
	uint32_t *word = source.any.sa_family == AF_INET ? &source.v4.sin_addr.s_addr
							 : &source.v6.sin6_addr.s6_addr32[1];
	uint32_t step = 1;

	if (!source.any.sa_family) {
		source.any.sa_family = options->to.any.sa_family;
		return source;
	}
	if (source.any.sa_family != options->to.any.sa_family)
		errx(EXIT_FAILURE, "--from and --to are of different families");
	if (options->spread)
		step = source.any.sa_family == AF_INET ? 1 << 8 : 1 << 16;
	*word = htonl(ntohl(*word) + step * (uint32_t)(index % options->sources));
	return checked(source);
}
