#include "base/json_struct.h"

json_t *json_from_texts(const struct texts *texts)
{
	json_t *array = json_array();

	vector_for_each(text, texts)
		json_array_append_new(array, json_string(*text));
	return array;
}

bool json_to_texts(const json_t *array, struct texts *texts, struct arena *arena)
{
	const json_t *text;
	size_t i;

	json_array_foreach(array, i, text) {
		if (!json_is_string(text))
			return false;
		texts_add(arena, texts, json_string_value(text));
	}
	return json_is_array(array);
}

static json_t *value_at(enum json_member_type type, const void *place)
{
	switch (type) {
	case JSON_MEMBER_FLAG:
		return json_boolean(*(const bool *)place);
	case JSON_MEMBER_U16:
		return json_integer(*(const uint16_t *)place);
	case JSON_MEMBER_U32:
		return json_integer(*(const uint32_t *)place);
	case JSON_MEMBER_U64:
		return json_integer(*(const int64_t *)place);
	case JSON_MEMBER_REAL:
		return json_real(*(const double *)place);
	case JSON_MEMBER_TEXT:
		return json_string(*(const char *const *)place);
	default:
		return json_from_texts(place);
	}
}

json_t *json_from_struct(const struct json_member *members, const void *from)
{
	json_t *object = must_exist(json_object());

	for (const struct json_member *member = members; member->key; member++) {
		json_auto_t *value = value_at(member->type, (const char *)from + member->offset);
		bool is_zero = json_is_false(value) ||
			       (json_is_integer(value) && !json_integer_value(value));

		if (!member->is_optional || !is_zero)
			json_object_set_nocheck(object, member->key, value);
	}
	return object;
}

static bool store_at(enum json_member_type type, void *place, const json_t *value,
		     struct arena *arena)
{
	switch (type) {
	case JSON_MEMBER_FLAG:
		*(bool *)place = json_is_true(value);
		return json_is_boolean(value);
	case JSON_MEMBER_U16:
		*(uint16_t *)place = (uint16_t)json_integer_value(value);
		return json_is_integer(value);
	case JSON_MEMBER_U32:
		*(uint32_t *)place = (uint32_t)json_integer_value(value);
		return json_is_integer(value);
	case JSON_MEMBER_U64:
		*(uint64_t *)place = (uint64_t)json_integer_value(value);
		return json_is_integer(value);
	case JSON_MEMBER_REAL:
		*(double *)place = json_number_value(value);
		return json_is_number(value);
	case JSON_MEMBER_TEXT:
		*(const char **)place = arena_copy_text(arena, json_string_value(value));
		return json_is_string(value);
	default:
		return json_to_texts(value, place, arena);
	}
}

bool json_to_struct(const struct json_member *members, const json_t *object, void *to,
		    struct arena *arena)
{
	bool is_whole = true;

	for (const struct json_member *member = members; member->key; member++) {
		const json_t *value = json_object_get(object, member->key);

		if (value ? !store_at(member->type, (char *)to + member->offset, value, arena)
			  : !member->is_optional)
			is_whole = false;
	}
	return is_whole;
}
