#include "forger.h"

#include <sched.h>

#include "../support/random.h"

void load_for_flood(const char *yaml)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET((size_t)sched_getcpu(), &cpus);
	cr_assert(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	load_rules(COARSE_TICK_NS, yaml);
}

void flood_for(struct forger *forger, uint64_t duration_ns)
{
	uint64_t count = forger->per_second * duration_ns / NS_PER_SECOND,
		 start_ns = clock_now_ns();

	for (uint64_t i = 1; i <= count; i++) {
		forger->passed += passes(forger->forge());
		clock_advance(start_ns + duration_ns * i / count - clock_now_ns());
	}
	forger->sent += count;
	clock_advance(start_ns + duration_ns - clock_now_ns());
}

struct flow forged_flow_in(enum family family, unsigned port)
{
	uint64_t random = random_next();
	struct flow flow = flow_to(stranger(family, (uint32_t)random), port);

	flow.source_port = (uint16_t)(random >> 32);
	return flow;
}

struct flow forged_flow(unsigned port)
{
	return forged_flow_in(random_one_in(2) ? FAMILY_V4 : FAMILY_V6, port);
}

struct frame forged_query(void)
{
	return udp_frame(forged_flow(DNS_PORT));
}

struct frame forged_syn(void)
{
	return tcp_frame(forged_flow(WEB_PORT), TCP_BIT_SYN);
}

struct flow client_flow(unsigned number, unsigned port)
{
	return flow_to(client(number % 2, (uint8_t)(number >> 9), (uint8_t)(number >> 1)), port);
}

struct frame client_query(unsigned number)
{
	return udp_frame(client_flow(number, DNS_PORT));
}

void make_regulars(unsigned count)
{
	unsigned passed = 0;

	for (int second = 0; second < 4; second++, clock_advance(NS_PER_SECOND))
		for (unsigned number = 0; number < count; number++)
			passed += passes(client_query(number));
	cr_assert(passed == 4 * count);
}

unsigned regulars_served(struct forger *forger, unsigned regulars, unsigned queries)
{
	unsigned served = 0;

	for (unsigned i = 0; i < queries; i++) {
		flood_for(forger, NS_PER_MS);
		served += passes(client_query(i % regulars));
	}
	return served;
}

void expect_budget_spent(uint64_t passed, uint64_t per_second, uint64_t start_ns)
{
	uint64_t refill = per_second * (clock_now_ns() - start_ns) / NS_PER_SECOND;

	expect_between(passed, refill, refill + per_second);
}

static uint64_t counted_as_known(const char *budget)
{
	const json_t *contest = json_object_get(json_object_get(status(), "contests"), budget);
	const json_t *known = json_object_get(json_object_get(contest, "tiers"), "known");

	return json_count_at(known, "passed") + json_count_at(known, "refused");
}

bool counts_as_known(const char *budget, struct frame frame)
{
	uint64_t before = counted_as_known(budget);

	passes(frame);
	return counted_as_known(budget) > before;
}
