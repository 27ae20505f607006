// jansson, and short ways to read the members of an object. A missing member reads as zero.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

static inline const char *json_text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline uint64_t json_count_at(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline double json_real_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static inline bool json_flag_at(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static inline json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)count);
}

// These two return null for a member that is to be left out.

static inline json_t *json_true_or_absent(bool flag)
{
	return flag ? json_true() : NULL;
}

static inline json_t *json_if_known(int64_t count)
{
	return count >= 0 ? json_integer(count) : NULL;
}

static inline void json_add_count(json_t *object, const char *key, uint64_t amount)
{
	uint64_t sum = json_count_at(object, key) + amount;

	json_object_set_new(object, key, json_integer((json_int_t)sum));
}

// The object under `key`, made if it is missing.
static inline json_t *json_object_at(json_t *object, const char *key)
{
	if (!json_object_get(object, key))
		json_object_set_new(object, key, json_object());
	return json_object_get(object, key);
}
