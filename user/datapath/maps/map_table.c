#include "datapath/maps/map_table.h"

#include <sys/param.h>
#include <unistd.h>

#include "datapath/load/skeleton.h"
#include "weir/callers.h"
#include "weir/connections.h"
#include "weir/hot_keys.h"
#include "weir/proof.h"
#include "weir/streams.h"

const struct map_spec map_specs[WEIR_MAP_COUNT] = {
#define SPEC(id, name, scope, layout, size) { #name, MAP_IS_##scope, layout },
	WEIR_MAPS(SPEC)
};

const char *map_pin_name(enum weir_map map)
{
	// A pin keeps the name that it was released with.
	static const char *const other_names[WEIR_MAP_COUNT] = {
		[MAP_GLOBALS] = "globals",  [MAP_CONN_COUNTS] = "seat_sets",
		[MAP_BREAKERS] = "gates",   [MAP_PEER_BREAKERS] = "peer_gates",
		[MAP_DELAY_TAP] = "holder",
	};

	return other_names[map] ? other_names[map] : map_specs[map].name;
}

// The kernel makes no empty map, so one that the rules have no use for gets one entry.
static struct map_contents with_entries(bool is_used, size_t entries)
{
	return (struct map_contents){ .entries = is_used ? (uint32_t)MAX(entries, 1) : 1 };
}

#define HAS_FEATURE(name) (uses->limit_features & FEATURE_##name)
#define NEEDS_PROOF_FOR(use) (uses->proof_uses & PROOF_FOR_##use)
#define HAS_CALLERS (uses->reply_transports & TRANSPORTS_WITH_CALLERS)
#define SPAN_OF(vector) { (vector).items, (vector).count * sizeof(*(vector).items) }

#define AS_DECLARED (struct map_contents){ 0 }
#define ENTRIES(count) with_entries(true, (uint32_t)(count))
#define IF(is_used, count) with_entries(is_used, (uint32_t)(count))
#define ROWS(vector) \
	(struct map_contents) \
	{ \
		.has_rows = true, .rows = SPAN_OF(vector) \
	}
#define FOREST_ROWS(part) \
	(struct map_contents) \
	{ \
		.has_rows = true, .inherited_rows = SPAN_OF(plan->forest.inherited.part), \
		.rows = SPAN_OF(plan->forest.part) \
	}
#define ROWS_WITH_ROOM(vector, count) \
	(struct map_contents) \
	{ \
		.entries = (count), .has_rows = true, .rows = SPAN_OF(vector) \
	}

struct map_contents map_contents_of(enum weir_map map, const struct plan *plan)
{
	const struct settings *uses = &plan->settings;

#define CONTENTS(id, name, scope, layout, size) \
	case MAP_##id: \
		return size;
	switch (map) {
		WEIR_MAPS(CONTENTS) // NOLINT(bugprone-branch-clone): maps share sizes
	default:
		return AS_DECLARED;
	}
}

struct bpf_map *map_in(const struct weir_bpf *skeleton, enum weir_map map)
{
#define MEMBER(id, name, ...) skeleton->maps.name,
	struct bpf_map *const maps[WEIR_MAP_COUNT] = { WEIR_MAPS(MEMBER) };

	// One more is the constants', which libbpf sizes and fills.
	_Static_assert(sizeof(skeleton->maps) == (WEIR_MAP_COUNT + 1) * sizeof(*maps),
		       "every map has a row in WEIR_MAPS");
	return maps[map];
}

bool map_is_plan_table(const struct bpf_map *map)
{
	return bpf_map__type(map) == BPF_MAP_TYPE_ARRAY && !bpf_map__is_internal(map) &&
	       !bpf_map__btf_value_type_id(map);
}
