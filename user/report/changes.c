#include "report/changes.h"

#include "plan/overrides.h"
#include "report/table.h"
#include "report/throttle.h"

static json_t *overrides_of(const json_t *manifest, const char *kind)
{
	return json_object_get(json_object_get(manifest, "overrides"), kind);
}

static json_t *manual_ban_event(const char *address, const json_t *ban, uint64_t now_ns)
{
	uint64_t ends_ns = json_count_at(ban, "ends_ns");
	uint64_t seconds = whole_seconds_until(ends_ns, now_ns);
	char duration[SECONDS_TEXT_BYTES];

	return event_of(EVENT_TYPE_BAN,
			json_pack("{ss ss so}", "address", address, "cause", "by hand", "seconds",
				  ends_ns ? json_integer((json_int_t)seconds) : json_null()),
			"%s is banned by hand, %s%s", address,
			ends_ns ? "for " : "until it is lifted",
			ends_ns ? seconds_format(seconds, duration) : "");
}

json_t *lifted_ban_event(const char *address)
{
	return event_of(EVENT_TYPE_UNBAN, json_pack("{ss}", "address", address),
			"the ban of %s is lifted", address);
}

static void announce_bans(json_t *before, json_t *after, announcer *announce)
{
	struct throttle banned = { 0 }, lifted = { 0 };
	uint64_t now_ns = monotonic_ns();
	const char *address;
	json_t *ban;

	json_object_foreach(after, address, ban)
		if (!json_equal(ban, json_object_get(before, address)) &&
		    throttle_admits(&banned, now_ns))
			announce(manual_ban_event(address, ban, now_ns));
	json_object_foreach(before, address, ban) {
		bool had_ended =
			json_object_get(ban, "ends_ns") && json_count_at(ban, "ends_ns") <= now_ns;

		if (!json_object_get(after, address) && !had_ended &&
		    throttle_admits(&lifted, now_ns))
			announce(lifted_ban_event(address));
	}
	throttle_sum_up(&banned, EVENT_TYPE_BAN, "bans", announce, UINT64_MAX);
	throttle_sum_up(&lifted, EVENT_TYPE_UNBAN, "lifted bans", announce, UINT64_MAX);
}

static void announce_switches(const json_t *before, const json_t *after, announcer *announce)
{
	const char *service;
	json_t *switched_ns;

	json_object_foreach(overrides_of(after, "switched_ns"), service, switched_ns) {
		const char *position = switch_position_names[overrides_switch(
			json_object_get(after, "overrides"), service)];

		if (!json_equal(switched_ns,
				json_object_get(overrides_of(before, "switched_ns"), service)))
			announce(event_of(
				EVENT_TYPE_SWITCH,
				json_pack("{ss ss}", "service", service, "state", position),
				"%s is switched to %s", service, position));
	}
}

void changes_announce(const json_t *before, const json_t *after, const char *cause,
		      announcer *announce)
{
	if (cause)
		announce(event_of(EVENT_TYPE_RELOAD, NULL, "the rules were %s %s",
				  before ? "replaced" : "loaded", cause));
	announce_bans(overrides_of(before, "bans"), overrides_of(after, "bans"), announce);
	announce_switches(before, after, announce);
}
