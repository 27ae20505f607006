#include "fleet/fleet_op.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
// Keeps any end within the signed 64 bits of nanoseconds that a manifest holds.
#define LONGEST_MS (100 * 366 * NS_PER_DAY / NS_PER_MS)
// Leaves room for later stamps.
#define LAST_STAMP_MS (FLEET_OP_NEVER_ENDS_MS / 2)

_Static_assert((size_t)FLEET_OP_NAME_BYTES == OP_TEXT_BYTES, "each can hold the other's text");

static bool has_prefix(const struct fleet_op *fleet_op)
{
	return fleet_op->kind != OP_SWITCH;
}

bool fleet_op_has_name_in_key(const struct fleet_op *fleet_op)
{
	return fleet_op->kind == OP_SWITCH || fleet_op->kind == OP_IMPOSED;
}

uint64_t moment_redis_ms(struct moment moment, uint64_t local_ns)
{
	if (local_ns == BAN_NEVER_ENDS)
		return FLEET_OP_NEVER_ENDS_MS;
	if (local_ns < moment.local_ns)
		return moment.redis_ms -
		       MIN((moment.local_ns - local_ns) / NS_PER_MS, moment.redis_ms);
	return MIN(moment.redis_ms + (local_ns - moment.local_ns) / NS_PER_MS,
		   FLEET_OP_NEVER_ENDS_MS);
}

uint64_t moment_local_ns(struct moment moment, uint64_t redis_ms)
{
	if (redis_ms == FLEET_OP_NEVER_ENDS_MS)
		return BAN_NEVER_ENDS;
	if (redis_ms <= moment.redis_ms)
		return moment.local_ns;
	return moment.local_ns + MIN(redis_ms - moment.redis_ms, LONGEST_MS) * NS_PER_MS;
}

const char *fleet_op_key(const struct fleet_op *fleet_op, char key[FLEET_OP_KEY_BYTES])
{
	char prefix[PREFIX_TEXT_BYTES];

	snprintf(key, FLEET_OP_KEY_BYTES, "%s %s%s%s", op_kind_names[fleet_op->kind],
		 has_prefix(fleet_op) ? prefix_format(&fleet_op->prefix, prefix) : "",
		 fleet_op->kind == OP_IMPOSED ? " " : "",
		 fleet_op_has_name_in_key(fleet_op) ? fleet_op->name : "");
	return key;
}

static const char *fleet_op_terms(const struct fleet_op *fleet_op, char terms[FLEET_OP_TERMS_BYTES])
{
	const char *reason = fleet_op->kind == OP_BAN ? fleet_op->name : "";
	char *end = terms + sprintf(terms, "%0*" PRIu64 " %0*" PRIu64 " %u%s", FLEET_OP_TIME_DIGITS,
				    fleet_op->stamp_ms, FLEET_OP_TIME_DIGITS, fleet_op->ends_ms,
				    fleet_op->position, reason[0] ? " " : "");

	for (size_t i = 0; i < MAX_REASON_BYTES && reason[i]; i++) {
		unsigned char c = (unsigned char)reason[i];

		end += sprintf(end, c > ' ' && c <= '~' && c != '%' ? "%c" : "%%%02X", c);
	}
	return terms;
}

struct op fleet_op_to_local(const struct fleet_op *fleet_op)
{
	return (struct op){
		.kind = fleet_op->kind,
		.origin = ORIGIN_FLEET,
		.position = fleet_op->position,
		.prefix = fleet_op->prefix,
		.text = fleet_op->name[0] ? fleet_op->name : NULL,
		.stamp = fleet_op->stamp_ms,
		.made_ns = fleet_op->learned_ns,
		.ends_ns = fleet_op->ends_ns,
		.fleet_ends_ms = fleet_op->ends_ms,
	};
}

struct fleet_op fleet_op_from_local(const struct op *op, struct moment now)
{
	struct fleet_op fleet_op = {
		.kind = op->kind,
		.prefix = op->prefix,
		.position = op->position,
		.stamp_ms = op->stamp,
		.ends_ms =
			op->fleet_ends_ms ? op->fleet_ends_ms : moment_redis_ms(now, op->ends_ns),
		.ends_ns = op->ends_ns,
		.learned_ns = MIN(op->made_ns, now.local_ns),
		.is_unsent = true,
	};

