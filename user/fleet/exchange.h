// What an agent and Redis say to each other in one turn, as JSON.
//
//   request  {id, former_id, epoch, cursor, witness, is_new_connection, orders, voided, report,
//             claims: {LIMIT: {known, all, refuses, warm_ms, share, fullness, spent, burst_ms}}}
//   answer   {now_ms, epoch, cursor, witness, starts_over, has_more, orders, hosts, number, stamp,
//             departures, shares: {LIMIT: {share, tokens, is_spent, warm_ms}}}
//
// A budget is spent while some host refuses by it. `warm_ms` is the time that a warm-up has earned.
// `tokens` is the part of the whole burst that comes with a larger share.
//
// The cursor is a place in the log of ops, and holds only within its epoch. The witness is a
// digest of the op there, by which Redis tells whether its log is still the one that the host
// read. If not, the host starts over: it reads all the ops, and sends those that are missing.
#pragma once

#include "control/shares.h"
#include "fleet/bundle.h"
#include "fleet/oplog.h"
#include "fleet/redis.h"

enum { EXCHANGE_INTERVAL_MS = 200, WITNESS_LENGTH = 40 };

struct log_place {
	char epoch[EPOCH_LENGTH + 1];
	uint64_t cursor;
	char witness[WITNESS_LENGTH + 1];
};

// It starts with no claims, ops or report.
json_t *request_new(const char *host_id, const struct log_place *place);
void request_add_claim(json_t *request, const char *limit_path, struct claim claim,
		       struct burst_account burst, uint64_t warm_ms);
void request_add_report(json_t *request, const json_t *report);
void request_send(struct redis *redis, json_t *request, answer_handler *handler, void *context);

// Its answer says nothing.
void sign_off_send(struct redis *redis, const char *host_id, answer_handler *handler,
		   void *context);

struct answer {
	uint64_t now_ms;
	struct log_place place;
	bool starts_over;
	bool has_more;
	uint32_t hosts;
	uint64_t departures;
	struct revision_id revision;
	json_t *shares; // each is within its bounds
	VECTOR(struct fleet_op) fleet_ops;
	struct error bad_fleet_op; // the text is empty unless one was left out
};

// The answer must be freed even after a failure.
int answer_decode(struct bytes text, struct answer *answer, struct error *error);
void answer_free(struct answer *answer);
