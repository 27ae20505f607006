// The history's floods. They have rows of their own, which no other event can take.
#include <string.h>
#include <sys/param.h>

#include "base/printable.h"
#include "report/history/history.h"

// Pulses that are closer than this are one row, so that no rule can fill the table.
enum { FLOOD_GAP_S = 60 };

static uint64_t claim_of(const struct past_flood *flood, uint32_t now_s)
{
	return history_has_lapsed(flood->last_s, now_s) ? 0 : flood->packets;
}

// The rule's flood that is under way, or else a new row in place of the smallest.
static struct past_flood *row_for(struct history *history, const struct flooding *flooding)
{
	uint64_t key = counter_label_key(flooding->label);
	uint32_t now_s = history_second(flooding->began_ns);
	struct past_flood *least = history->floods;

	for (struct past_flood *row = history->floods; row < history->floods + HISTORY_FLOODS;
	     row++) {
		if (row->packets && row->rule_key == key && now_s <= row->last_s + FLOOD_GAP_S)
			return row;
		if (claim_of(row, now_s) < claim_of(least, now_s))
			least = row;
	}
	*least = (struct past_flood){ key, .first_s = now_s,
				      .is_dry_run = flooding->label.kind != KIND_REFUSED,
				      .is_of_requests = flooding->label.is_of_requests };
	rule_format(flooding->label, least->rule);
	if (flooding->label.service)
		snprintf(least->service, sizeof(least->service), "%s", flooding->label.service);
	return least;
}

void history_add_flooding(struct history *history, const struct flooding *flooding)
{
	struct past_flood *flood = row_for(history, flooding);
	uint64_t per_second = (uint64_t)((double)flooding->packets * NS_PER_SECOND /
					 (double)MAX(flooding->ended_ns - flooding->began_ns, 1));

	// The one who is named is the one who sent most of it at its height.
	if (2 * per_second > flood->peak_per_second && flooding->culprit)
		flood->culprit = *flooding->culprit;
	else if (per_second > 2 * flood->peak_per_second)
		flood->culprit = (struct prefix){ 0 };
	flood->peak_per_second = MAX(flood->peak_per_second, per_second);
	flood->last_s = history_second(flooding->ended_ns);
	flood->packets += flooding->packets;
}

static int compare_latest_first(const void *a, const void *b)
{
	const struct past_flood *first = a, *second = b;

	return first->first_s != second->first_s ? THREE_WAY(second->first_s, first->first_s)
						 : THREE_WAY(first->rule_key, second->rule_key);
}

void history_list_floods(const struct history *history, uint64_t now_ns, struct spells *spells)
{
	AUTO_VECTOR(struct past_flood) floods = { 0 };
	uint32_t now_s = history_second(now_ns);

	for (size_t i = 0; i < HISTORY_FLOODS; i++)
		if (claim_of(&history->floods[i], now_s))
			*vector_append(&floods) = history->floods[i];
	vector_sort(&floods, compare_latest_first);
	vector_for_each(flood, &floods) {
		struct spell *spell =
			spells_add(spells, flood->rule, flood->first_s, flood->last_s, now_s);

		text_make_printable(
			memcpy(spell->service, flood->service, sizeof(spell->service) - 1));
		spell->address = flood->culprit;
		spell->packets = flood->packets;
		spell->peak_per_second = flood->peak_per_second;
		spell->is_dry_run = flood->is_dry_run;
		spell->is_of_requests = flood->is_of_requests;
	}
}
