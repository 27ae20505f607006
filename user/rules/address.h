// Addresses, prefixes and port ranges, as people write them.
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "base/error.h"
#include "weir/packet.h"

typedef unsigned __int128 uint128;

// The address is in network order, with IPv4 in the first four bytes; bits past `length` are 0.
struct prefix {
	uint8_t address[16];
	uint8_t family;
	uint8_t length;
};

struct port_range {
	uint16_t first;
	uint16_t last;
};

enum { PREFIX_TEXT_BYTES = INET6_ADDRSTRLEN + sizeof("/128") };

// Of an IPv6 address, those that name a source.
enum { V6_SOURCE_BITS = 64 };

unsigned family_bits(enum family family);

// A bare address is a prefix of full length. An IPv4-mapped IPv6 address is its IPv4 address.
int prefix_parse(const char *text, struct prefix *prefix, struct error *error);
const char *prefix_format(const struct prefix *prefix, char text[PREFIX_TEXT_BYTES]);
void prefix_shorten(struct prefix *prefix, unsigned length);
// Makes an IPv4-mapped IPv6 prefix its IPv4 prefix.
void prefix_unmap(struct prefix *prefix);

// A whole address, from network order, from enum field's halves, or from a socket. The last
// returns the port.
struct prefix prefix_of_bytes(enum family family, const void *address);
struct prefix prefix_of_halves(enum family family, uint64_t high, uint64_t low);
uint16_t prefix_of_socket_address(const struct sockaddr *address, struct prefix *prefix);
// Sets the packet's family, and the two fields from `high_half` on.
void prefix_to_fields(const struct prefix *prefix, struct packet *packet, enum field high_half);

// The ends of the prefix, with the address in the top bits as in enum field.
uint128 prefix_first(const struct prefix *prefix);
uint128 prefix_last(const struct prefix *prefix);
bool prefix_contains(const struct prefix *outer, const struct prefix *inner);
bool prefix_is_loopback(const struct prefix *address);

// By family, then address, then length, so that a prefix comes before those inside it.
int prefix_compare(const struct prefix *a, const struct prefix *b);

int port_range_parse(const char *text, struct port_range *range, struct error *error);
