#include "datapath/maps/sources.h"

enum { TALLY_COUNT = SOURCE_SETS * SOURCE_SET_SLOTS };

static bool open_tallies(struct state state, bool writable, struct mapping *table)
{
	return !state_map(state, MAP_SOURCES, writable, table, &(struct error){ 0 }) &&
	       table->bytes == TALLY_COUNT * sizeof(struct source_tally);
}

static struct prefix prefix_of_key(uint64_t key)
{
	if ((key & SOURCE_KEY_V4) == SOURCE_KEY_V4)
		return prefix_of_halves(FAMILY_V4, key << 32, 0);

	struct prefix prefix = prefix_of_halves(FAMILY_V6, key, 0);

	prefix_shorten(&prefix, V6_SOURCE_BITS);
	return prefix;
}

// Over the last whole second and what has passed of this one.
static double rate_of(const struct source_tally *tally, uint64_t seconds_ago, uint64_t now_ns)
{
	double seconds = 1 + (double)(now_ns % NS_PER_SECOND) / NS_PER_SECOND;

	if (seconds_ago > 1)
		return 0;
	return (tally->in_that_second + (seconds_ago ? 0.0 : tally->in_second_before)) / seconds;
}

struct heavy_source tally_read(const struct source_tally *tally, uint64_t now_ns)
{
	uint64_t second = now_ns / NS_PER_SECOND;
	uint64_t seconds_ago = second > tally->second ? second - tally->second : 0;

	return (struct heavy_source){ prefix_of_key(tally->key), tally->counter, tally->packets,
				      rate_of(tally, seconds_ago, now_ns), seconds_ago };
}

bool tally_carry(struct source_tally tally, const struct packed *labels,
		 const struct hash_index *indexes, struct source_tally *heir)
{
	if (!tally.packets ||
	    !hash_index_get(indexes, counter_label_key(counter_label_at(labels, tally.counter)),
			    &tally.counter))
		return false;
	*heir = tally;
	return true;
}

void sources_list(struct state state, uint64_t now_ns, struct heavy_sources *sources)
{
	CLEANUP(mapping_close) struct mapping table = { 0 };

	if (!open_tallies(state, false, &table))
		return;
	for (size_t i = 0; i < TALLY_COUNT; i++) {
		struct source_tally tally = ((const struct source_tally *)table.data)[i];

		if (tally.packets)
			*vector_append(sources) = tally_read(&tally, now_ns);
	}
}

void sources_carry(struct state from, const struct packed *from_labels, struct state to,
		   const struct packed *to_labels)
{
	CLEANUP(mapping_close) struct mapping old = { 0 };
	CLEANUP(mapping_close) struct mapping new = { 0 };
	CLEANUP(hash_index_free) struct hash_index indexes = counter_labels_index(to_labels);

	if (!open_tallies(from, false, &old) || !open_tallies(to, true, &new))
		return;
	for (size_t i = 0; i < TALLY_COUNT; i++)
		tally_carry(((const struct source_tally *)old.data)[i], from_labels, &indexes,
			    (struct source_tally *)new.data + i);
}
