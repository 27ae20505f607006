// The history's refusals. The programs' tallies of sources give way within seconds on a busy host,
// so what they count is copied here, into a set of rows that the source's address picks.
#include <string.h>
#include <sys/param.h>

#include "report/history/history.h"

// A longer pause ends a spell. One source and rule thus have at most twelve in a set.
enum { SPELL_GAP_S = 300 };

static size_t set_of(const struct history *history, const struct prefix *source)
{
	return (hash_bytes(history->salt, source, sizeof(*source)) >> 32) % REFUSAL_SETS;
}

static struct past_refusal *latest_spell(struct past_refusal *set, const struct prefix *source,
					 uint64_t rule_key)
{
	struct past_refusal *latest = NULL;

	for (struct past_refusal *row = set; row < set + REFUSAL_SET_SLOTS; row++)
		if (row->packets && row->rule_key == rule_key &&
		    prefix_compare(&row->source, source) == 0 &&
		    (!latest || row->last_s > latest->last_s))
			latest = row;
	return latest;
}

// The rows with this one's rule or source.
static size_t crowd_of(const struct past_refusal *set, const struct past_refusal *row)
{
	size_t count = 0;

	for (size_t i = 0; i < REFUSAL_SET_SLOTS; i++)
		count += set[i].rule_key == row->rule_key ||
			 memcmp(&set[i].source, &row->source, sizeof(row->source)) == 0;
	return count;
}

static bool is_worth_less(const struct past_refusal *a, const struct past_refusal *b)
{
	return a->packets != b->packets ? a->packets < b->packets : a->first_s >= b->first_s;
}

// Forged sources come by the thousand under one rule, and a scanner comes under every rule. So the
// largest crowd gives up a row: that with the fewest packets, and of those the newest.
static struct past_refusal *row_to_give_up(struct past_refusal *set, uint32_t now_s)
{
	struct past_refusal *chosen = NULL;
	size_t most_rows = 0;

	for (struct past_refusal *row = set; row < set + REFUSAL_SET_SLOTS; row++)
		if (!row->packets)
			return row;
	for (struct past_refusal *row = set; row < set + REFUSAL_SET_SLOTS; row++) {
		size_t rows = crowd_of(set, row);

		if (history_has_lapsed(row->last_s, now_s))
			return row;
		if (!chosen || rows > most_rows ||
		    (rows == most_rows && is_worth_less(row, chosen))) {
			chosen = row;
			most_rows = rows;
		}
	}
	return chosen;
}

// A tally that has lost its slot, or is of a later `up`, has started again from nothing.
static uint64_t packets_since(const struct past_refusal *spell, const struct heavy_source *tally,
			      uint32_t last_s, uint64_t since_ns)
{
	if (!spell || spell->tallied_since_ns != since_ns)
		return tally->packets;
	if (tally->packets > spell->tallied)
		return tally->packets - spell->tallied;
	return last_s > spell->last_s ? tally->packets : 0;
}

static void add_tally(struct history *history, const struct tallies *tallies,
		      const struct heavy_source *tally, struct counter_label label)
{
	uint32_t now_s = history_second(tallies->read_ns);
	uint32_t last_s = now_s - (uint32_t)tally->seconds_ago;
	uint64_t rule_key = counter_label_key(label);
	struct past_refusal *set = history->refusals[set_of(history, &tally->prefix)];
	struct past_refusal *spell = latest_spell(set, &tally->prefix, rule_key);
	uint64_t packets = packets_since(spell, tally, last_s, tallies->since_ns);

	if (!packets)
		return;
	if (!spell || last_s > spell->last_s + SPELL_GAP_S) {
		spell = row_to_give_up(set, now_s);
		*spell =
			(struct past_refusal){ rule_key, .first_s = last_s, .source = tally->prefix,
					       .is_dry_run = label.kind != KIND_REFUSED,
					       .is_of_requests = label.is_of_requests };
		rule_format(label, spell->rule);
	}
	spell->last_s = MAX(spell->last_s, last_s);
	spell->tallied = tally->packets;
	spell->tallied_since_ns = tallies->since_ns;
	spell->packets += packets;
}

void history_add_refusals(struct history *history, const struct tallies *tallies, uint64_t within_s)
{
	vector_for_each(tally, tallies->sources) {
		if (tally->seconds_ago > within_s)
			continue;

		struct counter_label label = counter_label_at(tallies->labels, tally->counter);

		if (label.reason && (label.kind == KIND_REFUSED || label.kind == KIND_WOULD_REFUSE))
			add_tally(history, tallies, tally, label);
	}
}

static int compare_latest_first(const void *a, const void *b)
{
	const struct past_refusal *first = a, *second = b;

	return first->last_s != second->last_s ? THREE_WAY(second->last_s, first->last_s)
					       : THREE_WAY(second->packets, first->packets);
}

void history_list_refusals(const struct history *history, const struct prefix *address,
			   uint64_t now_ns, struct spells *spells)
{
	AUTO_VECTOR(struct past_refusal) rows = { 0 };
	uint32_t now_s = history_second(now_ns);
	struct prefix source = *address;

	if (source.family == FAMILY_V6)
		prefix_shorten(&source, V6_SOURCE_BITS);

	const struct past_refusal *set = history->refusals[set_of(history, &source)];

	for (const struct past_refusal *row = set; row < set + REFUSAL_SET_SLOTS; row++)
		if (row->packets && prefix_compare(&row->source, &source) == 0 &&
		    !history_has_lapsed(row->last_s, now_s))
			*vector_append(&rows) = *row;
	vector_sort(&rows, compare_latest_first);
	vector_for_each(row, &rows) {
		struct spell *spell =
			spells_add(spells, row->rule, row->first_s, row->last_s, now_s);

		spell->address = source;
		spell->packets = row->packets;
		spell->is_dry_run = row->is_dry_run;
		spell->is_of_requests = row->is_of_requests;
	}
}
