// The keys that choose how a limit counts, and whether they go together.
#include "rules/reader.h"

enum { MAX_CONCURRENT = 4000000, MAX_STRIKES = 1000000000, MAX_BAN_PERIOD_DAYS = 30 };

#define MAX_QUEUE_NS (60 * NS_PER_SECOND)
#define MIN_WARM_UP_NS (100 * NS_PER_MS)
#define MAX_WARM_UP_NS NS_PER_HOUR
// More would overflow a bucket's word. It is an hour at 888 Gbit/s.
#define MAX_WARM_UP_AMOUNT 400000000000000ULL
#define MAX_WINDOW_AMOUNT 500000000000ULL

int read_algorithm(struct reader *reader, struct node *value, void *target)
{
	static const struct word words[] = {
		{ "token-bucket", ALGORITHM_TOKEN_BUCKET },
		{ "sliding-window", ALGORITHM_SLIDING_WINDOW },
		{ "fixed-window", ALGORITHM_FIXED_WINDOW },
		{ 0 },
	};

	return read_word(reader, value, words, target);
}

int read_concurrent(struct reader *reader, struct node *value, void *target)
{
	struct rate *rate = target;
	struct amount amount;

	if (amount_parse(value->text, &amount, reader->error) || amount.unit == UNIT_PACKETS ||
	    amount.unit == UNIT_BYTES || amount.millionths % MILLIONTHS ||
	    amount.millionths / MILLIONTHS > MAX_CONCURRENT)
		return fail_at(
			reader->error, &value->place,
			"expected a whole number from 0 to %d here, like 50 for connections, "
			"or 50 requests",
			MAX_CONCURRENT);
	// A bare number in an exception is in the unit that its limit has put there.
	if (!amount.unit)
		amount.unit = rate->amount.unit ? rate->amount.unit : UNIT_CONNECTIONS;
	*rate = (struct rate){ .amount = amount };
	return 0;
}

int read_queue(struct reader *reader, struct node *value, void *target)
{
	return read_duration_within(reader, value, 1, MAX_QUEUE_NS, "up to 1m", target);
}

int read_warm_up(struct reader *reader, struct node *value, void *target)
{
	return read_duration_within(reader, value, MIN_WARM_UP_NS, MAX_WARM_UP_NS,
				    "from 100ms to 1h", target);
}

static int read_strikes(struct reader *reader, struct node *value, void *target)
{
	return read_number(reader, value, 1, MAX_STRIKES, target);
}

int read_ban(struct reader *reader, struct node *value, void *target)
{
	static const struct key keys[] = {
		{ "after", read_strikes, offsetof(struct ban_rule, after) },
		{ "for", read_duration, offsetof(struct ban_rule, duration_ns) },
		{ "unproven", read_boolean, offsetof(struct ban_rule, unproven) },
		{ "everywhere", read_boolean, offsetof(struct ban_rule, everywhere) },
		{ 0 },
	};
	const struct ban_rule *ban = target;

	if (value->kind == NODE_MAP && read_section(reader, value, "a ban", keys, target))
		return -1;
	if (!ban->after || !ban->duration_ns)
		return fail_at(reader->error, &value->place,
			       "a ban needs both its keys, like {after: 200, for: 10m}");
	if (ban->everywhere && ban->unproven)
		return fail_at(reader->error, &node_get(value, "everywhere")->place,
			       "with 'unproven: true', forged packets could shut anyone out of "
			       "every service; remove unproven or everywhere");
	return 0;
}

// `keys` ends with null.
static int forbid_keys(struct reader *reader, const struct limit *limit, const char *const *keys,
		       const char *why)
{
	for (; *keys; keys++)
		if (node_get(limit->node, *keys))
			return fail_at(reader->error, &node_get(limit->node, *keys)->place,
				       "%s %s; remove one of them", *keys, why);
	return 0;
}

int check_rate_suits(struct reader *reader, const struct limit *limit, const struct rate *rate,
		     const struct node *node)
{
	const struct amount *amount = &rate->amount;

	if (limit->warm_up_ns && (uint128)amount->millionths * limit->warm_up_ns / rate->period_ns >
					 (uint128)MAX_WARM_UP_AMOUNT * MILLIONTHS)
		return fail_at(reader->error, &node->place,
			       "at this rate a warm-up spans over 400 trillion %s; shorten it",
			       unit_name(amount->unit));
	if (limit->algorithm == ALGORITHM_TOKEN_BUCKET)
		return 0;
	if (amount->millionths && (amount->millionths < MILLIONTHS ||
				   (amount->unit != UNIT_BYTES && amount->millionths % MILLIONTHS)))
		return fail_at(reader->error, &node->place,
			       "a window holds whole %s; lengthen the period, like 5 %s/10s",
			       unit_name(amount->unit), unit_name(amount->unit));
	if (amount->millionths / MILLIONTHS > MAX_WINDOW_AMOUNT || rate->period_ns < NS_PER_MS)
		return fail_at(reader->error, &node->place,
			       "a window lasts at least 1ms and holds at most 500 billion; change "
			       "the period, or use the token bucket");
	return 0;
}

static int check_ban(struct reader *reader, const struct limit *limit)
{
	const struct node *ban = node_get(limit->node, "ban");

	if (ban && limit->per != PER_SOURCE && limit->per != PER_NETWORK)
		return fail_at(reader->error, &ban->place,
			       "a ban needs someone to ban; write 'per: source' or 'per: network'");
	if (ban && limit->rate.period_ns > MAX_BAN_PERIOD_DAYS * NS_PER_DAY)
		return fail_at(reader->error, &ban->place,
			       "a limit that bans needs a period of at most %d days",
			       MAX_BAN_PERIOD_DAYS);
	return 0;
}

int settle_algorithm(struct reader *reader, struct limit *limit)
{
	static const char *const rate_keys[] = { "rate",  "burst", "algorithm", "warm-up",
						 "queue", "ban",   NULL };
	static const char *const bucket_keys[] = { "burst", "warm-up", "queue", NULL };

	if (node_get(limit->node, "concurrent")) {
		limit->algorithm = ALGORITHM_CONCURRENT;
		return forbid_keys(
			reader, limit, rate_keys,
			"does not go with concurrent, which counts open connections or requests");
	}
	if (limit->algorithm != ALGORITHM_TOKEN_BUCKET &&
	    forbid_keys(reader, limit, bucket_keys,
			"belongs to the token bucket, and this algorithm is a window"))
		return -1;
	if (check_rate_suits(reader, limit, &limit->rate, node_get(limit->node, "rate")))
		return -1;
	return check_ban(reader, limit);
}
