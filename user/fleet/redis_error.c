#include "fleet/redis_error.h"

#include <string.h>

#include "base/memory.h"

// Redis makes these unasked, as the connection opens.
static const char protected_mode[] =
	"it is in protected mode; set requirepass there, and add password-file to fleet";
static const char full[] = "it has as many clients as it takes; raise maxclients there";

static const char *advice_on(const char *reply)
{
	static const char wants_password[] = "it wants a password; add password-file to fleet";
	static const char forbids[] =
		"it does not let this user do all that a fleet needs; allow it "
		"~weir:{NAME}:* +eval +evalsha +time +del +@hash +@sortedset";
	static const struct {
		const char *sign;
		const char *advice;
	} cures[] = {
		{ "NOAUTH", wants_password }, { "unauthenticated", wants_password },
		{ "DENIED", protected_mode }, { "max number of clients", full },
		{ "NOPERM", forbids },	      { "The user executing the script", forbids },
		{ "ACL failure", forbids },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cures); i++)
		if (strstr(reply, cures[i].sign))
			return cures[i].advice;
	return NULL;
}

char *redis_error_explain(const char *reply)
{
	const char *advice = advice_on(reply);

	return advice ? format_text("%s", advice) : format_text("it says: %.300s", reply);
}

const char *redis_error_explain_auth(const char *reply)
{
	const char *advice = advice_on(reply);

	return advice == protected_mode || advice == full
		       ? advice
		       : "it refuses the password; check password-file and user";
}
