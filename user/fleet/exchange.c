#include "fleet/exchange.h"

#include <math.h>

#include "base/text.h"

#define LEAST_REFILL_MS 1e-6

enum { MAX_ANSWER_BYTES = 1 << 20, EXCHANGE_PATIENCE_S = 2 };

json_t *request_new(const char *host_id, const struct log_place *place)
{
	return must_exist(json_pack("{ss ss sI ss s{} s[] s[]}", "id", host_id, "epoch",
				    place->epoch, "cursor", (json_int_t)place->cursor, "witness",
				    place->witness, "claims", "orders", "voided"));
}

void request_add_claim(json_t *request, const char *limit_path, struct claim claim,
		       struct burst_account burst, uint64_t warm_ms)
{
	json_object_set_new(json_object_get(request, "claims"), limit_path,
			    json_pack("{sb si si sI si sf sf sf}", "refuses", claim.refuses,
				      "known", claim.known, "all", claim.all, "warm_ms",
				      (json_int_t)warm_ms, "share", burst.share, "fullness",
				      burst.fullness, "spent", burst.spent, "burst_ms",
				      fmax(burst.refill_ms, LEAST_REFILL_MS)));
}

void request_add_report(json_t *request, const json_t *report)
{
	AUTO_FREE char *text = must_exist(
		json_dumps(report, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6)));

	json_object_set_new(request, "report", json_string(text));
}

void request_send(struct redis *redis, json_t *request, answer_handler *handler, void *context)
{
	json_object_set_new(request, "is_new_connection", json_boolean(!redis_is_connected(redis)));

	AUTO_FREE char *text = must_exist(json_dumps(request, JSON_COMPACT));

	redis_call(redis,
		   &(struct redis_call){ SCRIPT_EXCHANGE,
					 { bytes_of_text(text) },
					 MAX_ANSWER_BYTES,
					 .patience_s = EXCHANGE_PATIENCE_S },
		   handler, context);
}

void sign_off_send(struct redis *redis, const char *host_id, answer_handler *handler, void *context)
{
	redis_call(redis,
		   &(struct redis_call){ SCRIPT_SIGN_OFF,
					 { bytes_of_text(host_id) },
					 MAX_ANSWER_BYTES,
					 .patience_s = EXCHANGE_PATIENCE_S },
		   handler, context);
}

static bool is_within(const json_t *object, const char *key, uint64_t least, uint64_t most)
{
	return json_is_integer(json_object_get(object, key)) &&
	       json_count_at(object, key) >= least && json_count_at(object, key) <= most;
}

static bool is_sound(const json_t *root)
{
	static const char *const counts[] = { "now_ms", "cursor", "number", "stamp" };
	const char *path;
	json_t *lease;

	for (size_t i = 0; i < ARRAY_LENGTH(counts); i++)
		if (!is_within(root, counts[i], 0, FLEET_OP_NEVER_ENDS_MS))
			return false;
	json_object_foreach(json_object_get(root, "shares"), path, lease)
		if (!is_within(lease, "share", LEAST_SHARE, SHARE_OF_ALL) ||
		    !is_within(lease, "tokens", 0, SHARE_OF_ALL) ||
		    !is_within(lease, "warm_ms", 0, FLEET_OP_NEVER_ENDS_MS))
			return false;
	return is_within(root, "hosts", 1, UINT32_MAX) &&
	       json_array_size(json_object_get(root, "orders")) <= FLEET_OPS_PER_EXCHANGE;
}

static bool read_place(const json_t *root, struct log_place *place)
{
	const char *epoch = json_text_at(root, "epoch"), *witness = json_text_at(root, "witness");

	place->cursor = json_count_at(root, "cursor");
	return epoch && witness && text_copy_trimmed(place->epoch, sizeof(place->epoch), epoch) &&
	       text_copy_trimmed(place->witness, sizeof(place->witness), witness);
}

static void read_fleet_op(const json_t *pair, struct answer *answer)
{
	const char *key = json_string_value(json_array_get(pair, 0));
	struct fleet_op fleet_op;

	if (!fleet_op_decode(pair, &fleet_op))
		fail(&answer->bad_fleet_op, "'%.80s' in Redis is no ban or switch, and is ignored",
		     key ? key : "");
	else if (fleet_op.stamp_ms > answer->now_ms + MAX_STAMP_LEAD_MS)
		fail(&answer->bad_fleet_op,
		     "'%.80s' in Redis is dated over a day ahead of its clock, and is ignored",
		     key);
	else
		*vector_append(&answer->fleet_ops) = fleet_op;
}

int answer_decode(struct bytes text, struct answer *answer, struct error *error)
{
	json_auto_t *root =
		text.count <= MAX_ANSWER_BYTES ? json_loadb(text.data, text.count, 0, NULL) : NULL;
	const json_t *pair;
	size_t i;

	*answer = (struct answer){
		.now_ms = json_count_at(root, "now_ms"),
		.starts_over = json_flag_at(root, "starts_over"),
		.has_more = json_flag_at(root, "has_more"),
		.hosts = (uint32_t)json_count_at(root, "hosts"),
		.departures = json_count_at(root, "departures"),
		.revision = { json_count_at(root, "number"), json_count_at(root, "stamp") },
		.shares = json_incref(json_object_get(root, "shares")),
	};
	if (!is_sound(root) || !read_place(root, &answer->place))
		return fail(error, "Redis's answer makes no sense; delete the fleet's keys there, "
				   "and the hosts will fill them again");
	json_array_foreach(json_object_get(root, "orders"), i, pair)
		read_fleet_op(pair, answer);
	return 0;
}

void answer_free(struct answer *answer)
{
	json_decref(answer->shares);
	free(answer->fleet_ops.items);
	*answer = (struct answer){ 0 };
}
