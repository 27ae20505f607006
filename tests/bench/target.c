#include "target.h"

#include <stdio.h>

#include "crowd.h"

enum { FEW_SOURCES = 1 << 10, NAME_COLUMNS = 46 };

struct ratios {
	double few_sources;
	double many_sources;
	const char *reason;
};

static const struct ratios usual_ratios[] = {
	[TARGET_CLASS_NONE] = { 0, 0, "" },
	[TARGET_CLASS_UNMATCHED] = { 0.2, 0, "no service" },
	[TARGET_CLASS_ONE_LIMIT] = { 0.4, 0.1, "one limit" },
	[TARGET_CLASS_LARGE_RULES] = { 0.6, 0.2, "large rules" },
	[TARGET_CLASS_CONTESTED] = { 0.8, 0.2, "contested" },
	[TARGET_CLASS_EXAMPLE] = { 1, 0.2, "example" },
	[TARGET_CLASS_ANY_RULES] = { 1, 0.2, "buckets" },
};

// Returns null if there is none. An example gets nothing for `concurrent`.
static const char *dearer_work(enum target_class class, const struct reading *reading)
{
	if (class != TARGET_CLASS_EXAMPLE && class != TARGET_CLASS_ANY_RULES)
		return NULL;
	if (reading->is_mostly_answered)
		return "answered";
	if (reading->has_window)
		return "window";
	if (reading->has_warm_up)
		return "warm-up";
	return reading->has_concurrent && class == TARGET_CLASS_ANY_RULES ? "concurrent" : NULL;
}

struct target target_of_reading(enum target_class class, const struct flood *flood,
				const struct reading *reading)
{
	const char *work = dearer_work(class, reading);
	struct ratios ratios = work ? (struct ratios){ 2, 0.3, work } : usual_ratios[class];

	return (struct target){ flood->sources <= FEW_SOURCES ? ratios.few_sources
							      : ratios.many_sources,
				ratios.reason };
}

bool target_is_met(struct target target, const struct reading *reading)
{
	return target.ratio == 0 || reading->ratio <= target.ratio;
}

void target_print_heading(const char *first_column)
{
	printf("%-*s %2s %7s %7s %8s %5s %5s %7s %8s %6s  %s\n", NAME_COLUMNS, first_column, "IP",
	       "SOURCES", "weir", "textbook", "PASS", "WOULD", "REFUSED", "ANSWERED", "RATIO",
	       "TARGET");
}

void target_print_line(const char *name, const struct flood *flood, const struct reading *reading,
		       struct target target)
{
	const struct shares *shares = &reading->shares;

	printf("%-*s %2s %7s %7.1f %8.1f %4.0f%% %4.0f%% %6.0f%% %7.0f%% %6.2f", NAME_COLUMNS, name,
	       flood->family == FAMILY_V4 ? "v4" : "v6", crowd_name(flood->sources),
	       reading->weir_ns, reading->textbook_ns, 100 * shares->passed,
	       100 * shares->would_refuse, 100 * shares->refused, 100 * shares->answered,
	       reading->ratio);
	if (target.ratio > 0)
		printf("  %.2f %-6s (%s)", target.ratio,
		       target_is_met(target, reading) ? "met" : "MISSED", target.reason);
	putchar('\n');
	fflush(stdout);
}
