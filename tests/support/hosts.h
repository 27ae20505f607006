// Addresses and flows, alike in both families so that one test serves for each.
#pragma once

#include "rules/address.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): `family` is declared here
#define for_each_family(family) for (enum family family = 0; family < FAMILY_COUNT; family++)

struct flow {
	struct prefix source;
	struct prefix destination;
	uint16_t source_port;
	uint16_t destination_port;
};

// Below every system's ephemeral ports.
enum { CLIENT_PORT = 1000 };

// The test fails unless the text is an address or a prefix.
struct prefix address(const char *text);

// 198.18.NETWORK.NUMBER or 2001:db8:NETWORK:NUMBER::1, which `per: source` and `per: network`
// tell apart in the same way.
struct prefix client(enum family family, uint8_t network, uint8_t number);
// 198.19.0.NUMBER or 2001:db8:ffff::NUMBER: this host.
struct prefix server(enum family family, uint8_t number);
// One of four million further sources.
struct prefix stranger(enum family family, uint32_t number);

// From CLIENT_PORT to server 1.
struct flow flow_to(struct prefix source, unsigned port);
struct flow flow_reversed(struct flow flow);
