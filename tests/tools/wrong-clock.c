// Preloaded, it makes a process's wall clock wrong by $WRONG_BY_HOURS. The kernel calls that
// clock synchronised only while the file $SYNCHRONISED_IF exists.
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
int clock_gettime(clockid_t clock, struct timespec *now)
{
	const char *hours = getenv("WRONG_BY_HOURS");
	int result = (int)syscall(SYS_clock_gettime, clock, now);

	if (!result && hours && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
		now->tv_sec += strtol(hours, NULL, 10) * 3600;
	return result;
}

int gettimeofday(struct timeval *now, void *zone)
{
	struct timespec precise = { 0 };
	int result = clock_gettime(CLOCK_REALTIME, &precise);

	(void)zone;
	*now = (struct timeval){ precise.tv_sec, precise.tv_nsec / 1000 };
	return result;
}

int adjtimex(struct timex *state)
{
	const char *path = getenv("SYNCHRONISED_IF");

	(void)state;
	return path && access(path, F_OK) == 0 ? TIME_OK : TIME_ERROR;
}

time_t time(time_t *copy)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_REALTIME, &now);
	if (copy)
		*copy = now.tv_sec;
	return now.tv_sec;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
