#include "fleet/budgets.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

// Long enough for other hosts to give up what this one is due.
enum { MAX_TURNS_ON_BURST = 3 };

static uint32_t fallback_share(const struct budgets *budgets)
{
	const struct fleet_rule *fleet = budgets->fleet;

	return headcount_fallback_share(&budgets->headcount, budgets->headcount.hosts
								     ? (uint32_t)fleet->hosts
								     : fleet_assumed_hosts(fleet));
}

static void grant_all(struct budgets *budgets, uint64_t now_ns)
{
	uint32_t fallback = fallback_share(budgets);

	for (size_t i = 0; i < budgets->leases.limits.count; i++) {
		struct budget_share *budget = &budgets->of_limit[i];

		budget->is_leased = now_ns < budget->lease_ends_ns;
		lease_grant(&budgets->leases.limits.items[i],
			    budget->is_leased ? budget->leased_share : fallback,
			    budgets->headcount.hosts ? fallback : 0, now_ns);
	}
}

static double cost_factor_of(const struct leased_limit *limit, uint64_t now_ns)
{
	return limit->warm_up.period ? warm_up_cost_factor(lease_warmth(limit, now_ns)) : 1;
}

static double refill_ns_of(const struct leased_limit *limit)
{
	return fmax((double)limit->depth / (double)limit->units_per_ns, 1);
}

static void note_spending(struct budgets *budgets, uint64_t now_ns)
{
	for (size_t i = 0; i < budgets->leases.limits.count; i++) {
		const struct leased_limit *limit = &budgets->leases.limits.items[i];
		struct budget_share *budget = &budgets->of_limit[i];
		double burst = limit->per_second * refill_ns_of(limit) / NS_PER_SECOND;
		// A refund can take the count back.
		uint64_t admitted =
			__atomic_load_n(&limit->bucket->lease.admitted, __ATOMIC_RELAXED);
		int64_t more = MAX((int64_t)(admitted - budget->admitted), 0);

		budget->admitted += (uint64_t)more;
		budget->spent +=
			(double)more * cost_factor_of(limit, now_ns) / burst * (double)SHARE_OF_ALL;
	}
}

// Shares are parts of the whole, so they hold even when the rate has changed.
static void inherit(const struct budgets *budgets, const struct leased_limit *limit,
		    struct budget_share *budget)
{
	for (size_t i = 0; i < budgets->leases.limits.count; i++) {
		const struct leased_limit *previous = &budgets->leases.limits.items[i];

		if (strcmp(previous->path, limit->path) == 0 &&
		    strcmp(previous->unit, limit->unit) == 0)
			*budget = budgets->of_limit[i];
	}
}

int budgets_follow(struct budgets *budgets, struct state state, const struct manifest *manifest,
		   uint64_t now_ns, struct error *error)
{
	struct leases leases;

	if (leases_open(&leases, state, manifest->identities, manifest->counters, error)) {
		leases_close(&leases);
		return -1;
	}

	struct budget_share *of_limit = allocate_zeroed(leases.limits.count + 1, sizeof(*of_limit));

	note_spending(budgets, now_ns);
	for (size_t i = 0; i < leases.limits.count; i++) {
		const struct leased_limit *limit = &leases.limits.items[i];
		uint32_t left_behind = limit->bucket->lease.fallback_share;

		inherit(budgets, limit, &of_limit[i]);
		of_limit[i].admitted = limit->bucket->lease.admitted;
		demand_restart(&of_limit[i].meter, lease_sample(&leases, limit, now_ns));
		// An earlier agent's count of the hosts.
		if (left_behind && !budgets->headcount.hosts)
			headcount_note(&budgets->headcount, SHARE_OF_ALL / left_behind, now_ns);
	}
	budgets_close(budgets);
	budgets->leases = leases;
	budgets->of_limit = of_limit;
	grant_all(budgets, now_ns);
	return 0;
}

void budgets_close(struct budgets *budgets)
{
	leases_close(&budgets->leases);
	free(budgets->of_limit);
	budgets->of_limit = NULL;
}

static double period_ns_of(const struct leased_limit *limit)
{
	return (double)limit->warm_up.period / (double)limit->units_per_ns;
}

// A host that is refusing takes on the fleet's warmth, so that load can move to a cold host.
static void share_warmth(const struct leased_limit *limit, const struct budget_share *budget,
			 uint64_t now_ns)
{
	if (limit->warm_up.period && budget->warm_until_ns > now_ns &&
	    demand_was_just_refused(&budget->meter))
		lease_raise_warmth(
			limit,
			fmin((double)(budget->warm_until_ns - now_ns) / period_ns_of(limit), 1));
}

