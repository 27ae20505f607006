#include "datapath/contests.h"

#include "datapath/maps.h"
#include "datapath/store.h"
#include "weir/floods.h"

static uint64_t hash_of_name(const char *name)
{
	uint64_t hash = 1;

	while (*name)
		hash = hash_mix(hash ^ (uint8_t)*name++);
	return hash;
}

int contests_start(int map, const struct plan *plan, const char *previous_folder,
		   bool *ends_dry_run, struct error *error)
{
	const json_t *budgets = plan->contest_paths;

	if (!json_array_size(budgets))
		return 0;

	AUTO_CLOSE int previous_map =
		previous_folder ? pin_open(previous_folder, "contests", error) : -1;
	CLEANUP(mapping_close) struct mapping previous = { 0 };
	CLEANUP(mapping_close) struct mapping current = { 0 };

	if (mapping_open(&current, map, true, error) ||
	    (previous_folder &&
	     (previous_map < 0 || mapping_open(&previous, previous_map, false, error))))
		return -1;

	json_auto_t *places = json_object();
	const struct contest *formers = previous.data;

	for (size_t i = 0; i < previous.bytes / sizeof(*formers); i++)
		json_object_setn_new_nocheck(places, (const char *)&formers[i].name_hash,
					     sizeof(formers->name_hash),
					     json_integer((json_int_t)i));
	for (size_t i = 0; i < json_array_size(budgets); i++) {
		struct contest *contest = (struct contest *)current.data + i;

		contest->name_hash = hash_of_name(json_string_value(json_array_get(budgets, i)));

		const json_t *place = json_object_getn(places, (const char *)&contest->name_hash,
						       sizeof(contest->name_hash));

		if (place && formers)
			*contest = formers[json_integer_value(place)];
		*ends_dry_run |= contest->is_dry_run && !plan->contest_is_dry_run.items[i];
		contest->is_dry_run = plan->contest_is_dry_run.items[i];
	}
	return 0;
}
