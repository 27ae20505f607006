#include "plan/overrides.h"

#include <string.h>

#include "plan/deeds.h"

const char *const switch_position_names[SWITCH_POSITION_COUNT] = {
	[SWITCH_AUTO] = "auto",
	[SWITCH_OFF] = "off",
	[SWITCH_ON] = "on",
};

enum switch_position overrides_switch(const json_t *overrides, const char *service)
{
	const char *name = json_text_at(json_object_get(overrides, "switches"), service);

	for (enum switch_position position = 0; name && position < SWITCH_POSITION_COUNT;
	     position++)
		if (strcmp(name, switch_position_names[position]) == 0)
			return position;
	return SWITCH_AUTO;
}

void overrides_set_switch(json_t *overrides, const char *service, enum switch_position position)
{
	json_t *switches = json_object_at(overrides, "switches");

	if (position == SWITCH_AUTO)
		json_object_del(switches, service);
	else
		json_object_set_new(switches, service,
				    json_string(switch_position_names[position]));
}

uint64_t overrides_switched_ns(const json_t *overrides, const char *service)
{
	return json_count_at(json_object_get(overrides, "switched_ns"), service);
}

void overrides_note_switched(json_t *overrides, const char *service, uint64_t now_ns)
{
	if (now_ns)
		json_object_set_new(json_object_at(overrides, "switched_ns"), service,
				    json_integer((json_int_t)now_ns));
}

static uint64_t end_of(const json_t *ban)
{
	return json_object_get(ban, "ends_ns") ? json_count_at(ban, "ends_ns") : BAN_NEVER_ENDS;
}

bool overrides_ban(json_t *overrides, const struct prefix *prefix, uint64_t ends_ns)
{
	char text[PREFIX_TEXT_BYTES];
	const json_t *former =
		json_object_get(json_object_get(overrides, "bans"), prefix_format(prefix, text));

	if (former && end_of(former) > ends_ns)
		return false;

	json_t *ban = json_object();

	if (ends_ns != BAN_NEVER_ENDS)
		json_add_count(ban, "ends_ns", ends_ns);
	json_object_set_new(json_object_at(overrides, "bans"), text, ban);
	return true;
}

static int compare_bans(const void *a, const void *b)
{
	return prefix_compare(&((const struct manual_ban *)a)->prefix,
			      &((const struct manual_ban *)b)->prefix);
}

void overrides_list_bans(const json_t *overrides, struct manual_bans *bans)
{
	struct error ignored;
	struct prefix prefix;
	const char *text;
	json_t *ban;

	json_object_foreach(json_object_get(overrides, "bans"), text, ban)
		if (prefix_parse(text, &prefix, &ignored) == 0)
			*vector_append(bans) = (struct manual_ban){ prefix, end_of(ban) };
	vector_sort(bans, compare_bans);
}

size_t overrides_unban(json_t *overrides, const struct prefix *prefix)
{
	AUTO_FREE struct manual_bans bans = { 0 };
	char text[PREFIX_TEXT_BYTES];
	size_t lifted = 0;

	overrides_list_bans(overrides, &bans);
	vector_for_each(ban, &bans)
		if (prefix_contains(prefix, &ban->prefix))
			lifted += !json_object_del(json_object_get(overrides, "bans"),
						   prefix_format(&ban->prefix, text));
	return lifted;
}

void overrides_clear(json_t *overrides)
{
	json_object_del(overrides, "bans");
	json_object_del(overrides, "switches");
	json_object_del(overrides, "switched_ns");
}

json_t *overrides_fleet(const json_t *overrides)
{
	return json_object_get(overrides, "fleet");
}

json_t *overrides_still_in_force(const json_t *overrides, const struct rules *rules,
				 uint64_t now_ns)
{
	AUTO_FREE struct manual_bans bans = { 0 };
	json_t *kept = json_object();

	overrides_list_bans(overrides, &bans);
	vector_for_each(ban, &bans)
		if (ban->ends_ns > now_ns)
			overrides_ban(kept, &ban->prefix, ban->ends_ns);
	vector_for_each(service, &rules->services) {
		overrides_set_switch(kept, service->name,
				     overrides_switch(overrides, service->name));
		overrides_note_switched(kept, service->name,
					overrides_switched_ns(overrides, service->name));
	}
	if (rules->fleet.node)
		overrides_carry_fleet(overrides, kept, rules, now_ns);
	return kept;
}
