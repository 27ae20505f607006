// A line of a file of bans or switches. It is tried as it is, and as the text after a right
// checksum.
#include <stdio.h>
#include <zlib.h>

#include "../fuzz.h"
#include "plan/ops.h"

static const struct clocks now = { NS_PER_HOUR, 1800000000000 };

static void require_written_and_read_back(const struct op *op)
{
	char line[OP_LINE_BYTES];
	size_t bytes = op_format(op, now, line);
	struct op reread;

	REQUIRE(bytes < OP_LINE_BYTES && strlen(line) == bytes);
	REQUIRE(op_peek_stamp(line) == op->stamp);
	REQUIRE(op_parse(line, bytes, NULL, &reread));
	REQUIRE(reread.kind == op->kind && reread.origin == op->origin);
	REQUIRE(reread.position == op->position);
	REQUIRE(prefix_compare(&reread.prefix, &op->prefix) == 0);
	REQUIRE(reread.stamp == op->stamp && reread.ends_ns == op->ends_ns);
	REQUIRE(reread.fleet_ends_ms == op->fleet_ends_ms);
	REQUIRE(strncmp(reread.text, op->text, OP_TEXT_BYTES - 1) == 0);
}

static void try_line(const char *text)
{
	AUTO_FREE char *line = format_text("%s", text);
	AUTO_FREE char *line_at_boot = format_text("%s", text);
	struct op op, restored;

	op_peek_stamp(line);

	bool is_intact = op_parse(line, strlen(text), NULL, &op);

	REQUIRE(op_parse(line_at_boot, strlen(text), &now, &restored) == is_intact);
	if (!is_intact)
		return;
	REQUIRE(restored.made_ns <= now.monotonic_ns);
	REQUIRE(op.ends_ns || !restored.ends_ns);
	REQUIRE(op.ends_ns != BAN_NEVER_ENDS || restored.ends_ns == BAN_NEVER_ENDS);
	require_written_and_read_back(&op);
	require_written_and_read_back(&restored);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	AUTO_FREE char *text = fuzz_text(data, bytes);
	AUTO_FREE char *signed_text =
		format_text("%08lx %s", crc32(0, (const Bytef *)text, (uInt)strlen(text)), text);

	try_line(text);
	try_line(signed_text);
	return 0;
}
