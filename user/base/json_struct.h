// Turns a structure into a JSON object and back, by one table of its members.
#pragma once

#include "base/json.h"
#include "base/memory.h"

enum json_member_type {
	JSON_MEMBER_FLAG,
	JSON_MEMBER_U16,
	JSON_MEMBER_U32,
	JSON_MEMBER_U64,
	JSON_MEMBER_REAL,
	JSON_MEMBER_TEXT,
	JSON_MEMBER_TEXTS,
};

// A table of them ends with a zeroed one.
struct json_member {
	const char *key;
	enum json_member_type type;
	size_t offset;
	bool is_optional; // it is left out if it is zero or null, and may be missing
};

// clang-format off
#define JSON_MEMBER(owner, member, key, ...) \
	{ key, \
	  _Generic(((owner *)0)->member, \
		   bool: JSON_MEMBER_FLAG, \
		   uint16_t: JSON_MEMBER_U16, \
		   uint32_t: JSON_MEMBER_U32, \
		   uint64_t: JSON_MEMBER_U64, \
		   double: JSON_MEMBER_REAL, \
		   const char *: JSON_MEMBER_TEXT, \
		   struct texts: JSON_MEMBER_TEXTS), \
	  .offset = offsetof(owner, member), __VA_ARGS__ }
// clang-format on
#define JSON_OPTIONAL(owner, member, key) JSON_MEMBER(owner, member, key, .is_optional = true)

json_t *json_from_struct(const struct json_member *members, const void *from);
// Copies texts into the arena. Returns false if a member is missing or of another type, but
// still reads the others.
bool json_to_struct(const struct json_member *members, const json_t *object, void *to,
		    struct arena *arena);

json_t *json_from_texts(const struct texts *texts);
bool json_to_texts(const json_t *array, struct texts *texts, struct arena *arena);
