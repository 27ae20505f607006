#include "datapath/load/upgrade.h"

#include <string.h>

enum { FROM_THE_TOP = -1, START_LIMIT, START_REFUSAL, START_COUNT };

// As layout 3 pins them. Its express lane is closed before any of these is written, and a closed
// lane changes no verdict.
static const struct part {
	const char *live;
	const char *record;
	int start; // the word of tuned_starts that has the record's first row
} parts[] = {
	{ "services", "tuned_services", FROM_THE_TOP },
	{ "limit_by_id", "tuned_by_id", FROM_THE_TOP },
	{ "limits", "tuned_limits", START_LIMIT },
	{ "refusals", "tuned_refusals", START_REFUSAL },
};

static bool is_as_recorded(const char *dir, const struct part *part, const size_t *starts)
{
	CLEANUP(mapping_close) struct mapping live = { 0 };
	CLEANUP(blob_close) struct blob record = { 0 };
	struct error ignored;
	AUTO_CLOSE int map = pin_open(dir, part->live, &ignored);

	if (map < 0 || mapping_open(&live, map, false, &ignored) ||
	    pin_open_blob(dir, part->record, &record, &ignored))
		return false;

	size_t offset =
		part->start == FROM_THE_TOP ? 0 : starts[part->start] * map_form(map).value_bytes;

	return offset <= live.bytes && record.bytes <= live.bytes - offset &&
	       memcmp((const char *)live.data + offset, record.data, record.bytes) == 0;
}

bool upgrade_is_half_retuned(const struct store *store, const json_t *manifest)
{
	CLEANUP(blob_close) struct blob starts = { 0 };

	if (json_count_at(manifest, "layout") != 3 || !store_was_interrupted(store) ||
	    !pin_exists(store->current, "tuned_starts"))
		return false;
	if (pin_open_blob(store->current, "tuned_starts", &starts, &(struct error){ 0 }) ||
	    starts.bytes != START_COUNT * sizeof(size_t))
		return true;
	for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
		if (!is_as_recorded(store->current, &parts[i], starts.data))
			return true;
	return false;
}