	snprintf(fleet_op.name, sizeof(fleet_op.name), "%s", op->text ? op->text : "");
	return fleet_op;
}

int fleet_op_compare_terms(const struct fleet_op *a, const struct fleet_op *b)
{
	if (a->stamp_ms != b->stamp_ms)
		return THREE_WAY(a->stamp_ms, b->stamp_ms);
	return a->ends_ms != b->ends_ms ? THREE_WAY(a->ends_ms, b->ends_ms)
					: THREE_WAY(a->position, b->position);
}

json_t *fleet_op_encode(const struct fleet_op *fleet_op)
{
	char key[FLEET_OP_KEY_BYTES], terms[FLEET_OP_TERMS_BYTES];

	return json_pack("[ss]", fleet_op_key(fleet_op, key), fleet_op_terms(fleet_op, terms));
}

static bool read_key(char *words, struct fleet_op *fleet_op)
{
	const char *word = strsep(&words, " ");
	struct error ignored;

	while (fleet_op->kind < OP_KIND_COUNT && strcmp(word, op_kind_names[fleet_op->kind]) != 0)
		fleet_op->kind++;
	if (fleet_op->kind == OP_KIND_COUNT || !words ||
	    (has_prefix(fleet_op) &&
	     prefix_parse(strsep(&words, " "), &fleet_op->prefix, &ignored)))
		return false;
	return !fleet_op_has_name_in_key(fleet_op) ||
	       (words && words[0] && !words[strspn(words, NAME_CHARACTERS)] &&
		text_copy_trimmed(fleet_op->name, sizeof(fleet_op->name), words));
}

// Whatever is not as fleet_op_terms() writes it fails the comparison with that.
static void read_reason(const char *encoded, struct fleet_op *fleet_op)
{
	char reason[MAX_REASON_BYTES + 1] = "";

	for (size_t i = 0; i < MAX_REASON_BYTES && *encoded; i++) {
		bool is_escape = encoded[0] == '%' && encoded[1] && encoded[2];

		reason[i] =
			(char)(is_escape ? strtol((char[]){ encoded[1], encoded[2], 0 }, NULL, 16)
					 : encoded[0]);
		encoded += is_escape ? 3 : 1;
	}
	copy_printable(fleet_op->name, sizeof(fleet_op->name), reason);
}

static bool read_terms(char *words, struct fleet_op *fleet_op)
{
	static const unsigned long most[] = { LAST_STAMP_MS, FLEET_OP_NEVER_ENDS_MS,
					      SWITCH_POSITION_COUNT - 1 };
	unsigned long numbers[ARRAY_LENGTH(most)];

	for (size_t i = 0; i < ARRAY_LENGTH(most); i++)
		if (!words || !text_to_number(strsep(&words, " "), most[i], &numbers[i]))
			return false;
	fleet_op->stamp_ms = numbers[0];
	fleet_op->ends_ms = numbers[1];
	fleet_op->position = (enum switch_position)numbers[2];
	if (words && fleet_op->kind == OP_BAN)
		read_reason(words, fleet_op);
	return true;
}

bool fleet_op_decode(const json_t *pair, struct fleet_op *fleet_op)
{
	const char *given_key = json_string_value(json_array_get(pair, 0));
	const char *given_terms = json_string_value(json_array_get(pair, 1));
	char key[FLEET_OP_KEY_BYTES], terms[FLEET_OP_TERMS_BYTES];

	*fleet_op = (struct fleet_op){ 0 };
	return given_key && given_terms && text_copy_trimmed(key, sizeof(key), given_key) &&
	       text_copy_trimmed(terms, sizeof(terms), given_terms) && read_key(key, fleet_op) &&
	       read_terms(terms, fleet_op) && strcmp(fleet_op_key(fleet_op, key), given_key) == 0 &&
	       strcmp(fleet_op_terms(fleet_op, terms), given_terms) == 0;
}
