#include "report/events/journal.h"

#include <string.h>
#include <sys/param.h>

#include "datapath/maps/map_io.h"
#include "datapath/store/store.h"
#include "weir/journal.h"

// Returns the map's id, or 0 if there is no journal.
static uint32_t journal_open(struct mapping *mapping)
{
	AUTO_FREE char *dir = store_current_dir();
	struct error ignored;
	AUTO_CLOSE int map = pin_open(dir, "journal", &ignored);

	if (map < 0 || mapping_open(mapping, map, true, &ignored) ||
	    mapping->bytes != sizeof(struct journal))
		return 0;
	return map_id(map);
}

// Gives up details, from the last, until the event fits.
static void write_entry(struct journal_entry *entry, json_t *event)
{
	size_t bytes;

	while ((bytes = json_dumpb(event, entry->text, sizeof(entry->text), JSON_COMPACT)) >=
	       sizeof(entry->text)) {
		const char *key, *last = NULL;
		json_t *value;

		json_object_foreach(event, key, value)
			last = key;
		json_object_del(event, last);
	}
	entry->text[bytes] = '\0';
}

void journal_add(json_t *event)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };

	if (event && journal_open(&mapping)) {
		struct journal *journal = mapping.data;
		__u64 number = __atomic_add_fetch(&journal->last_number, 1, __ATOMIC_SEQ_CST);
		struct journal_entry *entry = &journal->entry[number % JOURNAL_ENTRIES];

		__atomic_store_n(&entry->number, 0, __ATOMIC_SEQ_CST);
		write_entry(entry, event);
		__atomic_store_n(&entry->number, number, __ATOMIC_SEQ_CST);
	}
	json_decref(event);
}

// Returns null if the entry is not that one, whole.
static json_t *read_entry(const struct journal_entry *entry, uint64_t number)
{
	if (__atomic_load_n(&entry->number, __ATOMIC_SEQ_CST) != number)
		return NULL;

	struct journal_entry copy = *entry;

	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	if (entry->number != number)
		return NULL;
	return json_loadb(copy.text, strnlen(copy.text, sizeof(copy.text)), 0, NULL);
}

json_t *journal_read(struct journal_cursor *cursor)
{
	CLEANUP(mapping_close) struct mapping mapping = { 0 };
	uint32_t id = journal_open(&mapping);
	const struct journal *journal = mapping.data;
	json_t *events = json_array();

	if (!id)
		return events;
	if (id != cursor->journal_id)
		*cursor = (struct journal_cursor){ .journal_id = id, .has_waited = true };

	uint64_t last = __atomic_load_n(&journal->last_number, __ATOMIC_SEQ_CST);

	for (cursor->last_number = MAX(cursor->last_number, last - MIN(last, JOURNAL_ENTRIES));
	     cursor->last_number < last; cursor->last_number++) {
		uint64_t number = cursor->last_number + 1;
		json_t *event = read_entry(&journal->entry[number % JOURNAL_ENTRIES], number);

		// Its writer gets until the next reading, and is then taken to have been killed.
		if (!event && !cursor->has_waited) {
			cursor->has_waited = true;
			return events;
		}
		json_array_append_new(events, event);
	}
	cursor->has_waited = false;
	return events;
}

json_t *journal_recent(void)
{
	return journal_read(&(struct journal_cursor){ 0 });
}
