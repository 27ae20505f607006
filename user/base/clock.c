#include "base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/timex.h>

#include "base/file.h"
#include "base/memory.h"

static uint64_t namespace_offset_ns;

// The file has a line for each clock: its name, seconds that may be negative, and nanoseconds.
__attribute__((constructor)) static void read_namespace_offset(void)
{
	static const char name[] = "monotonic";
	AUTO_FREE char *offsets = file_peek("/proc/self/timens_offsets");
	char *cursor = offsets ? strstr(offsets, name) : NULL;

	if (!cursor)
		return;
	namespace_offset_ns = (uint64_t)strtoll(cursor + strlen(name), &cursor, 10) * NS_PER_SECOND;
	namespace_offset_ns += strtoull(cursor, NULL, 10);
}

uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec - namespace_offset_ns;
}

bool wall_clock_is_synchronised(void)
{
	int state = adjtimex(&(struct timex){ 0 });

	return state >= 0 && state != TIME_ERROR;
}
