// Bans: those made by hand, which are part of the plan, and those that limits impose.
//
// Forged packets can run up a source's refusals, but to do that they must also take connections
// that the limit grants, whose handshakes then never complete. So a source is banned only when it
// has completed enough of them, and left none incomplete.
#pragma once

#include "core/frame.h"
#include "core/sockets.h"
#include "core/verdict.h"
#include "limits/limits.h"

// More incomplete handshakes than can be made up within a period.
#define NEVER_PROVEN 0x40000000

RECORD_TABLE(bans);
RECORD_TABLE(offenders);

static __always_inline __u32 seconds_until(__u64 end_ns, __u64 now_ns)
{
	__u64 seconds = (end_ns - now_ns) / NS_PER_SECOND + 1;

	// A ban without an end promises no time at which to come back.
	return seconds < 0x7fffffff ? (__u32)seconds : 0;
}

static __always_inline void bans_check_manual(const struct packet *packet,
					      const struct service_plan *service,
					      struct verdict *verdict)
{
	if (!service->manual_ban_counter || is_essential(packet) ||
	    (packet->traits & TRAIT_NO_ADDRESSES))
		return;

	__u32 ban = classify_walk_source(packet, settings.manual_ban_root[FAMILY_V4],
					 settings.manual_ban_root[FAMILY_V6]);
	const __u64 *ends_ns = array_at(&manual_ban_ends_ns, ban - 1);
	__u64 now_ns = clock_coarse_ns();

	if (ends_ns && *ends_ns > now_ns) {
		verdict_refuse(verdict, service->manual_ban_counter);
		verdict->retry_after_s = seconds_until(*ends_ns, now_ns);
	}
}

static __always_inline struct ban banned_key(const struct limit_plan *limit,
					     const struct packet *packet)
{
	return (struct ban){
		packet->field[FIELD_SOURCE_HIGH] &
			limit->source_high_mask[packet->field[FIELD_FAMILY] & 1],
		packet->field[FIELD_SOURCE_LOW] & limit->source_low_mask,
	};
}

// The same in both tables. Returns 0 if the limit cannot ban this packet's source.
VERIFIED_ONCE __u64 bans_tag(const struct limit_plan *limit, const struct packet *packet)
{
	if (!limit || !packet || !limit->ban.after ||
	    (packet->traits & limit->exempt_traits & (TRAIT_FROM_PROXY | TRAIT_SPARED)))
		return 0;

	return ban_tag(limit->ban.salt, limit->ban.id, packet->field[FIELD_FAMILY],
		       banned_key(limit, packet));
}

VERIFIED_ONCE int bans_check_group(const struct packet *packet, const struct limit_group *group,
				   struct verdict *verdict)
{
	if (!settings.has_bans || !group || !verdict || !group->ban_counter)
		return 0;
	for (__u32 i = 0; i < settings.largest_group && i < group->count; i++) {
		__u64 tag = bans_tag(array_at(&limits, group->first + i), packet);
		const struct record *ban = tag ? records_find(&bans, tag) : NULL;

		if (ban) {
			verdict_refuse(verdict, group->ban_counter);
			verdict->retry_after_s = seconds_until(ban->lapses_ns, clock_coarse_ns());
			break;
		}
	}
	return 0;
}

static __always_inline struct record *offender_of(const struct limit_plan *limit, __u64 tag)
{
	__u64 lifetime_ns = 2 * NS_PER_MS * limit->ban.period_ms + 2 * NS_PER_SECOND;
	struct record *record = records_find(&offenders, tag);

	if (!record)
		return records_take(&offenders, tag, lifetime_ns);
	record_renew(record, lifetime_ns);
	return record;
}

static __always_inline bool offender_is_proven(const struct limit_plan *limit,
					       const struct packet *packet,
					       const struct offender *offender)
{
	const struct limit_plan *applied = limit_for_key(limit, packet);

	return applied &&
	       offender->proven + (__u32)offender->unproven >= applied->ban.proofs_needed;
}

// Notes a connection that the limit granted. Returns whether its handshake is now awaited.
VERIFIED_ONCE int bans_note_grant(const struct limit_plan *limit, const struct packet *packet)
{
	__u64 tag = bans_tag(limit, packet);
	struct record *record =
		tag && limit && limit->ban.proofs_needed ? offender_of(limit, tag) : NULL;

	if (!record || !packet)
		return false;
	// Once a ban is due, it waits only for the handshakes already under way. A source that
	// never pauses would otherwise always have one.
	if (record->offender.strikes >= limit->ban.after &&
	    offender_is_proven(limit, packet, &record->offender))
		return false;
	__sync_fetch_and_add(&record->offender.unproven, 1);
	return true;
}

VERIFIED_ONCE int bans_note_handshake(const struct limit_plan *limit, const struct packet *packet)
{
	struct record *record = records_find(&offenders, bans_tag(limit, packet));

	if (record && record->offender.unproven > 0) {
		__sync_fetch_and_add(&record->offender.proven, 1);
		__sync_fetch_and_sub(&record->offender.unproven, 1);
	}
	return 0;
}

// Returns the strikes within the current period, with this one.
static __always_inline __u32 offender_strike(const struct limit_plan *limit,
					     struct offender *offender)
{
	__u32 now_ms = (__u32)(clock_coarse_ns() / NS_PER_MS);

	if (!offender->strikes || now_ms - offender->first_strike_ms >= limit->ban.period_ms) {
		// A handshake that was lost must not protect the source for ever.
		if (offender->strikes && offender->unproven)
			*offender = (struct offender){ 0 };
		offender->first_strike_ms = now_ms;
		offender->strikes = 0;
	}
	if (offender->strikes >= limit->ban.after)
		return offender->strikes;
	return __sync_fetch_and_add(&offender->strikes, 1) + 1;
}

// Counts a refusal towards the ban of the limit that made it.
static __always_inline int bans_note_refusal_frame(const struct frame *frame,
						   const struct packet *packet, __u32 counter,
						   enum direction direction)
{
	const struct refusal *refusal = settings.has_bans ? array_at(&refusals, counter) : NULL;
	const struct limit_plan *limit =
		refusal ? array_at(&limits, refusal->banning_limit - 1) : NULL;
	__u64 tag = bans_tag(limit, packet);

	if (!tag || !limit || !packet)
		return 0;

	bool counts_connections = limit->exempt_traits & TRAIT_NO_NEW_CONNECTION;
	struct record *record = offender_of(limit, tag);

	if (!record)
		return 0;
	// Under a packet or byte rate, a packet of no open connection may be what drained the
	// bucket.
	if (limit->ban.proofs_needed && !counts_connections &&
	    (packet_is_new_work(packet) ||
	     (!settings.simulated &&
	      !socket_state_is_connection(sockets_state_of(frame->context, packet, direction)))))
		record->offender.unproven = NEVER_PROVEN;
	if (offender_strike(limit, &record->offender) < limit->ban.after ||
	    record->offender.unproven > 0 || !offender_is_proven(limit, packet, &record->offender))
		return 0;
	record->lapses_ns = 0;
	record = records_take(&bans, tag, limit->ban.duration_ns);
	if (record)
		record->ban = banned_key(limit, packet);
	return 0;
}

FOR_EACH_HOOK(bans_note_refusal,
	      (const struct packet *packet, __u32 counter, enum direction direction),
	      (packet, counter, direction))
