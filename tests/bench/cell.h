// Times one flood under one set of rules, beside the textbook limiter with as many sources.
#pragma once

#include "driver.h"
#include "rules/address.h"

enum { CELL_BANS = 1000000 };

struct cell {
	const char *name;
	const char *rules;
	const char *service; // that the flood is meant for; null for none
	struct flood flood;
	// Gives the addresses of CELL_BANS bans by hand; or null.
	struct prefix (*banned)(enum family family, uint32_t number);
};

// Of the packets that were timed, by weir's own counters.
struct shares {
	double passed;
	double would_refuse; // in a dry run; these are among the passed
	double refused;
	double answered; // these are among the refused
};

// Costs are for each packet, above the floor under the same driver and frame.
struct reading {
	double weir_ns;
	double textbook_ns;
	double ratio;
	struct shares shares;
	bool is_mostly_answered;
	// Among the limits that the flood meets.
	bool has_window;
	bool has_warm_up;
	bool has_concurrent;
};

// What cells share. The largest crowd has a textbook limiter to itself, since it leaves the table
// half as slow again for a small one. That table is full from the start, and the crowd goes on from
// cell to cell, so that no source is still there when it comes.
struct meter {
	struct driver driver;
	struct driver crowded;
	uint32_t crowded_turn;
};

struct meter meter_open(void);
void meter_close(struct meter *meter);

// Loads the rules afresh. Ends the process if the flood does not reach its service.
struct reading cell_measure(struct meter *meter, const struct cell *cell);
