// DNS names and types, between the way that people write them and the way that they are sent.
#pragma once

#include "rules/reader.h"

// Each reads a `const char *`, which lives in the rules' arena. A name is as it is sent, in lower
// case, and the root's empty label ends the string. A type is its number, in decimal.
value_reader read_dns_name, read_dns_type;

// These return what is wrong with the text, or null.
const char *dns_name_parse(const char *text, char name[DNS_MAX_NAME_BYTES]);
const char *dns_type_parse(const char *text, uint16_t *type);

// Of what read_dns_type() gives.
uint16_t dns_type_number(const char *decimal);

// The zone that the name is directly under. The root has none.
static inline const char *dns_name_parent(const char *name)
{
	return name + 1 + *name;
}

bool dns_name_is_in_zone(const char *name, const char *zone);
