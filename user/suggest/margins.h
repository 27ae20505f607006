// What the operator asks of a suggestion: headroom, and the results of load tests.
#pragma once

#include "rules/rules.h"

#define DEFAULT_HEADROOM 3.0

struct load_test {
	const char *typed;
	char service[MAX_NAME_LENGTH + 1]; // a name or a match; empty if none was given
	enum unit unit;
	double per_second;
};

struct margins {
	double headroom; // a factor of at least 1
	VECTOR(struct load_test) load_tests;
};

// The least of 10, 15, 20, 25, 30, 40, 50, 60, 80, 100, 150 and so on that is enough.
uint64_t rate_round_up(double least);
// Such a rate with the headroom over the peak, or `floor` if that is more.
uint64_t rate_above(uint64_t peak, double headroom, uint64_t floor);

// `3`, `1.5x` or `50%`, which is 1.5x.
int headroom_parse(const char *text, double *factor, struct error *error);

// `[SERVICE=]RATE`, where the rate may be in requests, and a bare number is requests a second.
// `text` must outlive the result.
int load_test_parse(const char *text, struct load_test *test, struct error *error);