void budgets_measure(struct budgets *budgets, uint64_t now_ns)
{
	for (size_t i = 0; i < budgets->leases.limits.count; i++) {
		const struct leased_limit *limit = &budgets->leases.limits.items[i];

		demand_note(&budgets->of_limit[i].meter,
			    lease_sample(&budgets->leases, limit, now_ns));
		share_warmth(limit, &budgets->of_limit[i], now_ns);
	}
	grant_all(budgets, now_ns);
}

void budgets_claim(struct budgets *budgets, struct request *request, uint64_t now_ns)
{
	note_spending(budgets, now_ns);
	for (size_t i = 0; i < budgets->leases.limits.count; i++) {
		const struct leased_limit *limit = &budgets->leases.limits.items[i];
		double warmth = lease_warmth(limit, now_ns);
		struct demand_conditions conditions = {
			.budget_per_second = limit->per_second,
			.cost_factor = cost_factor_of(limit, now_ns),
			.is_backed_up = lease_is_backed_up(limit, now_ns),
		};
		struct burst_account burst = {
			.share = limit->bucket->lease.share,
			.fullness = lease_fullness(limit, now_ns),
			.spent = budgets->of_limit[i].spent,
			.refill_ms = refill_ns_of(limit) / NS_PER_MS,
		};

		*vector_append(&request->claims) = (struct budget_claim){
			limit->path, demand_claim(&budgets->of_limit[i].meter, conditions), burst,
			(uint64_t)(warmth * period_ns_of(limit) / NS_PER_MS)
		};
	}
}

// One bucket for all would be empty by now. A host that is offered a little more than its share
// would otherwise keep the fleet over its budget for as long as its part of the burst lasted.
static void end_burst_if_spent(const struct leased_limit *limit, struct budget_share *budget,
			       bool is_spent, uint64_t now_ns)
{
	double rate = limit->per_second * budget->leased_share / (double)SHARE_OF_ALL;

	if (!is_spent || !demand_lives_on_burst(&budget->meter, rate))
		budget->turns_on_burst = 0;
	else if (++budget->turns_on_burst == MAX_TURNS_ON_BURST)
		budget->spent += lease_forfeit_burst(limit, now_ns);
}

static void take_lease(const struct leased_limit *limit, struct budget_share *budget,
		       const struct budget_lease *lease, uint64_t asked_ns, uint64_t now_ns)
{
	budget->leased_share = (uint32_t)lease->share;
	budget->lease_ends_ns = asked_ns + SHARE_LEASE_NS;
	budget->warm_until_ns = asked_ns + MIN(lease->warm_ms, NS_PER_HOUR / NS_PER_MS) * NS_PER_MS;
	if (now_ns >= budget->lease_ends_ns)
		return;
	lease_grant(limit, budget->leased_share, limit->bucket->lease.fallback_share, now_ns);
	lease_add_tokens(limit, (uint32_t)lease->tokens, now_ns);
	end_burst_if_spent(limit, budget, lease->is_spent, now_ns);
}

void budgets_accept(struct budgets *budgets, const struct answer *answer, uint64_t asked_ns,
		    uint64_t now_ns)
{
	headcount_note_departures(&budgets->headcount, answer->departures);
	headcount_note(&budgets->headcount, answer->hosts, now_ns);
	slowness_note(&budgets->slowness, asked_ns, now_ns);
	for (size_t i = 0; i < budgets->leases.limits.count; i++) {
		const struct leased_limit *limit = &budgets->leases.limits.items[i];
		const struct budget_lease *lease = answer_lease(answer, limit->path);
		struct budget_share *budget = &budgets->of_limit[i];

		if (!lease)
			continue;
		budget->spent = 0;
		if (budgets->slowness.is_slow)
			budget->lease_ends_ns = 0;
		else
			take_lease(limit, budget, lease, asked_ns, now_ns);
	}
	grant_all(budgets, now_ns);
}

struct budget_statuses budgets_describe(const struct budgets *budgets, struct arena *arena)
{
	struct budget_statuses described = { 0 };

	for (size_t i = 0; i < budgets->leases.limits.count; i++) {
		const struct leased_limit *limit = &budgets->leases.limits.items[i];
		const struct budget_share *budget = &budgets->of_limit[i];
		double share = (double)limit->bucket->lease.share / (double)SHARE_OF_ALL;

		*arena_append(arena, &described) = (struct budget_status){
			.path = limit->path,
			.unit = limit->unit,
			.share = share,
			.is_leased = budget->is_leased,
			.rate = (uint64_t)llround(share * limit->per_second),
			.offered = (uint64_t)llround(demand_offered_per_second(&budget->meter)),
			.known = (uint64_t)llround(demand_known_per_second(&budget->meter)),
			.admitted = (uint64_t)llround(demand_admitted_per_second(&budget->meter)),
		};
	}
	return described;
}
