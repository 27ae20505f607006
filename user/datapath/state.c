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
	json_t *identity;

	if (state_map(state, "connection_tags", false, &tags, error) ||
	    state_map(state, "connections", false, &connections, error))
		return NULL;
	for (size_t i = 0; i < connections.bytes / sizeof(struct connection); i++)
		if (((const __u64 *)tags.data)[i] & 1)
			counts[((const struct connection *)connections.data)[i].service_id]++;

	json_t *by_name = json_object();

	json_object_foreach(json_object_get(identities, "services"), name, identity)
		json_add_count(by_name, name, counts[(uint16_t)json_count_at(identity, "id")]);
	return by_name;
}

struct automatic_ban state_describe_ban(const struct record *record, size_t slot,
					const json_t *identity)
{
	enum family family = record->tag & BAN_TAG_V6 ? FAMILY_V6 : FAMILY_V4;
	struct prefix prefix =
		prefix_of_halves(family, record->ban.source_high, record->ban.source_low);

	prefix_shorten(&prefix,
		       (unsigned)json_count_at(identity, family == FAMILY_V4 ? "v4" : "v6"));
	return (struct automatic_ban){ prefix, json_text_at(identity, "limit"), record->lapses_ns,
				       json_flag_at(identity, "dry_run"), slot };
}

// A record that a CPU is still writing does not match its tag.
static bool is_whole_ban(const struct record *record, const json_t *identity)
{
	return record->tag ==
	       ban_tag(json_count_at(identity, "salt"), (uint16_t)json_count_at(identity, "id"),
		       record->tag & BAN_TAG_V6 ? FAMILY_V6 : FAMILY_V4, record->ban);
}

int state_list_bans(struct state state, const json_t *identities, uint64_t now_ns,
		    const struct prefix *lifted, struct automatic_bans *bans, struct error *error)
{
	CLEANUP(mapping_close) struct mapping table = { 0 };
	AUTO_VECTOR(json_t *) by_id = { 0 };
	const char *name;
	json_t *identity;

	if (state_map(state, "bans", lifted != NULL, &table, error))
		return -1;
	json_object_foreach(json_object_get(identities, "bans"), name, identity) {
		uint16_t id = (uint16_t)json_count_at(identity, "id");

		while (by_id.count <= id)
			*vector_append(&by_id) = NULL;
		by_id.items[id] = identity;
	}
	for (size_t i = 0; i < table.bytes / sizeof(struct record); i++) {
		struct record *place = (struct record *)table.data + i, record = *place;

		identity = (record.tag & TAG_ID_MASK) < by_id.count
				   ? by_id.items[record.tag & TAG_ID_MASK]
				   : NULL;
		if (record.lapses_ns <= now_ns || !identity || !is_whole_ban(&record, identity))
			continue;

		struct automatic_ban ban = state_describe_ban(&record, i, identity);

		if (!lifted || ((prefix_contains(lifted, &ban.prefix) ||
				 prefix_contains(&ban.prefix, lifted)) &&
				record_end(place, record.lapses_ns)))
			*vector_append(bans) = ban;
	}
	return 0;
}
