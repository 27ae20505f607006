// Outcomes that an application or an access log reports, because the wire hides them.
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "supervisor/supervisor.h"

#define BLANKS " \t\r"
#define DIGITS "0123456789"
#define USAGE "write SERVICE ok|error|STATUS [LATENCY] [ADDRESS]"

enum { MAX_REPORTED_NAME_BYTES = 2 * (MAX_NAME_LENGTH + 1) }; // SERVICE.ROUTE
enum { FIRST_ERROR_STATUS = 500, LAST_ERROR_STATUS = 599 };

// Returns false if it is too long to be a name.
static bool fold(const char *name, char folded[MAX_REPORTED_NAME_BYTES])
{
	for (size_t i = 0; i < MAX_REPORTED_NAME_BYTES; i++) {
		folded[i] = (char)tolower((unsigned char)name[i]);
		if (!name[i])
			return true;
	}
	return false;
}

// A datagram holds a thousand lines, and the agent's heartbeat cannot wait for a search for each.
static void index_rules(struct supervisor *supervisor)
{
	char folded[MAX_REPORTED_NAME_BYTES];

	supervisor->breaker_ids = json_object();
	vector_for_each(service, &supervisor->services) {
		fold((*service)->rule->name, folded);
		json_add_count(supervisor->breaker_ids, folded, (*service)->breaker_id);
	}
	supervisor->proxies.count = 0;
	vector_for_each(entry, &supervisor->rules->inline_entries)
		if (entry->listing == LISTING_PROXY)
			*vector_append(&supervisor->proxies) = entry->prefix;
	prefix_set_seal(&supervisor->proxies);
}

// The agent does not read list files, so any address may be in one.
static bool may_be_proxy(const struct supervisor *supervisor, const struct prefix *peer)
{
	return node_get(supervisor->rules->document, "proxies-files") ||
	       prefix_set_covers(&supervisor->proxies, peer);
}

static struct observed *find_service(struct supervisor *supervisor, const char *name)
{
	char folded[MAX_REPORTED_NAME_BYTES];

	if (!supervisor->breaker_ids)
		index_rules(supervisor);

	const json_t *id =
		fold(name, folded) ? json_object_get(supervisor->breaker_ids, folded) : NULL;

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

// nginx logs a time as seconds with a point and no unit.
static bool read_seconds(const char *word, uint64_t *ns)
{
	enum { MAX_WHOLE_DIGITS = 6 };
	size_t whole = strspn(word, DIGITS);
	size_t fraction = word[whole] == '.' ? strspn(word + whole + 1, DIGITS) : 0;

	if (!whole || whole > MAX_WHOLE_DIGITS || !fraction || word[whole + 1 + fraction])
		return false;
	*ns = (uint64_t)(strtod(word, NULL) * NS_PER_SECOND + 0.5);
	return true;
}

// nginx logs "-" for what it lacks, and "unix:" for a client without an address. If it has tried
// several upstreams, it lists their times with commas and colons between. Returns whether
// nothing is left of the word.
static bool trim_filler(char *word)
{
	char *last = word + strlen(word) - 1;

	if (*last == ',')
		*last = '\0';
	return strcmp(word, "-") == 0 || strcmp(word, ":") == 0 || strcmp(word, "unix:") == 0;
}

// The address is the other host's: the client of an inbound service, the server of an outbound one.
static int read_detail(const struct supervisor *supervisor, const char *word,
		       struct call_event *event, struct error *error)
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
		if (may_be_proxy(supervisor, &peer))
			event->flags |= EVENT_PROXIED;
		return 0;
	}
	if (!read_seconds(word, &latency_ns) && duration_parse(word, &latency_ns, error) &&
	    !is_no_time(word))
		return fail_invalid(error,
				    "'%.60s' is neither a latency like 12ms nor an address; " USAGE,
				    word);
	event->latency_ns += latency_ns;
	event->flags |= EVENT_TIMED;
	return 0;
}

// Returns false if it is none. An HTTP status has three digits.
static bool read_outcome(const char *word, struct call_event *event)
{
	unsigned long status = 0;
	bool is_status =
		strspn(word, DIGITS) == 3 && !word[3] && text_to_number(word, 999, &status);

	if (strcasecmp(word, "error") == 0 ||
	    (status >= FIRST_ERROR_STATUS && status <= LAST_ERROR_STATUS))
		event->flags |= EVENT_ERROR;
	return is_status || (event->flags & EVENT_ERROR) || strcasecmp(word, "ok") == 0;
}

// The header is like "<190>Jan  2 15:04:05 host nginx: ".
static char *skip_syslog_header(char *line)
{
	char *tag_end = line[0] == '<' ? strstr(line, ": ") : NULL;

	return tag_end ? tag_end + 1 : line;
}

int supervisor_report(struct supervisor *supervisor, char *line, uint64_t now_ns,
		      struct error *error)
{
	char *rest;
	const char *name = strtok_r(skip_syslog_header(line), BLANKS, &rest);
	const char *outcome = strtok_r(NULL, BLANKS, &rest);

	// A request that weir did not admit has no route to log.
	if (!name || strcmp(name, "-") == 0)
		return 0;

	struct observed *service = find_service(supervisor, name);
	struct call_event event = { .flags = EVENT_CALL | EVENT_REPORTED | EVENT_ANONYMOUS,
				    .weight = 1 };

	if (!service)
		return fail_invalid(error,
				    "no service named '%.70s' is observed; give it a breaker, or "
				    "'observe: true'",
				    name);
	if (!outcome || !read_outcome(outcome, &event))
		return fail_invalid(error, "a report on %s has no outcome; " USAGE, name);
	for (char *word; (word = strtok_r(NULL, BLANKS, &rest));)
		if (!trim_filler(word) && read_detail(supervisor, word, &event, error))
			return -1;
	if (service->rule->breaker.per == PER_DESTINATION &&
	    ((event.flags & EVENT_ANONYMOUS) || service->rule->direction == DIRECTION_IN))
		return fail_invalid(error,
				    "%s has a breaker for each destination, so a report must be "
				    "outbound and end in the server's address",
				    name);
	// Each request that is asked about is new work, and only a report tells of its end.
	if (service->rule->protocol == APP_HTTPS)
		event.flags |= EVENT_FIRST;
	event.breaker_id = service->breaker_id;
	event.started_ns = now_ns > event.latency_ns ? now_ns - event.latency_ns : 0;
	supervisor->now_ns = service->reported_ns = now_ns;
	supervisor_note(supervisor, event);
	return 0;
}
