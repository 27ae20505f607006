#include "fleet/exchange.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
// Leaves room for later stamps.
#define LAST_STAMP_MS (FLEET_OP_NEVER_ENDS_MS / 2)

// Lua writes larger numbers with an exponent.
#define MAX_COUNT 99999999999999ULL
#define LEAST_REFILL_MS 1e-6

enum { MAX_ANSWER_BYTES = 1 << 20, EXCHANGE_PATIENCE_S = 2 };

static bool has_prefix(const struct fleet_op *op)
{
	return op->kind != OP_SWITCH;
}

const char *fleet_op_key(const struct fleet_op *op, char key[FLEET_OP_KEY_BYTES])
{
	char prefix[PREFIX_TEXT_BYTES];

	snprintf(key, FLEET_OP_KEY_BYTES, "%s %s%s%s", op_kind_names[op->kind],
		 has_prefix(op) ? prefix_format(&op->prefix, prefix) : "",
		 op->kind == OP_IMPOSED ? " " : "", fleet_op_has_name_in_key(op) ? op->name : "");
	return key;
}

static const char *fleet_op_terms(const struct fleet_op *op, char terms[FLEET_OP_TERMS_BYTES])
{
	const char *reason = op->kind == OP_BAN ? op->name : "";
	char *end = terms + sprintf(terms, "%0*" PRIu64 " %0*" PRIu64 " %u%s", FLEET_OP_TIME_DIGITS,
				    op->stamp_ms, FLEET_OP_TIME_DIGITS, op->ends_ms, op->position,
				    reason[0] ? " " : "");

	for (size_t i = 0; i < MAX_REASON_BYTES && reason[i]; i++) {
		unsigned char c = (unsigned char)reason[i];

		end += sprintf(end, c > ' ' && c <= '~' && c != '%' ? "%c" : "%%%02X", c);
	}
	return terms;
}

json_t *fleet_op_encode(const struct fleet_op *op)
{
	char key[FLEET_OP_KEY_BYTES], terms[FLEET_OP_TERMS_BYTES];

	return json_pack("[ss]", fleet_op_key(op, key), fleet_op_terms(op, terms));
}

static bool read_key(char *words, struct fleet_op *op)
{
	const char *word = strsep(&words, " ");
	struct error ignored;

	while (op->kind < OP_KIND_COUNT && strcmp(word, op_kind_names[op->kind]) != 0)
		op->kind++;
	if (op->kind == OP_KIND_COUNT || !words ||
	    (has_prefix(op) && prefix_parse(strsep(&words, " "), &op->prefix, &ignored)))
		return false;
	return !fleet_op_has_name_in_key(op) ||
	       (words && words[0] && !words[strspn(words, NAME_CHARACTERS)] &&
		text_copy_trimmed(op->name, sizeof(op->name), words));
}

// Whatever is not as fleet_op_terms() writes it fails the comparison with that.
static void read_reason(const char *encoded, struct fleet_op *op)
{
	char reason[MAX_REASON_BYTES + 1] = "";

	for (size_t i = 0; i < MAX_REASON_BYTES && *encoded; i++) {
		bool is_escape = encoded[0] == '%' && encoded[1] && encoded[2];

		reason[i] =
			(char)(is_escape ? strtol((char[]){ encoded[1], encoded[2], 0 }, NULL, 16)
					 : encoded[0]);
		encoded += is_escape ? 3 : 1;
	}
	copy_printable(op->name, sizeof(op->name), reason);
}

static bool read_terms(char *words, struct fleet_op *op)
{
	static const unsigned long most[] = { LAST_STAMP_MS, FLEET_OP_NEVER_ENDS_MS,
					      SWITCH_POSITION_COUNT - 1 };
	unsigned long numbers[ARRAY_LENGTH(most)];

	for (size_t i = 0; i < ARRAY_LENGTH(most); i++)
		if (!words || !text_to_number(strsep(&words, " "), most[i], &numbers[i]))
			return false;
	op->stamp_ms = numbers[0];
	op->ends_ms = numbers[1];
	op->position = (enum switch_position)numbers[2];
	if (words && op->kind == OP_BAN)
		read_reason(words, op);
	return true;
}

bool fleet_op_decode(const json_t *pair, struct fleet_op *op)
{
	const char *given_key = json_string_value(json_array_get(pair, 0));
	const char *given_terms = json_string_value(json_array_get(pair, 1));
	char key[FLEET_OP_KEY_BYTES], terms[FLEET_OP_TERMS_BYTES];

	*op = (struct fleet_op){ 0 };
	return given_key && given_terms && text_copy_trimmed(key, sizeof(key), given_key) &&
	       text_copy_trimmed(terms, sizeof(terms), given_terms) && read_key(key, op) &&
	       read_terms(terms, op) && strcmp(fleet_op_key(op, key), given_key) == 0 &&
	       strcmp(fleet_op_terms(op, terms), given_terms) == 0;
}

static json_t *encode_ops(const struct fleet_ops *ops)
{
	json_t *encoded = json_array();

	vector_for_each(op, ops)
		json_array_append_new(encoded, fleet_op_encode(op));
	return encoded;
}

static json_t *encode_claims(const struct request *request)
{
	json_t *encoded = json_object();

	vector_for_each(claim, &request->claims)
		json_object_set_new(
			encoded, claim->limit_path,
			json_pack("{sb si si sI si sf sf sf}", "refuses", claim->demand.refuses,
				  "known", claim->demand.known, "all", claim->demand.all, "warm_ms",
				  (json_int_t)claim->warm_ms, "share", claim->burst.share,
				  "fullness", claim->burst.fullness, "spent", claim->burst.spent,
				  "burst_ms", fmax(claim->burst.refill_ms, LEAST_REFILL_MS)));
	return encoded;
}

