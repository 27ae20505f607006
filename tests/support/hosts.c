#include "hosts.h"

#include "expect.h"

#define IPV4(...) ((struct prefix){ { __VA_ARGS__ }, FAMILY_V4, 32 })
#define IPV6(...) ((struct prefix){ { 0x20, 0x01, 0x0d, 0xb8, __VA_ARGS__ }, FAMILY_V6, 128 })

struct prefix address(const char *text)
{
	struct prefix prefix;
	struct error error;

	assert_succeeds(prefix_parse(text, &prefix, &error), error);
	return prefix;
}

struct prefix client(enum family family, uint8_t network, uint8_t number)
{
	return family == FAMILY_V4 ? IPV4(198, 18, network, number)
				   : IPV6(0, network, 0, number, [15] = 1);
}

struct prefix server(enum family family, uint8_t number)
{
	return family == FAMILY_V4 ? IPV4(198, 19, 0, number) : IPV6(0xff, 0xff, [15] = number);
}

struct prefix stranger(enum family family, uint32_t number)
{
	uint8_t high = number >> 16 & 0x3f, middle = (uint8_t)(number >> 8), low = (uint8_t)number;

	return family == FAMILY_V4 ? IPV4(100, 64 | high, middle, low)
				   : IPV6(0x80, high, middle, low, [15] = 1);
}

struct flow flow_to(struct prefix source, unsigned port)
{
	return (struct flow){ source, server(source.family, 1), CLIENT_PORT, (uint16_t)port };
}

struct flow flow_reversed(struct flow flow)
{
	return (struct flow){ flow.destination, flow.source, flow.destination_port,
			      flow.source_port };
}
