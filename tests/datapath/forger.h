// A flood from forged sources, paced packet by packet on the fixture's clock, and the clients that
// it tries to crowd out.
#pragma once

#include "fixture.h"

enum {
	DNS_PORT = 53,
	DNS_BUDGET = 5000,
	DNS_EACH = 100,
	WEB_PORT = 80,
	WEB_BUDGET = 1000,
	FLOOD_PER_SECOND = 100000,
};

// The services "dns" and "web", each with the limits "each" and "all". More may follow.
#define OBVIOUS_SERVICES \
	"services:\n" \
	"  dns: {match: udp/53, limits: {each: {per: source, rate: 100 pps}, all: {rate: 5000 " \
	"pps}}}\n" \
	"  web: {match: tcp/80, limits: {each: {per: source, rate: 20 cps}, all: {rate: 1000 " \
	"cps}}}\n"

struct forger {
	struct frame (*forge)(void);
	uint64_t per_second;
	uint64_t sent;
	uint64_t passed;
};

// Keeps the test on one CPU, since which refusals are sampled depends on each CPU's count of them.
void load_for_flood(const char *yaml);

// Moves the clock on by `duration_ns`, which should hold a whole number of packets.
void flood_for(struct forger *forger, uint64_t duration_ns);

// From a random port, and one of four million random sources.
struct flow forged_flow_in(enum family family, unsigned port);
// These are of either family.
struct flow forged_flow(unsigned port);
struct frame forged_query(void);
struct frame forged_syn(void);

// Real clients, of alternate families, which no forged source is.
struct flow client_flow(unsigned number, unsigned port);
struct frame client_query(unsigned number);

// Makes the first clients known to "dns", within its budget.
void make_regulars(unsigned count);
// Has each of the first clients in turn send a query, one a millisecond, during the flood. Returns
// how many passed.
unsigned regulars_served(struct forger *forger, unsigned regulars, unsigned queries);

// What a budget with a burst of one second has let through since `start_ns`: no more than it
// allows, and no less than its rate.
void expect_budget_spent(uint64_t passed, uint64_t per_second, uint64_t start_ns);

// Whether the frame's source is known, which it tells by the tier that the frame is counted in. The
// budget, like "dns.all", must be contested.
bool counts_as_known(const char *budget, struct frame frame);
