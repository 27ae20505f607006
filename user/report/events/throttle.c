#include "report/events/throttle.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"

enum { THROTTLE_BURST = 20 };

#define SUMMARY_NS (5 * NS_PER_SECOND)

bool throttle_admits(struct throttle *throttle, uint64_t now_ns)
{
	uint64_t open_at_ns = MAX(throttle->open_at_ns, now_ns) + NS_PER_SECOND;

	if (open_at_ns <= now_ns + THROTTLE_BURST * NS_PER_SECOND) {
		throttle->open_at_ns = open_at_ns;
		return true;
	}
	if (!throttle->withheld++)
		throttle->first_withheld_ns = now_ns;
	return false;
}

void throttle_sum_up(struct throttle *throttle, enum event_type type, const char *things,
		     announcer *announce, uint64_t now_ns)
{
	if (!throttle->withheld || now_ns - throttle->first_withheld_ns < SUMMARY_NS)
		return;
	announce(event_of(type, json_pack("{sI}", "withheld", (json_int_t)throttle->withheld),
			  "%" PRIu64 " more %s came too fast to be listed", throttle->withheld,
			  things));
	throttle->withheld = 0;
}
