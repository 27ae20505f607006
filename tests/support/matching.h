// Which service and list a packet belongs to, found by reading the rules from the top; and random
// services over a world small enough to try every kind of packet in.
#pragma once

#include "hosts.h"
#include "rules/rules.h"
#include "text_builder.h"

struct probe {
	struct flow flow;
	enum transport transport;
	enum direction direction;
	bool spared;
};

// Returns null if no service matches.
const struct service *model_service(const struct rules *rules, const struct probe *probe);
enum listing model_listing(const struct rules *rules, const struct prefix *host);

// However random services cut up the addresses and ports, each piece holds one of these.
enum {
	WORLD_HOSTS = 7,
	WORLD_FIRST_PORT = 9,
	WORLD_LAST_PORT = 16,
	WORLD_FIRST_SOURCE_PORT = 99,
	WORLD_LAST_SOURCE_PORT = 102,
};

struct prefix world_host(enum family family, size_t index);

// Adds the keys that say what a service matches, like "match: [tcp/10-12], direction: out".
void add_random_match(struct text *yaml);
