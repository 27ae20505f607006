// The bans that limits impose.
//
// Forged packets can run up a source's refusals, but to do that they must also take connections
// that the limit grants, whose handshakes then never complete. So a source is banned only when it
// has completed enough of them, and left none incomplete.
#pragma once

#include "conntrack/open_flows.h"
#include "limits/keys.h"
#include "limits/manual.h"
#include "limits/struck.h"

// More incomplete handshakes than can be made up within a period.
#define NEVER_PROVEN 0x40000000
// More than two CPUs' clocks differ by.
#define CLOCK_SLACK_MS 100

RECORD_TABLE(bans);
RECORD_TABLE(offenders);

static __always_inline struct ban banned_key(const struct limit_plan *limit,
					     const struct packet *packet)
{
	return (struct ban){
		packet->field[FIELD_SOURCE_HIGH] &
			limit->source_high_mask[packet->field[FIELD_FAMILY] & 1],
		packet->field[FIELD_SOURCE_LOW] & limit->source_low_mask,
	};
}

static __always_inline bool limit_can_ban(const struct limit_plan *limit,
					  const struct packet *packet)
{
	return limit->ban.after &&
	       !(packet->traits & limit->exempt_traits & (TRAIT_FROM_PROXY | TRAIT_SPARED));
}

static __always_inline __u64 salted_tag(const struct limit_plan *limit, const struct packet *packet,
					__u64 salt)
{
	return ban_tag(salt, limit->ban.id, packet->field[FIELD_FAMILY], banned_key(limit, packet));
}

// Always with the limit's own salt, or a source's strikes under many limits would crowd one set.
static __always_inline __u64 offender_tag(const struct limit_plan *limit,
					  const struct packet *packet)
{
	return salted_tag(limit, packet, limit->ban.salt);
}

static __always_inline __u64 bans_tag(const struct limit_plan *limit, const struct packet *packet)
{
	bool is_everywhere =
		settings.everywhere_length_count && (limit->ban.reach & BAN_EVERYWHERE);

	return salted_tag(limit, packet,
			  is_everywhere ? settings.everywhere_salt : limit->ban.salt);
}

static __always_inline bool bans_may_hold(__u64 tag)
{
	return records_may_hold(&bans, RECORD_SETS, SUMMARY_OF(bans, tag), tag);
}

static __always_inline void bans_check_group(struct workspace *work,
					     const struct limit_group *group)
{
	for (__u32 i = 0; i < group->banning_count && i < settings.most_banning; i++) {
		const struct limit_plan *limit = limit_at(group->first + group->first_banning + i);

		if (unlikely(!limit) || !limit_can_ban(limit, &work->packet) ||
		    (settings.everywhere_length_count && !(limit->ban.reach & BAN_IN_OWN_SERVICES)))
			continue;

		__u64 tag = bans_tag(limit, &work->packet);
		const struct record *ban =
			bans_may_hold(tag) ? records_find(&bans, tag, &work->clock) : NULL;

		if (ban) {
			verdict_refuse(&work->verdict, group->ban_counter,
				       seconds_until(ban->lapses_ns, work->clock.coarse_ns));
			return;
		}
	}
}

