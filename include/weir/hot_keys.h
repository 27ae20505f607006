// The hottest keys of the limits that count by text, as the programs estimate them from a sample of
// requests.
#pragma once

#include "weir/requests.h"
#include "weir/sources.h"

enum { HOT_KEY_SETS = 256, SAMPLE_TEXT_BYTES = 56 };

// A key has one tally of what passed its limit, and another of what that refused. Each has the
// limit's counter of evictions as its counter, and the key's hash over this bit as its key.
#define HOT_KEY_IS_REFUSED 1ULL

// One of the values that a key is made of.
struct value_sample {
	__u32 fingerprint; // salted
	__u8 bytes;	   // 0 if the text is hidden, or was not at hand
	bool is_cut;
	__u8 unused[2];
	char text[SAMPLE_TEXT_BYTES]; // as it was sent
};

// A DNS name, and the zone that one is directly under, have their service's counter of admitted
// requests.
enum key_form { KEY_OF_VALUES, KEY_OF_NAME, KEY_OF_ZONE };

struct key_sample {
	__u64 key; // that of its tally, once the rest has been written
	// Any part of the key that is its client's address.
	__u64 source_high;
	__u64 source_mask;
	__u8 family;
	__u8 value_count; // 0 for a request that lacks one, and so is known by its address
	bool lacks_text;  // that a later request may have at hand
	__u8 form;
	__u8 unused[4];
	union {
		struct value_sample value[MAX_KEY_VALUES];
		__u64 name_words[DNS_NAME_WORDS]; // as it was sent
	};
};

struct hot_key_set {
	struct source_set tallies;
	struct key_sample sample[SOURCE_SET_SLOTS];
};

// The requests that one CPU has decided on.
struct key_pace {
	__u64 count;
	__u32 epoch;
	__u32 count_in_epoch;
};
