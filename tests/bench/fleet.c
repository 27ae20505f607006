// Usage: bench-fleet URL AGENTS
//
// Simulated agents against a real Redis, each with a connection of its own, and with the product's
// client, scripts and claims. Only the traffic is a model: a host admits the lesser of what it is
// offered and its share. Twice the budget arrives at half of the hosts, split 4 to 1, and then
// moves to the other half. Prints the milliseconds that each change took to settle within 5%, the
// highest sum of shares once all had joined, and the exchanges that failed.
#include <err.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "fleet/exchange.h"
#include "fleet/host.h"

#define BUDGET_PER_SECOND 1e6
#define LIMIT_PATH "dns.total"
#define PHASE_NS (4 * NS_PER_SECOND)
#define TOLERANCE 0.05

enum { SAMPLE_MS = 10, EXCHANGES_PER_REPORT = 5 };
enum phase { PHASE_JOINING, PHASE_UNEVEN, PHASE_MOVED, PHASE_COUNT };

struct agent {
	struct fleet_run *run;
	char *id;
	struct redis *redis;
	struct event *timer;
	struct log_place place;
	struct demand_meter meter;
	double offered;
	double refused;
	double share;
	unsigned exchanges;
};

struct fleet_run {
	struct event_base *loop;
	struct agent *agents;
	size_t count;
	uint64_t began_ns;
	uint64_t sampled_ns;
	uint64_t settled_after_ns[PHASE_COUNT];
	double most_shares;
	unsigned failures;
};

static void on_answer(void *context, struct bytes text, const struct error *error)
{
	CLEANUP(answer_free) struct answer answer = { 0 };
	struct agent *agent = context;
	struct error nonsense;

	if (error || answer_decode(text, &answer, &nonsense)) {
		if (!agent->run->failures++)
			warnx("%s", error ? error->text : nonsense.text);
		return;
	}
	agent->place = answer.place;
	agent->share = (double)answer_lease(&answer, LIMIT_PATH)->share / (double)SHARE_OF_ALL;
}

static void on_turn(evutil_socket_t fd, short what, void *context)
{
	struct agent *agent = context;
	CLEANUP(request_free) struct request request = { agent->id, .place = agent->place };
	struct budget_status budget = { LIMIT_PATH, "packets", .share = agent->share };

	(void)fd, (void)what;
	if (!agent->exchanges++)
		event_add(agent->timer,
			  &(struct timeval){ .tv_usec = EXCHANGE_INTERVAL_MS * 1000 });
	demand_note(&agent->meter,
		    (struct demand_sample){ agent->run->sampled_ns, (uint64_t)agent->offered, 0,
					    (uint64_t)agent->refused });
	*vector_append(&request.claims) = (struct budget_claim){
		LIMIT_PATH,
		demand_claim(&agent->meter,
			     (struct demand_conditions){ BUDGET_PER_SECOND, 1, false }),
		.burst = { .share = (uint32_t)(agent->share * (double)SHARE_OF_ALL),
			   .refill_ms = 1000 },
	};
	if (agent->exchanges % EXCHANGES_PER_REPORT == 0)
		request.report = host_report_encode(
			&(struct host_report){ agent->id, .budgets = { &budget, .count = 1 } });
	if (!redis_is_busy(agent->redis))
		request_send(agent->redis, &request, on_answer, agent);
}

// As a share of the budget.
static double load_on(const struct fleet_run *run, size_t index, enum phase phase)
{
	double hosts_in_quarter = (double)run->count / 4;

	if (phase == PHASE_JOINING || (index % 2 == 0) != (phase == PHASE_UNEVEN))
		return 0;
	return (index % 4 < 2 ? 1.6 : 0.4) / hosts_in_quarter;
}

static void on_sample(evutil_socket_t fd, short what, void *context)
{
	struct fleet_run *run = context;
	uint64_t now_ns = monotonic_ns(), elapsed_ns = now_ns - run->began_ns;
	enum phase phase = (enum phase)(elapsed_ns / PHASE_NS);
	double budget = BUDGET_PER_SECOND * (double)(now_ns - run->sampled_ns) / NS_PER_SECOND;
	double admitted = 0, shares = 0;

	(void)fd, (void)what;
	if (phase >= PHASE_COUNT) {
		event_base_loopbreak(run->loop);
		return;
	}
	run->sampled_ns = now_ns;
	for (size_t i = 0; i < run->count; i++) {
		struct agent *agent = &run->agents[i];
		double load = load_on(run, i, phase);

		agent->offered += load * budget;
		agent->refused += fmax(load - agent->share, 0) * budget;
		admitted += fmin(load, agent->share);
		shares += agent->share;
	}
	if (fabs(admitted - 1) > TOLERANCE)
		run->settled_after_ns[phase] = elapsed_ns % PHASE_NS;
	if (phase != PHASE_JOINING)
		run->most_shares = fmax(run->most_shares, shares);
}

int main(int argc, char **argv)
{
	CLEANUP(rules_free) struct rules rules = { 0 };
	struct fleet_run run = { .loop = event_base_new() };
	struct error error;

	if (argc != 3 || !text_to_number(argv[2], MAX_FLEET_HOSTS, &run.count) || !run.count ||
	    run.count % 4)
		errx(EXIT_FAILURE, "write `bench-fleet URL AGENTS`, with a multiple of four");

	AUTO_FREE char *section = format_text("{redis: '%s', name: bench%zu}", argv[1], run.count);

	if (rules_parse_text(&rules, "URL", section, &error) ||
	    rules_read_fleet(&rules, rules.document, &error))
		errx(EXIT_FAILURE, "%s", error.text);
	run.agents = arena_allocate(&rules.arena, run.count, sizeof(*run.agents));
	for (size_t i = 0; i < run.count; i++) {
		struct agent *agent = &run.agents[i];

		*agent =
			(struct agent){ &run, arena_adopt(&rules.arena, format_text("agent%zu", i)),
					redis_open(run.loop, &rules.fleet),
					.timer = event_new(run.loop, -1, EV_PERSIST, on_turn,
							   agent) };
		event_add(agent->timer,
			  &(struct timeval){ .tv_usec = (long)((i + 1) * EXCHANGE_INTERVAL_MS *
							       1000 / run.count) });
	}
	event_add(event_new(run.loop, -1, EV_PERSIST, on_sample, &run),
		  &(struct timeval){ .tv_usec = SAMPLE_MS * 1000 });
	run.began_ns = run.sampled_ns = monotonic_ns();
	event_base_dispatch(run.loop);
	printf("%llu %llu %.3f %u\n", run.settled_after_ns[PHASE_UNEVEN] / NS_PER_MS,
	       run.settled_after_ns[PHASE_MOVED] / NS_PER_MS, run.most_shares, run.failures);
	return EXIT_SUCCESS;
}
