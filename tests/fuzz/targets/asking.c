// What an asker sends to the admit server. No text of it may end a line of the head that is
// rebuilt.
#include "../fuzz.h"
#include "web/admit/request.h"

static size_t count_of(const char *text, size_t bytes, const char *part)
{
	size_t count = 0;

	for (size_t i = 0; i + strlen(part) <= bytes; i++)
		count += memcmp(text + i, part, strlen(part)) == 0;
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
	const char *text = (const char *)data;
	size_t head_bytes = bytes ? asking_head_bytes(text, bytes, 0) : 0;
	struct asking asking = asking_read((struct span){ text, head_bytes ? head_bytes : bytes });
	CLEANUP(buffer_free) struct buffer head = { 0 };

	if (asking.problem != ASKING_IS_SOUND)
		return 0;
	asking_rebuild(&asking, "x-forwarded-for", &head);

	size_t lines = count_of(head.data, head.bytes, "\r\n");

	REQUIRE(lines <= count_of(text, head_bytes, "\r\n"));
	REQUIRE(count_of(head.data, head.bytes, "\r") == lines);
	REQUIRE(count_of(head.data, head.bytes, "\n") == lines);
	REQUIRE(asking_head_bytes(head.data, head.bytes, 0) == head.bytes);
	REQUIRE(count_of(head.data,
			 (size_t)((char *)memchr(head.data, '\r', head.bytes) - head.data),
			 " ") == 2);
	return 0;
}
