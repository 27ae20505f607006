#include "plan/deeds.h"

#include <string.h>

static const char *const deed_names[DEED_KIND_COUNT] = {
	[DEED_BAN] = "ban",
	[DEED_UNBAN] = "unban",
	[DEED_SWITCH] = "switch",
};

void overrides_record_deed(json_t *overrides, const struct deed *deed)
{
	json_t *deeds = json_object_get(overrides_fleet(overrides), "deeds");
	char text[PREFIX_TEXT_BYTES];

	if (deeds)
		json_array_append_new(deeds,
				      json_pack("{ss sI sI si sb}", deed_names[deed->kind],
						deed->kind == DEED_SWITCH
							? deed->service
							: prefix_format(&deed->prefix, text),
						"done_ns", (json_int_t)deed->done_ns, "ends_ns",
						(json_int_t)deed->ends_ns, "position",
						deed->position, "brought", deed->is_brought));
}

bool deed_read(const json_t *entry, struct deed *deed)
{
	struct error ignored;

	*deed = (struct deed){
		.done_ns = json_count_at(entry, "done_ns"),
		.ends_ns = json_count_at(entry, "ends_ns"),
		.service = json_text_at(entry, deed_names[DEED_SWITCH]),
		.position = (enum switch_position)json_count_at(entry, "position"),
		.is_brought = json_flag_at(entry, "brought"),
	};
	while (deed->kind < DEED_KIND_COUNT && !json_text_at(entry, deed_names[deed->kind]))
		deed->kind++;
	return deed->kind == DEED_SWITCH ||
	       (deed->kind < DEED_KIND_COUNT &&
		!prefix_parse(json_text_at(entry, deed_names[deed->kind]), &deed->prefix,
			      &ignored));
}

void overrides_redo_deeds_after(json_t *overrides, uint64_t done_ns)
{
	json_t *later = json_array(), *entry;
	struct deed deed;
	size_t i;

	json_array_foreach(json_object_get(overrides_fleet(overrides), "deeds"), i, entry) {
		if (!deed_read(entry, &deed) || deed.done_ns <= done_ns)
			continue;
		json_array_append(later, entry);
		if (deed.kind == DEED_BAN) {
			overrides_ban(overrides, &deed.prefix, deed.ends_ns);
		} else if (deed.kind == DEED_UNBAN) {
			overrides_unban(overrides, &deed.prefix);
		} else {
			overrides_set_switch(overrides, deed.service, deed.position);
			overrides_note_switched(overrides, deed.service, deed.done_ns);
		}
	}
	json_object_set_new(overrides_fleet(overrides), "deeds", later);
}

static void join_fleet(json_t *overrides, const struct rules *rules, uint64_t now_ns)
{
	AUTO_FREE struct manual_bans bans = { 0 };
	AUTO_FREE char *identity = fleet_identity(&rules->fleet);
	char text[PREFIX_TEXT_BYTES];
	struct error ignored;
	struct prefix redis;
	bool is_named = prefix_parse(rules->fleet.redis.host, &redis, &ignored);

	json_object_set_new(overrides, "fleet",
			    json_pack("{ss ss s[s*] s[]}", "name", rules->fleet.name, "identity",
				      identity, "redis_addresses",
				      is_named ? NULL : prefix_format(&redis, text), "deeds"));
	overrides_list_bans(overrides, &bans);
	vector_for_each(ban, &bans)
		overrides_record_deed(
			overrides, &(struct deed){ DEED_BAN, now_ns, .prefix = ban->prefix,
						   .ends_ns = ban->ends_ns, .is_brought = true });
	vector_for_each(service, &rules->services) {
		struct deed deed = { DEED_SWITCH, now_ns, .service = service->name,
				     .position = overrides_switch(overrides, service->name),
				     .is_brought = true };

		if (deed.position != SWITCH_AUTO)
			overrides_record_deed(overrides, &deed);
	}
}

bool overrides_are_of_fleet(const json_t *overrides, const struct fleet_rule *fleet)
{
	const char *joined = json_text_at(overrides_fleet(overrides), "identity");
	AUTO_FREE char *identity = fleet_identity(fleet);

	return joined && strcmp(joined, identity) == 0;
}

void overrides_carry_fleet(const json_t *overrides, json_t *kept, const struct rules *rules,
			   uint64_t now_ns)
{
	static const char *const members[] = { "fleet", "switches", "switched_ns" };

	if (!overrides_are_of_fleet(overrides, &rules->fleet)) {
		join_fleet(kept, rules, now_ns);
		return;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(members); i++)
		json_object_set_new(kept, members[i],
				    json_copy(json_object_get(overrides, members[i])));
}
