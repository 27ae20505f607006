// Structures to JSON and back, by a table of members.
#include "base/json_struct.h"

#include "../support/expect.h"

struct sample {
	bool flag;
	uint16_t small;
	uint32_t medium;
	uint64_t large;
	double real;
	const char *text;
	struct texts texts;
	uint64_t spare;
	const char *note;
};

static const struct json_member members[] = {
	JSON_MEMBER(struct sample, flag, "flag"),     JSON_MEMBER(struct sample, small, "small"),
	JSON_MEMBER(struct sample, medium, "medium"), JSON_MEMBER(struct sample, large, "large"),
	JSON_MEMBER(struct sample, real, "real"),     JSON_MEMBER(struct sample, text, "text"),
	JSON_MEMBER(struct sample, texts, "texts"),   JSON_OPTIONAL(struct sample, spare, "spare"),
	JSON_OPTIONAL(struct sample, note, "note"),   { 0 },
};

static const char written[] = "{\"flag\":false,\"small\":65535,\"medium\":4294967295,\"large\":-1,"
			      "\"real\":0.5,\"text\":\"a\",\"texts\":[\"b\",\"c\"]}";

Test(json_struct, writes_what_it_has_read_and_outlives_the_json)
{
	CLEANUP(arena_free) struct arena arena = { 0 };
	json_t *object = json_loads(written, 0, NULL);
	struct sample sample = { 0 };

	cr_assert(json_to_struct(members, object, &sample, &arena));
	json_decref(object);
	cr_expect(sample.large == UINT64_MAX);

	json_auto_t *again = json_from_struct(members, &sample);
	AUTO_FREE char *text = json_dumps(again, JSON_COMPACT);

	expect_text(text, written);
}

Test(json_struct, refuses_a_member_that_is_missing_or_of_another_type)
{
	CLEANUP(arena_free) struct arena arena = { 0 };

	for (const struct json_member *member = members; member->key; member++) {
		json_auto_t *object = json_loads(written, 0, NULL);

		json_object_del(object, member->key);
		expect_number(json_to_struct(members, object, &(struct sample){ 0 }, &arena),
			      member->is_optional, "%s", member->key);
		json_object_set_new(object, member->key, json_pack("[i]", 1));
		cr_expect(!json_to_struct(members, object, &(struct sample){ 0 }, &arena), "%s",
			  member->key);
	}
}
