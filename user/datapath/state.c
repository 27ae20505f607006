#include "datapath/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "datapath/store.h"
#include "weir/connections.h"
#include "weir/records.h"

int state_open(struct state state, const char *name, struct error *error)
{
	if (state.folder)
		return pin_open(state.folder, name, error);

	int copy = fcntl(program_map(state.program, name), F_DUPFD_CLOEXEC, 0);

	return copy >= 0 ? copy
			 : fail(error, "cannot open the %s table: %s", name, strerror(errno));
}

int state_map(struct state state, const char *name, bool writable, struct mapping *mapping,
	      struct error *error)
{
	AUTO_CLOSE int map = state_open(state, name, error);

	return map < 0 ? -1 : mapping_open(mapping, map, writable, error);
}

json_t *state_count_connections(struct state state, const json_t *identities, struct error *error)
{
	CLEANUP(mapping_close) struct mapping tags = { 0 };
	CLEANUP(mapping_close) struct mapping connections = { 0 };
	AUTO_FREE uint32_t *counts = allocate_zeroed(LIMIT_ID_COUNT, sizeof(*counts));
	const char *name;
	json_t *id;

	if (state_map(state, "connection_tags", false, &tags, error) ||
	    state_map(state, "connections", false, &connections, error))
		return NULL;
	for (size_t i = 0; i < connections.bytes / sizeof(struct connection); i++)
		if (((const __u64 *)tags.data)[i] & 1)
			counts[((const struct connection *)connections.data)[i].service_id]++;

	json_t *by_name = identities_of_services(identities);

	json_object_foreach(by_name, name, id)
		json_integer_set(id, counts[json_integer_value(id)]);
	return by_name;
}

struct open_diversions state_find_diversions(struct state state)
{
	CLEANUP(mapping_close) struct mapping table = { 0 };
	struct open_diversions open = { 0 };
	uint64_t now_ns = monotonic_ns();
	struct error ignored;

	state_map(state, "diversions", false, &table, &ignored);
	for (size_t i = 0; i < table.bytes / sizeof(struct record); i++) {
		const struct record *record = (const struct record *)table.data + i;

		if (record->lapses_ns > now_ns) {
			open.any = true;
			open.mirrored |= record->diversion.mirrored;
		}
	}
	return open;
}
