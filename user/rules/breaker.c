// The keys of a breaker.
#include "rules/reader.h"

enum { DEFAULT_MIN_CALLS = 10, DEFAULT_PROBES = 3, MAX_PROBES = 10000, MAX_CALLS = 1000000000 };

#define DEFAULT_WINDOW_NS (10 * NS_PER_SECOND)
#define DEFAULT_OPEN_NS (10 * NS_PER_SECOND)
#define DEFAULT_MAX_OPEN_NS (300 * NS_PER_SECOND)
#define MIN_SPAN_NS (100 * NS_PER_MS)

static int read_calls(struct reader *reader, struct node *value, void *target)
{
	return read_number(reader, value, 1, MAX_CALLS, target);
}

static int read_probes(struct reader *reader, struct node *value, void *target)
{
	return read_number(reader, value, 1, MAX_PROBES, target);
}

// The agent acts ten times a second.
static int read_span(struct reader *reader, struct node *value, void *target)
{
	return read_duration_within(reader, value, MIN_SPAN_NS, NS_PER_DAY, "from 100ms to 1d",
				    target);
}

static int read_per(struct reader *reader, struct node *value, void *target)
{
	static const struct word words[] = { { "destination", PER_DESTINATION }, { 0 } };

	return read_word(reader, value, words, target);
}

static const struct key breaker_keys[] = {
	{ "error-ratio", read_ratio, offsetof(struct breaker_rule, error_ratio) },
	{ "error-count", read_calls, offsetof(struct breaker_rule, error_count) },
	{ "slow", read_duration, offsetof(struct breaker_rule, slow_ns) },
	{ "slow-ratio", read_ratio, offsetof(struct breaker_rule, slow_ratio) },
	{ "timeout", read_duration, offsetof(struct breaker_rule, timeout_ns) },
	{ "window", read_span, offsetof(struct breaker_rule, window_ns) },
	{ "min-calls", read_calls, offsetof(struct breaker_rule, min_calls) },
	{ "open", read_span, offsetof(struct breaker_rule, open_ns) },
	{ "max-open", read_span, offsetof(struct breaker_rule, max_open_ns) },
	{ "probes", read_probes, offsetof(struct breaker_rule, probes) },
	{ "recover", read_span, offsetof(struct breaker_rule, recover_ns) },
	{ "per", read_per, offsetof(struct breaker_rule, per) },
	{ "cut", read_boolean, offsetof(struct breaker_rule, cuts) },
	{ "refuse", read_refusal, offsetof(struct breaker_rule, refusal) },
	{ "dry-run", read_boolean, offsetof(struct breaker_rule, dry_run) },
	{ 0 },
};

int read_breaker(struct reader *reader, struct node *value, void *target)
{
	struct breaker_rule *breaker = target;

	*breaker = (struct breaker_rule){
		.node = value,
		.window_ns = DEFAULT_WINDOW_NS,
		.min_calls = DEFAULT_MIN_CALLS,
		.open_ns = DEFAULT_OPEN_NS,
		.probes = DEFAULT_PROBES,
	};
	if (read_section(reader, value, "a breaker", breaker_keys, breaker))
		return -1;
	breaker->sets_min_calls = node_get(value, "min-calls");
	if (!breaker->slow_ns != !(breaker->slow_ratio > 0))
		return fail_at(
			reader->error, &value->place,
			"slow and slow-ratio go together, like {slow: 500ms, slow-ratio: 50%%}");
	if (!(breaker->error_ratio > 0) && !breaker->error_count && !breaker->slow_ns)
		return fail_at(reader->error, &value->place,
			       "this breaker can never open; add error-ratio, error-count, or slow "
			       "with slow-ratio");
	if (!breaker->max_open_ns)
		breaker->max_open_ns = breaker->open_ns > DEFAULT_MAX_OPEN_NS ? breaker->open_ns
									      : DEFAULT_MAX_OPEN_NS;
	if (breaker->max_open_ns < breaker->open_ns)
		return fail_at(reader->error, &node_get(value, "max-open")->place,
			       "max-open is shorter than open, which is 10s unless it is set; "
			       "lower open too");
	return 0;
}
