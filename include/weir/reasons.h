// Everything that is counted under a name of weir's own. A row here is all that a new one needs
// to be planned, reported, and kept from the names of limits.
#pragma once

#include <stddef.h>

// What any service may refuse for, besides its limits.
#define SERVICE_REASONS(ROW) \
	ROW(REASON_BAN, "ban") \
	ROW(REASON_SWITCH, "switch") \
	ROW(REASON_BREAKER, "breaker") \
	ROW(REASON_SYSTEM, "system")

// The counters that come first in the counter table: each with its enum counter_kind, its name in
// reports, and for an event, what `status` says of it.
#define FIXED_COUNTERS(ROW) \
	ROW(COUNTER_UNMATCHED, KIND_PASSED, NULL, NULL) \
	ROW(COUNTER_DENIED, KIND_REFUSED, "deny", NULL) \
	/* A SYN whose first copy is still held. */ \
	ROW(COUNTER_REPEATED, KIND_REFUSED, "repeat", NULL) \
	ROW(COUNTER_UNANSWERED, KIND_EVENT, "unanswered", \
	    "Refusals dropped instead, past the `answers` budget") \
	ROW(COUNTER_ANSWERED, KIND_EVENT, "answered", \
	    "Refusals answered with a rejection or a fallback") \
	ROW(COUNTER_NO_FALLBACK, KIND_EVENT, "no_fallback", \
	    "Of those, rejected because no fallback or agent could take them") \
	ROW(COUNTER_CHALLENGED, KIND_EVENT, "challenged", "SYNs answered with a challenge") \
	ROW(COUNTER_PROVED, KIND_EVENT, "proved", \
	    "Sources that proved their address by answering one") \
	ROW(COUNTER_HELD, KIND_EVENT, "held", "Packets held in a queue") \
	ROW(COUNTER_UNHELD, KIND_EVENT, "unheld", \
	    "Packets that a queue let through at once, for want of an agent or a way to deliver " \
	    "them") \
	ROW(COUNTER_OVERFLOWED, KIND_EVENT, "overflowed", \
	    "Packets that a queue admitted and then dropped, for want of memory") \
	ROW(COUNTER_UNTRACKED, KIND_EVENT, "untracked", \
	    "Connections not counted, for want of room; raise `capacity`") \
	ROW(COUNTER_UNREPORTED, KIND_EVENT, "unreported", \
	    "Calls not counted, because the agent fell behind") \
	ROW(COUNTER_OUT_OF_ORDER, KIND_EVENT, "out_of_order", \
	    "Segments of requests that came ahead of a lost one, and had to be sent again")

// A budget that refuses in its own name, among the reasons of the top level.
#define STRAY_BUDGET_NAME "stray"

// What refuses a request that cannot be read.
#define MALFORMED_NAME "malformed"
#define OVERSIZED_NAME "oversized"

// What refuses a datagram whose query is refused.
#define REFUSED_REQUESTS_NAME "requests"

// What a counter counts.
enum counter_kind {
	KIND_PASSED,
	KIND_REFUSED,
	KIND_WOULD_REFUSE,
	KIND_EVICTED,
	KIND_EVENT,
	KIND_TIER_PASSED,
	KIND_TIER_REFUSED,
	KIND_COUNT
};

#define ROW_AS_ENUMERATOR(enumerator, ...) enumerator,
#define ROW_AS_INITIALIZER(enumerator, ...) [enumerator] = { __VA_ARGS__ },

enum service_reason { SERVICE_REASONS(ROW_AS_ENUMERATOR) SERVICE_REASON_COUNT };
enum fixed_counter { FIXED_COUNTERS(ROW_AS_ENUMERATOR) FIXED_COUNTER_COUNT };

struct fixed_counter_row {
	enum counter_kind kind;
	const char *name;
	const char *note;
};

static inline const char *service_reason_name(enum service_reason reason)
{
	static const struct {
		const char *name;
	} rows[] = { SERVICE_REASONS(ROW_AS_INITIALIZER) };

	return rows[reason].name;
}

static inline const struct fixed_counter_row *fixed_counter_row(enum fixed_counter counter)
{
	static const struct fixed_counter_row rows[] = { FIXED_COUNTERS(ROW_AS_INITIALIZER) };

	return &rows[counter];
}
