// An event is a JSON object: its "time", "type" and "text", and whatever details its type has.
#pragma once

#include "base/error.h"
#include "base/json.h"

enum event_type {
	EVENT_TYPE_RELOAD,
	EVENT_TYPE_BAN,
	EVENT_TYPE_UNBAN,
	EVENT_TYPE_SWITCH,
	EVENT_TYPE_BREAKER,
	EVENT_TYPE_SHEDDING,
	EVENT_TYPE_FLOOD,
	EVENT_TYPE_INTERFACE,
	EVENT_TYPE_FLEET,
	EVENT_TYPE_LIST,
	EVENT_TYPE_COUNT
};

// Makes an event of this moment. Takes over `details`, an object or null.
PRINTF_LIKE(3) json_t *event_of(enum event_type type, json_t *details, const char *format, ...);

// The details of an event that has only a state.
json_t *event_state(const char *state);

bool event_is(const json_t *event, enum event_type type);

// Takes over the event.
typedef void announcer(json_t *event);
