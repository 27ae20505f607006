// Paths, hosts and the other texts of an HTTP request, from the way that rules write them to the
// way that the programs' parser leaves them. What these return lives in the rules' arena.
#pragma once

#include "rules/reader.h"

// A `struct path_pattern`, and a `const char *` for each of the others.
value_reader read_path_pattern, read_host, read_method, read_header_name;

// `name` is part of the node's text. Returns null on failure.
const char *read_value_name(struct reader *reader, const struct node *node, enum text_kind kind,
			    const char *name);

// Reads one value of that kind, which an exception names.
int read_value_texts(struct reader *reader, struct node *node, enum text_kind kind,
		     struct texts *texts);

// Says what weir reads the header for, and what to count by instead; null for most headers.
const char *header_other_role(const char *name);

bool path_has_param(const struct path_pattern *path, const char *name);
