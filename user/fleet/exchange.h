// What an agent and Redis say to each other in one turn. Both travel as JSON, to and from
// lua/exchange.lua.
//
// There an op is a key and its terms, which for a ban may end in its reason, percent-encoded:
//
//   ban PREFIX | lift PREFIX | switch SERVICE | imposed PREFIX LIMIT      STAMP ENDS POSITION
//
// The times have 14 digits, so that of two ops with one key, the one whose terms sort last stands.
#pragma once

#include "control/shares.h"
#include "fleet/bundle.h"
#include "fleet/oplog.h"
#include "fleet/redis.h"

enum { EXCHANGE_INTERVAL_MS = 200, WITNESS_LENGTH = 40 };

// How far a host has read the oplog in Redis. The cursor holds only within its epoch. The witness
// is a digest of the op at the cursor, by which Redis tells whether its log is still the one that
// the host read. If not, the host starts over: it reads all the ops, and sends those that are
// missing.
struct log_place {
	char epoch[EPOCH_LENGTH + 1];
	uint64_t cursor;
	char witness[WITNESS_LENGTH + 1];
};

struct budget_claim {
	const char *limit_path;
	struct claim demand;
	struct burst_account burst;
	uint64_t warm_ms; // how much of its warm-up the limit has earned
};

// Its ids and paths are borrowed, and needed only until it is sent.
struct request {
	const char *host_id;
	const char *former_id; // or null; Redis forgets that host
	struct log_place place;
	VECTOR(struct budget_claim) claims;
	struct fleet_ops ops;
	struct fleet_ops voided; // for Redis to drop
	char *report;		 // from host_report_encode(), or null
};

void request_send(struct redis *redis, const struct request *request, answer_handler *handler,
		  void *context);
void request_free(struct request *request);

// Its answer says nothing.
void sign_off_send(struct redis *redis, const char *host_id, answer_handler *handler,
		   void *context);

struct budget_lease {
	char limit_path[FLEET_OP_NAME_BYTES];
	uint64_t share;
	uint64_t tokens; // the part of the whole burst that comes with a larger share
	uint64_t warm_ms;
	bool is_spent; // some host is refusing by this budget
};

struct answer {
	uint64_t now_ms;
	struct log_place place;
	bool starts_over;
	bool has_more;
	uint32_t hosts;
	uint64_t departures;
	struct revision_id revision;
	VECTOR(struct budget_lease) leases;
	struct fleet_ops ops;
	struct error bad_op; // the text is empty unless one was left out
};

// Checks that each figure is within its bounds. The answer must be freed even after a failure.
int answer_decode(struct bytes text, struct answer *answer, struct error *error);
// Returns null if it has none.
const struct budget_lease *answer_lease(const struct answer *answer, const char *limit_path);
void answer_free(struct answer *answer);

const char *fleet_op_key(const struct fleet_op *op, char key[FLEET_OP_KEY_BYTES]);
// Returns [KEY, TERMS].
json_t *fleet_op_encode(const struct fleet_op *op);
// Returns false unless `pair` starts with exactly what fleet_op_encode() would make.
bool fleet_op_decode(const json_t *pair, struct fleet_op *op);
