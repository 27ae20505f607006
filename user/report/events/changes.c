#include "report/events/changes.h"

#include "report/events/journal.h"
#include "report/table.h"

static json_t *manual_ban_event(const struct op *ban, uint64_t now_ns)
{
	bool has_end = ban->ends_ns != BAN_NEVER_ENDS;
	uint64_t seconds = whole_seconds_until(ban->ends_ns, now_ns);
	char address[PREFIX_TEXT_BYTES], duration[SECONDS_TEXT_BYTES];

	prefix_format(&ban->prefix, address);
	return event_of(
		EVENT_TYPE_BAN,
		json_pack("{ss ss so ss*}", "address", address, "cause", "by hand", "seconds",
			  has_end ? json_integer((json_int_t)seconds) : json_null(), "reason",
			  ban->text),
		"%s is banned by hand, %s%s%s%s", address, has_end ? "for " : "until it is lifted",
		has_end ? seconds_format(seconds, duration) : "", ban->text ? ": " : "",
		ban->text ? ban->text : "");
}

json_t *lifted_ban_event(const struct prefix *prefix)
{
	char address[PREFIX_TEXT_BYTES];

	prefix_format(prefix, address);
	return event_of(EVENT_TYPE_UNBAN, json_pack("{ss}", "address", address),
			"the ban of %s is lifted", address);
}

void changes_announce(struct change_throttles *throttles, const struct op *op, uint64_t now_ns)
{
	const char *position = switch_position_names[op->position];
	bool bans = op->kind == OP_BAN && op->ends_ns;

	if (op->kind == OP_SWITCH) {
		journal_add(event_of(EVENT_TYPE_SWITCH,
				     json_pack("{ss ss}", "service", op->text, "state", position),
				     "%s is switched to %s", op->text, position));
	} else if (throttle_admits(bans ? &throttles->banned : &throttles->lifted, now_ns)) {
		journal_add(bans ? manual_ban_event(op, now_ns) : lifted_ban_event(&op->prefix));
	}
}

void changes_sum_up(struct change_throttles *throttles, uint64_t now_ns)
{
	throttle_sum_up(&throttles->banned, EVENT_TYPE_BAN, "bans", journal_add, now_ns);
	throttle_sum_up(&throttles->lifted, EVENT_TYPE_UNBAN, "lifted bans", journal_add, now_ns);
}
