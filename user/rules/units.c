#include "rules/units.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "rules/address.h"

enum { MAX_TEXT_BYTES = 96, MAX_DECIMALS = 6, BITS_PER_BYTE = 8 };

#define MAX_DURATION_NS (366 * NS_PER_DAY)

struct scale {
	const char *names; // separated by spaces
	uint64_t factor;
};

static const struct scale multipliers[] = {
	{ "k kilo", 1000 },	     { "m mega", 1000000 },	{ "g giga", 1000000000 },
	{ "t tera", 1000000000000 }, { "ki kibi", 1ULL << 10 }, { "mi mebi", 1ULL << 20 },
	{ "gi gibi", 1ULL << 30 },   { "ti tebi", 1ULL << 40 },
};

static const struct scale periods[] = {
	{ "ms msec millisecond milliseconds", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_SECOND },
	{ "m min mins minute minutes", 60 * NS_PER_SECOND },
	{ "h hr hrs hour hours", NS_PER_HOUR },
	{ "d day days", NS_PER_DAY },
	{ "w week weeks", 7 * NS_PER_DAY },
};

static const struct unit_word {
	const char *names;
	enum unit unit;
	uint64_t divisor;
	bool per_second;
} unit_words[] = {
	{ "packet packets pkt pkts", UNIT_PACKETS, 1, false },
	{ "pps", UNIT_PACKETS, 1, true },
	{ "connection connections conn conns", UNIT_CONNECTIONS, 1, false },
	{ "cps", UNIT_CONNECTIONS, 1, true },
	{ "request requests req reqs r query queries", UNIT_REQUESTS, 1, false },
	{ "rps qps", UNIT_REQUESTS, 1, true },
	{ "b byte bytes", UNIT_BYTES, 1, false },
	{ "bit bits", UNIT_BYTES, BITS_PER_BYTE, false },
	{ "bps", UNIT_BYTES, BITS_PER_BYTE, true },
};

const char *unit_name(enum unit unit)
{
	static const char *const names[] = { "", "packets", "bytes", "connections", "requests" };

	return names[unit];
}

static bool is_among(const char *names, const char *word, size_t length)
{
	while (*names) {
		size_t name_length = strcspn(names, " ");

		if (name_length == length && strncasecmp(names, word, length) == 0)
			return true;
		names += name_length + (names[name_length] == ' ');
	}
	return false;
}

// Returns 0 if the word is none of them.
static uint64_t factor_of(const struct scale *scales, size_t count, const char *word, size_t length)
{
	for (size_t i = 0; i < count; i++)
		if (is_among(scales[i].names, word, length))
			return scales[i].factor;
	return 0;
}

// Reads a decimal number, in millionths, and the spaces after it.
static bool read_number(const char **cursor, uint128 *millionths)
{
	const char *c = *cursor;
	uint128 value = 0;
	int decimals = -1, digits = 0;

	for (; isdigit((unsigned char)*c) || (*c == '_' && digits) || (*c == '.' && decimals < 0);
	     c++) {
		if (*c == '.') {
			decimals = 0;
		} else if (*c != '_') {
			value = value * 10 + ((unsigned)*c & 0xf);
			decimals += decimals >= 0;
			if (++digits > 18 || decimals > MAX_DECIMALS)
				return false;
		}
	}
	for (int i = decimals < 0 ? 0 : decimals; i < MAX_DECIMALS; i++)
		value *= 10;
	*millionths = value;
	*cursor = c + strspn(c, " \t");
	return digits > 0;
}

// Splits `word` into an optional multiplier and an optional unit.
static bool read_unit(const char *word, uint64_t *multiplier, const struct unit_word **unit)
{
	for (size_t split = 0; split <= strlen(word); split++) {
		const char *rest = word + split + strspn(word + split, " \t");

		*multiplier =
			split ? factor_of(multipliers, ARRAY_LENGTH(multipliers), word, split) : 1;
		*unit = NULL;
		for (size_t i = 0; *multiplier && !*unit && i < ARRAY_LENGTH(unit_words); i++)
			if (is_among(unit_words[i].names, rest, strlen(rest)))
				*unit = &unit_words[i];
		if (*multiplier && (*unit || !*rest))
			return true;
	}
	return false;
}

// Network people read a small b as bits, and many others type it for bytes.
static bool is_bits_or_bytes(const char *word)
{
	size_t length = strlen(word);

	if (length && word[length - 1] == 'b')
		return true;
	return length >= 3 && strcasecmp(word + length - 3, "bps") == 0 && word[length - 3] == 'B';
}

// `text` is all of what was typed, for messages; `part` is the amount in it.
static int read_amount(const char *text, const char *part, struct amount *amount, bool *per_second,
		       struct error *error)
{
	const struct unit_word *unit;
	uint64_t multiplier;
	uint128 millionths;

