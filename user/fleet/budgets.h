// A host's part in the budgets that its fleet shares: it measures demand, claims a share, and gives
// the programs what it is leased, or else its fallback.
#pragma once

#include "datapath/maps/leases.h"
#include "datapath/store/manifest.h"
#include "fleet/exchange.h"
#include "report/status/agent_status.h"

struct budget_share {
	struct demand_meter meter;
	uint32_t leased_share;
	bool is_leased;		 // whether that is the share in force
	unsigned turns_on_burst; // in a row, while the budget was spent
	uint64_t admitted;	 // the bucket's count, as far as it is in `spent`
	double spent;		 // as in struct burst_account
	uint64_t lease_ends_ns;
	uint64_t warm_until_ns; // of the fleet's warm-up, if nobody went on admitting
};

struct budgets {
	struct leases leases;
	struct budget_share *of_limit;
	struct headcount headcount;
	struct slowness slowness; // no lease is taken while Redis is slow
	const struct fleet_rule *fleet;
};

// Takes up a generation. A limit that it shares with the last keeps its lease and its demand.
int budgets_follow(struct budgets *budgets, struct state state, const struct manifest *manifest,
		   uint64_t now_ns, struct error *error);
void budgets_close(struct budgets *budgets);

// Call it once in each interval between exchanges. It also ends the leases that have run out.
void budgets_measure(struct budgets *budgets, uint64_t now_ns);
void budgets_claim(struct budgets *budgets, struct request *request, uint64_t now_ns);
void budgets_accept(struct budgets *budgets, const struct answer *answer, uint64_t asked_ns,
		    uint64_t now_ns);

// Its texts are the budgets' own, and its items are in the arena.
struct budget_statuses budgets_describe(const struct budgets *budgets, struct arena *arena);
