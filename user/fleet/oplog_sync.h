// Keeps a host's bans and switches in step with its fleet's. It takes what is pending on this host
// into the oplog, and writes what the oplog settles into the programs' tables.
#pragma once

#include "datapath/maps/ban_table.h"
#include "datapath/store/manifest.h"
#include "datapath/store/op_file.h"
#include "fleet/exchange.h"
#include "fleet/oplog.h"
#include "report/events/changes.h"

// The bans by hand, or the switches.
struct synced_part {
	struct ops unwritten; // settled while a command held their lock
	bool is_restored;     // the oplog has what this host had of them
	struct error problem;
};

struct oplog_sync {
	struct oplog oplog;
	struct ban_table table;
	struct manifest *manifest;
	uint64_t generation;
	struct mapping index; // empty while a generation of an earlier layout runs
	struct synced_part bans;
	struct synced_part switches;
	struct op_file_place taken; // in the file of bans; what is pending comes after it
	struct change_throttles throttles;
	struct fleet_ops voiding; // taken from the oplog's voided bans, until Redis has answered
	struct log_place place;
	bool is_caught_up; // with the log, since it last started over
	struct moment last_heard;
};

void oplog_sync_open(struct oplog_sync *sync);
void oplog_sync_close(struct oplog_sync *sync);
int oplog_sync_follow(struct oplog_sync *sync, struct state state, const struct manifest *manifest,
		      struct error *error);

// Takes in what has been banned, lifted and switched on this host. Only for while Redis answers,
// since it goes by Redis's clock.
void oplog_sync_gather(struct oplog_sync *sync, uint64_t now_ns);
void oplog_sync_add_to_request(struct oplog_sync *sync, struct request *request);
// Returns whether there is more to read or to send at once.
bool oplog_sync_accept(struct oplog_sync *sync, const struct request *request,
		       const struct answer *answer, uint64_t now_ns);

// Whether the running generation is of a layout to which it cannot write.
bool oplog_sync_needs_reload(const struct oplog_sync *sync);
// Returns null if there is none.
const char *oplog_sync_problem(const struct oplog_sync *sync);
