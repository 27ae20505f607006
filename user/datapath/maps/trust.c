#include "datapath/maps/trust.h"

#include "datapath/maps/maps.h"
#include "datapath/store/store.h"
#include "weir/floods.h"

// Known sources rank by the second of their last admission, and all others rank 0.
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

int trust_merge(const char *dir, enum weir_map source, int map, struct error *error)
{
	const char *name = map_pin_name(source);

	if (!pin_exists(dir, name))
		return 0;

	AUTO_CLOSE int pinned = pin_open(dir, name, error);
	CLEANUP(mapping_close) struct mapping from = { 0 };
	CLEANUP(mapping_close) struct mapping to = { 0 };

	if (pinned < 0)
		return -1;
	if (map_entries(pinned) != map_entries(map))
		return 0;
	if (mapping_open(&from, pinned, false, error) || mapping_open(&to, map, true, error))
		return -1;
	for (size_t i = 0; i < from.bytes / sizeof(uint64_t); i++)
		offer_slot((struct trust_set *)to.data + i / TRUST_SET_SLOTS,
			   ((const uint64_t *)from.data)[i]);
	return 0;
}
