// What the readers of a feed's layouts share: its lines, and the addresses, prefixes and ranges
// in them.
#pragma once

#include "base/bytes.h"
#include "rules/document.h"
#include "rules/prefix_set.h"

struct feed_reader {
	struct list_entries *entries;
	size_t max_entries;
	uint8_t listing;
	char *rest;
	char *end;
	struct place place;	 // of the line that was taken last
	bool is_line_unfinished; // the file ends in it
	bool ends_in_entry;	 // as in struct feed
	// Of the bare addresses, those beside a number that could be their prefix's length.
	size_t bare_count, length_count;
	bool has_short_length;
	struct error *error;
};

// An address, a prefix or a range, as it is written.
struct span {
	struct prefix first;
	struct prefix last; // of a range
	bool is_range;
	bool is_bare;	// one address, with no length
	bool is_padded; // like 192.000.002.007
};

// Returns the end of the span that `text` starts with, or null if there is none.
const char *span_scan(const char *text, struct span *span);

// Goes to the next thing that is neither white space nor a comment.
void feed_skip_to_content(struct feed_reader *reader);
// Returns the next line that is neither blank nor a comment, without its indent; null at the end.
char *feed_take_line(struct feed_reader *reader);
int feed_add(struct feed_reader *reader, const struct span *span);
// Fails if the span, which was written as `text`, seems to be where the file was cut off.
int feed_check_whole(struct feed_reader *reader, struct bytes text, const struct span *span);
// The numbers beside a bare address are usually scores or ports, but one could be its length. This
// returns `number` if it could, and otherwise 0.
unsigned length_if_fitting(struct prefix address, uint128 number);
void feed_weigh_bare(struct feed_reader *reader, const struct prefix *address, unsigned length);
// Fails if most of the addresses that were weighed had a length.
int feed_check_lengths(struct feed_reader *reader, const struct place *place);
// Says why `text` is no span.
int feed_fail_span(struct feed_reader *reader, const char *text, size_t length);

// Each returns as feed_parse() does. The first two are given the first line.
int feed_read_table(struct feed_reader *reader, char *line);
int feed_read_ipset(struct feed_reader *reader, char *line);
int feed_read_json(struct feed_reader *reader);
