#include "plan/ops.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#define NEVER "never"

enum { CRC_DIGITS = 8, BODY_OFFSET = CRC_DIGITS + 1, WORDS_BEFORE_STAMP = 3 };

const char *const op_kind_names[OP_KIND_COUNT] = {
	[OP_BAN] = "ban",
	[OP_LIFT] = "lift",
	[OP_SWITCH] = "switch",
	[OP_IMPOSED] = "imposed",
};

const char *const switch_position_names[SWITCH_POSITION_COUNT] = {
	[SWITCH_AUTO] = "auto",
	[SWITCH_OFF] = "off",
	[SWITCH_ON] = "on",
};

static const char *const origin_names[ORIGIN_COUNT] = {
	[ORIGIN_HAND] = "hand",
	[ORIGIN_BROUGHT] = "brought",
	[ORIGIN_FLEET] = "fleet",
};

struct op *ops_add(struct ops *ops, const struct op *op)
{
	struct op *added = vector_append(ops);

	*added = *op;
	added->text = op->text && op->text[0] ? arena_copy_text(&ops->texts, op->text) : NULL;
	return added;
}

static int compare_stamps(const void *a, const void *b)
{
	return THREE_WAY(((const struct op *)a)->stamp, ((const struct op *)b)->stamp);
}

void ops_sort_by_stamp(struct ops *ops)
{
	vector_sort(ops, compare_stamps);
}

void ops_add_all(struct ops *ops, const struct ops *more)
{
	vector_for_each(op, more)
		ops_add(ops, op);
}

void ops_free(struct ops *ops)
{
	free(ops->items);
	arena_free(&ops->texts);
	*ops = (struct ops){ 0 };
}

static void format_crc(const char *body, size_t bytes, char text[CRC_DIGITS])
{
	uLong crc = crc32(0, (const Bytef *)body, (uInt)bytes);

	for (int i = CRC_DIGITS; i-- > 0; crc /= 16)
		text[i] = "0123456789abcdef"[crc % 16];
}

size_t op_format(const struct op *op, struct clocks now, char line[OP_LINE_BYTES])
{
	uint64_t made_ns = MIN(op->made_ns, now.monotonic_ns);
	uint64_t age_ms = MIN((now.monotonic_ns - made_ns) / NS_PER_MS, now.unix_ms);
	char prefix[PREFIX_TEXT_BYTES], ends[sizeof("18446744073709551615")] = NEVER;

	if (op->ends_ns != BAN_NEVER_ENDS)
		snprintf(ends, sizeof(ends), "%" PRIu64, op->ends_ns);

	size_t bytes = (size_t)snprintf(
		line + BODY_OFFSET, OP_LINE_BYTES - BODY_OFFSET,
		"%s %s %" PRIu64 " %" PRIu64 " %" PRIu64 " %s %" PRIu64 " %s %.*s\n",
		op_kind_names[op->kind], origin_names[op->origin], op->stamp, made_ns,
		MAX(now.unix_ms - age_ms, op->made_unix_ms), ends, op->fleet_ends_ms,
		op->kind == OP_SWITCH ? switch_position_names[op->position]
				      : prefix_format(&op->prefix, prefix),
		OP_TEXT_BYTES - 1, op->text ? op->text : "");

	format_crc(line + BODY_OFFSET, bytes, line);
	line[CRC_DIGITS] = ' ';
	return BODY_OFFSET + bytes;
}

// Returns `count` if it is none of them.
static unsigned read_name(char **words, const char *const *names, unsigned count)
{
	const char *word = strsep(words, " ");
	unsigned index = 0;

	while (index < count && (!word || strcmp(word, names[index]) != 0))
		index++;
	return index;
}

static uint64_t read_number(char **words)
{
	const char *word = strsep(words, " ");

	if (!word)
		return 0;
	return strcmp(word, NEVER) == 0 ? BAN_NEVER_ENDS : strtoull(word, NULL, 10);
}

// A wall clock that is behind, as before it is set at boot, leaves a ban no more than its length.
static void move_to_clock(struct op *op, uint64_t made_unix_ms, struct clocks now)
{
	uint64_t age_ms = now.unix_ms - MIN(made_unix_ms, now.unix_ms);
	uint64_t length_ns = op->ends_ns - MIN(op->made_ns, op->ends_ns);

	if (op->ends_ns != BAN_NEVER_ENDS)
		op->ends_ns = length_ns / NS_PER_MS > age_ms
				      ? now.monotonic_ns + length_ns - age_ms * NS_PER_MS
				      : 0;
	op->made_ns = now.monotonic_ns - MIN(age_ms, now.monotonic_ns / NS_PER_MS) * NS_PER_MS;
	op->made_unix_ms = made_unix_ms > now.unix_ms ? made_unix_ms : 0;
}

bool op_parse(char *line, size_t bytes, const struct clocks *now, struct op *op)
{
	char crc[CRC_DIGITS], *words = line + BODY_OFFSET;
	struct error ignored;

	if (bytes <= BODY_OFFSET || bytes >= OP_LINE_BYTES || line[bytes - 1] != '\n')
		return false;
	format_crc(words, bytes - BODY_OFFSET, crc);
	if (memcmp(line, crc, CRC_DIGITS) != 0 || line[CRC_DIGITS] != ' ')
		return false;
	line[bytes - 1] = '\0';
	*op = (struct op){ .kind = read_name(&words, op_kind_names, OP_KIND_COUNT) };
	op->origin = read_name(&words, origin_names, ORIGIN_COUNT);
	op->stamp = read_number(&words);
	op->made_ns = read_number(&words);

	uint64_t made_unix_ms = read_number(&words);

	op->ends_ns = read_number(&words);
	op->fleet_ends_ms = read_number(&words);
	if (op->kind == OP_SWITCH)
		op->position = read_name(&words, switch_position_names, SWITCH_POSITION_COUNT);
	else if (!words || prefix_parse(strsep(&words, " "), &op->prefix, &ignored))
		return false;
	op->text = words;
	if (now)
		move_to_clock(op, made_unix_ms, *now);
	return words && op->kind < OP_KIND_COUNT && op->origin < ORIGIN_COUNT &&
	       op->position < SWITCH_POSITION_COUNT;
}

uint64_t op_peek_stamp(const char *line)
{
	for (int words = 0; line && line[0] && words < WORDS_BEFORE_STAMP; words++)
		line = strchr(line + 1, ' ');
	return line ? strtoull(line, NULL, 10) : 0;
}
