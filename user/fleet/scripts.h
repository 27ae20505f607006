// All that weir does in Redis, as the Lua scripts in lua/, each of which runs atomically on Redis's
// own clock. A fleet's keys are weir:{NAME}:KEY, for these:
//
//   state    hash: the `epoch` of the data, the last `sequence` in the log, the `count` of
//            ops, the current revision's `number` and `stamp`, when the claims were last
//            `counted`, and the `departures` of hosts so far
//   bundles  hash: each revision that is kept, by number (see bundle.h)
//   history  hash: their "STAMP AUTHOR"
//   live     sorted set: the hosts that hold shares, by when they last asked
//   claims   hash: each one's claims and shares; under the empty name, the sums of them all
//   seen     sorted set: hosts, by when they last reported
//   reports  hash: what each said of itself
//   orders   hash: the ops, which are bans, lifts and switches (see exchange.h)
//   log      sorted set: the ops by sequence
//   ends     sorted set: the ops by when they end
#pragma once

enum { FLEET_KEY_COUNT = 10, FLEET_OPS_PER_EXCHANGE = 500, EPOCH_LENGTH = 32 };

extern const char *const fleet_key_names[FLEET_KEY_COUNT];

// The caller frees it.
char *fleet_key(const char *fleet_name, const char *key_name);

// Each returns JSON.
enum script {
	// An agent's turn: REQUEST, for an answer, both as exchange.h describes them. Its work does
	// not depend on the number of hosts, but for dropping each dead one once, and one turn in
	// ten seconds that counts them all.
	SCRIPT_EXCHANGE,
	// ID, of a host that leaves the fleet.
	SCRIPT_SIGN_OFF,
	// Returns {number, hosts: [{id, silent_ms, is_live, report}]}.
	SCRIPT_LIST_HOSTS,
	// Returns {now_ms, number, revisions: {NUMBER: "STAMP AUTHOR"}}.
	SCRIPT_LIST_REVISIONS,
	// REPLACED LEAST_NUMBER AUTHOR BUNDLE. Returns {number}, or if the current revision is no
	// longer REPLACED, {overtaken_by}.
	SCRIPT_PUBLISH,
	// NUMBER STAMP, of what a host runs. Returns {number, stamp} of the current revision.
	SCRIPT_CATCH_UP,
	// NUMBER STAMP AUTHOR BUNDLE. Gives Redis back a revision, unless it has one as new.
	SCRIPT_OFFER,
	SCRIPT_COUNT,
};

extern const char *const script_names[SCRIPT_COUNT];

struct script_source {
	const char *text;
	const char *digest;
};

// One text holds all the scripts, and runs the one that its first argument names. It lasts as long
// as the process.
struct script_source script_source(void);
