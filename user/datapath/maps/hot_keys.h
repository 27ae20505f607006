// Reads the table of the hottest keys.
#pragma once

#include "datapath/maps/sources.h"
#include "weir/hot_keys.h"

// It holds any key, whose every byte may take four.
enum { KEY_TEXT_BYTES = MAX_KEY_VALUES * (4 * SAMPLE_TEXT_BYTES + 8) + 2 * PREFIX_TEXT_BYTES };

_Static_assert(KEY_TEXT_BYTES > 4 * DNS_MAX_NAME_BYTES, "a name that is all escapes fits too");

struct key_count {
	uint64_t requests;
	double per_second;
};

struct hot_key {
	uint32_t counter; // one whose label has the limit's path
	struct key_count passed;
	struct key_count refused;
	uint64_t seconds_ago;
	struct key_sample sample;
};

NAMED_VECTOR(hot_keys, struct hot_key);

// The hottest first. Lists none for a generation that was loaded without the table.
void hot_keys_list(struct state state, uint64_t now_ns, struct hot_keys *keys);

// As sources_carry().
void hot_keys_carry(struct state from, const struct packed *from_labels, struct state to,
		    const struct packed *to_labels);

// In printable ASCII. A fingerprint starts with #. Where a client's text has that, a quote, a
// backslash or anything unprintable, it is written as \xNN.
const char *key_format(const struct key_sample *sample, char text[KEY_TEXT_BYTES]);
