// Enforces the bans of weir/everywhere.h.
#pragma once

#include "core/records.h"
#include "limits/bans.h"
#include "weir/everywhere.h"

#define TRAITS_NEVER_SHUT_OUT \
	(TRAIT_ALLOWED | TRAIT_FROM_PROXY | TRAIT_SPARED | TRAIT_FOLLOWS_FIRST | TRAIT_NO_ADDRESSES)

PLAN_TABLE(everywhere_bans, struct everywhere_ban);

// Looks for the bans of the source's prefix, of the length that has that place among those in use.
VERIFIED_ONCE int everywhere_probe(struct workspace *work, const struct service_plan *service,
				   __u64 place)
{
	if (!settings.everywhere_length_count || !work || !service)
		return 0;

	__u64 family = work->packet.field[FIELD_FAMILY] & 1;
	__u64 length = settings.everywhere_lengths[place % MAX_PREFIX_LENGTH][family];
	__u64 tag = ban_tag(settings.everywhere_salt, 0, family,
			    packet_source_prefix(&work->packet, length));
	const struct record_set *set =
		bans_may_hold(tag) ? array_at(&bans, set_of_hash(tag, RECORD_SETS)) : NULL;

	for (__u64 i = 0; set && length && i < SET_SLOTS; i++) {
		const struct record *record = &set->record[i];
		__u64 id = READ_ONCE(record->tag) ^ tag;

		if (likely(id > TAG_ID_MASK) || record->lapses_ns <= work->clock.coarse_ns)
			continue;

		const struct everywhere_ban *ban = row_at(&everywhere_bans, (__u32)id);

		if (ban && ban->prefix_length[family] == length)
			verdict_refuse(&work->verdict,
				       ban->is_dry_run ? service->dry.ban_counter
						       : service->manual_ban_counter,
				       seconds_until(record->lapses_ns, work->clock.coarse_ns));
	}
	return 0;
}

VERIFIED_ONCE int everywhere_probe_rest(struct workspace *work, const struct service_plan *service)
{
	for (__u64 place = 1; place < settings.everywhere_length_count; place++)
		everywhere_probe(work, service, place);
	return 0;
}

// For an arrival. Returns whether it has been refused.
static __always_inline bool everywhere_police(struct workspace *work,
					      const struct service_plan *service)
{
	if (!settings.everywhere_length_count || (work->packet.traits & TRAITS_NEVER_SHUT_OUT) ||
	    !everywhere_includes(service, work->packet.field[FIELD_DESTINATION_PORT]))
		return false;
	everywhere_probe(work, service, 0);
	if (settings.everywhere_length_count > 1)
		everywhere_probe_rest(work, service);
	return work->verdict.refused_counter;
}