static __always_inline struct record *offender_of(const struct limit_plan *limit, __u64 tag,
						  const struct clock *clock)
{
	struct record *record = records_find(&offenders, tag, clock);
	__u64 lifetime_ns = 2 * NS_PER_MS * limit->ban.period_ms + 2 * NS_PER_SECOND;

	if (!record)
		return records_take(&offenders, tag, OWNER_BAN, lifetime_ns, clock);
	record_renew(record, lifetime_ns, clock);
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
VERIFIED_ONCE int bans_note_grant(const struct limit_plan *limit, const struct packet *packet,
				  const struct clock *clock)
{
	if (!settings.has_bans || !limit || !packet || !clock || !limit_can_ban(limit, packet) ||
	    !limit->ban.proofs_needed)
		return false;

	struct record *record = offender_of(limit, offender_tag(limit, packet), clock);

	if (!record)
		return false;
	// What was refused and has now been granted was only early. A dry run grants even that
	// which it would refuse.
	if (!limit->is_dry_run && record->offender.strikes - 1 < limit->ban.after - 1 &&
	    struck_before(limit, packet, false))
		__sync_fetch_and_sub(&record->offender.strikes, 1);
	// Once a ban is due, it waits only for the handshakes already under way. A source that
	// never pauses would otherwise always have one.
	if (record->offender.strikes >= limit->ban.after &&
	    offender_is_proven(limit, packet, &record->offender))
		return false;
	__sync_fetch_and_add(&record->offender.unproven, 1);
	return true;
}

VERIFIED_ONCE int bans_note_handshake(const struct limit_plan *limit, const struct packet *packet,
				      const struct clock *clock)
{
	if (!settings.has_bans || !limit || !packet || !clock || !limit_can_ban(limit, packet))
		return 0;

	struct record *record = records_find(&offenders, offender_tag(limit, packet), clock);

	if (record && record->offender.unproven > 0) {
		__sync_fetch_and_add(&record->offender.proven, 1);
		__sync_fetch_and_sub(&record->offender.unproven, 1);
	}
	return 0;
}

// Returns the strikes within the current period, with any that the packet is.
static __always_inline __u32 offender_strike(const struct limit_plan *limit,
					     const struct packet *packet, struct offender *offender,
					     const struct clock *clock)
{
	__u32 slack_age_ms = clock->coarse_ms + CLOCK_SLACK_MS - offender->first_strike_ms;

	if (unlikely(!offender->strikes || slack_age_ms >= limit->ban.period_ms + CLOCK_SLACK_MS)) {
		// A handshake that was lost must not protect the source for ever.
		if (offender->strikes && offender->unproven)
			*offender = (struct offender){ 0 };
		offender->first_strike_ms = clock->coarse_ms;
		offender->strikes = 0;
	}
	if (offender->strikes >= limit->ban.after ||
	    (packet->transport == TRANSPORT_TCP && struck_before(limit, packet, true)))
		return offender->strikes;
	return __sync_fetch_and_add(&offender->strikes, 1) + 1;
}

// Under a packet or byte rate, a packet of no open connection may be what drained the bucket.
static __always_inline void offender_note_stray_packet(const struct frame *frame,
						       struct workspace *work,
						       enum direction direction, bool is_dry_run,
						       struct offender *offender)
{
	if (offender->unproven < NEVER_PROVEN / 2 &&
	    (packet_is_new_work(&work->packet) ||
	     (env_has_sockets() &&
	      IN_HOOK(frame, open_flows_find, work, direction, is_dry_run) == FLOW_STRAY)))
		offender->unproven = NEVER_PROVEN;
}

VERIFIED_ONCE int bans_impose(const struct limit_plan *limit, const struct packet *packet,
			      const struct clock *clock)
{
	if (!settings.has_bans || !limit || !packet || !clock)
		return 0;

	__u64 tag = bans_tag(limit, packet);
	struct record *record = records_take(&bans, tag, OWNER_BAN, limit->ban.duration_ns, clock);

	if (record)
		record->ban = banned_key(limit, packet);
	summary_forget(SUMMARY_OF(bans, tag));
	return 0;
}

// Counts a refusal towards the ban of the limit that made it.
static __always_inline void bans_note_refusal(const struct frame *frame, struct workspace *work,
					      enum direction direction,
					      const struct limit_plan *limit)
{
	const struct packet *packet = &work->packet;

	if (!limit || !limit_can_ban(limit, packet) ||
	    (settings.has_dns && limit->ban.needs_tcp && packet->transport == TRANSPORT_UDP))
		return;

	struct record *record = offender_of(limit, offender_tag(limit, packet), &work->clock);

	if (unlikely(!record))
		return;
	if (limit->ban.proofs_needed && !(limit->exempt_traits & TRAIT_NO_NEW_CONNECTION))
		offender_note_stray_packet(frame, work, direction, limit->is_dry_run,
					   &record->offender);
	if (offender_strike(limit, packet, &record->offender, &work->clock) < limit->ban.after ||
	    record->offender.unproven > 0 || !offender_is_proven(limit, packet, &record->offender))
		return;
	record->lapses_ns = 0;
	bans_impose(limit, packet, &work->clock);
}
