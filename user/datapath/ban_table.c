#include "datapath/ban_table.h"

#include <stdio.h>

int ban_table_follow(struct ban_table *table, struct state state, const json_t *identities,
		     struct error *error)
{
	json_t *bans = json_object_get(identities, "bans");

	if (json_equal(bans, table->identities))
		return 0;
	ban_table_close(table);
	if (!json_object_size(bans))
		return 0;
	if (state_map(state, "bans", true, &table->records, error))
		return -1;
	table->identities = json_incref(bans);
	table->seen_ends_ns =
		allocate_zeroed(table->records.bytes / sizeof(struct record), sizeof(uint64_t));
	return 1;
}

void ban_table_close(struct ban_table *table)
{
	json_decref(table->identities);
	mapping_close(&table->records);
	free(table->seen_ends_ns);
	*table = (struct ban_table){ 0 };
}

static const json_t *unless_dry_run(const json_t *identity)
{
	return json_flag_at(identity, "dry_run") ? NULL : identity;
}

static const json_t *identity_of_tag(const struct ban_table *table, uint64_t tag)
{
	const char *name;
	json_t *identity;

	json_object_foreach(table->identities, name, identity)
		if (json_count_at(identity, "id") == (tag & TAG_ID_MASK))
			return unless_dry_run(identity);
	return NULL;
}

static const json_t *identity_of_path(const struct ban_table *table, const char *path)
{
	AUTO_FREE char *name = format_text("bans/%s", path);

	return unless_dry_run(json_object_get(table->identities, name));
}

static struct ban key_of(const struct prefix *prefix)
{
	uint128 first = prefix_first(prefix);

	return (struct ban){ (uint64_t)(first >> 64), (uint64_t)first };
}

static uint64_t tag_of(const json_t *identity, const struct prefix *prefix)
{
	return ban_tag(json_count_at(identity, "salt"), (uint16_t)json_count_at(identity, "id"),
		       prefix->family, key_of(prefix));
}

void ban_table_list_news(struct ban_table *table, uint64_t now_ns, size_t most,
			 struct automatic_bans *bans)
{
	const struct record *records = table->records.data;

	for (size_t i = 0; i < table->records.bytes / sizeof(*records) && bans->count < most; i++) {
		if (records[i].lapses_ns <= now_ns ||
		    records[i].lapses_ns == table->seen_ends_ns[i])
			continue;

		struct record record = records[i];
		const json_t *identity = identity_of_tag(table, record.tag);
		struct automatic_ban ban = state_describe_ban(&record, i, identity);

		// A record that a CPU is still writing does not match its tag.
		if (identity && tag_of(identity, &ban.prefix) != record.tag)
			continue;
		table->seen_ends_ns[i] = record.lapses_ns;
		if (identity)
			*vector_append(bans) = ban;
	}
}

uint64_t ban_table_duration_ns(const struct ban_table *table, const char *limit_path)
{
	return json_count_at(identity_of_path(table, limit_path), "duration_ns");
}

// The tag's own record, or else the one nearest to lapsing.
static struct record *record_for(const struct ban_table *table, uint64_t tag)
{
	struct record_set *set =
		(struct record_set *)table->records.data + set_of_hash(tag, RECORD_SETS);
	struct record *soonest = set->record;

	for (struct record *record = set->record; record < set->record + SET_SLOTS; record++) {
		if (record->tag == tag)
			return record;
		if (record->lapses_ns < soonest->lapses_ns)
			soonest = record;
	}
	return soonest;
}

void ban_table_write(struct ban_table *table, const struct automatic_ban *ban)
{
	const json_t *identity = identity_of_path(table, ban->limit_path);

	if (!identity || json_count_at(identity, ban->prefix.family == FAMILY_V4 ? "v4" : "v6") !=
				 ban->prefix.length)
		return;

	uint64_t tag = tag_of(identity, &ban->prefix);
	struct record *record = record_for(table, tag);

	if (!ban->ends_ns && record->tag != tag)
		return;
	*record = (struct record){ .tag = tag,
				   .lapses_ns = ban->ends_ns,
				   .ban = key_of(&ban->prefix) };
	table->seen_ends_ns[record - (struct record *)table->records.data] = ban->ends_ns;
}
