// The addresses of a driven flood's sources. There are 256 to a /24 or a /48, each IPv6 one in a
// /64 of its own.
#pragma once

#include "rules/address.h"
#include "sources.h"

#define CROWD_V6_NETWORK 0x20010db840000000ULL // 2001:db8:4000::/34

enum { CROWD_V4_SHIFT = 32, CROWD_V6_SHIFT = 8 };

// Of the source that comes at this turn.
struct prefix crowd_address(enum family family, uint32_t turn);

// The same for a list's entries, which differ from one another, lie all over the crowd's range,
// and never include its first source.
struct prefix crowd_listed_address(enum family family, uint32_t entry);

// The sources of the first 1,024 turns, and of every fourth after those.
struct prefix crowd_offender(enum family family, uint32_t entry);
// Addresses from all over the family's space, but for the crowd's range. No packet has them.
struct prefix crowd_outsider(enum family family, uint32_t entry);

// A /24 or a /48 of the crowd's range. The first 16,384 differ from one another.
struct prefix crowd_network(enum family family, uint32_t entry);

// Such as "1 Ki". The text lasts until the next call.
const char *crowd_name(uint32_t sources);
