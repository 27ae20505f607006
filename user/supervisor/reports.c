// Outcomes that an application reports, because the wire hides them.
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "supervisor/supervisor.h"

#define BLANKS " \t\r"
#define USAGE "write SERVICE ok|error [LATENCY] [ADDRESS]"

// A datagram holds a thousand lines, and the agent's heartbeat cannot wait for a search for each.
static struct observed *find_service(struct supervisor *supervisor, const char *name)
{
	char folded[MAX_NAME_LENGTH + 1];

	if (!supervisor->breaker_ids) {
		supervisor->breaker_ids = json_object();
		vector_for_each(service, &supervisor->services) {
			name_fold((*service)->rule->name, folded);
			json_add_count(supervisor->breaker_ids, folded, (*service)->breaker_id);
		}
	}

	const json_t *id =
		name_fold(name, folded) ? json_object_get(supervisor->breaker_ids, folded) : NULL;

	return id ? supervisor->by_breaker_id[json_integer_value(id)] : NULL;
}

// A fast call may round to nothing, like 0ms or 0.000s, which is no duration in the rules.
static bool is_no_time(const char *word)
{
	const char *unit = word + strspn(word, "0.");
	AUTO_FREE char *one_of_it = format_text("1%s", unit);
	struct error ignored;
	uint64_t ns;

	return word[0] == '0' && isalpha((unsigned char)*unit) &&
	       !duration_parse(one_of_it, &ns, &ignored);
}

// The address is the other host's: the client of an inbound service, the server of an outbound one.
static int read_detail(const char *word, struct call_event *event, struct error *error)
{
	struct prefix peer;
	struct packet packet;
	uint64_t latency_ns = 0;

	if (prefix_parse(word, &peer, error) == 0) {
		prefix_to_fields(&peer, &packet, FIELD_DESTINATION_HIGH);
		event->family = peer.family;
		event->parties = (struct parties){ packet.field[FIELD_DESTINATION_HIGH],
						   packet.field[FIELD_DESTINATION_HIGH],
						   packet.field[FIELD_DESTINATION_LOW] };
		event->flags &= (uint16_t)~EVENT_ANONYMOUS;
		return 0;
	}
	if (duration_parse(word, &latency_ns, error) && !is_no_time(word))
		return fail_invalid(error,
				    "'%.60s' is neither a latency like 12ms nor an address; " USAGE,
				    word);
	event->latency_ns = latency_ns;
	event->flags |= EVENT_TIMED;
	return 0;
}

int supervisor_report(struct supervisor *supervisor, char *line, uint64_t now_ns,
		      struct error *error)
{
	char *rest;
	const char *name = strtok_r(line, BLANKS, &rest), *outcome = strtok_r(NULL, BLANKS, &rest);

	if (!name)
		return 0;

	struct observed *service = find_service(supervisor, name);
	struct call_event event = { .flags = EVENT_CALL | EVENT_REPORTED | EVENT_ANONYMOUS,
				    .weight = 1 };

	if (!service)
		return fail_invalid(error,
				    "no service named '%.70s' is observed; give it a breaker, or "
				    "'observe: true'",
				    name);
	if (!outcome || (strcasecmp(outcome, "ok") != 0 && strcasecmp(outcome, "error") != 0))
		return fail_invalid(error, "a report on %s has no outcome; " USAGE, name);
	for (const char *word; (word = strtok_r(NULL, BLANKS, &rest));)
		if (read_detail(word, &event, error))
			return -1;
	if (service->rule->breaker.per == PER_DESTINATION &&
	    ((event.flags & EVENT_ANONYMOUS) || service->rule->direction == DIRECTION_IN))
		return fail_invalid(error,
				    "%s has a breaker for each destination, so a report must be "
				    "outbound and end in the server's address",
				    name);
	if (strcasecmp(outcome, "error") == 0)
		event.flags |= EVENT_ERROR;
	event.breaker_id = service->breaker_id;
	event.started_ns = now_ns > event.latency_ns ? now_ns - event.latency_ns : 0;
	supervisor->now_ns = service->reported_ns = now_ns;
	supervisor_note(supervisor, event);
	return 0;
}
