#include "datapath/maps/hot_keys.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static bool open_sets(struct state state, bool writable, struct mapping *table)
{
	return !state_map(state, MAP_HOT_KEYS, writable, table, &(struct error){ 0 }) &&
	       table->bytes >= HOT_KEY_SETS * sizeof(struct hot_key_set);
}

// Both tallies of a key are in one set, whose keys start at `first`.
static struct hot_key *key_of(struct hot_keys *keys, size_t first, const struct source_tally *tally)
{
	for (size_t i = first; i < keys->count; i++)
		if (keys->items[i].counter == tally->counter &&
		    (keys->items[i].sample.key ^ tally->key) <= HOT_KEY_IS_REFUSED)
			return &keys->items[i];
	return NULL;
}

static void add_set(struct hot_keys *keys, struct hot_key_set set, uint64_t now_ns)
{
	size_t first = keys->count;

	for (size_t slot = 0; slot < SOURCE_SET_SLOTS; slot++) {
		const struct source_tally *tally = &set.tallies.tally[slot];
		struct hot_key *key = key_of(keys, first, tally);
		struct heavy_source counted = tally_read(tally, now_ns);

		if (!tally->packets || set.sample[slot].key != tally->key)
			continue;
		if (!key) {
			key = vector_append(keys);
			*key = (struct hot_key){ tally->counter, .seconds_ago = counted.seconds_ago,
						 .sample.lacks_text = true };
		}
		if (key->sample.lacks_text)
			key->sample = set.sample[slot];
		key->seconds_ago = MIN(key->seconds_ago, counted.seconds_ago);
		*(tally->key & HOT_KEY_IS_REFUSED ? &key->refused : &key->passed) =
			(struct key_count){ counted.packets, counted.per_second };
	}
}

// Those in use now come first.
static int compare_heat(const void *a, const void *b)
{
	const struct hot_key *first = a, *second = b;
	int by_rate = THREE_WAY(second->passed.per_second + second->refused.per_second,
				first->passed.per_second + first->refused.per_second);
	int by_total = THREE_WAY(second->passed.requests + second->refused.requests,
				 first->passed.requests + first->refused.requests);

	if (by_rate || by_total)
		return by_rate ? by_rate : by_total;
	return THREE_WAY(first->sample.key, second->sample.key);
}

void hot_keys_list(struct state state, uint64_t now_ns, struct hot_keys *keys)
{
	CLEANUP(mapping_close) struct mapping table = { 0 };

	if (!open_sets(state, false, &table))
		return;
	for (size_t i = 0; i < HOT_KEY_SETS; i++)
		add_set(keys, ((const struct hot_key_set *)table.data)[i], now_ns);
	vector_sort(keys, compare_heat);
}

void hot_keys_carry(struct state from, const struct packed *from_labels, struct state to,
		    const struct packed *to_labels)
{
	CLEANUP(mapping_close) struct mapping old = { 0 };
	CLEANUP(mapping_close) struct mapping new = { 0 };

	if (!open_sets(from, false, &old) || !open_sets(to, true, &new))
		return;

	CLEANUP(hash_index_free) struct hash_index indexes = counter_labels_index(to_labels);

	for (size_t i = 0; i < HOT_KEY_SETS; i++) {
		const struct hot_key_set *set = (const struct hot_key_set *)old.data + i;
		struct hot_key_set *heir = (struct hot_key_set *)new.data + i;

		for (size_t slot = 0; slot < SOURCE_SET_SLOTS; slot++)
			if (tally_carry(set->tallies.tally[slot], from_labels, &indexes,
					&heir->tallies.tally[slot]))
				heir->sample[slot] = set->sample[slot];
	}
}

static void print_value(const struct value_sample *value, FILE *out)
{
	size_t bytes = MIN(value->bytes, SAMPLE_TEXT_BYTES);

	while (bytes > 1 && (value->text[bytes - 1] == ' ' || value->text[bytes - 1] == '\t'))
		bytes--;
	if (!bytes)
		fprintf(out, "#%08x", value->fingerprint);
	for (size_t i = 0; i < bytes; i++) {
		unsigned char byte = (unsigned char)value->text[i];

		fprintf(out, byte < ' ' || byte > '~' || strchr("#\"`\\", byte) ? "\\x%02x" : "%c",
			byte);
	}
	if (bytes && value->is_cut)
		fputs("...", out);
}

// In lower case, with a zone file's escapes. A zone's first label is a star.
static void print_name(const struct key_sample *sample, FILE *out)
{
	const uint8_t *name = (const uint8_t *)sample->name_words;
	size_t at = sample->form == KEY_OF_ZONE ? 1U + name[0] : 0;

	if (at || !name[0])
		fputc(at ? '*' : '.', out);
	while (at < DNS_MAX_NAME_BYTES && name[at]) {
		size_t end = MIN(at + 1 + name[at], DNS_MAX_NAME_BYTES);

		fputs(at ? "." : "", out);
		while (++at < end) {
			bool is_plain =
				isascii(name[at]) &&
				(isalnum(name[at]) || (name[at] && strchr("-_/", name[at])));

			fprintf(out, is_plain ? "%c" : "\\%03d",
				is_plain ? tolower(name[at]) : name[at]);
		}
	}
}

static void print_values(const struct key_sample *sample, FILE *out)
{
	struct prefix source = prefix_of_halves(sample->family & 1, sample->source_high, 0);
	char address[PREFIX_TEXT_BYTES];

	prefix_shorten(&source,
		       MIN((unsigned)__builtin_popcountll(sample->source_mask), source.length));
	if (!sample->value_count)
		fputs("(none)", out);
	for (size_t i = 0; i < MIN(sample->value_count, MAX_KEY_VALUES); i++) {
		fputs(i ? ", " : "", out);
		print_value(&sample->value[i], out);
	}
	if (sample->source_mask)
		fprintf(out, " from %s", prefix_format(&source, address));
}

const char *key_format(const struct key_sample *sample, char text[KEY_TEXT_BYTES])
{
	FILE *out = must_exist(fmemopen(text, KEY_TEXT_BYTES, "w"));

	(sample->form == KEY_OF_VALUES ? print_values : print_name)(sample, out);
	fclose(out);
	return text;
}
