// Rates, amounts and durations, as people write them.
#pragma once

#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"

// Amounts are in millionths, which keeps decimals and eighths of a byte exact.
#define MILLIONTHS 1000000ULL

enum unit { UNIT_NONE, UNIT_PACKETS, UNIT_BYTES, UNIT_CONNECTIONS, UNIT_REQUESTS };

struct amount {
	enum unit unit;
	uint64_t millionths;
};

struct rate {
	struct amount amount;
	uint64_t period_ns;
};

const char *unit_name(enum unit unit);

// `200`, `10k`, `64 KiB`, `800 kbit`, `5 connections`. A bare number has UNIT_NONE.
int amount_parse(const char *text, struct amount *amount, struct error *error);

// `100 packets/s`, `100 packets/10s`, `50 Mbit/s`, `10k pps`.
int rate_parse(const char *text, struct rate *rate, struct error *error);

// `500ms`, `10s`, `1.5 h`, `1h30m`. Never zero.
int duration_parse(const char *text, uint64_t *duration_ns, struct error *error);

// `50%`, `0.5 %`: above 0 and up to 100. The ratio is a share of 1.
int ratio_parse(const char *text, double *ratio, struct error *error);
