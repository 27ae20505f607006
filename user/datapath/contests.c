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

// A known source's is that it was admitted lately.
static uint32_t worth_of(uint64_t slot)
{
	return slot & TRUST_KNOWN ? (uint32_t)slot : 0;
}

// It takes its source's own slot, or else the one of least worth.
static void offer_slot(struct trust_set *set, uint64_t offered)
{
	__u64 *place = set->slot;

	for (__u64 *slot = set->slot; slot < set->slot + TRUST_SET_SLOTS; slot++)
		if (*place >> 32 != offered >> 32 &&
		    (*slot >> 32 == offered >> 32 || worth_of(*slot) < worth_of(*place)))
			place = slot;
	if (worth_of(offered) > worth_of(*place))
		__atomic_store_n(place, offered, __ATOMIC_RELAXED);
}

// Whoever ends a dry run in mid-flood expects its known sources to be served as it had reported.
static int adopt_dry_trust(int trust_map, const char *previous_folder, struct error *error)
{
	if (!pin_exists(previous_folder, "dry_trust"))
		return 0;

	AUTO_CLOSE int dry_map = pin_open(previous_folder, "dry_trust", error);
	CLEANUP(mapping_close) struct mapping dry = { 0 };
	CLEANUP(mapping_close) struct mapping trust = { 0 };

	if (dry_map < 0 || mapping_open(&dry, dry_map, false, error) ||
	    mapping_open(&trust, trust_map, true, error))
		return -1;
	if (dry.bytes != trust.bytes)
		return 0;
	for (size_t i = 0; i < dry.bytes / sizeof(uint64_t); i++)
		offer_slot((struct trust_set *)trust.data + i / TRUST_SET_SLOTS,
			   ((const uint64_t *)dry.data)[i]);
	return 0;
}

int contests_start(int map, int trust_map, const struct plan *plan, const char *previous_folder,
		   struct error *error)
{
	const json_t *budgets = plan->contest_paths;
	bool ends_dry_run = false;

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
		ends_dry_run |= contest->is_dry_run && !plan->contest_is_dry_run.items[i];
		contest->is_dry_run = plan->contest_is_dry_run.items[i];
	}
	return ends_dry_run ? adopt_dry_trust(trust_map, previous_folder, error) : 0;
}
