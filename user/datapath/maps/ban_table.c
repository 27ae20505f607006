#include "datapath/maps/ban_table.h"

#include "datapath/store/store.h"
#include "weir/records.h"

enum { BAN_SLOTS = RECORD_SETS * SET_SLOTS };

struct seen_ban {
	struct prefix prefix;
	uint64_t ends_ns;
};

static void leave_generation(struct ban_table *table)
{
	shared_drop(table->identities);
	free((void *)table->identity_by_id.items);
	mapping_close(&table->records);
	mapping_close(&table->summaries);
	*table = (struct ban_table){ .seen = table->seen };
}

void ban_table_close(struct ban_table *table)
{
	leave_generation(table);
	free(table->seen);
	table->seen = NULL;
}

// Where no limit bans, the table is left without records.
static int open_generation(struct ban_table *table, struct state state,
			   const struct identities *identities, bool writable, struct error *error)
{
	if (identities->bans.count && state_map(state, MAP_BANS, writable, &table->records, error))
		return -1;
	table->identities = shared_hold(identities);
	vector_for_each(identity, &identities->bans) {
		while (table->identity_by_id.count <= identity->id)
			*vector_append(&table->identity_by_id) = NULL;
		table->identity_by_id.items[identity->id] = identity;
	}
	return 0;
}

static size_t slot_count(const struct ban_table *table)
{
	return table->records.bytes / sizeof(struct record);
}

static struct record *record_at(const struct ban_table *table, size_t slot)
{
	return (struct record *)table->records.data + slot;
}

// Returns null if the slot has no ban in force, or one of a limit that is gone.
static const struct ban_identity *identity_at(const struct ban_table *table, size_t slot,
					      uint64_t now_ns)
{
	if (slot >= slot_count(table) || record_at(table, slot)->lapses_ns <= now_ns)
		return NULL;

	size_t id = record_at(table, slot)->tag & TAG_ID_MASK;

	return id < table->identity_by_id.count ? table->identity_by_id.items[id] : NULL;
}

static uint64_t tag_of(const struct ban_identity *identity, enum family family, struct ban key)
{
	return ban_tag(identity->everywhere_salt ? identity->everywhere_salt : identity->salt,
		       identity->id, family, key);
}

// Returns false for a record that a CPU is still writing, which does not match its tag.
static bool read_ban(struct record record, const struct ban_identity *identity,
		     struct automatic_ban *ban)
{
	enum family family = record.tag & BAN_TAG_V6 ? FAMILY_V6 : FAMILY_V4;

	*ban = (struct automatic_ban){
		.prefix = prefix_of_halves(family, record.ban.source_high, record.ban.source_low),
		.limit_path = identity->limit_path,
		.ends_ns = record.lapses_ns,
		.dry_run = identity->dry_run,
		.is_everywhere = identity->everywhere_salt,
	};
	prefix_shorten(&ban->prefix, identity->prefix_length[family]);
	return record.tag == tag_of(identity, family, record.ban);
}

static bool find_ban(const struct ban_table *table, size_t slot, uint64_t now_ns,
		     struct automatic_ban *ban)
{
	const struct ban_identity *identity = identity_at(table, slot, now_ns);

	return identity && read_ban(*record_at(table, slot), identity, ban);
}

int automatic_bans_list(struct state state, const struct identities *identities, uint64_t now_ns,
			struct automatic_bans *bans, struct error *error)
{
	CLEANUP(ban_table_close) struct ban_table table = { 0 };
	struct automatic_ban ban;

	if (open_generation(&table, state, identities, false, error))
		return -1;
	for (size_t slot = 0; slot < slot_count(&table); slot++)
		if (find_ban(&table, slot, now_ns, &ban))
			*vector_append(bans) = ban;
	return 0;
}

int automatic_bans_lift(struct state state, const struct identities *identities, uint64_t now_ns,
			const struct prefix_set *prefixes, struct automatic_bans *lifted,
			struct error *error)
{
	CLEANUP(ban_table_close) struct ban_table table = { 0 };
	struct automatic_ban ban;

	if (open_generation(&table, state, identities, true, error))
		return -1;
	for (size_t slot = 0; slot < slot_count(&table); slot++)
		if (find_ban(&table, slot, now_ns, &ban) &&
		    prefix_set_overlap(prefixes, &ban.prefix) &&
		    record_end(record_at(&table, slot), ban.ends_ns))
			*vector_append(lifted) = ban;
	return 0;
}

