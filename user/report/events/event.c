#include "report/events/event.h"

#include <stdarg.h>
#include <string.h>

#include "base/clock.h"

enum { MAX_TEXT_BYTES = 240 };

static const char *const type_names[EVENT_TYPE_COUNT] = {
	[EVENT_TYPE_RELOAD] = "reload",	  [EVENT_TYPE_BAN] = "ban",
	[EVENT_TYPE_UNBAN] = "unban",	  [EVENT_TYPE_SWITCH] = "switch",
	[EVENT_TYPE_BREAKER] = "breaker", [EVENT_TYPE_SHEDDING] = "shedding",
	[EVENT_TYPE_FLOOD] = "flood",	  [EVENT_TYPE_INTERFACE] = "interface",
	[EVENT_TYPE_FLEET] = "fleet",	  [EVENT_TYPE_LIST] = "list",
};

static json_t *time_now(void)
{
	char seconds[sizeof("2000-01-01T00:00:00")] = "";
	struct timespec now;
	struct tm utc;

	clock_gettime(CLOCK_REALTIME, &now);
	strftime(seconds, sizeof(seconds), "%FT%T", gmtime_r(&now.tv_sec, &utc));
	return json_sprintf("%s.%03ldZ", seconds, now.tv_nsec / (long)NS_PER_MS);
}

json_t *event_of(enum event_type type, json_t *details, const char *format, ...)
{
	char text[MAX_TEXT_BYTES], shown[MAX_TEXT_BYTES] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	copy_printable(shown, sizeof(shown), text);

	json_t *event = json_pack("{so ss ss}", "time", time_now(), "type", type_names[type],
				  "text", shown);

	json_object_update_missing_new(event, details);
	return event;
}

json_t *event_state(const char *state)
{
	return json_pack("{ss}", "state", state);
}

bool event_is(const json_t *event, enum event_type type)
{
	return strcmp(json_text_at(event, "type"), type_names[type]) == 0;
}
