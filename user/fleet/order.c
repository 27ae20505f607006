#include "fleet/order.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
// Keeps any end within the signed 64 bits of nanoseconds that a manifest holds.
#define LONGEST_MS (100 * 366 * NS_PER_DAY / NS_PER_MS)
// Leaves room for later stamps.
#define LAST_STAMP_MS (ORDER_NEVER_ENDS_MS / 2)

_Static_assert((size_t)ORDER_NAME_BYTES == OP_TEXT_BYTES, "each can hold the other's text");

static bool has_prefix(const struct order *order)
{
	return order->kind != OP_SWITCH;
}

bool order_has_name_in_key(const struct order *order)
{
	return order->kind == OP_SWITCH || order->kind == OP_IMPOSED;
}

uint64_t moment_redis_ms(struct moment moment, uint64_t local_ns)
{
	if (local_ns == BAN_NEVER_ENDS)
		return ORDER_NEVER_ENDS_MS;
	if (local_ns < moment.local_ns)
		return moment.redis_ms -
		       MIN((moment.local_ns - local_ns) / NS_PER_MS, moment.redis_ms);
	return MIN(moment.redis_ms + (local_ns - moment.local_ns) / NS_PER_MS, ORDER_NEVER_ENDS_MS);
}

uint64_t moment_local_ns(struct moment moment, uint64_t redis_ms)
{
	if (redis_ms == ORDER_NEVER_ENDS_MS)
		return BAN_NEVER_ENDS;
	if (redis_ms <= moment.redis_ms)
		return moment.local_ns;
	return moment.local_ns + MIN(redis_ms - moment.redis_ms, LONGEST_MS) * NS_PER_MS;
}

const char *order_key(const struct order *order, char key[ORDER_KEY_BYTES])
{
	char prefix[PREFIX_TEXT_BYTES];

	snprintf(key, ORDER_KEY_BYTES, "%s %s%s%s", op_kind_names[order->kind],
		 has_prefix(order) ? prefix_format(&order->prefix, prefix) : "",
		 order->kind == OP_IMPOSED ? " " : "",
		 order_has_name_in_key(order) ? order->name : "");
	return key;
}

static const char *order_terms(const struct order *order, char terms[ORDER_TERMS_BYTES])
{
	const char *reason = order->kind == OP_BAN ? order->name : "";
	char *end = terms + sprintf(terms, "%0*" PRIu64 " %0*" PRIu64 " %u%s", ORDER_TIME_DIGITS,
				    order->stamp_ms, ORDER_TIME_DIGITS, order->ends_ms,
				    order->position, reason[0] ? " " : "");

	for (size_t i = 0; i < MAX_REASON_BYTES && reason[i]; i++) {
		unsigned char c = (unsigned char)reason[i];

		end += sprintf(end, c > ' ' && c <= '~' && c != '%' ? "%c" : "%%%02X", c);
	}
	return terms;
}

struct op order_to_op(const struct order *order)
{
	return (struct op){
		.kind = order->kind,
		.origin = ORIGIN_FLEET,
		.position = order->position,
		.prefix = order->prefix,
		.text = order->name[0] ? order->name : NULL,
		.stamp = order->stamp_ms,
		.made_ns = order->learned_ns,
		.ends_ns = order->ends_ns,
		.fleet_ends_ms = order->ends_ms,
	};
}

struct order order_of_op(const struct op *op, struct moment now)
{
	struct order order = {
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

	snprintf(order.name, sizeof(order.name), "%s", op->text ? op->text : "");
	return order;
}

int order_compare_terms(const struct order *a, const struct order *b)
{
	if (a->stamp_ms != b->stamp_ms)
		return THREE_WAY(a->stamp_ms, b->stamp_ms);
	return a->ends_ms != b->ends_ms ? THREE_WAY(a->ends_ms, b->ends_ms)
					: THREE_WAY(a->position, b->position);
}

json_t *order_encode(const struct order *order)
{
	char key[ORDER_KEY_BYTES], terms[ORDER_TERMS_BYTES];

	return json_pack("[ss]", order_key(order, key), order_terms(order, terms));
}

static bool read_key(char *words, struct order *order)
{
	const char *word = strsep(&words, " ");
	struct error ignored;

	while (order->kind < OP_KIND_COUNT && strcmp(word, op_kind_names[order->kind]) != 0)
		order->kind++;
	if (order->kind == OP_KIND_COUNT || !words ||
	    (has_prefix(order) && prefix_parse(strsep(&words, " "), &order->prefix, &ignored)))
		return false;
	return !order_has_name_in_key(order) ||
	       (words && words[0] && !words[strspn(words, NAME_CHARACTERS)] &&
		text_copy_trimmed(order->name, sizeof(order->name), words));
}

// Whatever is not as order_terms() writes it fails the comparison with that.
static void read_reason(const char *encoded, struct order *order)
{
	char reason[MAX_REASON_BYTES + 1] = "";

	for (size_t i = 0; i < MAX_REASON_BYTES && *encoded; i++) {
		bool is_escape = encoded[0] == '%' && encoded[1] && encoded[2];

		reason[i] =
			(char)(is_escape ? strtol((char[]){ encoded[1], encoded[2], 0 }, NULL, 16)
					 : encoded[0]);
		encoded += is_escape ? 3 : 1;
	}
	copy_printable(order->name, sizeof(order->name), reason);
}

static bool read_terms(char *words, struct order *order)
{
	static const unsigned long most[] = { LAST_STAMP_MS, ORDER_NEVER_ENDS_MS,
					      SWITCH_POSITION_COUNT - 1 };
	unsigned long numbers[ARRAY_LENGTH(most)];

	for (size_t i = 0; i < ARRAY_LENGTH(most); i++)
		if (!words || !text_to_number(strsep(&words, " "), most[i], &numbers[i]))
			return false;
	order->stamp_ms = numbers[0];
	order->ends_ms = numbers[1];
	order->position = (enum switch_position)numbers[2];
	if (words && order->kind == OP_BAN)
		read_reason(words, order);
	return true;
}

bool order_decode(const json_t *pair, struct order *order)
{
	const char *given_key = json_string_value(json_array_get(pair, 0));
	const char *given_terms = json_string_value(json_array_get(pair, 1));
	char key[ORDER_KEY_BYTES], terms[ORDER_TERMS_BYTES];

	*order = (struct order){ 0 };
	return given_key && given_terms && text_copy_trimmed(key, sizeof(key), given_key) &&
	       text_copy_trimmed(terms, sizeof(terms), given_terms) && read_key(key, order) &&
	       read_terms(terms, order) && strcmp(order_key(order, key), given_key) == 0 &&
	       strcmp(order_terms(order, terms), given_terms) == 0;
}