int ban_table_follow(struct ban_table *table, struct state state,
		     const struct identities *identities, struct error *error)
{
	bool is_same =
		table->identities && identities_have_same_bans(identities, table->identities);

	leave_generation(table);
	if (open_generation(table, state, identities, true, error))
		return -1;
	// Layouts before 8 have none.
	if (slot_count(table) &&
	    (!state.dir || pin_exists(state.dir, map_pin_name(MAP_SET_SUMMARIES))) &&
	    state_map(state, MAP_SET_SUMMARIES, true, &table->summaries, error))
		return -1;
	if (!table->seen)
		ban_table_forget_seen(table);
	return slot_count(table) && !is_same;
}

void ban_table_list_changes(struct ban_table *table, uint64_t now_ns, size_t most,
			    struct automatic_bans *changes)
{
	for (size_t slot = 0; table->seen && slot < BAN_SLOTS && changes->count < most; slot++) {
		const struct ban_identity *identity = identity_at(table, slot, now_ns);
		struct seen_ban *seen = &table->seen[slot];
		struct automatic_ban ban;

		if (!identity && seen->ends_ns > now_ns) {
			*vector_append(changes) = (struct automatic_ban){ .prefix = seen->prefix };
			seen->ends_ns = 0;
		} else if (identity && record_at(table, slot)->lapses_ns != seen->ends_ns &&
			   read_ban(*record_at(table, slot), identity, &ban)) {
			*vector_append(changes) = ban;
			*seen = (struct seen_ban){ ban.prefix, ban.ends_ns };
		}
	}
}

void ban_table_forget_seen(struct ban_table *table)
{
	free(table->seen);
	table->seen = slot_count(table) ? allocate_zeroed(BAN_SLOTS, sizeof(*table->seen)) : NULL;
}

// Returns null for a dry run's too.
static const struct ban_identity *identity_of_path(const struct ban_table *table, const char *path)
{
	const struct ban_identity *identity = identity_of_ban(table->identities, path);

	return identity && !identity->dry_run ? identity : NULL;
}

uint64_t ban_table_duration_ns(const struct ban_table *table, const char *limit_path)
{
	const struct ban_identity *identity = identity_of_path(table, limit_path);

	return identity ? identity->duration_ns : 0;
}

// 0 unless it has an enforced ban in force.
static uint64_t enforced_until_ns(const struct ban_table *table, size_t slot)
{
	const struct ban_identity *identity = identity_at(table, slot, monotonic_ns());

	return identity && !identity->dry_run ? record_at(table, slot)->lapses_ns : 0;
}

// The tag's own record, or else one with no enforced ban, or else the one nearest to lapsing.
static struct record *record_for(const struct ban_table *table, uint64_t tag)
{
	size_t first = (size_t)set_of_hash(tag, RECORD_SETS) * SET_SLOTS, chosen = first;

	for (size_t slot = first; slot < first + SET_SLOTS; slot++) {
		uint64_t until_ns = enforced_until_ns(table, slot);
		uint64_t least_ns = enforced_until_ns(table, chosen);

		if (record_at(table, slot)->tag == tag)
			return record_at(table, slot);
		if (until_ns < least_ns ||
		    (until_ns == least_ns &&
		     record_at(table, slot)->lapses_ns < record_at(table, chosen)->lapses_ns))
			chosen = slot;
	}
	return record_at(table, chosen);
}

void ban_table_write(struct ban_table *table, const struct automatic_ban *ban)
{
	const struct ban_identity *identity = identity_of_path(table, ban->limit_path);
	uint128 first = prefix_first(&ban->prefix);
	struct ban key = { (uint64_t)(first >> 64), (uint64_t)first };

	if (!identity || identity->prefix_length[ban->prefix.family] != ban->prefix.length)
		return;

	uint64_t tag = tag_of(identity, ban->prefix.family, key);
	struct record *record = record_for(table, tag);
	struct set_summaries *summaries = table->summaries.data;

	if (!ban->ends_ns && record->tag != tag)
		return;
	*record = (struct record){ .tag = tag, .lapses_ns = ban->ends_ns, .ban = key };
	if (summaries)
		__atomic_exchange_n(&summaries->bans[set_of_hash(tag, RECORD_SETS)], 0,
				    __ATOMIC_SEQ_CST);
	table->seen[record - record_at(table, 0)] = (struct seen_ban){ ban->prefix, ban->ends_ns };
}