	if (!read_number(&part, &millionths))
		return fail_invalid(error, "'%.60s' must start with a number, like 100, 2.5 or 10k",
				    text);
	if (*part == ',')
		return fail_invalid(error,
				    "the comma in '%.60s' could mean thousands or decimals; write "
				    "1500 or 1.5",
				    text);
	if (!read_unit(part, &multiplier, &unit))
		return fail_invalid(
			error,
			"'%.60s' is not a unit; weir counts packets, connections, requests, bytes "
			"(kB, MB, MiB) and bits (kbit, Mbit)",
			part);
	if (is_bits_or_bytes(part))
		return fail_invalid(
			error, "'%.60s' could mean bits or bytes; write the unit like Mbit or MB",
			text);
	millionths = millionths * multiplier / (unit ? unit->divisor : 1);
	if (millionths > UINT64_MAX)
		return fail_invalid(error, "'%.60s' is too large; the most is 18 trillion", text);
	*amount = (struct amount){ unit ? unit->unit : UNIT_NONE, (uint64_t)millionths };
	*per_second = unit && unit->per_second;
	return 0;
}

int amount_parse(const char *text, struct amount *amount, struct error *error)
{
	bool per_second = false;

	if (!strchr(text, '/') && read_amount(text, text, amount, &per_second, error))
		return -1;
	if (per_second || strchr(text, '/'))
		return fail_invalid(error, "'%.60s' is a rate; write an amount, like 200 or 64 KiB",
				    text);
	return 0;
}

// Several parts add up, as in 1h30m, if each has a smaller unit than the last.
static bool read_duration(const char *text, bool number_is_optional, uint64_t *duration_ns)
{
	uint128 ns = 0;

	for (uint64_t larger = UINT64_MAX; *text; text += strspn(text, " \t")) {
		uint128 millionths = MILLIONTHS;
		bool is_bare = number_is_optional && isalpha((unsigned char)*text);

		if (!is_bare && !read_number(&text, &millionths))
			return false;

		size_t length = is_bare ? strlen(text) : strcspn(text, " \t0123456789");
		uint64_t factor = factor_of(periods, ARRAY_LENGTH(periods), text, length);

		// A capital M could as well be months.
		if (!factor || factor >= larger || (length == 1 && *text == 'M'))
			return false;
		ns += millionths * factor / MILLIONTHS;
		text += length;
		larger = factor;
		number_is_optional = false;
	}
	*duration_ns = (uint64_t)ns;
	return ns > 0 && ns <= MAX_DURATION_NS;
}

int duration_parse(const char *text, uint64_t *duration_ns, struct error *error)
{
	if (read_duration(text, false, duration_ns))
		return 0;
	return fail_invalid(error,
			    "'%.60s' is not a duration above zero and up to a year; write one like "
			    "500ms, 10s, 5m, 2h or 1d",
			    text);
}

static int check_range(const char *text, const struct rate *rate, struct error *error)
{
	bool bytes = rate->amount.unit == UNIT_BYTES;
	uint128 per_ns = rate->amount.millionths;

	if (per_ns &&
	    per_ns * (bytes ? NS_PER_HOUR : NS_PER_DAY) < (uint128)rate->period_ns * MILLIONTHS)
		return fail_invalid(error, "'%.60s' is too slow; write at least %s, or 0", text,
				    bytes ? "1 B/h" : "1 a day");
	if (per_ns > (uint128)rate->period_ns * MILLIONTHS * 1000)
		return fail_invalid(error, "'%.60s' is too fast; the most is a trillion a second",
				    text);
	return 0;
}

int rate_parse(const char *text, struct rate *rate, struct error *error)
{
	char buffer[MAX_TEXT_BYTES];
	bool per_second = false;

	if (!text_copy_trimmed(buffer, sizeof(buffer), text))
		return fail_invalid(error, "'%.60s...' is not a rate; write one like 100 packets/s",
				    text);

	char *per = strcasestr(buffer, " per "), *period = buffer;

	if (per)
		memcpy(per, "  /  ",
		       strlen(" per ")); // NOLINT(bugprone-not-null-terminated-result)

	const char *amount = text_trim(strsep(&period, "/"));

	if (read_amount(text, amount, &rate->amount, &per_second, error))
		return -1;
	if (rate->amount.unit == UNIT_NONE) {
		const char *over = period ? text_trim(period) : "s";

		return fail_invalid(error,
				    "'%s' has no unit; write %s packets/%s, %s connections/%s, %s "
				    "requests/%s, %s kB/%s or %s Mbit/%s",
				    text, amount, over, amount, over, amount, over, amount, over,
				    amount, over);
	}
	rate->period_ns = NS_PER_SECOND;
	if (per_second && period)
		return fail_invalid(error, "'%s' has two periods; write %s", text, amount);
	if (!per_second && !(period && read_duration(text_trim(period), true, &rate->period_ns)))
		return fail_invalid(
			error, "'%s' needs a period; write %s/s, or /min, /h, /d or one like /10s",
			text, amount);
	return check_range(text, rate, error);
}

int ratio_parse(const char *text, double *ratio, struct error *error)
{
	const char *rest = text;
	uint128 millionths;

	if (!read_number(&rest, &millionths) || strcmp(rest, "%") != 0 || !millionths ||
	    millionths > (uint128)100 * MILLIONTHS)
		return fail_invalid(
			error,
			"'%.60s' is not a percentage above 0 and up to 100; write one like 50%%",
			text);
	*ratio = (double)millionths / (100.0 * MILLIONTHS);
	return 0;
}