static void call(struct redis *redis, enum script script, const char *argument,
		 answer_handler *handler, void *context)
{
	redis_call(redis,
		   &(struct redis_call){ script,
					 { bytes_of_text(argument) },
					 MAX_ANSWER_BYTES,
					 .patience_s = EXCHANGE_PATIENCE_S },
		   handler, context);
}

void request_send(struct redis *redis, const struct request *request, answer_handler *handler,
		  void *context)
{
	const struct log_place *place = &request->place;
	json_auto_t *encoded = json_pack(
		"{ss ss* ss sI ss sb so so so ss*}", "id", request->host_id, "former_id",
		request->former_id, "epoch", place->epoch, "cursor", (json_int_t)place->cursor,
		"witness", place->witness, "is_new_connection", !redis_is_connected(redis),
		"claims", encode_claims(request), "orders", encode_ops(&request->ops), "voided",
		encode_ops(&request->voided), "report", request->report);
	AUTO_FREE char *text = must_exist(json_dumps(encoded, JSON_COMPACT));

	call(redis, SCRIPT_EXCHANGE, text, handler, context);
}

void request_free(struct request *request)
{
	free(request->report);
	free(request->claims.items);
	free(request->ops.items);
	free(request->voided.items);
	*request = (struct request){ 0 };
}

void sign_off_send(struct redis *redis, const char *host_id, answer_handler *handler, void *context)
{
	call(redis, SCRIPT_SIGN_OFF, host_id, handler, context);
}

static bool read_count(const json_t *object, const char *key, uint64_t most, uint64_t *count)
{
	*count = json_count_at(object, key);
	return json_is_integer(json_object_get(object, key)) && *count <= most;
}

static bool read_text(const json_t *object, const char *key, char *text, size_t bytes)
{
	return json_text_at(object, key) &&
	       text_copy_trimmed(text, bytes, json_text_at(object, key));
}

static bool read_leases(json_t *shares, struct answer *answer)
{
	const char *path;
	json_t *share;

	json_object_foreach(shares, path, share) {
		struct budget_lease lease = { .is_spent = json_flag_at(share, "is_spent") };

		if (!read_count(share, "share", SHARE_OF_ALL, &lease.share) ||
		    lease.share < LEAST_SHARE ||
		    !read_count(share, "tokens", SHARE_OF_ALL, &lease.tokens) ||
		    !read_count(share, "warm_ms", MAX_COUNT, &lease.warm_ms))
			return false;
		if (text_copy_trimmed(lease.limit_path, sizeof(lease.limit_path), path))
			*vector_append(&answer->leases) = lease;
	}
	return true;
}

static void read_op(const json_t *pair, struct answer *answer)
{
	const char *key = json_string_value(json_array_get(pair, 0));
	struct fleet_op op;

	if (!fleet_op_decode(pair, &op))
		fail(&answer->bad_op, "'%.80s' in Redis is no ban or switch, and is ignored",
		     key ? key : "");
	else if (op.stamp_ms > answer->now_ms + MAX_STAMP_LEAD_MS)
		fail(&answer->bad_op,
		     "'%.80s' in Redis is dated over a day ahead of its clock, and is ignored",
		     key);
	else
		*vector_append(&answer->ops) = op;
}

int answer_decode(struct bytes text, struct answer *answer, struct error *error)
{
	json_auto_t *root =
		text.count <= MAX_ANSWER_BYTES ? json_loadb(text.data, text.count, 0, NULL) : NULL;
	const json_t *ops = json_object_get(root, "orders"), *pair;
	struct log_place *place = &answer->place;
	uint64_t hosts;
	size_t i;

	*answer = (struct answer){
		.starts_over = json_flag_at(root, "starts_over"),
		.has_more = json_flag_at(root, "has_more"),
		.departures = json_count_at(root, "departures"),
	};
	if (!read_count(root, "now_ms", MAX_COUNT, &answer->now_ms) ||
	    !read_count(root, "number", MAX_COUNT, &answer->revision.number) ||
	    !read_count(root, "stamp", MAX_COUNT, &answer->revision.stamp_ms) ||
	    !read_count(root, "hosts", UINT32_MAX, &hosts) || !hosts ||
	    !read_count(root, "cursor", MAX_COUNT, &place->cursor) ||
	    !read_text(root, "epoch", place->epoch, sizeof(place->epoch)) ||
	    !read_text(root, "witness", place->witness, sizeof(place->witness)) ||
	    !read_leases(json_object_get(root, "shares"), answer) ||
	    json_array_size(ops) > FLEET_OPS_PER_EXCHANGE)
		return fail(error, "Redis's answer makes no sense; delete the fleet's keys there, "
				   "and the hosts will fill them again");
	answer->hosts = (uint32_t)hosts;
	json_array_foreach(ops, i, pair)
		read_op(pair, answer);
	return 0;
}

const struct budget_lease *answer_lease(const struct answer *answer, const char *limit_path)
{
	vector_for_each(lease, &answer->leases)
		if (strcmp(lease->limit_path, limit_path) == 0)
			return lease;
	return NULL;
}

void answer_free(struct answer *answer)
{
	free(answer->leases.items);
	free(answer->ops.items);
	*answer = (struct answer){ 0 };
}
