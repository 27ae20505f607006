// The most that a decision may cost, as a share of the textbook limiter's cost, and the line that
// holds a reading to it.
#pragma once

#include "cell.h"

enum target_class {
	TARGET_CLASS_NONE,
	TARGET_CLASS_UNMATCHED,
	TARGET_CLASS_ONE_LIMIT,
	TARGET_CLASS_LARGE_RULES,
	TARGET_CLASS_CONTESTED,
	TARGET_CLASS_EXAMPLE,
	TARGET_CLASS_ANY_RULES,
};

struct target {
	double ratio; // 0 if there is none
	const char *reason;
};

// The last two classes are allowed more for what the reading shows to be dearer work.
struct target target_of_reading(enum target_class class, const struct flood *flood,
				const struct reading *reading);
bool target_is_met(struct target target, const struct reading *reading);

void target_print_heading(const char *first_column);
void target_print_line(const char *name, const struct flood *flood, const struct reading *reading,
		       struct target target);
