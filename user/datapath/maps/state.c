#include "datapath/maps/state.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "datapath/store/store.h"
#include "weir/connections.h"
#include "weir/records.h"

static int duplicate(int fd, const char *name, struct error *error)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy >= 0 ? copy
			 : fail(error, "cannot open the %s table: %s", name, strerror(errno));
}

int state_open(struct state state, enum weir_map map, struct error *error)
{
	const char *name = map_pin_name(map);

	return state.dir ? pin_open(state.dir, name, error)
			 : duplicate(program_map(state.program, map), name, error);
}

int state_open_program(struct state state, const char *name, struct error *error)
{
	return state.dir ? pin_open(state.dir, name, error)
			 : duplicate(program_entry(state.program, name), name, error);
}

int state_map(struct state state, enum weir_map map, bool writable, struct mapping *mapping,
	      struct error *error)
{
	AUTO_CLOSE int fd = state_open(state, map, error);

	return fd < 0 ? -1 : mapping_open(mapping, fd, writable, error);
}

static void count_by_service(const __u64 *tags, const struct connection *connections, size_t slots,
			     uint32_t *counts)
{
	for (size_t i = 0; i < slots; i++)
		if (connection_tag_is_taken(tags[i]))
			counts[connections[i].service_id]++;
}

// Layout 3 has no such table.
static void count_grown_by_service(struct state state, uint32_t *counts)
{
	AUTO_CLOSE int map = state_open(state, MAP_GROWN_CONNECTIONS, &(struct error){ 0 });
	struct grown_connections set;
	uint32_t index;

	for (const uint32_t *last = NULL; map >= 0 && bpf_map_get_next_key(map, last, &index) == 0;
	     last = &index)
		if (bpf_map_lookup_elem(map, &index, &set) == 0)
			count_by_service(set.tags.tag, set.connection, CONNECTION_SET_SLOTS,
					 counts);
}

uint32_t *state_count_connections(struct state state, struct error *error)
{
	CLEANUP(mapping_close) struct mapping tags = { 0 };
	CLEANUP(mapping_close) struct mapping connections = { 0 };

	if (state_map(state, MAP_CONNECTION_TAGS, false, &tags, error) ||
	    state_map(state, MAP_CONNECTIONS, false, &connections, error))
		return NULL;

	uint32_t *counts = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*counts));

	count_by_service(tags.data, connections.data, connections.bytes / sizeof(struct connection),
			 counts);
	count_grown_by_service(state, counts);
	return counts;
}

size_t state_grown_bytes(struct state state)
{
	static const enum weir_map grown[] = { MAP_GROWN_CONNECTIONS, MAP_GROWN_COUNTS };
	size_t bytes = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(grown); i++) {
		AUTO_CLOSE int map = state_open(state, grown[i], &(struct error){ 0 });

		bytes += map >= 0 ? map_grown_memory(map) : 0;
	}
	return bytes;
}

struct open_diversions state_find_diversions(struct state state)
{
	CLEANUP(mapping_close) struct mapping table = { 0 };
	struct open_diversions open = { 0 };
	uint64_t now_ns = monotonic_ns();
	struct error ignored;

	state_map(state, MAP_DIVERSIONS, false, &table, &ignored);
	for (size_t i = 0; i < table.bytes / sizeof(struct record); i++) {
		const struct record *record = (const struct record *)table.data + i;

		// One with no port is a caller's, beside its fallback's, or marks a forwarded port.
		if (record->lapses_ns > now_ns) {
			open.any |= record->diversion.port != 0;
			open.mirrored |= record->diversion.mirrored;
		}
	}
	return open;
}
